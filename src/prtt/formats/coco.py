"""PRTT's own format: a COCO instances file with two more keys, `verbs` and `interactions`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import model_validator

from prtt.core.annotations import Benchmark, Dataset, Instance, Label, Photo
from prtt.core.body import KEYPOINT_COUNT, PART_STATES, PARTS
from prtt.core.boxes import Box
from prtt.core.classes import COCO_NAMES, PERSON
from prtt.core.errors import PrttError
from prtt.core.files import write_text
from prtt.formats.fields import Coordinate, FourNumbers, HoiId, Name, Side, object_name, spelling_key
from prtt.formats.problems import Problems, validated

_STATE_POSITIONS = {
    (spelling_key(part.name), spelling_key(state)): (p, s)
    for p, part in enumerate(PARTS)
    for s, state in enumerate(PART_STATES[p])
}


@dataclass(slots=True)
class _Image:
    id: int
    file_name: Name
    width: Side | None = None
    height: Side | None = None
    present_objects: tuple[Name, ...] | None = None
    photo_actions: tuple[Name, ...] | None = None


@dataclass(slots=True)
class Category:
    id: int
    name: Name


@dataclass(slots=True)
class Attributes:
    """What CVAT adds to an annotation."""

    rotation: float = 0
    track_id: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _only_cvats(cls, given: object) -> object:
        """Other tools keep other things under the same key."""
        return given if isinstance(given, dict) else {}


@dataclass(slots=True)
class _Annotation:
    id: int
    image_id: int
    category_id: int
    bbox: FourNumbers
    iscrowd: bool = False
    interactions_labelled: bool = True
    keypoints: tuple[Coordinate, ...] | None = None
    area: float | None = None
    ignore: bool = False
    attributes: Attributes = field(default_factory=Attributes)


@dataclass(slots=True)
class InstancesFile:
    images: list[_Image]
    categories: list[Category]
    annotations: list[_Annotation]


@dataclass(slots=True)
class _Part:
    part: str
    state: str


@dataclass(slots=True)
class _Interaction:
    person_id: int
    object_id: int | None
    verb: Name
    parts: list[_Part] | None = None


@dataclass(slots=True)
class _Origin:
    """What a converted dataset needs in order to train and score like its source."""

    benchmark: Benchmark | None = None
    distinct: bool = True
    rare_hoi_ids: list[HoiId] | None = None
    caveats: tuple[Name, ...] = ()


@dataclass(slots=True)
class _File(InstancesFile):
    interactions: list[_Interaction] | None = None  # None in a plain COCO file
    verbs: list[Name] | None = None
    origin: _Origin = field(default_factory=_Origin)


class Instances:
    """The photos and boxes of a COCO file, and where each annotation id ended up."""

    def __init__(self, file: InstancesFile, problems: Problems) -> None:
        for key in ("images", "categories", "annotations"):
            report_repeats(key, [record.id for record in getattr(file, key)], problems)
        names = {category.id: object_name(category.name) for category in file.categories}
        self.objects = tuple(dict.fromkeys([PERSON, *names.values()]))
        self.photos = {
            x.id: Photo(x.file_name, x.width, x.height, [], [], x.id, x.present_objects, x.photo_actions)
            for x in file.images
        }
        self.places: dict[int, tuple[Photo, int]] = {}
        for number, record in enumerate(file.annotations):
            place = f"annotations[{number}]"
            if record.category_id not in names:
                problems.add(f"{place}.category_id", f"no category has the id {record.category_id}")
            box = corners(record.bbox, record.attributes, place, problems)
            if record.keypoints and len(record.keypoints) != 3 * KEYPOINT_COUNT:
                problems.add(f"{place}.keypoints", f"has {len(record.keypoints)} numbers, not COCO's 17 x 3")
            if (photo := self.photos.get(record.image_id)) is None:
                problems.add(f"{place}.image_id", f"no image has the id {record.image_id}")
                continue
            self.places[record.id] = photo, len(photo.instances)
            category = names.get(record.category_id, PERSON)
            photo.instances.append(
                Instance(box, category, record.iscrowd, record.interactions_labelled, record.keypoints or None)
            )

    def person(self, person_id: int, place: str, problems: Problems) -> tuple[Photo, int] | None:
        """The photo and position of the person with this id, or None after reporting why there is none."""
        if person_id not in self.places:
            problems.add(place, f"no annotation has the id {person_id}")
            return None
        photo, position = self.places[person_id]
        if (category := photo.instances[position].category) != PERSON:
            problems.add(place, f"annotation {person_id} has the category {category!r}, not 'person'")
        return photo, position

    def object(self, object_id: int, photo: Photo, place: str, problems: Problems) -> int | None:
        """The position in `photo` of the object with this id, or None after reporting why there is none."""
        home, position = self.places.get(object_id, (None, None))
        if home is None:
            problems.add(place, f"no annotation has the id {object_id}")
        elif home is not photo:
            problems.add(place, f"annotation {object_id} is in {home.file_name}, the person in {photo.file_name}")
        return position


def read_coco(content: object, path: Path) -> Dataset:
    file = validated(_File, content, path)
    records, actions = file.interactions or [], {verb for image in file.images for verb in image.photo_actions or ()}
    if file.interactions is None and file.verbs:
        raise PrttError(f"{path}: interactions: is missing")
    verbs = dict.fromkeys(file.verbs or sorted({record.verb for record in records} | actions))
    with Problems(path) as problems:
        instances = Instances(file, problems)
        for verb in sorted(actions - verbs.keys()):
            problems.add("images: photo_actions", f"{verb!r} is not listed in `verbs`")
        if actions and (records or any(image.photo_actions is None for image in file.images)):
            problems.add("images: photo_actions", "must be on every image, in a file without interactions")
        for number, record in enumerate(records):
            place = f"interactions[{number}]"
            if record.verb not in verbs:
                problems.add(f"{place}.verb", f"{record.verb!r} is not listed in `verbs`")
            states = None if record.parts is None else _part_states(record.parts, place, problems)
            if (found := instances.person(record.person_id, f"{place}.person_id", problems)) is None:
                continue
            (photo, person), target = found, None
            if record.object_id is not None:
                target = instances.object(record.object_id, photo, f"{place}.object_id", problems)
            photo.labels.append(Label(person, target, record.verb, states))
    origin = file.origin
    return Dataset(
        list(instances.photos.values()),
        tuple(verbs),
        instances.objects,
        benchmark=origin.benchmark,
        distinct=origin.distinct,
        rare_classes=None if origin.rare_hoi_ids is None else frozenset(i - 1 for i in origin.rare_hoi_ids),
        caveats=origin.caveats,
        boxes_only=file.interactions is None and not actions,
    )


def write_coco(dataset: Dataset, path: Path) -> None:
    categories = category_ids(dataset.objects)
    own_ids = {photo.image_id for photo in dataset.photos} - {None}
    images, interactions = [], []
    annotations: list[dict[str, Any]] = []
    for number, photo in enumerate(dataset.photos, 1):
        image_id = photo.image_id if len(own_ids) == len(dataset.photos) else number
        optional = {"width": photo.width, "height": photo.height, "present_objects": photo.present_objects}
        optional["photo_actions"] = photo.actions
        images.append({"id": image_id, "file_name": photo.file_name} | _given(optional))
        first = len(annotations) + 1
        for annotation_id, instance in enumerate(photo.instances, first):
            ids = {"id": annotation_id, "image_id": image_id, "category_id": categories[instance.category]}
            annotations.append(ids | _annotation(instance))
        interactions += [_interaction(label, first) for label in photo.labels]
    rare = None if dataset.rare_classes is None else sorted(position + 1 for position in dataset.rare_classes)
    origin = {"benchmark": dataset.benchmark, "distinct": dataset.distinct, "rare_hoi_ids": rare}
    file = {
        "info": {},  # pycocotools reads this key when it loads results
        "origin": _given(origin | {"caveats": dataset.caveats or None}),
        "verbs": dataset.verbs,
        "categories": [{"id": category_id, "name": name} for name, category_id in categories.items()],
        "images": images,
        "annotations": annotations,
        "interactions": interactions,
    }
    if dataset.boxes_only:  # an empty list would say that nobody does anything
        del file["interactions"], file["verbs"]
    write_text(path, json.dumps(file) + "\n")


def category_ids(objects: Sequence[str]) -> dict[str, int]:
    """COCO's ids for COCO's objects, and the numbers after them for the rest."""
    ids = {name: category_id for category_id, name in COCO_NAMES.items() if name in objects}
    others = [name for name in objects if name not in ids]
    return ids | {name: category_id for category_id, name in enumerate(others, max(COCO_NAMES) + 1)}


def corners(bbox: FourNumbers, attributes: Attributes, place: str, problems: Problems) -> Box:
    x, y, width, height = bbox
    if width < 0 or height < 0:
        problems.add(f"{place}.bbox", "has a negative width or height; a box is x, y, width, height")
    if attributes.rotation % 180:
        cause = f"the box is rotated by {attributes.rotation:g} degrees, so `bbox` misses it: draw it upright"
        problems.add(f"{place}.attributes.rotation", cause)
    return x, y, x + width, y + height


def report_repeats(key: str, ids: Sequence[int | str], problems: Problems) -> None:
    seen: dict[int | str, int] = {}
    for number, each in enumerate(ids):
        if (first := seen.setdefault(each, number)) != number:
            problems.add(f"{key}[{number}].id", f"{each!r} is also the id of {key}[{first}]")


def _part_states(parts: list[_Part], place: str, problems: Problems) -> tuple[tuple[int, int], ...]:
    states = []
    for number, record in enumerate(parts):
        if state := _STATE_POSITIONS.get((spelling_key(record.part).strip(), spelling_key(record.state).strip())):
            states.append(state)
        else:
            problems.add(f"{place}.parts[{number}]", f"HAKE has no part {record.part!r} in state {record.state!r}")
    return tuple(states)


def _annotation(instance: Instance) -> dict[str, Any]:
    x1, y1, x2, y2 = instance.box
    width, height = round(max(x2 - x1, 0), 6), round(max(y2 - y1, 0), 6)
    record: dict[str, Any] = {"bbox": [x1, y1, width, height], "area": width * height, "iscrowd": int(instance.crowd)}
    if instance.keypoints is not None:
        record |= {"keypoints": instance.keypoints, "num_keypoints": sum(v > 0 for v in instance.keypoints[2::3])}
    if not instance.interactions_labelled:
        record["interactions_labelled"] = False
    return record


def _interaction(label: Label, first_id: int) -> dict[str, Any]:
    object_id = None if label.object is None else first_id + label.object
    record: dict[str, Any] = {"person_id": first_id + label.person, "object_id": object_id, "verb": label.verb}
    if label.part_states is not None:
        record["parts"] = [{"part": PARTS[p].name, "state": PART_STATES[p][s]} for p, s in label.part_states]
    return record


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
