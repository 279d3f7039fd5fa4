"""Boxes for what no detector boxed, from how well each patch of a person's crop fits the noun.

The network is never shown what a patch looks like, only how it fits the noun and how alike the patches are. So what it
learns from COCO's classes holds for any other.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from prtt.nn.boxes import iou
from prtt.nn.roi import cell_centres
from prtt.pretrained.siglip import EMBEDDING, GRID

CUES = 20
_WIDTH, _VOTERS = 40, 24
_PROPOSAL_GAIN = 1.6  # a detector's box is finer than a patch, so it wins with this much less agreement


def cues(
    fit: Tensor, share: Tensor, alike: Tensor, owners: Tensor, salience: Tensor, person: Tensor, around: Tensor
) -> Tensor:
    """The locator's input [N, 20, 14, 14] for N nouns, each in a crop.

    Args:
        fit, share: [N, 196]: each patch's logit for the noun, less the mean and the log-sum-exp over all nouns.
        alike: [V, 3, 196, 196], from `likeness`.
        owners: [N]: which of those V crops each noun is in.
        salience: [N, 196, 12].
        person, around: [N, 196]: the patches of the person, and those that belong to their surroundings.
    """
    mine = fit + around.log()
    top = mine.amax(1, keepdim=True)
    seeds = torch.stack([mine.softmax(1), (mine / 3).softmax(1)], 1)
    # A seed's mean vector against each patch, by way of the patches' likeness to each other.
    to_seeds = (seeds.flatten(0, 1) @ alike).unflatten(2, (-1, 2))[owners, :, torch.arange(len(fit), device=fit.device)]
    to_seeds = to_seeds / (to_seeds * seeds[:, None]).sum(-1, keepdim=True).clamp_min(1e-6).sqrt()
    patches = torch.arange(GRID**2, device=fit.device)
    right = alike[:, :, patches, (patches + 1) % GRID**2] * (patches % GRID < GRID - 1)
    below = alike[:, :, patches, (patches + GRID) % GRID**2] * (patches < GRID**2 - GRID)
    attended = (salience.softmax(1).mean(2) * GRID**2 + 0.01).log()
    own = [
        fit / 8,
        share.clamp_min(-16) / 8,
        (mine - top).clamp_min(-24) / 8,
        (mine - top).exp(),
        ((mine - top) / 3).exp(),
        attended / 2,
        person,
        around,
    ]
    likenesses = torch.cat([to_seeds.flatten(1, 2), right[owners], below[owners]], 1)
    return torch.cat([torch.stack(own, 1), 3 * likenesses], 1).unflatten(2, (GRID, GRID))


def likeness(hidden: Tensor, tokens: Tensor) -> Tensor:
    """[V, 3, 196, 196]: cosines between a crop's patches in three of SigLIP's layers, standardised over the crop."""
    layers = torch.stack([*hidden.split(EMBEDDING, -1), tokens], 1)
    layers -= layers.mean(2, keepdim=True)
    layers /= layers.square().mean(2, keepdim=True).sqrt() + 1e-4
    layers /= torch.linalg.vector_norm(layers, dim=-1, keepdim=True).clamp_min(1e-12)
    return layers @ layers.transpose(2, 3)


class Located(NamedTuple):
    logits: Tensor  # [N, 196]: which patch knows the object best
    boxes: Tensor  # [N, 196, 4]: each patch's box for it, as shares of the crop

    def best(self, proposals: Tensor | None = None, gain: float = _PROPOSAL_GAIN) -> tuple[Tensor, Tensor]:
        """The box [N, 4] that the patches agree on most, and that agreement [N] as an IoU.

        A detector often has the right box under a wrong name, so its `proposals` [N, K, 4] stand too.
        """
        weights, rows = self.logits.softmax(1).topk(_VOTERS, 1)
        votes = self.boxes.gather(1, rows[..., None].expand(-1, -1, 4))
        near = weights[:, None] * iou(votes[:, :, None], votes[:, None]) ** 2
        boxes = near @ votes / near.sum(2, keepdim=True).clamp_min(1e-12)
        boxes = boxes if proposals is None else torch.cat([boxes, proposals], 1)
        agreement = (iou(boxes[:, :, None], votes[:, None]) * weights[:, None]).sum(2)
        favoured = agreement * torch.where(torch.arange(boxes.shape[1], device=boxes.device) < _VOTERS, 1.0, gain)
        row = favoured.argmax(1, keepdim=True)
        return boxes.gather(1, row[..., None].expand(-1, -1, 4))[:, 0], agreement.gather(1, row)[:, 0]


class Locator(nn.Module):
    def __init__(self, inputs: int = CUES, width: int = _WIDTH, classes: int = 1) -> None:
        super().__init__()
        self.stem = nn.Conv2d(inputs, width, 3, padding=1)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.GroupNorm(4, width), nn.GELU(), nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)
            )
            for dilation in (1, 2, 4, 1)
        )
        self.head = nn.Sequential(nn.GELU(), nn.Conv2d(width, 5 * classes, 1))

    def forward(self, maps: Tensor) -> Located:
        x = self.stem(maps)
        for block in self.blocks:
            x = x + block(x)
        logits, reach = self.head(x).reshape(-1, 5, GRID**2).transpose(1, 2).split([1, 4], -1)
        centres = cell_centres(GRID, maps)
        reach = 1.5 / GRID * reach.clamp_max(3).exp()
        return Located(logits[..., 0], torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], -1).clamp(0, 1))
