"""The matching rule that every protocol shares.

A detection goes to the candidate that it overlaps most, whether or not that one is taken, and has no second choice.
Its choice therefore depends on no other detection, and a whole dataset is matched in a few array operations.
"""

import numpy as np

from prtt.core.boxes import iou
from prtt.evaluation.arrays import NONE

MIN_IOU = 0.5
_PAIRS_AT_ONCE = 200_000


def best_overlap(
    keys: np.ndarray, boxes: np.ndarray, candidate_keys: np.ndarray, candidate_boxes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the candidate with an equal key that overlaps it most (the first on a tie), and that overlap.

    Boxes are [N, K, 4], and the overlap is the smallest of the K IoUs. A row without candidates gets NONE and 0.
    """
    order = np.argsort(candidate_keys, kind="stable")
    first, last = (np.searchsorted(candidate_keys[order], keys, side) for side in ("left", "right"))
    best, overlap = np.full(len(keys), NONE), np.zeros(len(keys))
    rows = np.flatnonzero(last > first)
    batches = np.cumsum((last - first)[rows]) // _PAIRS_AT_ONCE
    for batch in np.split(rows, np.flatnonzero(np.diff(batches)) + 1) if len(rows) else ():
        counts = last[batch] - first[batch]
        starts = np.cumsum(counts) - counts
        candidates = order[np.arange(counts.sum()) + np.repeat(first[batch] - starts, counts)]
        overlaps = iou(np.repeat(boxes[batch], counts, 0), candidate_boxes[candidates]).min(-1)
        overlap[batch] = np.maximum.reduceat(overlaps, starts)
        winners = np.flatnonzero(overlaps == np.repeat(overlap[batch], counts))
        best[batch] = candidates[winners[np.searchsorted(winners, starts)]]
    return best, overlap


def matches(keys: np.ndarray, boxes: np.ndarray, candidate_keys: np.ndarray, candidate_boxes: np.ndarray) -> np.ndarray:
    """As `best_overlap`, but NONE where the overlap is under MIN_IOU."""
    best, overlap = best_overlap(keys, boxes, candidate_keys, candidate_boxes)
    return np.where(overlap >= MIN_IOU, best, NONE)


def first_claims(target: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Which rows are hits: for each target, the row with the best score, the first on a tie."""
    rows = np.flatnonzero(target != NONE)
    rows = rows[np.argsort(-score[rows], kind="stable")]
    hit = np.zeros(len(target), bool)
    hit[rows[np.unique(target[rows], return_index=True)[1]]] = True
    return hit


def best_per_group(group: np.ndarray, score: np.ndarray, limit: int | np.ndarray) -> np.ndarray:
    """Which rows are among the `limit` best of their group. An array gives each row its group's limit."""
    order = np.lexsort((-score, group))
    rank = np.empty(len(group), int)
    rank[order] = np.arange(len(group)) - np.searchsorted(group[order], group[order])
    return rank < limit


def key(*columns: np.ndarray) -> np.ndarray:
    """One number for up to three positions, NONE included. All but the first must be under a million."""
    combined = columns[0].astype(np.int64)
    for column in columns[1:]:
        combined = (combined << 20) + column + 1
    return combined


def with_whole_pixels(boxes: np.ndarray) -> np.ndarray:
    """Plain IoU of these equals the benchmarks' IoU of `boxes`, which counts the pixels at both ends."""
    return boxes + np.array([0, 0, 1, 1])
