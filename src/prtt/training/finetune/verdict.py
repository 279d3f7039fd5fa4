"""What the held-out photos say of a fine-tuned model, and no more than so many photos can."""

from collections.abc import Sequence

import numpy as np

from prtt.core.vocabulary import Key
from prtt.evaluation import Evaluation, Interval, intervals
from prtt.training.validation import best_threshold

_MIN_LABELS = 20  # to fit a threshold to
_Z = 1.96


def described(untrained: Evaluation, trained: Evaluation) -> str:
    labels = sum(trained.outcomes.positives.values())
    before, after = ("{:.1f} ({:.0f} to {:.0f})".format(*_interval(each, labels)) for each in (untrained, trained))
    return (
        f"mAP {before} untrained, {after} trained, with 95% intervals, "
        f"on {len(trained.scene.dataset.photos)} photos with {labels} labels (protocol {trained.protocol})"
    )


def _interval(evaluation: Evaluation, labels: int) -> Interval:
    """The bootstrap's, or if wider Wilson's for so many `labels`: two right photos always resample to 100."""
    value, low, high = next(iter(intervals(evaluation, resamples=500).values()))
    share, doubt = min(value / 100, 1.0), _Z**2 / labels
    middle, half = share + doubt / 2, (doubt * share * (1 - share) + doubt**2 / 4) ** 0.5
    return Interval(
        value, min(low, 100 * (middle - half) / (1 + doubt)), max(high, 100 * (middle + half) / (1 + doubt))
    )


def fitted_thresholds(trained: Evaluation, labelled: Sequence[Key]) -> dict[str, float]:
    """For each verb with an object: its own if it has enough labels, else a common one if all together have.

    Verbs without an object keep the model's. They are tuned to reject the whole bank of phrases, and held-out photos
    that show only the taught actions would argue that away.
    """
    outcomes, verbs = trained.outcomes, {verb for verb, name in labelled if name is not None}
    counts = {verb: count for verb, count in outcomes.positives.items() if verb in verbs}
    if trained.protocol == "photo" or sum(counts.values()) < _MIN_LABELS:
        return {}
    scores, hits = map(np.concatenate, zip(*map(outcomes.of, counts), strict=True))
    common = dict.fromkeys(sorted(verbs), best_threshold(scores, hits, sum(counts.values())))
    return common | {verb: best_threshold(*outcomes.of(verb), n) for verb, n in counts.items() if n >= _MIN_LABELS}
