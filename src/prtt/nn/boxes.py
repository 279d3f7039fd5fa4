"""Boxes as tensors: overlap, suppression and indexing. Boxes are corners, in any one unit."""

from collections.abc import Sequence

import torch
from torch import Tensor


def sides(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp_min(1e-3)


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def areas(boxes: Tensor) -> Tensor:
    size = sides(boxes)
    return size[..., 0] * size[..., 1]


def around(points: Tensor, size: Tensor) -> Tensor:
    return torch.cat([points - size / 2, points + size / 2], -1)


def shared_area(a: Tensor, b: Tensor) -> Tensor:
    size = (torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])).clamp_min(0)
    return size[..., 0] * size[..., 1]


def iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU of boxes that broadcast against each other."""
    shared = shared_area(a, b)
    return shared / (areas(a) + areas(b) - shared)


def hull(a: Tensor, b: Tensor) -> Tensor:
    return torch.cat([torch.minimum(a[..., :2], b[..., :2]), torch.maximum(a[..., 2:], b[..., 2:])], -1)


def suppress(scores: Tensor, duplicates: Tensor) -> Tensor:
    """Non-maximum suppression in each column of `scores` [B, N, K], given which rows are `duplicates` [B, N, N].

    A score is zeroed when a better duplicate stays. Three rounds of that rule stand in for the greedy loop, which
    neither exports nor batches: they never keep a row that it would drop, and differ only on chains of five or more.
    """
    order = torch.arange(scores.shape[1], device=scores.device)
    first, second = scores[:, :, None], scores[:, None]
    beats = duplicates[..., None] & ((first > second) | ((first == second) & (order[:, None] < order)[..., None]))
    kept = ~beats.any(1)
    for _ in range(2):
        kept = ~(beats & kept[:, :, None]).any(1)
    return scores * kept


def take(values: Tensor, index: Tensor) -> Tensor:
    """From `values` [B, N, ...], each photo's rows `index` [B, Q]."""
    return values[torch.arange(values.shape[0], device=values.device)[:, None], index]


def pick(values: Tensor, dim: int, positions: Sequence[int]) -> Tensor:
    """Indexing by a list, without the copy from the host that would keep a GPU waiting."""
    return torch.stack([values.select(dim, position) for position in positions], dim)
