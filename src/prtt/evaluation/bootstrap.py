"""How far a score could move with other photos of the same kind."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from prtt.core.errors import PrttError
from prtt.evaluation.scores import Evaluation

_DRAWS_AT_ONCE = 50


class Interval(NamedTuple):
    """A figure in percent, and its 95% interval."""

    value: float
    low: float
    high: float


def intervals(evaluation: Evaluation, resamples: int = 1000, seed: int = 0) -> dict[str, Interval]:
    """Each metric with its interval, from drawing the photos again with replacement."""
    draws = _draws(evaluation, resamples, seed)
    found = {name: _interval(value, draws[name]) for name, value in evaluation.metrics.items()}
    return {name: Interval(value, max(low, 0.0), min(high, 100.0)) for name, (value, low, high) in found.items()}


def compare(new: Evaluation, baseline: Evaluation, resamples: int = 1000, seed: int = 0) -> dict[str, Interval]:
    """Each metric of `new` minus that of `baseline`, with both scored on the same draws.

    An interval that holds 0 means that these photos cannot tell the two apart.
    """
    ours, theirs = ([photo.file_name for photo in side.scene.dataset.photos] for side in (new, baseline))
    if ours != theirs or new.protocol != baseline.protocol or new.metrics.keys() != baseline.metrics.keys():
        raise PrttError("a paired comparison needs the same photos and the same protocol on both sides")
    a, b = _draws(new, resamples, seed), _draws(baseline, resamples, seed)
    return {name: _interval(value - baseline.metrics[name], a[name] - b[name]) for name, value in new.metrics.items()}


def _draws(evaluation: Evaluation, resamples: int, seed: int) -> dict[str, np.ndarray]:
    if resamples < 1:
        raise PrttError(f"a bootstrap needs at least one resample, not {resamples}")
    batches = [evaluation.resampled(w) for w in _weights(len(evaluation.scene.dataset.photos), resamples, seed)]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in evaluation.metrics}


def _weights(photos: int, resamples: int, seed: int) -> Iterator[np.ndarray]:
    random = np.random.default_rng(seed)
    for done in range(0, resamples, _DRAWS_AT_ONCE):
        drawn = random.integers(photos, size=(min(_DRAWS_AT_ONCE, resamples - done), photos))
        yield np.array([np.bincount(row, minlength=photos) for row in drawn], np.int32)


def _interval(value: float, draws: np.ndarray) -> Interval:
    """The spread of the draws, centred on `value`: repeated photos inflate interpolated AP, by 2 points on HICO-DET."""
    scored = draws[~np.isnan(draws)]  # a draw without any label has no score
    low, high = np.percentile(scored - scored.mean(), [2.5, 97.5]).tolist() if len(scored) else (0, 0)
    return Interval(value, value + low, value + high)
