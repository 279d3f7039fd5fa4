"""Predictions from stored features, by the pipeline that users run, for scoring a model and choosing thresholds."""

from collections.abc import Iterable

import numpy as np
import torch

from prtt.inference.outputs import describe
from prtt.inference.pipeline import Pipeline
from prtt.model.network import Features
from prtt.result import Result
from prtt.runtime.devices import to_device
from prtt.training.data.features import in_32_bits


@torch.no_grad()
def predictions(pipeline: Pipeline, photos: Iterable[tuple[str, Features]]) -> list[Result]:
    """As `Detector.predict` gives them at threshold 0, for photos by name."""
    results = []
    for name, stored in photos:
        features = in_32_bits(to_device(stored, pipeline.table.verb_of.device))
        instances, interactions = describe(pipeline.eval()(features)[0], features, pipeline.table)
        width, height = features.scene.extent[0].int().tolist()
        results.append(Result(name, width, height, interactions, instances=instances))
    return results


def best_threshold(scores: np.ndarray, hits: np.ndarray, positives: int) -> float:
    """The middle of the thresholds whose F1 is within 2% of the best, to 0.05: on few photos, more is luck."""
    candidates = np.arange(0.05, 0.91, 0.01)
    kept = scores >= candidates[:, None]
    f1 = 2 * (kept & hits).sum(1) / (kept.sum(1) + positives)
    return round(20 * float(np.median(candidates[f1 >= 0.98 * f1.max()]))) / 20
