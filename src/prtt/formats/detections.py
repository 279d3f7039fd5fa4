"""Boxes that a user already has, for `--detections`: COCO files and results, YOLO datasets, and predictions."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from prtt.core.body import KEYPOINT_COUNT
from prtt.core.detections import Detections
from prtt.core.errors import PrttError
from prtt.core.instances import with_instances
from prtt.core.interactions import Instance
from prtt.core.text import printable
from prtt.formats import yolo
from prtt.formats.coco import Attributes, Category, corners, report_repeats
from prtt.formats.fields import Coordinate, FourNumbers, Name, Side
from prtt.formats.paths import PathIndex, steps
from prtt.formats.predictions import iter_predictions
from prtt.formats.problems import Problems, validated
from prtt.formats.sources import collector_paused, read_json, suffix_of
from prtt.media.images import image_size

_FORMS = "a COCO .json file, a YOLO dataset (its folder or data.yaml), or .jsonl predictions"
_ImageId = Annotated[int | str, Field(union_mode="left_to_right")]  # "7" is 7
_NO_KEYPOINTS = (0.0,) * (3 * KEYPOINT_COUNT)


@dataclass(slots=True)
class _Image:
    id: _ImageId
    file_name: Name
    width: Side | None = None
    height: Side | None = None


@dataclass(slots=True)
class _ImageInfo:
    """A COCO file without its annotations."""

    images: list[_Image]
    categories: list[Category]


@dataclass(slots=True)
class _Annotation:
    image_id: _ImageId
    category_id: int
    bbox: FourNumbers
    id: int | None = None
    track_id: int | None = None
    score: Annotated[float, Field(ge=0, le=1)] | None = None
    iscrowd: bool | None = None
    keypoints: tuple[Coordinate, ...] | None = None
    attributes: Attributes = field(default_factory=Attributes)


@dataclass(slots=True)
class _File(_ImageInfo):
    annotations: list[_Annotation]


class _Listed(NamedTuple):
    name: str
    stated_size: tuple[int | None, int | None]
    detections: Callable[[int, int], Detections]  # from the photo's width and height


class DetectionFile:
    """The boxes of many photos."""

    def __init__(self, path: Path, photos: Sequence[_Listed], key: Callable[[Path], str] = str) -> None:
        if not photos:
            raise PrttError(f"{path}: lists no photos")
        self.path, self._photos, self._key = path, photos, key
        self._index = PathIndex(key(Path(photo.name)) for photo in photos)

    def for_photo(self, path: Path | str) -> Detections:
        """In pixels of the upright photo. They are empty for a photo that is listed without boxes."""
        whole = Path(os.path.abspath(path))  # noqa: PTH100 (a link's own name counts)
        matches = [self._photos[position] for position in self._index.matches(self._key(whole))]
        if len(matches) > 1:
            raise PrttError(printable(f"{self.path}: both {matches[0].name} and {matches[1].name} could be {path}"))
        if not matches or _is_a_namesake(matches[0].name, whole):
            like = printable((matches or self._photos)[0].name)
            raise PrttError(f"{self.path}: does not list the photo {path}; it lists others, such as {like}")
        (listed,), size = matches, image_size(path)
        if any(stated not in (None, actual) for stated, actual in zip(listed.stated_size, size, strict=True)):
            hint = "; were they found before it was turned upright?" if listed.stated_size == size[::-1] else ""
            stated = " x ".join(map(str, listed.stated_size))
            raise PrttError(f"{self.path}: its boxes are for {stated}, but {path} is {size[0]} x {size[1]}{hint}")
        return listed.detections(*size)


def read_detections(path: Path | str) -> DetectionFile:
    """Names and ids stay as they are written. Crowd regions are left out."""
    path = Path(path)
    if not os.path.exists(path):  # noqa: PTH110 (never raises)
        raise PrttError(f"{path}: no such file or folder")
    with collector_paused():
        if names := yolo.names_file(path):
            return DetectionFile(path, _yolo(yolo.YoloDataset(names)), yolo.key)
        if path.is_dir():
            raise PrttError(f"{path}: no data.yaml or classes.txt names the classes: detections must be {_FORMS}")
        if suffix_of(path) == ".jsonl":
            return DetectionFile(path, _predictions(path))
        if suffix_of(path) == ".json":
            return DetectionFile(path, _coco(read_json(path), path))
    raise PrttError(f"{path}: detections must be {_FORMS}")


def _yolo(dataset: yolo.YoloDataset) -> list[_Listed]:
    return [
        _Listed(str(entry.photo or entry.boxes), (None, None), partial(dataset.detections, entry))
        for entry in dataset.entries
    ]


def _predictions(path: Path) -> list[_Listed]:
    def detections(found: list[Instance], *_: int) -> Detections:
        return Detections(*([getattr(each, key) for each in found] for key in ("box", "name", "score", "id")))

    return [
        _Listed(result.image, (result.width, result.height), partial(detections, with_instances(result).instances))
        for result in iter_predictions(path)
        if result.frame is None
    ]


def _coco(content: object, path: Path) -> list[_Listed]:
    if isinstance(content, list):
        records, key = validated(list[_Annotation], content, path), ""
        info = _image_info_beside(path, records)
    else:
        info = file = validated(_File, content, path)
        records, key = file.annotations, "annotations"
    names = {category.id: category.name for category in info.categories}
    known, rows = {image.id for image in info.images}, defaultdict(list)
    with Problems(path) as problems:
        report_repeats("images", [image.id for image in info.images], problems)
        report_repeats("categories", [category.id for category in info.categories], problems)
        for number, record in enumerate(records):
            place = f"{key}[{number}]"
            if record.image_id not in known:
                problems.add(f"{place}.image_id", f"no image has the id {record.image_id!r}")
            if record.category_id not in names:
                problems.add(f"{place}.category_id", f"no category has the id {record.category_id}")
            if not record.iscrowd:
                rows[record.image_id].append((record, corners(record.bbox, record.attributes, place, problems)))

    def detections(image: _Image, *_: int) -> Detections:
        found = [record for record, _ in rows[image.id]]
        # Other skeletons say nothing about COCO's joints.
        points = [
            r.keypoints if r.keypoints and len(r.keypoints) == len(_NO_KEYPOINTS) else _NO_KEYPOINTS for r in found
        ]
        return Detections(
            [box for _, box in rows[image.id]],
            [names[record.category_id] for record in found],
            [1.0 if record.score is None else record.score for record in found],
            [next((n for n in (r.track_id, r.attributes.track_id, r.id) if n is not None), None) for r in found],
            [[each[at : at + 3] for at in range(0, len(each), 3)] for each in points],
        )

    return [_Listed(each.file_name, (each.width, each.height), partial(detections, each)) for each in info.images]


def _image_info_beside(path: Path, records: list[_Annotation]) -> _ImageInfo:
    """A results list has only ids. The COCO file that has all of them gives their photos and names."""
    images, categories = {each.image_id for each in records}, {each.category_id for each in records}
    fitting: dict[Path, _ImageInfo] = {}
    meanings = set()
    for file in sorted([*path.parent.glob("*.json"), *path.parent.glob("annotations/*.json")]):
        try:
            info = validated(_ImageInfo, None if file == path else read_json(file), file)
        except PrttError:
            continue
        photos = {(each.id, each.file_name) for each in info.images if each.id in images}
        names = {(each.id, each.name) for each in info.categories if each.id in categories}
        if len(photos) >= len(images) and len(names) >= len(categories):
            fitting[file] = info
            meanings.add((frozenset(photos), frozenset(names)))
    if not fitting:
        raise PrttError(
            f"{path}: a COCO results list needs a COCO file beside it that has all its images and categories"
        )
    if len(meanings) > 1:
        files = " and ".join(file.name for file in fitting)
        raise PrttError(f"{path}: {files} give its ids different meanings: keep only the right one beside it")
    return max(fitting.values(), key=lambda info: len(info.images))


def _is_a_namesake(listed: str, photo: Path) -> bool:
    """Whether `listed` is another photo near `photo`, as `left/1.jpg` is for `right/1.jpg`."""
    ours, theirs = steps(str(photo)), steps(listed)
    depth = next((n for n, (a, b) in enumerate(zip(ours[::-1], theirs[::-1], strict=False), 1) if a != b), 0)
    if depth < 2:
        return False
    other = photo.parents[depth - 1].joinpath(*theirs[-depth:])
    try:
        return not filecmp.cmp(other, photo, shallow=False)
    except (OSError, ValueError):
        return False
