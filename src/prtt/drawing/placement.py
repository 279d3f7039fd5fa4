"""Where labels go: near what they describe, off what matters in the photo, and never on each other."""

from collections.abc import Sequence

import numpy as np

from prtt.core.boxes import Box, area, intersection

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
        grid = np.meshgrid(np.linspace(gap, right, _STEPS), np.linspace(gap, bottom, _STEPS))
        lefts, tops = grid[0].ravel(), grid[1].ravel()
        if last is not None:
            lefts, tops = np.append(lefts, min(last[0], right)), np.append(tops, min(last[1], bottom))
        spots = np.stack([lefts, tops, lefts + width, tops + height], -1)
        to_edge = np.hypot(np.clip(x, spots[:, 0], spots[:, 2]) - x, np.clip(y, spots[:, 1], spots[:, 3]) - y)
        to_centre = np.hypot(spots[:, 0] + width / 2 - x, spots[:, 1] + height / 2 - y)
        hidden = intersection(spots[:, None], self._clear) / np.clip(area(self._clear), 1e-6, width * height)
        costs = (to_edge + 0.2 * to_centre) / np.hypot(*self._size) + hidden @ self._costs
        if last is not None:
            costs[-1] -= _STAYING_PUT
        costs[intersection(spots[:, None], self._taken).any(1)] = np.inf
        if np.isinf(costs.min()):
            return None
        best = spots[costs.argmin()]
        self._taken = np.vstack([self._taken, best + np.array([-gap, -gap, gap, gap])])
        return best[0], best[1], best[2], best[3]
