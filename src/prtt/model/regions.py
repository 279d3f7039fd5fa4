"""Boxes as tensors: overlap, ROI Align, and the part regions of Eq. 9. Boxes are corners, in any one unit."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from prtt.core.body import PARTS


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


def steps(count: int, like: Tensor) -> Tensor:
    """The centres of `count` equal cells between 0 and 1."""
    return (torch.arange(count, device=like.device) + 0.5) / count


def roi_align(feature_map: Tensor, boxes: Tensor, height: int, width: int) -> Tensor:
    """Crops [B, R, C, height, width] of boxes [B, R, 4], given as shares of the map.

    Inside the map this is torchvision's aligned ROI Align with one sample a bin; outside, it reads zeros. It takes
    padded batches without a list of boxes, and so exports, and runs on a GPU, without a trip to the host.
    """
    x = boxes[..., 0:1] + steps(width, boxes) * (boxes[..., 2:3] - boxes[..., 0:1])
    y = boxes[..., 1:2] + steps(height, boxes) * (boxes[..., 3:4] - boxes[..., 1:2])
    grid = torch.stack(torch.broadcast_tensors(x[..., None, :], y[..., None]), -1).flatten(1, 2)
    crops = F.grid_sample(feature_map, (2 * grid - 1).to(feature_map.dtype), align_corners=False)
    return crops.reshape(boxes.shape[0], -1, boxes.shape[1], height, width).transpose(1, 2)


def cells_in(boxes: Tensor, height: int, width: int) -> Tensor:
    """How much [..., height * width] of each cell of a grid over the unit square the boxes [..., 4] cover."""

    def cover(low: Tensor, high: Tensor, count: int) -> Tensor:
        edges = torch.arange(count, device=boxes.device)
        return (torch.minimum(high * count, edges + 1) - torch.maximum(low * count, edges)).clamp_min(0)

    x, y = cover(boxes[..., 0:1], boxes[..., 2:3], width), cover(boxes[..., 1:2], boxes[..., 3:4], height)
    return (y[..., None] * x[..., None, :]).flatten(-2)


def part_points(keypoints: Tensor) -> Tensor:
    """The centres and confidences [..., 10, 3] of HAKE's parts, from COCO's keypoints [..., 17, 3]."""
    first, second = (pick(keypoints, -2, [part.keypoints[end] for part in PARTS]) for end in (0, 1))
    # Weighted, so that a head in profile sits on its one visible eye.
    share = (first[..., 2:] + 1e-3) / (first[..., 2:] + second[..., 2:] + 2e-3)
    return share * first + (1 - share) * second


def part_regions(points: Tensor, person_boxes: Tensor, gamma: float) -> Tensor:
    """Eq. 9: squares [..., 10, 4] on the parts, whose side is gamma x sqrt(the person's area), rounded to pixels."""
    side = (gamma * areas(person_boxes).sqrt()).round().clamp_min(1)
    return around(points[..., :2], side[..., None, None])
