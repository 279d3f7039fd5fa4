"""The JSON of PPDM, QPIC and CDN, also called the HOI-A format.

The file stores numbers for classes. HICO-DET and V-COCO are recognised by the names of their photos; any other
dataset takes its class names from a `.names.json` file beside it.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prtt.core.annotations import Benchmark, Dataset, Instance, Label, Photo
from prtt.core.boxes import Box
from prtt.core.classes import COCO_NAMES, HICO_POSITIONS, HICO_VERBS, PERSON, VCOCO_VERBS
from prtt.core.files import write_text
from prtt.formats.coco import category_ids
from prtt.formats.fields import FourNumbers, Name, object_name
from prtt.formats.problems import Problems, validated
from prtt.formats.sources import read_json

_NO_OBJECT = -1
_VERBS = {"hico": dict(enumerate(HICO_VERBS, 1)), "vcoco": dict(enumerate(VCOCO_VERBS))}
_VCOCO_CAVEAT = "QPIC's V-COCO file does not say who was annotated, so people without a verb count as unlabelled."


@dataclass(slots=True)
class _Box:
    bbox: FourNumbers
    category_id: int


@dataclass(slots=True)
class _Pair:
    subject_id: int
    object_id: int
    category_id: int


@dataclass(slots=True)
class _Image:
    file_name: Name
    annotations: list[_Box]
    hoi_annotation: list[_Pair]


@dataclass(slots=True)
class _Names:
    verbs: dict[int, Name]
    objects: dict[int, Name]


def read_qpic(content: object, path: Path) -> Dataset:
    images = validated(list[_Image], content, path)
    benchmark = None
    if names_path(path).is_file():
        names = validated(_Names, read_json(names_path(path)), names_path(path))
        names.objects = {number: object_name(name) for number, name in names.objects.items()}
    elif benchmark := _benchmark_of(image.file_name for image in images):
        names = _Names(_VERBS[benchmark], COCO_NAMES)
    else:
        names = _numbered_names(images)
    with Problems(path) as problems:
        # QPIC skips these too. If no photo is left, the mistake is the whole file's, and is reported.
        skipped = [image.file_name for image in images if _points_past_its_boxes(image)]
        photos = [
            _photo(image, names, benchmark, f"[{number}]", problems)
            for number, image in enumerate(images)
            if len(skipped) == len(images) or not _points_past_its_boxes(image)
        ]
    note = "Photos with a pair that points past their boxes, left out: {}, such as {!r}."
    return Dataset(
        photos,
        tuple(dict.fromkeys(names.verbs.values())),
        tuple(dict.fromkeys([PERSON, *names.objects.values()])),
        benchmark=benchmark,
        distinct=benchmark == "vcoco",
        caveats=(_VCOCO_CAVEAT,) if benchmark == "vcoco" else (),
        notes=(note.format(len(skipped), skipped[0]),) if skipped else (),
    )


def write_qpic(dataset: Dataset, path: Path) -> None:
    objects = category_ids(dataset.objects)
    benchmark = _benchmark_of(photo.file_name for photo in dataset.photos)
    if benchmark and not (
        set(dataset.verbs) <= set(_VERBS[benchmark].values()) and max(objects.values()) in COCO_NAMES
    ):
        benchmark = None
    verbs = _VERBS[benchmark] if benchmark else dict(enumerate(dataset.verbs, 1))
    verb_ids = {verb: number for number, verb in verbs.items()}
    records = [
        {"file_name": photo.file_name, "img_id": number if photo.image_id is None else photo.image_id}
        | _record(photo, verb_ids, objects, benchmark)
        for number, photo in enumerate(dataset.photos, 1)
    ]
    write_text(path, json.dumps(records) + "\n")
    if benchmark:
        names_path(path).unlink(missing_ok=True)  # left by an earlier conversion, it would rename every class
    else:
        names = {"verbs": verbs, "objects": {number: name for name, number in objects.items()}}
        write_text(names_path(path), json.dumps(names, indent=1) + "\n")


def names_path(path: Path) -> Path:
    return path.with_suffix(".names.json")


def _benchmark_of(file_names: Iterable[str]) -> Benchmark | None:
    prefixes = {name.rpartition("/")[2][:5] for name in file_names}
    return "hico" if prefixes == {"HICO_"} else "vcoco" if prefixes == {"COCO_"} else None


def _points_past_its_boxes(image: _Image) -> bool:
    return any(max(pair.subject_id, pair.object_id) >= len(image.annotations) for pair in image.hoi_annotation)


def _numbered_names(images: list[_Image]) -> _Names:
    verbs = sorted({pair.category_id for image in images for pair in image.hoi_annotation})
    objects = sorted({box.category_id for image in images for box in image.annotations})
    return _Names({n: f"verb_{n}" for n in verbs}, {n: PERSON if n == 1 else f"object_{n}" for n in objects})


def _offsets(file_name: str, benchmark: Benchmark | None) -> Box:
    """What turns a stored box into ours. HICO-DET's include both ends, from 1 in testing and from 0 in training."""
    if benchmark != "hico":
        return 0, 0, 0, 0
    return (-1, -1, 0, 0) if "HICO_test" in file_name else (0, 0, 1, 1)


