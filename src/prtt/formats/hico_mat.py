"""HICO-DET as downloaded: `anno_bbox.mat`, with the image-level labels of `anno.mat` if it lies beside it."""

import io
import struct
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from prtt.core.annotations import Dataset, Photo
from prtt.core.boxes import Box
from prtt.core.classes import HICO_CLASSES, HICO_VERBS, OBJECTS
from prtt.core.errors import PrttError
from prtt.formats.fields import Coordinate, HoiId, Name, PairList, Side
from prtt.formats.problems import Problems, validated
from prtt.formats.sources import MAX_BYTES, read_bytes

SPLITS = ("train", "test")
COMPRESSED_ELEMENT = 15
_HEADER_BYTES = 128
_RARE_BELOW = 10
_LISTS = {"hoi", "bboxhuman", "bboxobject"}  # struct arrays; the other structs have exactly one element
_Position = Annotated[int, Field(ge=1)]


@dataclass(slots=True)
class _Box:
    x1: Coordinate
    x2: Coordinate
    y1: Coordinate
    y2: Coordinate

    @property
    def corners(self) -> Box:
        return self.x1, self.y1, self.x2, self.y2


@dataclass(slots=True)
class _Hoi:
    id: HoiId
    bboxhuman: list[_Box]
    bboxobject: list[_Box]
    connection: list[tuple[_Position, _Position]]
    invis: float


@dataclass(slots=True)
class _Size:
    width: Side
    height: Side


@dataclass(slots=True)
class _Image:
    filename: Name
    size: _Size
    hoi: list[_Hoi]


def read_hico_mat(path: Path, split: str) -> Dataset:
    key = f"bbox_{split}"
    variables = _load(path, {key, "bbox_train"})
    if key not in variables:
        raise PrttError(f"{path}: has no variable {key}, so it is not HICO-DET's anno_bbox.mat")
    images = {
        name: validated(dict[str, list[_Image]], {name: _plain(array, "hoi")}, path)[name]
        for name, array in variables.items()
    }
    with Problems(path) as problems:
        photos = [_photo(image, f"{key}[{number}]", problems) for number, image in enumerate(images[key])]
    if (image_labels := path.with_name("anno.mat")).is_file():
        _add_present_objects(photos, image_labels, f"anno_{split}")
    rare = _rare_classes(images["bbox_train"]) if images.get("bbox_train") else None
    return Dataset(photos, HICO_VERBS, OBJECTS, benchmark="hico", rare_classes=rare)


def _load(path: Path, names: set[str]) -> dict[str, Any]:
    from scipy.io import loadmat  # slow to import, and no other format needs it

    content = read_bytes(path)
    try:
        _verify(content)
        variables = loadmat(io.BytesIO(content), variable_names=sorted(names))
    except Exception as error:  # SciPy raises a dozen types for a damaged file
        raise PrttError(f"{path}: not a readable MAT file of version 5 to 7: {ascii(str(error))[1:-1]}") from error
    return {name: variables[name] for name in sorted(names) if name in variables}


def _verify(content: bytes) -> None:
    """Test the checksum of each compressed variable. SciPy parses first, and damage can crash the interpreter."""
    if content[_HEADER_BYTES - 4 : _HEADER_BYTES] != b"\x00\x01IM" or 0 in content[:4]:  # as in version 4
        raise ValueError("its header is of another kind")
    position = _HEADER_BYTES
    while position < len(content):
        kind, size = struct.unpack_from("<II", content, position)
        position += 8 + size
        if kind == COMPRESSED_ELEMENT:
            unpacker = zlib.decompressobj()
            unpacker.decompress(content[position - size : position], MAX_BYTES)
            if not unpacker.eof:
                raise ValueError(f"a variable is cut short, or past the limit of {MAX_BYTES >> 20} MiB")


def _plain(array: Any, field: str) -> Any:
    """A MATLAB value as JSON would have it. MATLAB cannot tell a value from a list of one, so the field decides."""
    if not isinstance(array, np.ndarray):
        return array
    if field == "connection":
        return array.tolist() if array.size else []
    if names := array.dtype.names:
        values = [{name: _plain(v, name) for name, v in zip(names, row, strict=True)} for row in array.ravel().tolist()]
    else:
        values = array.ravel().tolist()
    return values[0] if len(values) == 1 and field not in _LISTS else values


def _photo(image: _Image, place: str, problems: Problems) -> Photo:
    pairs = PairList(Photo(image.filename, image.size.width, image.size.height))
    for number, hoi in enumerate(image.hoi):
        for person, target in () if hoi.invis else hoi.connection:
            if person > len(hoi.bboxhuman) or target > len(hoi.bboxobject):
                problems.add(f"{place}.hoi[{number}].connection", f"({person}, {target}) points past the boxes")
            else:
                pairs.add_hico(hoi.id - 1, hoi.bboxhuman[person - 1].corners, hoi.bboxobject[target - 1].corners)
    return pairs.photo


def _rare_classes(training: list[_Image]) -> frozenset[int]:
    counts = Counter(hoi.id - 1 for image in training for hoi in image.hoi if not hoi.invis for _ in hoi.connection)
    return frozenset(position for position in range(len(HICO_CLASSES)) if counts[position] < _RARE_BELOW)


def _add_present_objects(photos: list[Photo], path: Path, key: str) -> None:
    labels = _load(path, {key}).get(key)
    if not isinstance(labels, np.ndarray) or labels.dtype.names or labels.shape != (len(HICO_CLASSES), len(photos)):
        raise PrttError(f"{path}: {key}: should have 600 rows and a column for each of the {len(photos)} images")
    for photo, column in zip(photos, (labels == 1).T, strict=True):
        photo.present_objects = tuple(sorted({HICO_CLASSES[hoi].object for hoi in np.flatnonzero(column)}))
