"""Ranked hits and misses, and the average precision that follows from them."""

from dataclasses import dataclass

import numpy as np

from prtt.evaluation.arrays import NONE, Detections
from prtt.evaluation.matching import first_claims


@dataclass(frozen=True, slots=True)
class Outcomes:
    """Every detection that a protocol counts, sorted by class and then from best to worst."""

    classes: tuple[str, ...]
    detections: Detections
    class_index: np.ndarray
    hit: np.ndarray
    duplicate: np.ndarray  # a miss only because a better detection took its label
    label_photo: np.ndarray  # one entry for each label that recall counts
    label_class: np.ndarray
    recall_levels: np.ndarray | None  # None for all-point AP

    @classmethod
    def rank(
        cls,
        classes: tuple[str, ...],
        detections: Detections,
        class_index: np.ndarray,
        target: np.ndarray,
        labels: tuple[np.ndarray, np.ndarray],
        recall_levels: np.ndarray | None = None,
    ) -> "Outcomes":
        """`target` is the label that each detection fits, or NONE. `labels` are photos and classes.

        Detections and labels of the class NONE are left out. Equal scores keep the order of the photos under 11-point
        AP, as in MATLAB; otherwise misses rank first, so that the order of a file never helps.
        """
        hit = first_claims(np.where(class_index == NONE, NONE, target), detections.score)
        order = np.lexsort((hit & (recall_levels is None), -detections.score, class_index))
        order = order[class_index[order] != NONE]
        label_photo, label_class = (column[labels[1] != NONE] for column in labels)
        duplicate = (target != NONE) & ~hit
        ranked = detections[order], class_index[order], hit[order], duplicate[order]
        return cls(classes, *ranked, label_photo, label_class, recall_levels)

    @property
    def score(self) -> np.ndarray:
        return self.detections.score

    @property
    def positives(self) -> dict[str, int]:
        """How many labels each class has."""
        counts = np.bincount(self.label_class, minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))

    def of(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The scores of one class's detections, best first, and whether each is a hit."""
        rows = self._rows(self.classes.index(name))
        return self.score[rows], self.hit[rows]

    def average_precisions(self, weights: np.ndarray) -> np.ndarray:
        """AP in percent as [R, classes], for `weights` [R, photos] that count each photo. NaN without a label."""
        result = np.empty((len(weights), len(self.classes)))
        for index in range(len(self.classes)):
            rows = self._rows(index)
            positives = weights[:, self.label_photo[self.label_class == index]].sum(1)
            ap = average_precision(
                self.hit[rows], weights[:, self.detections.photo[rows]], positives, self.recall_levels
            )
            result[:, index] = np.where(positives > 0, 100 * ap, np.nan)
        return result

    def _rows(self, index: int) -> slice:
        return slice(*np.searchsorted(self.class_index, [index, index + 1]))


def precision_recall(hit: np.ndarray, weights: np.ndarray, positives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each hit of a ranking: the best precision from there on, and the recall. Both are [R, hits].

    `weights` [R, N] says how often each detection counts in each of R samples, and `positives` [R] counts the labels.
    """
    found = np.cumsum(weights[:, hit], 1)
    precision = found / np.maximum(np.cumsum(weights, 1)[:, hit], 1)
    return np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1], found / np.maximum(positives, 1)[:, None]


def average_precision(
    hit: np.ndarray, weights: np.ndarray, positives: np.ndarray, recall_levels: np.ndarray | None
) -> np.ndarray:
    """The area under the curve of `precision_recall`, or its mean height at the given levels, as [R]."""
    precision, recall = precision_recall(hit, weights, positives)
    if recall_levels is None:
        return (precision * np.diff(recall, axis=1, prepend=0)).sum(1)
    return np.mean([np.max(precision, 1, where=recall >= level, initial=0) for level in recall_levels], 0)


@dataclass(frozen=True, slots=True)
class Mean:
    """A metric: the mean AP of some classes of one ranking."""

    ranking: str
    classes: np.ndarray  # a mask


@dataclass(frozen=True, slots=True)
class Scoring:
    """What a protocol makes of a scene. The first ranking and the first mean are its headline."""

    rankings: dict[str, Outcomes]
    means: dict[str, Mean]
    notes: tuple[str, ...] = ()
    checks_object: bool = True  # whether a hit needs the right object name