def _photo(image: _Image, names: _Names, benchmark: Benchmark | None, place: str, problems: Problems) -> Photo:
    photo = Photo(image.file_name)
    left, top, right, bottom = _offsets(image.file_name, benchmark)
    subjects = {pair.subject_id for pair in image.hoi_annotation}
    for number, record in enumerate(image.annotations):
        if record.category_id not in names.objects:
            problems.add(f"{place}.annotations[{number}].category_id", f"no object has the id {record.category_id}")
        x1, y1, x2, y2 = record.bbox
        category = names.objects.get(record.category_id, PERSON)
        labelled = benchmark != "vcoco" or category != PERSON or number in subjects
        photo.instances.append(Instance((x1 + left, y1 + top, x2 + right, y2 + bottom), category, False, labelled))
    count = len(photo.instances)
    for number, pair in enumerate(image.hoi_annotation):
        field = f"{place}.hoi_annotation[{number}]"
        if pair.category_id not in names.verbs:
            problems.add(f"{field}.category_id", f"no verb has the id {pair.category_id}")
        elif not 0 <= pair.subject_id < count:
            problems.add(f"{field}.subject_id", f"{pair.subject_id} is not one of the {count} boxes of the image")
        elif not _NO_OBJECT <= pair.object_id < count:
            problems.add(f"{field}.object_id", f"{pair.object_id} is not one of the {count} boxes of the image")
        elif (category := photo.instances[pair.subject_id].category) != PERSON:
            problems.add(f"{field}.subject_id", f"box {pair.subject_id} has the category {category!r}, not 'person'")
        else:
            target = None if pair.object_id == _NO_OBJECT else pair.object_id
            photo.labels.append(Label(pair.subject_id, target, names.verbs[pair.category_id]))
    return photo


def _record(
    photo: Photo, verbs: dict[str, int], objects: dict[str, int], benchmark: Benchmark | None
) -> dict[str, Any]:
    offsets = _offsets(photo.file_name, benchmark)
    boxes = [
        {
            "bbox": [round(value - offset, 6) for value, offset in zip(instance.box, offsets, strict=True)],
            "category_id": objects[instance.category],
        }
        for instance in photo.instances
    ]
    pairs = []
    for label in photo.labels:
        target = _NO_OBJECT if label.object is None else label.object
        pair = {"subject_id": label.person, "object_id": target, "category_id": verbs[label.verb]}
        hoi = None if label.object is None else HICO_POSITIONS.get((label.verb, photo.instances[target].category))
        pairs.append(pair | {"hoi_category_id": hoi + 1} if benchmark == "hico" and hoi is not None else pair)
    return {"annotations": boxes, "hoi_annotation": pairs}
