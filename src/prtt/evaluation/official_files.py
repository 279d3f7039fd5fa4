"""Detections as the benchmarks' own scripts take them, so that anyone can check a score."""

import math
import pickle
import re
import struct
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from prtt.core.annotations import Photo
from prtt.core.classes import HICO_CLASSES, VCOCO_CLASSES
from prtt.core.errors import PrttError
from prtt.core.files import atomic_path, output_suffix
from prtt.evaluation.arrays import NONE, Scene
from prtt.evaluation.hico import class_positions
from prtt.formats.hico_mat import COMPRESSED_ELEMENT

_VCOCO_CLASSES = {role.verb: role for role in VCOCO_CLASSES}
_INT8, _INT32, _UINT32, _DOUBLE, _MATRIX = 1, 5, 6, 9, 14  # the element types of MAT version 5
_CELL_CLASS, _DOUBLE_CLASS = 1, 6


def official_writer(path: Path) -> Callable[[Scene, Path], None]:
    """The writer that the suffix of `path` asks for."""
    writers = {".mat": write_hico_mat, ".pkl": write_vcoco_pickle, ".pickle": write_vcoco_pickle}
    return writers[output_suffix(path, writers)]


def write_vcoco_pickle(scene: Scene, path: Path) -> None:
    """The input of `vsrl_eval.py`, in plain lists and dictionaries that Python 2 also loads."""
    found, no_box = scene.detections, [math.nan] * 4
    # NaN tells the script to skip an entry.
    blank: dict[str, Any] = {f"{role.action}_agent": math.nan for role in VCOCO_CLASSES}
    blank |= {role.verb: [*no_box, math.nan] for role in VCOCO_CLASSES if role.role}
    records: dict[tuple[Any, ...], list[dict[str, Any]]] = defaultdict(list)
    used = Counter[tuple[Any, ...]]()
    columns = found.photo, found.verb, found.object, found.boxes, found.score
    for at, verb, category, (person_box, object_box), score in zip(*(c.tolist() for c in columns), strict=True):
        if (role := _VCOCO_CLASSES.get(scene.verbs[verb])) is None:
            continue
        # A record has room for each action once, so a person needs another for each repeat.
        person = at, *person_box
        turn = used[person, role.action]
        used[person, role.action] += 1
        if turn == len(records[person]):
            records[person].append({"image_id": _coco_id(scene.dataset.photos[at]), "person_box": person_box} | blank)
        records[person][turn][f"{role.action}_agent"] = score
        if role.role:
            records[person][turn][role.verb] = [*(no_box if category == NONE else object_box), score]
    if not records:
        raise PrttError(f"cannot write {path}: no detection has one of V-COCO's verbs")
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        pickle.dump([record for group in records.values() for record in group], file, protocol=2)


def write_hico_mat(scene: Scene, path: Path) -> None:
    """`detections.mat` for ho-rcnn: `all_boxes`, a cell for each class and photo, in the order of the labels.

    SciPy's writer takes minutes over the 5.8 million cells. Nearly all are the same empty one, so here they are repeats
    of one byte string.
    """
    found = scene.detections
    classes = class_positions(scene, found)
    if (classes == NONE).all():
        raise PrttError(f"cannot write {path}: no detection has one of HICO-DET's classes")
    boxes = (found.boxes - np.array([0, 0, 1, 1])).reshape(-1, 8)  # 0-based, with both ends included
    rows = np.column_stack([boxes, found.score])[classes != NONE]
    cells = (found.photo * len(HICO_CLASSES) + classes)[classes != NONE]  # MATLAB stores column by column
    order = np.argsort(cells, kind="stable")
    positions, starts = np.unique(cells[order], return_index=True)
    filled = dict(zip(positions.tolist(), map(_matrix, np.split(rows[order], starts[1:])), strict=True))
    packer = zlib.compressobj(1)
    pieces = _cell_array("all_boxes", (len(HICO_CLASSES), len(scene.dataset.photos)), filled)
    packed = b"".join([*map(packer.compress, pieces), packer.flush()])
    header = b"MATLAB 5.0 MAT-file, written by PRTT".ljust(124) + b"\x00\x01IM"
    with atomic_path(path) as temporary:
        temporary.write_bytes(header + struct.pack("<II", COMPRESSED_ELEMENT, len(packed)) + packed)


def _coco_id(photo: Photo) -> int:
    if match := re.search(r"(\d{12})\.\w+$", photo.file_name):
        return int(match[1])
    if photo.image_id is None:
        raise PrttError(f"{photo.file_name}: V-COCO's script needs a COCO image id, and the labels give none")
    return photo.image_id


def _element(kind: int, content: bytes) -> bytes:
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)


def _array_header(array_class: int, shape: tuple[int, ...], name: str = "") -> bytes:
    flags = _element(_UINT32, struct.pack("<II", array_class, 0))
    return flags + _element(_INT32, struct.pack("<ii", *shape)) + _element(_INT8, name.encode())


def _matrix(values: np.ndarray) -> bytes:
    content = _element(_DOUBLE, values.astype("<f8").tobytes("F"))
    return _element(_MATRIX, _array_header(_DOUBLE_CLASS, values.shape) + content)


def _cell_array(name: str, shape: tuple[int, int], filled: dict[int, bytes]) -> Iterator[bytes]:
    header, empty, count = _array_header(_CELL_CLASS, shape, name), _matrix(np.empty((0, 9))), math.prod(shape)
    size = len(header) + (count - len(filled)) * len(empty) + sum(map(len, filled.values()))
    yield struct.pack("<II", _MATRIX, size) + header
    done = 0
    for position, cell in filled.items():
        yield empty * (position - done) + cell
        done = position + 1
    yield empty * (count - done)
