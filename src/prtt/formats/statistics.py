"""What a dataset holds, in counts."""

from collections import Counter
from dataclasses import dataclass

from prtt.core.annotations import Dataset
from prtt.core.classes import PERSON


@dataclass(frozen=True, slots=True)
class Statistics:
    totals: dict[str, int]
    verbs: dict[str, int]  # interactions of each verb (photos, for photo-level labels), the commonest first
    objects: dict[str, int]  # interactions with each object, the commonest first
    per_photo: dict[int, int]  # how many photos have each number of interactions


def statistics(dataset: Dataset) -> Statistics:
    photos = dataset.photos
    instances = [instance for photo in photos for instance in photo.instances]
    people = [instance for instance in instances if instance.category == PERSON]
    labels = [label for photo in photos for label in photo.labels]
    verbs = Counter(dict.fromkeys(dataset.verbs, 0))
    verbs.update(label.verb for label in labels)
    if dataset.photo_level:
        verbs.update(verb for photo in photos for verb in photo.verbs)
        per_photo = Counter(len(photo.verbs) for photo in photos)
        totals = {"photos": len(photos), "negative_photos": per_photo[0], "verbs": len(verbs)}
        return Statistics(totals, dict(verbs.most_common()), {}, dict(sorted(per_photo.items())))
    objects = Counter(
        photo.instances[label.object].category for photo in photos for label in photo.labels if label.object is not None
    )
    per_photo = Counter(len(photo.labels) for photo in photos)
    totals = {
        "photos": len(photos),
        "photos_without_interactions": per_photo[0],
        "person_boxes": len(people),
        "unlabelled_people": sum(not person.interactions_labelled for person in people),
        "people_with_keypoints": sum(any((person.keypoints or ())[2::3]) for person in people),
        "object_boxes": len(instances) - len(people),
        "interactions": len(labels),
        "interactions_without_object": len(labels) - objects.total(),
        "interactions_with_part_states": sum(label.part_states is not None for label in labels),
        "most_interactions_in_a_photo": max(per_photo, default=0),
        "verbs": len(verbs),
        "objects_in_interactions": len(objects),
    }
    return Statistics(totals, dict(verbs.most_common()), dict(objects.most_common()), dict(sorted(per_photo.items())))
