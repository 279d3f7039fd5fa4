"""The datasets of a run: read, checked, and split into training and validation."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from prtt.core.annotations import Dataset, Photo
from prtt.core.errors import PrttError
from prtt.core.text import printable
from prtt.formats.checks import Split, check_split
from prtt.formats.copies import hold_out, overlap
from prtt.formats.datasets import SCORING_SPLITS, choose_split, read_dataset, why_unlabelled
from prtt.formats.fields import respelled
from prtt.formats.layouts import locate_photos
from prtt.formats.merging import merge_redrawn
from prtt.media.images import image_size
from prtt.training.engine.job import Job

log = logging.getLogger(__name__)


def read_labels(job: Job, path: Path) -> Dataset:
    """A dataset for training without its photos."""
    dataset = read_dataset(path)
    _warn(path, dataset.notes)
    job.depends_on(_digest(dataset))
    return replace(merge_redrawn(dataset), image_dir=None)


def read_photos(job: Job, path: Path, *, validation: bool = False) -> Dataset:
    """A dataset whose photos all open and have the labelled sizes. Validation data is not merged."""
    if not validation:
        return merge_redrawn(_checked(job, read_dataset(path, job.split, job.images), path))
    split, _ = choose_split(path, None, ("val", *SCORING_SPLITS))
    dataset = read_dataset(path, split, job.images)
    if split == "test" and dataset.benchmark is not None:
        raise PrttError(
            f"{path}: a benchmark's test set must not choose the checkpoint: leave --val out, "
            "and a share of --data is held out"
        )
    return _checked(job, dataset, path)


def read_other_photos(job: Job, path: Path, images: Path | None, nearby: Path | None) -> Dataset:
    """As `read_photos`, for labels besides `data`. Their photos are at `images`, or else near them, or at `nearby`."""
    dataset = read_dataset(path, None, images)
    if dataset.image_dir is None and nearby is not None:
        locate_photos(dataset, path, nearby)
    if dataset.image_dir is None:
        raise PrttError(f"{path}: none of its photos was found: name their folder, as in --set hake.images=DIR")
    return merge_redrawn(_checked(job, dataset, path))


def _checked(job: Job, dataset: Dataset, path: Path) -> Dataset:
    if dataset.image_dir is None and not dataset.ambiguous:
        raise PrttError(f"{path}: none of its photos was found: put them in images/ beside it, or give --images")
    findings = list(check_split(Split(path.name, path, replace(dataset, notes=()))))
    if errors := [finding for finding in findings if finding.level == "error"]:
        more = f" (`prtt data check` lists all {len(errors)} errors)" if len(errors) > 1 else ""
        raise PrttError(f"{path}: {errors[0].message}{more}")
    _warn(path, dataset.notes)
    for kind, count in Counter(finding.kind for finding in findings).items():
        log.warning("warning: %s: %s (%d); see `prtt data check`", path, kind, count)
    for photo in dataset.photos:
        file = photo_path(dataset, photo)
        photo.width, photo.height = image_size(file)
        job.depends_on((file.stat().st_size, file.stat().st_mtime_ns))
    job.depends_on(_digest(dataset))
    return dataset


def training_photos(job: Job, *, photo_level: bool = False) -> Dataset:
    """`photo_level` says that the recipe can also learn from `Photo.actions`, as a folder for each action gives."""
    dataset = read_photos(job, job.data)
    if dataset.photo_level and not photo_level:
        raise PrttError(f"{job.data}: folders of photos have no boxes, which this recipe needs")
    if not any(photo.verbs for photo in dataset.photos):
        cause = f"the labels hold no interaction, so there is nothing to learn{why_unlabelled(dataset)}"
        raise PrttError(f"{job.data}: {cause}")
    return dataset


def train_and_val(job: Job, val_share: float, seed: int, *, photo_level: bool = False) -> tuple[Dataset, Dataset]:
    """No photo has a copy on the other side. Without `job.val`, a share of the data is held out: see `hold_out`."""
    dataset = training_photos(job, photo_level=photo_level)
    if job.val is None:
        try:
            train, val, notes = hold_out(dataset, val_share, seed)
        except PrttError as error:
            raise PrttError(f"{job.data}: {error}, or give --val") from error
        _warn(job.data, notes)
        return train, val
    val = respelled(read_photos(job, job.val, validation=True), dataset.verbs, dataset.objects)
    if val.photo_level and not photo_level:
        raise PrttError(f"{job.val}: folders of photos have no boxes, which this recipe needs")
    return _apart_from(val, dataset, job.val), val


def _apart_from(val: Dataset, train: Dataset, path: Path) -> Dataset:
    shared = overlap(train, val)
    copies = {each.first.file_name: each.second.file_name for each in shared if each.copy}
    rest = [photo for photo in train.photos if photo.file_name not in copies]
    # V-COCO's trainval holds its val, and users cannot change a benchmark's splits.
    if copies and not (rest and train.benchmark and train.benchmark == val.benchmark):
        ours, theirs = next(iter(copies.items()))
        raise PrttError(
            f"{path}: {len(copies):,} of the training photos are also here, such as {ours} as {theirs}, so the score "
            "would be too good: leave --val out, or make both files with `prtt data split`"
        )
    if copies:
        log.info("%d training photos are also in %s, and only validate", len(copies), path)
    if near := [each for each in shared if not each.copy]:
        example = f"{near[0].first.file_name} and {near[0].second.file_name}"
        _warn(path, [f"{len(near):,} training photos have near-copies here, such as {example}: they raise the score"])
    return replace(train, photos=rest)


def _warn(path: Path, notes: Iterable[str]) -> None:
    for note in notes:
        log.warning("warning: %s: %s", path, printable(note))


def photo_path(dataset: Dataset, photo: Photo) -> Path:
    """For a dataset from `read_photos`, which is sure to have its pixels."""
    path = dataset.path_of(photo)
    assert path is not None
    return path


def _digest(dataset: Dataset) -> str:
    return hashlib.sha256(repr((dataset.photos, dataset.verbs, dataset.objects)).encode()).hexdigest()
