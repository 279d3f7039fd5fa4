"""The `instances_*.json` files of UPT and PViC, which hold parallel lists with one position per pair and verb."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from prtt.core.annotations import Dataset, Photo
from prtt.core.classes import HICO_CLASSES, HICO_VERBS, OBJECTS, PERSON
from prtt.formats.fields import FourNumbers, Index, Name, PairList, Side, object_name
from prtt.formats.problems import Problems, validated


@dataclass(slots=True)
class _HicoImage:
    boxes_h: list[FourNumbers]
    boxes_o: list[FourNumbers]
    hoi: list[Annotated[int, Field(ge=0, lt=len(HICO_CLASSES))]]


@dataclass(slots=True)
class _HicoFile:
    filenames: list[Name]
    size: list[tuple[Side, Side]]
    annotation: list[_HicoImage]


@dataclass(slots=True)
class _VcocoImage:
    file_name: Name
    boxes_h: list[FourNumbers]
    boxes_o: list[FourNumbers]
    actions: list[Index]
    objects: list[Index]


@dataclass(slots=True)
class _VcocoFile:
    annotations: list[_VcocoImage]
    classes: list[Name]
    objects: list[Name]
    images: list[int]


def read_upt_hico(content: object, path: Path) -> Dataset:
    """Classes come from `hoi` alone, because the order of `object` differs between versions of the file."""
    file = validated(_HicoFile, content, path)
    photos = []
    with Problems(path) as problems:
        _check_parallel(file, ("filenames", "size", "annotation"), "", problems)
        for number, (name, size, image) in enumerate(zip(file.filenames, file.size, file.annotation, strict=False)):
            _check_parallel(image, ("hoi", "boxes_h", "boxes_o"), f"annotation[{number}].", problems)
            pairs = PairList(Photo(name, *size))
            for hoi, person_box, object_box in zip(image.hoi, image.boxes_h, image.boxes_o, strict=False):
                pairs.add_hico(hoi, person_box, object_box)
            photos.append(pairs.photo)
    return Dataset(photos, HICO_VERBS, OBJECTS, benchmark="hico")


def read_upt_vcoco(content: object, path: Path) -> Dataset:
    file = validated(_VcocoFile, content, path)
    verbs = tuple(name.replace(" ", "_") for name in file.classes)
    objects = [object_name(name) for name in file.objects]
    photos = []
    with Problems(path) as problems:
        _check_parallel(file, ("annotations", "images"), "", problems)
        for number, (image, image_id) in enumerate(zip(file.annotations, file.images, strict=False)):
            place = f"annotations[{number}]."
            _check_parallel(image, ("actions", "objects", "boxes_h", "boxes_o"), place, problems)
            pairs = PairList(Photo(image.file_name, image_id=image_id))
            rows = zip(image.boxes_h, image.actions, image.boxes_o, image.objects, strict=False)
            for person_box, verb, object_box, category in rows:
                if verb >= len(verbs):
                    problems.add(f"{place}actions", f"{verb} is past the end of `classes`")
                elif not 0 < category < len(objects):
                    problems.add(f"{place}objects", f"{category} is the background or past the end of `objects`")
                else:
                    pairs.add(person_box, verbs[verb], object_box, objects[category])
            photos.append(pairs.photo)
    caveat = "UPT's V-COCO file omits unfilled roles and unlabelled people, so it cannot give the official score."
    names = tuple(dict.fromkeys([PERSON, *objects[1:]]))
    return Dataset(photos, tuple(dict.fromkeys(verbs)), names, distinct=True, caveats=(caveat,))


def _check_parallel(record: object, keys: tuple[str, ...], place: str, problems: Problems) -> None:
    expected = len(getattr(record, keys[0]))
    for key in keys[1:]:
        if (length := len(getattr(record, key))) != expected:
            problems.add(place + key, f"has {length} entries, but `{keys[0]}` has {expected}")
