"""YOLO datasets: class names in `data.yaml` or `classes.txt`, and a text file of boxes for each photo."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import yaml
from pydantic import Field

from prtt.core.annotations import Dataset, Instance, Photo
from prtt.core.body import KEYPOINT_COUNT
from prtt.core.classes import PERSON
from prtt.core.detections import Detections
from prtt.core.errors import PrttError
from prtt.formats.fields import Index, Name, object_name
from prtt.formats.paths import files_under, is_photo, steps
from prtt.formats.problems import DataError, validated
from prtt.formats.sources import read_text
from prtt.media.images import image_size

YAML_SUFFIXES = (".yaml", ".yml")

_NAME_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names", "labels/classes.txt")
_MAX_CONFIG_CHARACTERS = 1_000_000
_OVERHANG = 0.5  # a share of the photo; pixels and percent reach much further
_Folders = str | list[str] | None


@dataclass(slots=True)
class _Config:
    names: dict[Index, Name]
    path: str | None = None
    train: _Folders = None
    val: _Folders = None
    test: _Folders = None
    kpt_shape: tuple[Annotated[int, Field(ge=1)], Annotated[int, Field(ge=2, le=3)]] | None = None


class _Row(NamedTuple):
    box: np.ndarray  # corners, as shares of the photo
    name: str
    score: float
    track: int | None
    keypoints: np.ndarray


class Entry(NamedTuple):
    """A photo, or its boxes, or both: a photo of background needs no text file, and boxes may come alone."""

    photo: Path | None
    boxes: Path | None


def names_file(path: Path) -> Path | None:
    """The file that names the classes, if `path` is that file or the folder of a YOLO dataset."""
    if not path.is_dir():
        return path if path.suffix.lower() in YAML_SUFFIXES or path.name in _NAME_FILES else None
    others = sorted(file for suffix in YAML_SUFFIXES for file in path.glob(f"*{suffix}"))
    usual = [path / name for name in _NAME_FILES if (path / name).is_file()]
    return next(iter(usual or [file for file in others if "names" in _mapping(file)]), None)


class YoloDataset:
    def __init__(self, file: Path) -> None:
        """`file` is what `names_file` gives."""
        if file.suffix.lower() in YAML_SUFFIXES:
            content = _mapping(file)
        else:
            content = {"names": read_text(file).strip().splitlines()}
        if isinstance(names := content.get("names"), list):
            content["names"] = dict(enumerate(names))
        self._config = validated(_Config, content, file)
        self.names = self._config.names
        self.root = Path(os.path.abspath(file.parent))  # noqa: PTH100 (links stay)
        if self.root.name == "labels" and file.suffix == ".txt":
            self.root = self.root.parent
        self.entries = _entries([self.root]) or _entries(self._folders())
        if not self.entries:
            raise PrttError(f"{file}: no .txt file of boxes was found: put them in labels/, beside images/")

    def detections(self, entry: Entry, width: int, height: int) -> Detections:
        rows = []
        for number, line in enumerate(read_text(entry.boxes).splitlines() if entry.boxes else (), 1):
            try:
                rows += [self._row(line.split())] if line.strip() else []
            except ValueError as error:
                raise PrttError(f"{entry.boxes}: line {number}: {error}") from error
        return Detections(
            [row.box * [width, height, width, height] for row in rows],
            [row.name for row in rows],
            [row.score for row in rows],
            [row.track for row in rows],
            [row.keypoints * [width, height, 1] for row in rows],
        )

    def _folders(self) -> list[Path]:
        """The config's folders are often another machine's, so they count only if its own folder has no boxes."""
        config = self._config
        splits = [each for each in (config.train, config.val, config.test) if each]
        names = [name for each in splits for name in ([each] if isinstance(each, str) else each)]
        photos = [self.root / (config.path or "") / name for name in names]
        boxes = [Path(*("labels" if step == "images" else step for step in each.parts)) for each in photos]
        return [folder for folder in dict.fromkeys([*photos, *boxes]) if os.path.isdir(folder)]  # noqa: PTH112

    def _row(self, cells: list[str]) -> _Row:
        """A class, then a box, a box with keypoints, or a polygon; then a confidence and a track id, if saved."""
        try:
            kind, *numbers = map(float, cells)
        except ValueError:
            raise ValueError(
                "should be numbers with decimal points: class, centre x, centre y, width, height"
            ) from None
        if kind not in self.names:
            raise ValueError(f"class {cells[0][:20]} is not one of the dataset's {len(self.names)} names")
        points, depth = self._config.kpt_shape or (0, 3)
        if not points and len(numbers) - 3 * KEYPOINT_COUNT in (4, 5, 6) and max(numbers[:55]) == 2:
            points = KEYPOINT_COUNT  # no polygon has a visibility of 2
        tracked = len(numbers) == 6 and cells[-1].isdigit() and numbers[-1] >= 1
        polygon = not points and len(numbers) >= 6 and not tracked
        length = len(numbers) // 2 * 2 if polygon else 4 + points * depth
        if not length <= len(numbers) <= length + 2 or not np.isfinite(numbers).all():
            raise ValueError(f"should have a class and {length} finite numbers, not {len(numbers)}")
        shape, extra = np.array(numbers[:length]), numbers[length:]
        score, track = extra[0] if extra else 1.0, int(extra[1]) if len(extra) == 2 else None
        if polygon:
            box = np.concatenate([shape.reshape(-1, 2).min(0), shape.reshape(-1, 2).max(0)])
        else:
            box = np.concatenate([shape[:2] - shape[2:4] / 2, shape[:2] + shape[2:4] / 2])
        if box.min() < -_OVERHANG or box.max() > 1 + _OVERHANG or (box[2:] < box[:2]).any():
            raise ValueError("a box is its centre, width and height as shares of the photo, from 0 to 1")
        if not 0 <= score <= 1:
            raise ValueError(f"the confidence after the box should be from 0 to 1, not {score:g}")
        keypoints = np.zeros((KEYPOINT_COUNT, 3))
        if points == KEYPOINT_COUNT:  # other skeletons say nothing about COCO's joints
            given = shape[4:].reshape(points, depth).clip(-_OVERHANG, 2)
            keypoints[:, 2] = given[:, :2].any(1)
            keypoints[:, :depth] = given
        return _Row(box, self.names[int(kind)], score, track, keypoints)


def read_yolo(file: Path) -> Dataset:
    """The boxes of all splits, as a dataset that has no interactions yet."""
    source, photos, problems = YoloDataset(file), [], []
    for entry in source.entries:
        try:
            if entry.photo is None:
                raise PrttError(f"{entry.boxes}: its photo, which gives the boxes their size, is not in images/")
            size = image_size(entry.photo)
            found = source.detections(entry, *size)
        except PrttError as error:
            problems.append(str(error))
        else:
            rows = zip(found.boxes.round(3).tolist(), found.names, strict=True)
            instances = [Instance(tuple(box), object_name(name)) for box, name in rows]
            photos.append(Photo(Path(os.path.relpath(entry.photo, source.root)).as_posix(), *size, instances))
    if problems:
        raise DataError(problems)
    objects = dict.fromkeys([PERSON, *map(object_name, source.names.values())])
    return Dataset(photos, (), tuple(objects), source.root, distinct=True, boxes_only=True)


def key(path: Path) -> str:
    """What a photo's path shares with its boxes': `train/images/a.jpg` and `train/labels/a.txt` give `train/a`."""
    *folders, name = steps(str(path)) or [""]
    return "/".join([*(folder for folder in folders if folder not in ("images", "labels")), Path(name).stem])


def _entries(folders: list[Path]) -> list[Entry]:
    """A photo without a text file is background only where its neighbours have theirs."""
    files = [file for folder in folders for file in files_under(folder)]
    photos = {key(file) for file in files if is_photo(file)}
    boxes = {
        key(file): file
        for file in files
        if file.suffix.lower() == ".txt"
        and (key(file) in photos or ("labels" in file.parts[-3:] and file.name != "classes.txt"))
    }
    labelled = {each.rpartition("/")[0] for each in boxes}
    entries = {each: Entry(None, file) for each, file in boxes.items()}
    for each, file in ((key(file), file) for file in files if is_photo(file)):
        if each.rpartition("/")[0] in labelled:
            entries[each] = Entry(file, boxes.get(each))
    return list(entries.values())


def _mapping(file: Path) -> dict[str, object]:
    text = read_text(file)
    if len(text) > _MAX_CONFIG_CHARACTERS:
        raise PrttError(f"{file}: longer than the limit of {_MAX_CONFIG_CHARACTERS:,} characters for a YAML file")
    try:
        # The base loader keeps every value as text, so that the classes `no` and `1` keep their names.
        content = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise PrttError(f"{file}: not valid YAML: {' '.join(str(error).split())[:200]}") from error
    return {name: value for name, value in content.items() if value != ""} if isinstance(content, dict) else {}
