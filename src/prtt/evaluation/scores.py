"""Scoring a set of predictions against labels."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from prtt.core.annotations import Dataset
from prtt.core.errors import PrttError
from prtt.evaluation.arrays import Scene
from prtt.evaluation.outcomes import Outcomes
from prtt.evaluation.protocols import PROTOCOLS, protocol_name
from prtt.formats.datasets import SCORING_SPLITS, read_dataset, why_unlabelled
from prtt.formats.predictions import iter_predictions
from prtt.formats.sources import collector_paused
from prtt.result import Result


class Evaluation:
    """The scores of one set of predictions under one protocol. Every AP is in percent."""

    def __init__(self, scene: Scene, protocol: str) -> None:
        self.scene = scene
        self.protocol = protocol
        self.description = PROTOCOLS[protocol].description
        self.scoring = PROTOCOLS[protocol].score(scene)
        self._once = np.ones((1, len(scene.dataset.photos)), np.int32)

    @property
    def outcomes(self) -> Outcomes:
        """The hits and misses behind the headline figure."""
        return next(iter(self.scoring.rankings.values()))

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The protocol's figures, the headline first. A figure over no class at all is left out."""
        return {name: float(values[0]) for name, values in self._means(self._aps).items()}

    @property
    def headline(self) -> float:
        return next(iter(self.metrics.values()))

    @property
    def per_class(self) -> dict[str, float]:
        """AP of each class of `outcomes`."""
        return next(iter(self.per_ranking.values()))

    @cached_property
    def per_ranking(self) -> dict[str, dict[str, float]]:
        """As `per_class`, for each ranking: V-COCO has `role_s1`, `role_s2` and `agent`, other protocols one."""
        tables = {}
        for name, outcomes in self.scoring.rankings.items():
            counted = np.any([mean.classes for mean in self.scoring.means.values() if mean.ranking == name], 0)
            aps = np.nan_to_num(self._aps[name][0]).tolist()
            tables[name] = {outcomes.classes[index]: aps[index] for index in np.flatnonzero(counted)}
        return tables

    @property
    def notes(self) -> list[str]:
        """What a reader of the figures should know about these files."""
        notes = [*self.scene.notes, *self.scoring.notes]
        positives = self.outcomes.positives
        if empty := [name for name in self.per_class if not positives[name]]:
            notes.append(f"Classes without a label, which count as 0: {len(empty)}, such as {empty[0]!r}.")
        return notes

    def resampled(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Each metric as [R], for `weights` [R, photos] that say how often each photo was drawn."""
        return self._means(self._average_precisions(weights))

    def to_dict(self) -> dict[str, Any]:
        record = {
            "protocol": self.protocol,
            "description": self.description,
            "photos": len(self.scene.dataset.photos),
            "detections": len(self.scene.detections),
            "metrics": self.metrics,
            "per_class": self.per_class,
            "positives": self.outcomes.positives,
            "notes": self.notes,
        }
        return record | {"per_ranking": self.per_ranking} if len(self.per_ranking) > 1 else record

    @cached_property
    def _aps(self) -> dict[str, np.ndarray]:
        return self._average_precisions(self._once)

    def _average_precisions(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        return {name: outcomes.average_precisions(weights) for name, outcomes in self.scoring.rankings.items()}

    def _means(self, aps: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """A class that the dataset lacks counts as 0, as in the official scripts. One that a draw lacks is skipped."""
        means = {}
        for name, mean in self.scoring.means.items():
            if mean.classes.any():
                values = np.where(np.isnan(self._aps[mean.ranking]), 0, aps[mean.ranking])[:, mean.classes]
                counts = (~np.isnan(values)).sum(1)
                means[name] = np.nansum(values, 1) / np.where(counts, counts, np.nan)
        return means


def evaluate(
    data: Dataset | Path | str,
    predictions: Iterable[Result] | Path | str,
    protocol: str | None = None,
    *,
    split: str | None = None,
) -> Evaluation:
    """Score predictions. The protocol defaults to the official one of HICO-DET or V-COCO, and else to `generic`.

    `data` is a dataset as read, not merged, or a path for `read_dataset`, where the split defaults to test or val.
    """
    dataset = data if isinstance(data, Dataset) else read_dataset(data, split, prefer=SCORING_SPLITS)
    name = scorable_protocol(protocol, dataset)
    if isinstance(predictions, Path | str):
        with collector_paused():
            return Evaluation(Scene(dataset, iter_predictions(Path(predictions))), name)
    return Evaluation(Scene(dataset, predictions), name)


def scorable_protocol(protocol: str | None, dataset: Dataset) -> str:
    if not any(photo.verbs for photo in dataset.photos):
        raise PrttError(f"the labels hold no interaction, so there is nothing to score{why_unlabelled(dataset)}")
    return protocol_name(protocol, dataset)
