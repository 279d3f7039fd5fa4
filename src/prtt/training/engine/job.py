"""One run of a recipe: where its data is, and the folder in which it keeps what a resumed run needs."""

import hashlib
import logging
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from torch import Tensor

from prtt.core.files import atomic_path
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
