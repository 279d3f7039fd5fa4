"""The loss of a locator, shipped or taught."""

import torch.nn.functional as F
from torch import Tensor

from prtt.model.locator import Located
from prtt.nn.boxes import iou
from prtt.nn.roi import cells_in
from prtt.pretrained.siglip import GRID


def locator_losses(located: Located, labelled: Tensor) -> dict[str, Tensor]:
    """For N objects whose boxes [N, 4] are given as shares of their crops."""
    logits, boxes = located
    inside = cells_in(labelled, GRID, GRID)
    inside, overlap = inside / inside.sum(1, keepdim=True), iou(boxes, labelled[:, None])
    # A patch should vote as much as its box is right.
    target = inside * (overlap.detach() + 0.05) ** 2
    target = target / target.sum(1, keepdim=True)
    return {
        "patch": F.cross_entropy(logits, target),
        "box": -2 * ((inside + target) / 2 * (overlap + 0.02).log()).sum(1).mean(),
    }
