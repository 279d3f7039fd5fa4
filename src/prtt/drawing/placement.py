"""Where labels go: near what they describe, off what matters in the photo, and never on each other."""

from collections.abc import Sequence

import numpy as np

from prtt.core.boxes import Box, area

_STEPS = 41  # candidate positions along each side of the picture
_STAYING_PUT = 0.1  # a label that hops about cannot be read


class LabelPlacer:
    def __init__(self, size: tuple[int, int], keep_clear: Sequence[tuple[Box, float]], gap: float) -> None:
        """`keep_clear` has boxes with the cost of hiding each, in units of the picture's diagonal."""
        self._size, self._gap = size, gap
        self._clear = np.array([box for box, _ in keep_clear], float).reshape(-1, 4)
        self._costs = np.array([cost for _, cost in keep_clear], float)
        self._taken = np.empty((0, 4))

    def place(self, width: float, height: float, anchor: tuple[float, float], last: Box | None = None) -> Box | None:
        """Reserve the best free spot for a label, if there is one. In video, it prefers its `last` spot."""
        gap, (x, y) = self._gap, anchor
        right, bottom = self._size[0] - width - gap, self._size[1] - height - gap
        if right < gap or bottom < gap:
            return None
        lefts, tops = np.linspace(gap, right, _STEPS), np.linspace(gap, bottom, _STEPS)
        if last is not None:
            lefts, tops = np.append(lefts, min(last[0], right)), np.append(tops, min(last[1], bottom))
        # Costs are [tops, lefts]. A shared area is a product of two lengths, so its sum over boxes is one of matrices.
        weights = self._costs / np.clip(area(self._clear), 1e-6, width * height)
        hidden, blocked = (
            _shared(tops, height, boxes[:, 1::2]) * weight @ _shared(lefts, width, boxes[:, ::2]).T
            for boxes, weight in ((self._clear, weights), (self._taken, 1.0))
        )
        to_edge = np.hypot(np.clip(x, lefts, lefts + width) - x, (np.clip(y, tops, tops + height) - y)[:, None])
        to_centre = np.hypot(lefts + width / 2 - x, (tops + height / 2 - y)[:, None])
        costs = np.where(blocked > 0, np.inf, (to_edge + 0.2 * to_centre) / np.hypot(*self._size) + hidden)
        if last is not None:
            costs[-1, -1] -= _STAYING_PUT
        if np.isinf(costs.min()):
            return None
        row, column = np.unravel_index(costs.argmin(), costs.shape)
        best = lefts[column], tops[row], lefts[column] + width, tops[row] + height
        self._taken = np.vstack([self._taken, best + np.array([-gap, -gap, gap, gap])])
        return best


def _shared(starts: np.ndarray, length: float, spans: np.ndarray) -> np.ndarray:
    """How much [S, N] of each of `spans` [N, 2] is covered by a stretch of `length` from each of `starts`."""
    return (np.minimum(starts[:, None] + length, spans[:, 1]) - np.maximum(starts[:, None], spans[:, 0])).clip(0)
