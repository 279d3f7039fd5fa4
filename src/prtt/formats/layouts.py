"""Where datasets keep their label files and photos."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from prtt.core.errors import PrttError
from prtt.formats import hico_mat
from prtt.formats.sources import suffix_of

CSV_SUFFIXES = (".csv", ".tsv")

_LABEL_FOLDERS = (
    "",
    "annotations",
    "Annotations",
    "labels",
    "vcoco",
    "data/vcoco",
    "hicodet",
    "hico_20160224_det",
    "hico-det-instance-level",
    "Annotations/hico-det-instance-level",
)
_IMAGE_FOLDERS = (
    "images",
    "",
    "photos",
    "hico_20160224_det/images",
    "images/hico_20160224_det/images",
    "mscoco2014",
    "coco/images",
    "coco",
)
_NOT_LABELS = re.compile(
    r"^[.~]|\.names\.json$|image-level|^instances_vcoco_all|^(instances|captions|person_keypoints)_(train|val)201[47]"
    r"|^hico_20160224_det\."
)
_OFFICIAL = re.compile(r"anno_bbox\.mat|vcoco_(train|val|trainval|test)\.json")
_SPLIT_WORD = re.compile(r"(?<![a-z])(trainval|train|val|test)(?:ing|id|idation)?(?![a-z])")
_BENCHMARK_PHOTO = re.compile(r"(?:HICO|COCO)_([a-z]+\d{4})_")


def split_name(text: str) -> str:
    """`train` for `train2015`, `val` for `labels_validation`. Text without such a word is its own name."""
    words = _SPLIT_WORD.findall(text.lower().replace("trainval_hico", "train"))
    return words[-1] if words else text


def find_splits(path: Path) -> dict[str, Path]:
    """The label file of each split of a dataset. Official files win over converted copies."""
    if not path.exists():
        raise PrttError(f"{path}: no such file or folder")
    if not path.is_dir():
        file = path.with_name("anno_bbox.mat") if path.name == "anno.mat" else path
        return dict.fromkeys(_splits_in(file), file)
    candidates = defaultdict(list)
    files = _label_files(path)
    for file in [file for file in files if _OFFICIAL.fullmatch(file.name)] or files:
        for split in _splits_in(file):
            candidates[split].append(file)
    if not candidates:
        raise PrttError(f"{path}: no label file (.json, .csv or anno_bbox.mat) in this folder or its annotations/")
    splits: dict[str, Path] = {}
    for split, files in candidates.items():
        splits |= {split: files[0]} if len(files) == 1 else {file.relative_to(path).as_posix(): file for file in files}
    return splits


def find_image_dir(file_names: Sequence[str], labels: Path, images: Path | None = None) -> Path | None:
    """The folder that holds the most of these photos: in or under `images` if given, else near the label file."""
    match = _BENCHMARK_PHOTO.match(file_names[0]) if file_names else None
    home = labels.absolute().parent
    if images is not None:
        bases = [images]
    elif match:
        bases = [home, *home.parents[:2]]
    else:
        bases = [home, home.parent] if home.name in _LABEL_FOLDERS else [home]
    leaves = dict.fromkeys(["", match[1] if match else labels.stem, split_name(labels.stem)])
    best, most = None, 0
    for folder in (base / middle / leaf for base in bases for middle in _IMAGE_FOLDERS for leaf in leaves):
        if (count := _count_present(file_names, folder)) > most:
            best, most = folder, count
        if most == len(file_names):
            break
    return best


def _label_files(folder: Path) -> list[Path]:
    files: dict[str, Path] = {}
    for subfolder in _LABEL_FOLDERS:
        for name in sorted(_listing(folder / subfolder)):
            file = folder / subfolder / name
            kind = name == "anno_bbox.mat" or suffix_of(file) in (".json", ".tar", *CSV_SUFFIXES)
            # One copy of each name: `annotations` and `Annotations` are one folder on some systems.
            if kind and not _NOT_LABELS.search(name) and file.is_file():
                files.setdefault(name, file)
    unpacked = {file.parent.name for file in files.values()}
    return [file for name, file in files.items() if name.removesuffix(".tar.gz") not in unpacked]


def _splits_in(file: Path) -> Sequence[str]:
    if suffix_of(file) == ".mat":
        return hico_mat.SPLITS
    return ["train" if "instance-level" in file.name else split_name(file.stem)]


def _count_present(file_names: Sequence[str], folder: Path) -> int:
    entries = _listing(folder)
    if not entries:
        return 0
    return sum(name in entries or ("/" in name and os.path.isfile(folder / name)) for name in file_names)  # noqa: PTH113


def _listing(folder: Path) -> set[str]:
    try:
        with os.scandir(folder) as entries:
            return {entry.name for entry in entries}
    except OSError:
        return set()
