"""Where labels go: against what they describe, off what matters in the photo, and never on each other."""

from collections.abc import Sequence

import numpy as np

from prtt.core.boxes import Box, area, intersection

_STEPS = 41  # candidate positions along each side of the picture
_STAYING_PUT = 0.1  # a label that hops about cannot be read
_TO_CORNER = 0.2  # of two spots that touch the box, the one nearer to its top is better


class LabelPlacer:
    def __init__(self, size: tuple[int, int], keep_clear: Sequence[tuple[Box, float]], gap: float) -> None:
        """`keep_clear` has boxes with the cost of hiding each, in units of the picture's diagonal."""
        self._size, self._gap = size, gap
        self._clear = np.array([box for box, _ in keep_clear], float).reshape(-1, 4)
        self._costs = np.array([cost for _, cost in keep_clear], float)
        self._taken = np.empty((0, 4))

    def place(self, width: float, height: float, owner: Box, last: Box | None = None) -> Box | None:
        """Reserve the best free spot near the box `owner`, if there is one. In video, it prefers its `last` spot."""
        gap, (x1, y1, x2, y2) = self._gap, owner
        right, bottom = self._size[0] - width - gap, self._size[1] - height - gap
        if right < gap or bottom < gap:
            return None
        lefts = [*np.linspace(gap, right, _STEPS), x1 - width - gap, x1, x2 - width, x2 + gap, *(last or ())[:1]]
        tops = [*np.linspace(gap, bottom, _STEPS), y1 - height - gap, y1, y2 - height, y2 + gap, *(last or ())[1:2]]
        xs, ys = np.clip(lefts, gap, right), np.clip(tops, gap, bottom)
        # Costs are [ys, xs]. A shared area is a product of two lengths, so its sum over boxes is one of matrices.
        hidden, blocked = (
            _shared(ys, height, boxes[:, 1::2]) * weight @ _shared(xs, width, boxes[:, ::2]).T
            for boxes, weight in ((self._clear, self._weights(width * height)), (self._taken, 1.0))
        )
        to_box = np.hypot(_apart(xs, width, x1, x2), _apart(ys, height, y1, y2)[:, None])
        to_corner = np.hypot(_apart(xs, width, x1, x1), _apart(ys, height, y1, y1)[:, None])
        costs = np.where(blocked > 1e-6, np.inf, (to_box + _TO_CORNER * to_corner) / np.hypot(*self._size) + hidden)
        if last is not None:
            costs[-1, -1] -= _STAYING_PUT
        if np.isinf(costs.min()):
            return None
        row, column = np.unravel_index(costs.argmin(), costs.shape)
        return self._reserve((xs[column], ys[row], xs[column] + width, ys[row] + height))

    def attach(self, width: float, height: float, owner: Box) -> Box | None:
        """Reserve a free spot on a corner of the box `owner`, for a tag that means nothing away from it."""
        x1, y1, x2, y2 = owner
        if width > self._size[0] or height > self._size[1]:
            return None
        corners = [(x, y) for y in (y1 - height, y1, y2, y2 - height) for x in (x1, x2 - width)]
        corners += [(x, y) for y in (y1, y2 - height) for x in (x1 - width, x2)]
        starts = np.clip(corners, 0, np.subtract(self._size, (width, height)))
        spots = np.hstack([starts, starts + np.array([width, height])])[:, None]
        costs = intersection(spots, self._clear) @ self._weights(width * height) + 0.03 * np.arange(len(spots))
        costs[intersection(spots, self._taken).sum(1) > 1e-6] = np.inf
        return None if np.isinf(costs.min()) else self._reserve(tuple(spots[costs.argmin(), 0].tolist()))

    def _weights(self, label_area: float) -> np.ndarray:
        """The cost of a hidden pixel of each box. It is paid in full once the box, or the label, is all used up."""
        return self._costs / np.clip(area(self._clear), 1e-6, label_area)

    def _reserve(self, box: Box) -> Box:
        self._taken = np.vstack([self._taken, box + self._gap * np.array([-1, -1, 1, 1])])
        return box


def _shared(starts: np.ndarray, length: float, spans: np.ndarray) -> np.ndarray:
    """How much [S, N] of each of `spans` [N, 2] is covered by a stretch of `length` from each of `starts`."""
    return (np.minimum(starts[:, None] + length, spans[:, 1]) - np.maximum(starts[:, None], spans[:, 0])).clip(0)


def _apart(starts: np.ndarray, length: float, low: float, high: float) -> np.ndarray:
    """How far a stretch of `length` from each of `starts` is from the span `low` to `high`."""
    return np.maximum(low - starts - length, starts - high).clip(0)
