"""V-COCO's own files: a list of actions that points into a COCO instances file."""

from dataclasses import dataclass
from pathlib import Path

from prtt.core.annotations import Dataset, Label
from prtt.core.classes import PERSON, VCOCO_CLASSES, VCOCO_VERBS
from prtt.core.errors import PrttError
from prtt.formats.coco import Instances, InstancesFile
from prtt.formats.fields import Name
from prtt.formats.problems import Problems, validated
from prtt.formats.sources import read_bytes, read_json

_INSTANCES = "instances_vcoco_all_2014.json"
_VERBS = {(role.action, role.role): role.verb for role in VCOCO_CLASSES}


@dataclass(slots=True)
class _Action:
    action_name: Name
    role_name: list[Name]
    image_id: list[int]
    ann_id: list[int]
    label: list[bool]
    role_object_id: list[int]  # all agents, then all of the next role; 0 is unfilled


def read_vcoco(content: object, path: Path) -> Dataset:
    actions = validated(list[_Action], content, path)
    image_ids = _listed_images(path) | {image_id for action in actions for image_id in action.image_id}
    instances = _read_instances(path, image_ids)
    for photo in instances.photos.values():
        for instance in photo.instances:
            instance.interactions_labelled = instance.category != PERSON
    with Problems(path) as problems:
        for number, action in enumerate(actions):
            _add_action(action, instances, f"[{number}]", problems)
    photos = [instances.photos[image_id] for image_id in sorted(instances.photos)]
    return Dataset(photos, VCOCO_VERBS, instances.objects, benchmark="vcoco", distinct=True)


def _add_action(action: _Action, instances: Instances, place: str, problems: Problems) -> None:
    count, roles = len(action.ann_id), action.role_name[1:] or [""]
    if any((action.action_name, role) not in _VERBS for role in roles):
        problems.add(f"{place}.action_name", f"V-COCO has no action {action.action_name!r} with the roles {roles}")
        return
    if len(action.label) != count or len(action.role_object_id) != count * max(len(action.role_name), 1):
        problems.add(f"{place}.role_object_id", f"this list and `label` do not fit the {count} people of `ann_id`")
        return
    for row, person_id in enumerate(action.ann_id):
        if (found := instances.person(person_id, f"{place}.ann_id[{row}]", problems)) is None:
            continue
        photo, person = found
        photo.instances[person].interactions_labelled = True
        for slot, role in enumerate(roles if action.label[row] else (), 1):
            position, target = slot * count + row, None
            if role and (object_id := action.role_object_id[position]):
                target = instances.object(object_id, photo, f"{place}.role_object_id[{position}]", problems)
            photo.labels.append(Label(person, target, _VERBS[action.action_name, role]))


def _listed_images(path: Path) -> set[int]:
    listing = path.absolute().parent.parent / "splits" / f"{path.stem}.ids"
    words = read_bytes(listing).decode("utf-8-sig", "replace").split() if listing.is_file() else []
    return set(validated(list[int], words, listing))


def _read_instances(path: Path, image_ids: set[int]) -> Instances:
    """The split's boxes, from V-COCO's joined file or else from the COCO file that it was cut from."""
    original = "instances_val2014.json" if "test" in path.stem else "instances_train2014.json"
    candidates = (
        base / folder / name
        for name in (_INSTANCES, original)
        for base in path.absolute().parents[:3]
        for folder in ("", "annotations", "coco/annotations")
    )
    source = next(filter(Path.is_file, candidates), None)
    if source is None:
        raise PrttError(f"{path}: V-COCO's files hold no boxes: put {_INSTANCES} or COCO's {original} beside it")
    file = validated(InstancesFile, read_json(source), source)
    file.images = [image for image in file.images if image.id in image_ids]
    # The official evaluator leaves out the same annotations.
    file.annotations = [a for a in file.annotations if a.image_id in image_ids and not a.ignore and a.area != 0]
    with Problems(source) as problems:
        if missing := image_ids - {image.id for image in file.images}:
            problems.add("images", f"{len(missing)} images of {path.name} are missing, such as id {min(missing)}")
        return Instances(file, problems)
