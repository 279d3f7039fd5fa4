"""Reading boxes out of feature maps."""

import torch
import torch.nn.functional as F
from torch import Tensor


def steps(count: int, like: Tensor) -> Tensor:
    """The centres of `count` equal cells between 0 and 1."""
    return (torch.arange(count, device=like.device) + 0.5) / count


def cell_centres(count: int, like: Tensor) -> Tensor:
    """x and y [count x count, 2] of the cells of a grid over the unit square, row by row."""
    along = steps(count, like)
    return torch.stack(torch.broadcast_tensors(along, along[:, None]), -1).flatten(0, 1)


def roi_align(feature_map: Tensor, boxes: Tensor, height: int, width: int) -> Tensor:
    """Crops [B, R, C, height, width] of boxes [B, R, 4], given as shares of the map. Boxes [1, R, 4] serve all.

    Inside the map this is torchvision's aligned ROI Align with one sample a bin; outside, it reads zeros. It takes
    padded batches without a list of boxes, and so exports, and runs on a GPU, without a trip to the host.
    """
    x = boxes[..., 0:1] + steps(width, boxes) * (boxes[..., 2:3] - boxes[..., 0:1])
    y = boxes[..., 1:2] + steps(height, boxes) * (boxes[..., 3:4] - boxes[..., 1:2])
    grid = torch.stack(torch.broadcast_tensors((2 * x - 1)[..., None, :], (2 * y - 1)[..., None]), -1).flatten(1, 2)
    crops = F.grid_sample(
        feature_map, grid.to(feature_map.dtype).expand(feature_map.shape[0], -1, -1, -1), align_corners=False
    )
    return crops.reshape(feature_map.shape[0], -1, boxes.shape[1], height, width).transpose(1, 2)


def cells_in(boxes: Tensor, height: int, width: int) -> Tensor:
    """How much [..., height * width] of each cell of a grid over the unit square the boxes [..., 4] cover."""

    def cover(low: Tensor, high: Tensor, count: int) -> Tensor:
        edges = torch.arange(count, device=boxes.device)
        return (torch.minimum(high * count, edges + 1) - torch.maximum(low * count, edges)).clamp_min(0)

    x, y = cover(boxes[..., 0:1], boxes[..., 2:3], width), cover(boxes[..., 1:2], boxes[..., 3:4], height)
    return (y[..., None] * x[..., None, :]).flatten(-2)
