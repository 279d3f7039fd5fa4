"""The one training loop: AdamW on accelerate, resumable at any step."""

import json
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from prtt.core.errors import PrttError
from prtt.core.files import atomic_path
from prtt.model.settings import Settings

log = logging.getLogger(__name__)

_CHECKPOINT_SECONDS = 60
_REPORT_SECONDS = 20


class Schedule(Settings):
    """The learning rate rises over `warmup` (a share of the steps), then falls in a line to zero."""

    epochs: PositiveFloat
    learning_rate: PositiveFloat
    batch_size: PositiveInt = 32
    weight_decay: float = Field(0.05, ge=0)
    warmup: float = Field(0.05, ge=0, lt=1)
    clip: PositiveFloat = 1.0
    seed: int = Field(0, ge=0)
    max_steps: PositiveInt | None = None

    def batches(self, count: int) -> int:
        """How many batches an epoch of `count` samples has."""
        return max(1, count // self.batch_size)

    def shuffled(self, count: int, step: int) -> np.ndarray:
        """Which of `count` samples a step takes."""
        epoch, position = divmod(step, self.batches(count))
        order = np.random.default_rng([self.seed, epoch]).permutation(count)
        return order[position * self.batch_size : (position + 1) * self.batch_size]

    def steps(self, per_epoch: int) -> int:
        return min(math.ceil(self.epochs * per_epoch), self.max_steps or 2**62)

    def rate(self, step: int, steps: int) -> float:
        """The factor on the learning rate."""
        return min((step + 1) / (self.warmup * steps + 1), (steps - step) / ((1 - self.warmup) * steps), 1.0)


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
    `rate_of` scales the learning rate by parameter name. A batch's `names`, if it has them, identify it in errors.
    """
    accelerator = Accelerator()
    optimiser = _optimiser(objective, schedule, rate_of)
    checkpoint = folder / "checkpoint.pt"
    state = _restore(checkpoint, objective, optimiser)
    model, optimiser = accelerator.prepare(objective, optimiser)
    report = _Report(folder / "log.jsonl", state["step"], steps)

    def save() -> None:
        with atomic_path(checkpoint) as temporary:
            torch.save(state | {"model": objective.state_dict(), "optimiser": optimiser.state_dict()}, temporary)

    saved = time.monotonic()
    while state["step"] < steps and (validation is None or state["stale"] < validation.patience):
        step = state["step"]
        torch.manual_seed(schedule.seed * 1_000_003 + step)
        batch = batch_at(step)
        losses = model.train()(send_to_device(batch, accelerator.device))
        total = sum(losses.values())
        if not torch.isfinite(total):
            names = ", ".join(getattr(batch, "names", ())) or f"step {step}"
            raise PrttError(f"the loss is not finite on {names}; the last good checkpoint is kept in {folder}")
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * schedule.rate(step, steps)
        accelerator.backward(total)
        accelerator.clip_grad_norm_(model.parameters(), schedule.clip)
        optimiser.step()
        optimiser.zero_grad()
        state["step"] = step = step + 1
        report.add(step, losses)

        if validation is not None and (step % validation.every == 0 or step == steps):
            objective.eval()
            with torch.no_grad():
                score = validation.score()
            report.write(step, {"validation": score})
            state["stale"] += 1
            if score > state["best_score"]:
                best = {name: value.clone() for name, value in objective.state_dict().items()}
                state |= {"best": best, "best_score": score, "stale": 0}
        if time.monotonic() - saved > _CHECKPOINT_SECONDS:
            save()
            saved = time.monotonic()
    save()
    if state["best"] is not None:
        objective.load_state_dict(state["best"])
    objective.eval()


def _optimiser(objective: nn.Module, schedule: Schedule, rate_of: Callable[[str], float]) -> torch.optim.Optimizer:
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in objective.named_parameters():
        if parameter.requires_grad:
            decay = schedule.weight_decay if parameter.dim() > 1 and "verb_prior" not in name else 0.0
            groups.setdefault((schedule.learning_rate * rate_of(name), decay), []).append(parameter)
    settings = [{"params": members, "peak": rate, "weight_decay": decay} for (rate, decay), members in groups.items()]
    return torch.optim.AdamW(settings, betas=(0.9, 0.98), fused=True)


def _restore(checkpoint: Path, objective: nn.Module, optimiser: torch.optim.Optimizer) -> dict[str, Any]:
    if not checkpoint.exists():
        return {"step": 0, "best": None, "best_score": -math.inf, "stale": 0}
    try:
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        objective.load_state_dict(state.pop("model"))
        optimiser.load_state_dict(state.pop("optimiser"))
    except Exception as error:  # unpickling raises nearly every type
        raise PrttError(
            f"cannot resume from {checkpoint} ({type(error).__name__}): delete it to start again"
        ) from error
    log.info("%s: resuming at step %d", checkpoint.parent.name, state["step"])
    return state


class _Report:
    """Mean losses and the time left, on the log and as JSON Lines."""

    def __init__(self, path: Path, first_step: int, steps: int) -> None:
        self.path, self.first_step, self.steps = path, first_step, steps
        self.started = self.written = time.monotonic()
        self.losses: dict[str, list[Tensor]] = {}
        path.parent.mkdir(parents=True, exist_ok=True)

    def add(self, step: int, losses: dict[str, Tensor]) -> None:
        for name, value in losses.items():
            self.losses.setdefault(name, []).append(value.detach())
        if time.monotonic() - self.written > _REPORT_SECONDS or step == self.steps:
            self.write(step, {name: torch.stack(values).mean().item() for name, values in self.losses.items()})
            self.losses, self.written = {}, time.monotonic()

    def write(self, step: int, values: dict[str, float]) -> None:
        left = (time.monotonic() - self.started) / (step - self.first_step) * (self.steps - step)
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, **values}) + "\n")
        figures = ", ".join(f"{name} {value:.4g}" for name, value in values.items())
        log.info("%s: step %d of %d, %s, %.1f min left", self.path.parent.name, step, self.steps, figures, left / 60)
