"""The datasets of a run: read, checked, and split into training and validation."""

import hashlib
import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from prtt.core.annotations import Dataset, Photo
from prtt.core.errors import PrttError
from prtt.formats.checks import Split, check_split
from prtt.formats.datasets import SCORING_SPLITS, choose_split, read_dataset
from prtt.formats.layouts import find_image_dir
from prtt.formats.merging import merge_redrawn
from prtt.media.images import image_size
from prtt.training.engine.job import Job

log = logging.getLogger(__name__)


def read_labels(job: Job, path: Path) -> Dataset:
    """A dataset for training without its photos."""
    dataset = read_dataset(path)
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
        dataset.image_dir = find_image_dir([photo.file_name for photo in dataset.photos], path, nearby)
    if dataset.image_dir is None:
        raise PrttError(f"{path}: none of its photos was found: name their folder, as in --set hake.images=DIR")
    return merge_redrawn(_checked(job, dataset, path))


def _checked(job: Job, dataset: Dataset, path: Path) -> Dataset:
    if dataset.image_dir is None:
        raise PrttError(f"{path}: none of its photos was found: put them in images/ beside it, or give --images")
    findings = list(check_split(Split(path.name, path, dataset)))
    if errors := [finding for finding in findings if finding.level == "error"]:
        more = f" (`prtt data check` lists all {len(errors)} errors)" if len(errors) > 1 else ""
        raise PrttError(f"{path}: {errors[0].message}{more}")
    for kind, count in Counter(finding.kind for finding in findings).items():
        log.warning("warning: %s: %s (%d); see `prtt data check`", path, kind, count)
    for photo in dataset.photos:
        file = dataset.image_dir / photo.file_name
        photo.width, photo.height = image_size(file)
        job.depends_on((file.stat().st_size, file.stat().st_mtime_ns))
    job.depends_on(_digest(dataset))
    return dataset


def training_photos(job: Job) -> Dataset:
    dataset = read_photos(job, job.data)
    if not any(photo.labels for photo in dataset.photos):
        raise PrttError(f"{job.data}: the labels hold no interaction, so there is nothing to learn")
    return dataset


def train_and_val(job: Job, val_share: float, seed: int) -> tuple[Dataset, Dataset]:
    """Without `val`, a share of `data` is held out, but never the last training photo of a verb."""
    dataset = training_photos(job)
    if job.val is not None:
        return dataset, read_photos(job, job.val, validation=True)
    verbs = [{label.verb for label in photo.labels} for photo in dataset.photos]
    left, held = Counter(verb for its in verbs for verb in its), set[int]()
    for index in np.random.default_rng(seed).permutation(len(verbs)).tolist():
        wanted = len(held) < val_share * len(verbs) or (verbs[index] and not any(verbs[n] for n in held))
        if wanted and all(left[verb] > 1 for verb in verbs[index]):
            held.add(index)
            left.subtract(verbs[index])
    if not any(verbs[index] for index in held):
        raise PrttError(f"{job.data}: too few labelled photos to hold any out for validation: add more, or give --val")
    train, val = ([p for n, p in enumerate(dataset.photos) if (n in held) == side] for side in (False, True))
    return replace(dataset, photos=train), replace(dataset, photos=val)


def photo_path(dataset: Dataset, photo: Photo) -> Path:
    """For a dataset from `read_photos`, which is sure to have its pixels."""
    path = dataset.path_of(photo)
    assert path is not None
    return path


def _digest(dataset: Dataset) -> str:
    return hashlib.sha256(repr((dataset.photos, dataset.verbs, dataset.objects)).encode()).hexdigest()
