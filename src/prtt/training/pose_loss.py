"""A heatmap pose estimator's augmentation, losses and accuracy, whichever features it reads.

Keypoints [N, 17, 3] are x and y as shares of each person's window, and 1 where labelled. `sizes` [N, 2] is each
person box's width and height.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from prtt.core.body import KEYPOINT_COUNT
from prtt.model.pose import COLUMNS, ROWS, Heatmaps, windows
from prtt.nn.boxes import sides
from prtt.nn.roi import steps

_HARD_KEYPOINTS = 8


def in_window_shares(keypoints: Tensor, person_boxes: Tensor) -> Tensor:
    """Keypoints [..., 17, 3] in the pixels of their boxes [..., 4], as shares of those boxes' windows."""
    window = windows(person_boxes)[..., None, :]
    return torch.cat([(keypoints[..., :2] - window[..., :2]) / sides(window), keypoints[..., 2:]], -1)


def in_box_shares(keypoints: Tensor) -> Tensor:
    """Keypoints [..., 3] as shares of the person's box instead of its window."""
    window = windows(torch.tensor([0.0, 0.0, 1.0, 1.0]))
    return torch.cat([window[:2] + keypoints[..., :2] * sides(window), keypoints[..., 2:]], -1)


def warped(levels: list[Tensor], keypoints: Tensor, sizes: Tensor) -> tuple[list[Tensor], Tensor]:
    """Crops [N, C, h, w] turned, zoomed and shifted at random, as loose boxes and people's leaning would."""
    angle = 0.2 * torch.randn_like(sizes[:, 0])
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).reshape(-1, 2, 2)
    stretch = (sizes / sizes.prod(1, keepdim=True).sqrt()).sqrt()
    linear = turn * stretch[:, None] / stretch[..., None] * (0.08 * torch.randn_like(sizes)).exp()[:, None]
    shift = 0.06 * torch.randn_like(sizes)
    theta = torch.cat([linear, shift[..., None]], 2)
    crops = [F.grid_sample(x, F.affine_grid(theta, list(x.shape), False), align_corners=False) for x in levels]
    moved = (2 * keypoints[..., :2] - 1 - shift[:, None]) @ linear.inverse().mT
    inside = (moved.abs() < 1).all(-1, keepdim=True)
    return crops, torch.cat([(moved + 1) / 2, keypoints[..., 2:] * inside], -1)


def divergence(logits: Tensor, keypoints: Tensor) -> Tensor:
    """How far [N, 17] each heatmap is from a Gaussian on its keypoint."""
    rows, columns = logits.shape[-2:]
    x = (steps(columns, logits) - keypoints[..., :1]) * COLUMNS
    y = (steps(rows, logits) - keypoints[..., 1:2]) * ROWS
    target = (-(y[..., None] ** 2 + x[..., None, :] ** 2) / 2).flatten(2).softmax(-1)
    return F.kl_div(logits.flatten(2).log_softmax(-1), target, reduction="none").sum(-1)


def heatmap_losses(heatmaps: Heatmaps, keypoints: Tensor) -> dict[str, Tensor]:
    labelled = keypoints[..., 2]
    pyramid, refined = (divergence(logits, keypoints) * labelled for logits in (heatmaps.pyramid, heatmaps.refined))
    count = labelled.sum().clamp_min(1)
    # CPN's online hard keypoint mining: the refining stage counts each person's hardest keypoints twice.
    hard = refined.topk(_HARD_KEYPOINTS, 1).values
    return {
        "pyramid": 0.5 * pyramid.sum() / count,
        "refined": (refined.sum() + 0.5 * hard.sum()) / count,
        "visible": 0.5 * F.binary_cross_entropy_with_logits(heatmaps.visible, labelled),
    }


def pck(estimated: Tensor, keypoints: Tensor, sizes: Tensor, joints: Sequence[int] = range(KEYPOINT_COUNT)) -> float:
    """The percentage of labelled keypoints placed within 0.1 x sqrt(box area), which is the size of a part."""
    error = (in_box_shares(estimated) - in_box_shares(keypoints))[..., :2] * sizes[:, None]
    close = error.norm(dim=-1) <= 0.1 * sizes.prod(1, keepdim=True).sqrt()
    labelled = keypoints[:, list(joints), 2] > 0
    return 100 * close[:, list(joints)][labelled].float().mean().item() if labelled.any() else math.nan
