"""All that a stopped run needs to go on as if it had not stopped."""

import logging
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from prtt.core.errors import PrttError
from prtt.core.files import atomic_path, remove_partials

log = logging.getLogger(__name__)

_COUNTERS = ("step", "best", "best_score", "stale")


@dataclass
class Checkpoint:
    path: Path
    parts: dict[str, Any]
    """By name, whatever has a `state_dict`."""
    step: int = 0
    best: dict[str, Tensor] | None = field(default=None, repr=False)
    best_score: float = -math.inf
    stale: int = 0
    """Validation scores since the best."""

    def save(self) -> None:
        state = {name: getattr(self, name) for name in _COUNTERS}
        with atomic_path(self.path) as temporary:
            try:
                torch.save(state | {name: part.state_dict() for name, part in self.parts.items()}, temporary)
            except RuntimeError as error:  # how torch reports a failed write
                raise PrttError(f"cannot write {self.path}: is the disk full?") from error

    def restore(self) -> None:
        remove_partials(self.path.parent)
        if not self.path.exists():
            return
        try:
            state = torch.load(self.path, map_location="cpu", weights_only=True)
            for name, part in self.parts.items():
                if state.get(name):  # the loss scaler has no state outside 16-bit floats
                    part.load_state_dict(state[name])
            self.step, self.best, self.best_score, self.stale = (state[name] for name in _COUNTERS)
        except Exception as error:  # unpickling raises nearly every type
            raise PrttError(
                f"cannot resume from {self.path} ({type(error).__name__}): delete it to start again"
            ) from error
        log.info("%s: resuming at step %d", self.path.parent.name, self.step)
