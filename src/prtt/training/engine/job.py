"""One run of a recipe: its data, and the folder in which it keeps what a resumed run needs."""

import hashlib
import logging
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from torch import Tensor

from prtt.core.annotations import Dataset, Photo
from prtt.core.errors import PrttError
from prtt.core.files import atomic_path
from prtt.formats.checks import Split, check_split
from prtt.formats.datasets import SCORING_SPLITS, choose_split, read_dataset
from prtt.formats.layouts import find_image_dir
from prtt.formats.merging import merge_redrawn
from prtt.media.images import image_size
from prtt.runtime.processes import ProcessGroup
from prtt.training.data.stored import stored_at
from prtt.training.engine.schedule import Schedule

log = logging.getLogger(__name__)
T = TypeVar("T")


def with_progress(items: Sequence[T], task: str) -> Iterator[T]:
    started = reported = time.monotonic()
    for done, item in enumerate(items):
        if (now := time.monotonic()) - reported > 20:
            log.info(
                "%s: %d of %d, %.1f min left", task, done, len(items), (now - started) * (len(items) / done - 1) / 60
            )
            reported = now
        yield item


def photo_path(dataset: Dataset, photo: Photo) -> Path:
    """For a dataset from `Job.photos`, which is sure to have its pixels."""
    path = dataset.path_of(photo)
    assert path is not None
    return path


@dataclass
class Job:
    data: Path
    out: Path
    val: Path | None = None
    images: Path | None = None
    split: str | None = None
    max_steps: int | None = None
    _identity: list[object] = field(default_factory=list)

    def depends_on(self, *facts: object) -> None:
        """Declare every input before the first use of `work`: other inputs give another folder, never a stale one."""
        self._identity += facts

    def agree(self) -> None:
        """Take the first process's folder: each machine's copy of the photos has its own file times."""
        if (group := ProcessGroup.launched()).size > 1:
            self._identity = group.gather(self._identity)[0]

    @property
    def work(self) -> Path:
        return self.out / "work" / hashlib.sha256(repr([self.max_steps, *self._identity]).encode()).hexdigest()[:12]

    def limited(self, schedule: Schedule) -> Schedule:
        return schedule if self.max_steps is None else schedule.model_copy(update={"max_steps": self.max_steps})

    def kept(self, name: str, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        """The tensors that an earlier run stored under `name`, or else those of `compute`."""
        return stored_at(self.work / f"{name}.safetensors", compute)

    def finish(self) -> None:
        """Keep the logs, and drop the checkpoints and features, which can weigh gigabytes."""
        for path in self.work.glob("*/log.jsonl"):
            with atomic_path(self.out / "logs" / f"{path.parent.name}.jsonl") as temporary:
                shutil.copyfile(path, temporary)
            for events in path.parent.glob("events.out.tfevents.*"):
                with atomic_path(self.out / "logs" / path.parent.name / events.name) as temporary:
                    shutil.copyfile(events, temporary)
        shutil.rmtree(self.work, ignore_errors=True)
        if self.work.parent.is_dir() and not any(self.work.parent.iterdir()):
            self.work.parent.rmdir()

    def labels(self, path: Path) -> Dataset:
        """A dataset for training without its photos."""
        dataset = read_dataset(path)
        self.depends_on(_digest(dataset))
        return replace(merge_redrawn(dataset), image_dir=None)

    def photos(self, path: Path, *, validation: bool = False) -> Dataset:
        """A dataset whose photos all open and have the labelled sizes. Validation data is not merged."""
        if not validation:
            return merge_redrawn(self._checked(read_dataset(path, self.split, self.images), path))
        split, _ = choose_split(path, None, ("val", *SCORING_SPLITS))
        dataset = read_dataset(path, split, self.images)
        if split == "test" and dataset.benchmark is not None:
            raise PrttError(
                f"{path}: a benchmark's test set must not choose the checkpoint: leave --val out, "
                "and a share of --data is held out"
            )
        return self._checked(dataset, path)

    def other_photos(self, path: Path, images: Path | None, nearby: Path | None) -> Dataset:
        """As `photos`, for labels besides `data`. Their photos are at `images`, or else near them, or at `nearby`."""
        dataset = read_dataset(path, None, images)
        if dataset.image_dir is None and nearby is not None:
            dataset.image_dir = find_image_dir([photo.file_name for photo in dataset.photos], path, nearby)
        if dataset.image_dir is None:
            raise PrttError(f"{path}: none of its photos was found: name their folder, as in --set hake.images=DIR")
        return merge_redrawn(self._checked(dataset, path))

    def _checked(self, dataset: Dataset, path: Path) -> Dataset:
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
            self.depends_on((file.stat().st_size, file.stat().st_mtime_ns))
        self.depends_on(_digest(dataset))
        return dataset

    def training_photos(self) -> Dataset:
        dataset = self.photos(self.data)
        if not any(photo.labels for photo in dataset.photos):
            raise PrttError(f"{self.data}: the labels hold no interaction, so there is nothing to learn")
        return dataset

    def train_and_val(self, val_share: float, seed: int) -> tuple[Dataset, Dataset]:
        """Without `val`, a share of `data` is held out, but never the last training photo of a verb."""
        dataset = self.training_photos()
        if self.val is not None:
            return dataset, self.photos(self.val, validation=True)
        verbs = [{label.verb for label in photo.labels} for photo in dataset.photos]
        left, held = Counter(verb for its in verbs for verb in its), set[int]()
        for index in np.random.default_rng(seed).permutation(len(verbs)).tolist():
            wanted = len(held) < val_share * len(verbs) or (verbs[index] and not any(verbs[n] for n in held))
            if wanted and all(left[verb] > 1 for verb in verbs[index]):
                held.add(index)
                left.subtract(verbs[index])
        if not any(verbs[index] for index in held):
            raise PrttError(
                f"{self.data}: too few labelled photos to hold any out for validation: add more, or give --val"
            )
        train, val = ([p for n, p in enumerate(dataset.photos) if (n in held) == side] for side in (False, True))
        return replace(dataset, photos=train), replace(dataset, photos=val)


def _digest(dataset: Dataset) -> str:
    return hashlib.sha256(repr((dataset.photos, dataset.verbs, dataset.objects)).encode()).hexdigest()
