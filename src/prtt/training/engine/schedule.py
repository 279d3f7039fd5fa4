"""How long a stage trains, at which rate, and in which order it sees its samples."""

import math
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from prtt.model.settings import Settings


class Schedule(Settings):
    """The learning rate rises over `warmup` (a share of the steps), then falls in a line to zero, or drops once."""

    epochs: PositiveFloat
    learning_rate: PositiveFloat
    batch_size: PositiveInt = 32
    weight_decay: float = Field(0.05, ge=0)
    warmup: float = Field(0.05, ge=0, lt=1)
    drop: float | None = Field(None, gt=0, le=1)
    """The share of the steps after which the rate is a tenth."""
    beta2: float = Field(0.98, gt=0, lt=1)
    clip: PositiveFloat = 1.0
    seed: int = Field(0, ge=0)
    max_steps: PositiveInt | None = None
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "fp32"
    """`auto` is mixed precision on a GPU, and 32 bits on a CPU."""
    # Without a repr these are no part of a job's identity, so a run may be resumed with other values.
    workers: NonNegativeInt = Field(0, repr=False)
    """Threads that prepare the coming steps' batches."""
    checkpoint_seconds: float = Field(60, ge=0, repr=False)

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
        rise = min((step + 1) / (self.warmup * steps + 1), 1.0)
        if self.drop is not None:
            return rise * (1.0 if step < round(self.drop * steps) else 0.1)
        return min(rise, (steps - step) / ((1 - self.warmup) * steps))

    def seed_at(self, step: int, piece: int = 0) -> int:
        """For torch's random numbers in one piece of a step, whichever process runs it."""
        return (self.seed * 1_000_003 + step + piece * 2_654_435_761) % 2**63
