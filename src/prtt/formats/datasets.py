"""One way in for every annotation format."""

from collections.abc import Callable, Sequence
from pathlib import Path

from prtt.core.annotations import Dataset
from prtt.core.errors import PrttError
from prtt.formats.coco import read_coco
from prtt.formats.hake import read_hake
from prtt.formats.hico_mat import read_hico_mat
from prtt.formats.layouts import CSV_SUFFIXES, find_image_dir, find_splits, split_name
from prtt.formats.pair_csv import read_pair_csv
from prtt.formats.predictions import as_dataset, iter_predictions
from prtt.formats.qpic import read_qpic
from prtt.formats.sources import collector_paused, read_json, suffix_of
from prtt.formats.upt import read_upt_hico, read_upt_vcoco
from prtt.formats.vcoco import read_vcoco

TRAINING_SPLITS = ("trainval", "train")
SCORING_SPLITS = ("test", "val")
MAX_BOXES = 2000  # in one photo; HICO-DET's busiest has 166


def read_dataset(
    path: Path | str,
    split: str | None = None,
    images: Path | None = None,
    *,
    prefer: Sequence[str] = TRAINING_SPLITS,
) -> Dataset:
    """Read a label file, or a dataset folder as downloaded, whatever its format. Boxes are never merged.

    `split` chooses among the splits of a folder or a MAT file; without it, the first of `prefer` that exists is read.
    Photos are looked for at `images`, or else near the labels. If none is found there, `image_dir` is None.
    """
    split, file = choose_split(Path(path), split, prefer)
    with collector_paused():
        dataset = _read_file(file, split)
    if not dataset.photos:
        raise PrttError(f"{file}: lists no photos")
    busiest = max(dataset.photos, key=lambda photo: len(photo.instances))
    if len(busiest.instances) > MAX_BOXES:
        raise PrttError(f"{file}: {busiest.file_name}: more than the limit of {MAX_BOXES} boxes in one photo")
    names = [photo.file_name for photo in dataset.photos]
    dataset.image_dir = find_image_dir(names, file, None if images is None else Path(images))
    if images is not None and dataset.image_dir is None:
        raise PrttError(f"{images}: holds none of the photos of {file}, such as {names[0]}")
    return dataset


def choose_split(path: Path, split: str | None, prefer: Sequence[str]) -> tuple[str, Path]:
    """The name and label file of the split to read. A file with one split is read whatever `split` says."""
    splits = find_splits(path)
    if len(splits) == 1 and (split is None or not path.is_dir()):
        return next(iter(splits.items()))
    for name in (*prefer, "labels", "annotations") if split is None else (split, split_name(split)):
        if name in splits:
            return name, splits[name]
    cause = "has several splits" if split is None else f"has no split {split!r}"
    raise PrttError(f"{path}: {cause}: choose one of {', '.join(splits)} with --split, or give the label file")


def _read_file(path: Path, split: str) -> Dataset:
    suffix = suffix_of(path)
    if suffix == ".mat":
        return read_hico_mat(path, split)
    if suffix in (*CSV_SUFFIXES, ".txt"):
        return read_pair_csv(path)
    if suffix == ".jsonl":
        return as_dataset(iter_predictions(path))
    if suffix in (".json", ".tar"):
        content = read_json(path)
        return _json_reader(content, path)(content, path)
    advice = 'save the sheet as "CSV UTF-8"' if suffix in (".xlsx", ".xls", ".ods") else "use .json, .csv or .mat"
    raise PrttError(f"{path}: not a kind of label file that PRTT reads: {advice}")


def _json_reader(content: object, path: Path) -> Callable[[object, Path], Dataset]:
    keys = set(content) if isinstance(content, dict) else set()
    values = content.values() if isinstance(content, dict) else content if isinstance(content, list) else ()
    first = next(iter(values), None)
    inner_keys: set[str] = set(first) if isinstance(first, dict) else set()
    if "filenames" in keys:
        return read_upt_hico
    if {"annotations", "classes"} <= keys and "interactions" not in keys:
        return read_upt_vcoco
    if keys & {"images", "annotations", "categories"}:
        return read_coco
    if "action_name" in inner_keys:
        return read_vcoco
    if inner_keys & {"hoi_annotation", "file_name"}:
        return read_qpic
    if "labels" in inner_keys:
        return read_hake
    if "parts_list" in inner_keys:
        raise PrttError(f"{path}: HAKE's image-level labels have no boxes: use its instance-level file")
    raise PrttError(f"{path}: not labels in the JSON format of PRTT, V-COCO, QPIC, UPT or HAKE")
