"""One way in for every annotation format."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from prtt.core.annotations import Dataset
from prtt.core.errors import PrttError
from prtt.formats.action_folders import read_action_folders
from prtt.formats.coco import read_coco
from prtt.formats.hake import read_hake
from prtt.formats.hico_mat import read_hico_mat
from prtt.formats.label_studio import read_label_studio
from prtt.formats.layouts import CSV_SUFFIXES, find_splits, locate_photos, split_name
from prtt.formats.pair_csv import read_pair_csv
from prtt.formats.predictions import as_dataset, iter_predictions
from prtt.formats.qpic import read_qpic
from prtt.formats.sources import collector_paused, read_json, suffix_of
from prtt.formats.upt import read_upt_hico, read_upt_vcoco
from prtt.formats.vcoco import read_vcoco
from prtt.formats.yolo import names_file, read_yolo

TRAINING_SPLITS = ("trainval", "train")
SCORING_SPLITS = ("test", "val")
MAX_BOXES = 2000  # in one photo; HICO-DET's busiest has 166


def read_dataset(
    path: Path | str,
    split: str | None = None,
    images: Path | None = None,
    *,
    prefer: Sequence[str] = TRAINING_SPLITS,
    threshold: float | None = None,
) -> Dataset:
    """Read a label file, or a dataset folder as downloaded, whatever its format. Boxes are never merged.

    `split` chooses among the splits of a folder or a MAT file; without it, the first of `prefer` that exists is read.
    Photos are looked for at `images`, or else near the labels. If none is found there, `image_dir` is None.
    `threshold` is the least score to keep, where the file holds predictions.
    """
    split, file = choose_split(Path(path), split, prefer)
    if threshold is not None and suffix_of(file) != ".jsonl":
        raise PrttError(f"--threshold goes with a .jsonl file of predictions, and {file} holds labels")
    with collector_paused():
        dataset = _read_file(file, split, threshold or 0)
    if not dataset.photos:
        raise PrttError(f"{file}: lists no photos")
    busiest = max(dataset.photos, key=lambda photo: len(photo.instances))
    if len(busiest.instances) > MAX_BOXES:
        raise PrttError(f"{file}: {busiest.file_name}: more than the limit of {MAX_BOXES} boxes in one photo")
    if _in_shares(dataset):
        raise PrttError(f"{file}: every box lies between 0 and 1: give pixels, not fractions of the photo")
    if dataset.image_dir is None:
        locate_photos(dataset, file, None if images is None else Path(images))
    if images is not None and dataset.image_dir is None:
        missing = f"holds none of the photos of {file}, such as {dataset.photos[0].file_name}"
        raise PrttError(f"{file}: {dataset.ambiguous[0]}" if dataset.ambiguous else f"{images}: {missing}")
    if dataset.boxes_only:
        photos, boxes = shlex.quote(str(dataset.image_dir or "PHOTOS")), shlex.quote(str(file))
        dataset.notes += (
            f"It has boxes but no interactions. To draft them: prtt predict {photos} --detections {boxes} "
            "--jsonl draft.jsonl",
        )
    return dataset


def why_unlabelled(dataset: Dataset) -> str:
    """To end a message about labels without any interaction."""
    return "".join(f". {note.rstrip('.')}" for note in dataset.notes)


def _in_shares(dataset: Dataset) -> bool:
    """Corners from 0 to 1 reach 2 when they are read as a corner and a size."""
    boxes = (instance.box for photo in dataset.photos for instance in photo.instances)
    return any(photo.instances for photo in dataset.photos) and all(
        max(x1, y1, x2 - x1, y2 - y1) <= 1.001 for x1, y1, x2, y2 in boxes
    )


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


def _read_file(path: Path, split: str, threshold: float) -> Dataset:
    if path.is_dir():
        return read_action_folders(path)
    if names_file(path):
        return read_yolo(path)
    suffix = suffix_of(path)
    if suffix == ".mat":
        return read_hico_mat(path, split)
    if suffix in (*CSV_SUFFIXES, ".txt"):
        return read_pair_csv(path)
    if suffix == ".jsonl":
        return as_dataset(iter_predictions(path), threshold)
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
    if "data" in inner_keys:
        return read_label_studio
    if {"annotation_id", "annotator"} <= inner_keys:
        raise PrttError(f"{path}: Label Studio's JSON-MIN export has no relations: export as JSON")
    if {"image_id", "bbox"} <= inner_keys:
        raise PrttError(f"{path}: a COCO results list has only boxes: give it to `prtt predict` as --detections")
    if "action_name" in inner_keys:
        return read_vcoco
    if inner_keys & {"hoi_annotation", "file_name"}:
        return read_qpic
    if "labels" in inner_keys:
        return read_hake
    if "parts_list" in inner_keys:
        raise PrttError(f"{path}: HAKE's image-level labels have no boxes: use its instance-level file")
    raise PrttError(f"{path}: not labels in the JSON format of PRTT, COCO, Label Studio, V-COCO, QPIC, UPT or HAKE")
