"""Batches drawn from several sources of samples, with and without pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from prtt.model.detections import PERSON_CLASS
from prtt.training.data.batches import Batch, collate
from prtt.training.data.examples import Example
from prtt.training.data.observations import Observation
from prtt.training.data.simulation import DetectorNoise, PoseNoise, simulate
from prtt.training.engine.loop import fit
from prtt.training.engine.schedule import Schedule
from prtt.training.losses import PairObjective

_LIMITS = (5, 16)  # people and objects in a training sample
_CLEAN, _NO_KEYPOINTS, _NO_APPEARANCE = 0.15, 0.1, 0.3  # shares of the samples


@dataclass
class Source:
    examples: Sequence[Example]
    observations: Sequence[Observation] | None = None  # None for samples without pixels, whose detections are simulated
    passes: float = 1.0  # in each epoch
    label_set: int = 0
    clutter: Sequence[Example] = ()
    """Scenes to paste objects from, for labels that list only the objects in use."""


class Mixture:
    def __init__(
        self,
        sources: Sequence[Source],
        schedule: Schedule,
        detector: DetectorNoise | None = None,
        pose: PoseNoise | None = None,
    ) -> None:
        self.sources, self.schedule, self.detector, self.pose = sources, schedule, detector, pose
        self._counts = [max(1, round(s.passes * len(s.examples) / schedule.batch_size)) for s in sources]
        self.per_epoch = sum(self._counts)
        self._planned: tuple[int, list[tuple[Source, np.ndarray]]] = (-1, [])

    def fit(self, objective: PairObjective, folder: Path, **options: Any) -> None:
        """See `loop.fit` for the options."""
        fit(objective, self, self.schedule.steps(self.per_epoch), self.schedule, folder, **options)

    def __call__(self, step: int) -> Batch:
        epoch, position = divmod(step, self.per_epoch)
        if self._planned[0] != epoch:
            self._planned = epoch, self._plan(epoch)
        source, indices = self._planned[1][position]
        rng = np.random.default_rng([self.schedule.seed, 1, step])
        batch = collate([self._sample(source, index, rng) for index in indices], source.label_set, _LIMITS)
        appearance = torch.from_numpy(rng.random(len(indices)) >= _NO_APPEARANCE).float()
        return batch._replace(scene=batch.scene._replace(appearance=appearance))

    def _plan(self, epoch: int) -> list[tuple[Source, np.ndarray]]:
        rng, size, plan = np.random.default_rng([self.schedule.seed, 0, epoch]), self.schedule.batch_size, []
        for number, (source, count) in enumerate(zip(self.sources, self._counts, strict=True)):
            # One long order, continued from epoch to epoch, so that a source seen in part is seen evenly.
            total = len(source.examples)
            turn, position = np.divmod(np.arange(epoch * count * size, (epoch + 1) * count * size), total)
            orders = {
                t: np.random.default_rng([self.schedule.seed, 2, number, t]).permutation(total) for t in set(turn)
            }
            indices = [orders[t][p] for t, p in zip(turn, position, strict=True)]
            plan += [(source, batch) for batch in np.reshape(indices, (count, size))]
        return [plan[index] for index in rng.permutation(len(plan))]

    def _sample(self, source: Source, index: int, rng: np.random.Generator) -> tuple[Example, Observation]:
        example, mirror = source.examples[index], rng.random() < 0.5
        if source.observations is not None:
            observation = source.observations[index]
            if mirror:
                example, observation = example.mirrored(), observation.mirrored(example.size[0])
        else:
            example = example.mirrored() if mirror else example
            if source.clutter:
                example = _cluttered(example, source.clutter[int(rng.integers(len(source.clutter)))])
            pose = self.pose if example.keypoints[..., 2].any() else None
            observation = simulate(example, None if rng.random() < _CLEAN else self.detector, pose, rng)
        if rng.random() < _NO_KEYPOINTS:
            observation = replace(observation, keypoints=np.zeros_like(observation.keypoints))
        return example, observation


def _cluttered(example: Example, donor: Example) -> Example:
    idle = np.setdiff1d(np.flatnonzero(~np.isin(donor.classes, [PERSON_CLASS, *example.classes])), donor.pairs)[:4]
    return replace(
        example,
        boxes=np.concatenate([example.boxes, donor.boxes[idle] * np.tile(example.size / donor.size, 2)]),
        classes=np.concatenate([example.classes, donor.classes[idle]]),
        known=np.concatenate([example.known, np.zeros(len(idle), bool)]),
        keypoints=np.concatenate([example.keypoints, donor.keypoints[idle]]),
    )
