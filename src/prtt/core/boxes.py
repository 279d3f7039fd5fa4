"""Box arithmetic in NumPy. Boxes are continuous 0-based corners: x1, y1, x2 = x1 + w, y2 = y1 + h."""

import numpy as np
from numpy.typing import ArrayLike

Box = tuple[float, float, float, float]


def area(boxes: np.ndarray) -> np.ndarray:
    return np.clip(boxes[..., 2] - boxes[..., 0], 0, None) * np.clip(boxes[..., 3] - boxes[..., 1], 0, None)


def intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The area shared by boxes [..., 4] that broadcast against each other."""
    return area(np.concatenate([np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:])], -1))


def iou(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """IoU of boxes [..., 4] that broadcast against each other. Empty boxes overlap nothing."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    shared = intersection(a, b)
    return shared / np.maximum(area(a) + area(b) - shared, 1e-12)


def iou_matrix(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """IoU of each of N boxes with each of M boxes, as [N, M]."""
    return iou(np.reshape(a, (-1, 1, 4)), np.reshape(b, (1, -1, 4)))
