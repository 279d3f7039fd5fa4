"""One optimiser step: accumulated over pieces, summed over processes, in mixed precision if asked."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from prtt.runtime.devices import choose_device, to_device
from prtt.runtime.processes import ProcessGroup
from prtt.training.engine.schedule import Schedule

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class MicroBatches(NamedTuple):
    """This process's part of a step's batch, in pieces that go through the network one at a time.

    MicroBatches are numbered across all processes, and the losses of all of them add up to the loss of the whole batch.
    """

    batches: dict[int, Any]


def training_device() -> torch.device:
    return choose_device(ProcessGroup.launched().device())


class Updater:
    def __init__(
        self, objective: nn.Module, schedule: Schedule, rate_of: Callable[[str], float], processes: ProcessGroup
    ) -> None:
        self._schedule, self._team, self._device = schedule, processes, training_device()
        self._dtype = _dtype(schedule.precision, self._device)
        self._model = objective.to(self._device)
        self.optimiser = _optimiser(objective, schedule, rate_of)
        self.scaler = torch.amp.GradScaler(self._device.type, enabled=self._dtype == torch.float16)
        if processes.size > 1:
            processes.connect()
            # A piece without a labelled person leaves the pose estimator unused.
            self._model = DistributedDataParallel(objective, find_unused_parameters=True)

    def step(self, batch: Any, step: int, rate: float) -> dict[str, float]:
        """The whole batch's losses. If one is not finite, every process raises FloatingPointError before updating."""
        pieces = batch.batches if isinstance(batch, MicroBatches) else {0: batch}
        self._model.train()
        own = [self._backward(piece, step, number, last=number == max(pieces)) for number, piece in pieces.items()]
        names = [getattr(piece, "names", ()) for piece in pieces.values()]
        outcomes = self._team.joined(list(zip(names, own, strict=True)))
        if failed := [names for names, losses in outcomes if not all(map(math.isfinite, losses.values()))]:
            raise FloatingPointError(f"the loss is not finite on {_listed(failed, step)}")

        self.scaler.unscale_(self.optimiser)
        norm = nn.utils.clip_grad_norm_(self._model.parameters(), self._schedule.clip).item()
        if not (math.isfinite(norm) or self.scaler.is_enabled()):  # the scaler expects some, and skips those steps
            raise FloatingPointError(f"the gradient is not finite on {_listed([n for n, _ in outcomes], step)}")
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak"] * rate
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        totals = Counter[str]()
        for _, losses in outcomes:
            totals.update(losses)
        return {**totals, "rate": self._schedule.learning_rate * rate}

    def _backward(self, piece: Any, step: int, number: int, last: bool) -> dict[str, float]:
        torch.manual_seed(self._schedule.seed_at(step, number))
        model = self._model
        with model.no_sync() if isinstance(model, DistributedDataParallel) and not last else nullcontext():
            with torch.autocast(self._device.type, self._dtype, enabled=self._dtype != torch.float32):
                losses = model(to_device(piece, self._device))
            values = torch.stack([loss.float() for loss in losses.values()])
            self.scaler.scale(values.sum() * self._team.size).backward()  # the processes' gradients are averaged
        return dict(zip(losses, values.tolist(), strict=True))


def _listed(names: list[Any], step: int) -> str:
    return ", ".join(name for group in names for name in group) or f"step {step + 1}"


def _dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision != "auto":
        return _DTYPES[precision]
    if device.type != "cuda":
        return torch.float32
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


def _optimiser(objective: nn.Module, schedule: Schedule, rate_of: Callable[[str], float]) -> torch.optim.Optimizer:
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in objective.named_parameters():
        if parameter.requires_grad:
            decay = schedule.weight_decay if parameter.dim() > 1 and "verb_prior" not in name else 0.0
            groups.setdefault((schedule.learning_rate * rate_of(name), decay), []).append(parameter)
    settings = [{"params": members, "peak": rate, "weight_decay": decay} for (rate, decay), members in groups.items()]
    return torch.optim.AdamW(settings, betas=(0.9, schedule.beta2), fused=True)
