"""The one training loop: AdamW on any number of processes, resumable at any step."""

import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from prtt.core.ahead import mapped_ahead
from prtt.core.errors import PrttError
from prtt.runtime.processes import ProcessGroup
from prtt.training.engine.checkpoint import Checkpoint
from prtt.training.engine.progress import Progress
from prtt.training.engine.schedule import Schedule
from prtt.training.engine.updates import Updater


@dataclass
class Validation:
    """Training ends with the weights that scored highest, and stops after `patience` scores without a new best."""

    score: Callable[[], float]
    every: int
    patience: int = 2**62


def fit(
    objective: nn.Module,
    batch_at: Callable[[int], Any],
    steps: int,
    schedule: Schedule,
    folder: Path,
    validation: Validation | None = None,
    rate_of: Callable[[str], float] = lambda name: 1.0,
) -> None:
    """Train `objective`, whose forward pass maps a batch to named losses, continuing from `folder`'s checkpoint.

    `batch_at(step)` must depend on the step alone; with the seed reset at each step, that makes a resumed run exact.
    It gives a batch, or `MicroBatches`, which several processes need. A batch's `names`, if any, identify it in errors.
    `rate_of` scales the learning rate by parameter name.
    """
    group = ProcessGroup.launched()
    updater = Updater(objective, schedule, rate_of, group)
    state = Checkpoint(
        folder / "checkpoint.pt", {"model": objective, "optimiser": updater.optimiser, "scaler": updater.scaler}
    )
    state.restore()
    group.wait()
    with ExitStack() as stack:
        progress = stack.enter_context(closing(Progress(folder, state.step, steps))) if group.leads else None
        batches = stack.enter_context(closing(_loaded(batch_at, range(state.step, steps), schedule)))
        saved, saved_step = time.monotonic(), state.step
        while state.step < steps and (validation is None or state.stale < validation.patience):
            asked = time.monotonic()
            batch = next(batches)
            waited = time.monotonic() - asked
            try:
                values = updater.step(batch, state.step, schedule.rate(state.step, steps))
            except FloatingPointError as error:
                kept = (
                    f"the checkpoint of step {saved_step} is kept in {folder}"
                    if saved_step
                    else "no checkpoint was due yet"
                )
                raise PrttError(f"{error}; no update was made from it, and {kept}") from error
            state.step += 1
            if progress is not None:
                progress.add(state.step, values, waited)
            if validation is not None and (state.step % validation.every == 0 or state.step == steps):
                score = _validate(objective, validation, state)
                if progress is not None:
                    progress.write(state.step, {"validation": score})
            # The first process's clock decides, so that all agree on what is saved.
            if group.gather(time.monotonic() - saved >= schedule.checkpoint_seconds)[0]:
                if group.leads:
                    state.save()
                saved, saved_step = time.monotonic(), state.step
    if group.leads and saved_step != state.step:
        state.save()
    if state.best is not None:
        objective.load_state_dict(state.best)
    objective.eval()
    group.wait()


def fit_rows(objective: nn.Module, rows: Callable[[Tensor], Any], count: int, schedule: Schedule, folder: Path) -> None:
    """`fit` on `count` samples in memory. `rows` makes a batch of those at an index."""

    def batch_at(step: int) -> Any:
        return rows(torch.from_numpy(schedule.shuffled(count, step)))

    fit(objective, batch_at, schedule.steps(schedule.batches(count)), schedule, folder)


def _validate(objective: nn.Module, validation: Validation, state: Checkpoint) -> float:
    objective.eval()
    with torch.no_grad():
        score = validation.score()
    state.stale = 0 if score > state.best_score else state.stale + 1
    if score >= state.best_score:  # a few photos soon score 100, and the later weights are then the surer
        state.best = {name: value.to("cpu", copy=True) for name, value in objective.state_dict().items()}
        state.best_score = score
    return score


def _loaded(batch_at: Callable[[int], Any], steps: range, schedule: Schedule) -> Generator[Any, None, None]:
    """With workers, `batch_at` runs on several threads at once, and must draw no number from torch."""
    if not schedule.workers:
        for step in steps:
            torch.manual_seed(schedule.seed_at(step))
            yield batch_at(step)
        return
    yield from mapped_ahead(batch_at, steps, schedule.workers, schedule.workers)
