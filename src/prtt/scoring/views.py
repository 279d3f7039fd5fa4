"""Where SigLIP looks. It costs half of what DETR does, so a photo gets a few crops, not one for each pair."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from prtt.model.pairs import Pairs
from prtt.model.scoring import AppearanceConfig
from prtt.nn.boxes import areas, around, centres, hull, shared_area, sides, take
from prtt.nn.roi import cells_in, roi_align
from prtt.pretrained.siglip import PATCH

_MARGIN, _MAX_STRETCH, _INSIDE = 1.1, 1.4, 0.8
_UNSURE, _SURE = 0.7, 0.8


class Views(NamedTuple):
    boxes: Tensor  # [B, V, 4]
    members: Tensor  # [B, V, Q]: the weight of each view for each pair, from 0 to 1; a pair is in one view at most


def strengths(pairs: Pairs, scores: Tensor, no_object: int) -> Tensor:
    """How much each pair deserves a view. One that surely interacts, though no verb scores high, needs it as well."""
    strength = (scores.amax(-1) + pairs.interaction_logits.float().sigmoid()) / 2
    # A person alone is nearly sure to stand or sit, which must not draw the view away from an interaction.
    return strength * torch.where(pairs.object_classes == no_object, 0.05, 1.0)


def doubts(scores: Tensor) -> Tensor:
    """0 for a pair whose best verb the network is sure of. It fades from 1, so that no score jumps on the way."""
    return ((_SURE - scores.amax(-1)) / (_SURE - _UNSURE)).clamp(0, 1)


def choose_views(pairs: Pairs, strength: Tensor, doubt: Tensor, sizes: Tensor, config: AppearanceConfig) -> Views:
    """Each view frames the strongest pair not yet seen. The last widens to take in the others that matter.

    A view weighs as much as the most `doubt` [B, Q] that is left about a strong pair in it.
    """
    regions, unseen = hull(pairs.person_boxes, pairs.object_boxes), pairs.valid
    boxes, members = [], []
    for number in range(config.views):
        peak, anchor = (strength * unseen).max(1, keepdim=True)
        view = take(regions, anchor)
        if number == config.views - 1:
            others = torch.where((unseen & (strength > 0.6 * peak))[..., None], regions, view)
            view = torch.cat([others[..., :2].amin(1, keepdim=True), others[..., 2:].amax(1, keepdim=True)], -1)
        view = _framed(view, sizes[:, None])
        inside = unseen & (shared_area(regions, view) >= _INSIDE * areas(regions))
        inside = inside & (peak > (config.min_strength if number else 0))
        boxes.append(view)
        strong = inside & (strength >= peak.clamp_max(config.min_strength))
        members.append(inside * (doubt * strong).amax(1, keepdim=True))
        unseen = unseen & ~inside
    return Views(torch.cat(boxes, 1), torch.stack(members, 1))


def _framed(boxes: Tensor, sizes: Tensor) -> Tensor:
    """With a margin, nearly square, and moved to lie inside the photo."""
    size = _MARGIN * sides(boxes)
    size = torch.minimum(torch.maximum(size, size.amax(-1, keepdim=True) / _MAX_STRETCH), sizes)
    return around(torch.minimum(torch.maximum(centres(boxes), size / 2), sizes - size / 2), size)


def describe(
    siglip: Callable[..., tuple[Tensor, ...]], pixels: Tensor, sizes: Tensor, pairs: Pairs, views: Views, side: int
) -> Tensor:
    """Each pair's embedding [B, Q, 768], pooled over its own patches. Its length is the weight of its view."""
    shares = views.boxes / sizes.repeat(1, 2)[:, None]
    crops = F.avg_pool2d(roi_align(pixels.float(), shares, 2 * side, 2 * side).flatten(0, 1), 2)
    origin, scale = (x.repeat(1, 1, 2)[:, :, None] for x in (views.boxes[..., :2], sides(views.boxes)))
    person, thing = (
        cells_in((boxes[:, None] - origin) / scale, side // PATCH, side // PATCH)
        for boxes in (pairs.person_boxes, pairs.object_boxes)
    )
    embeddings = siglip(crops, (torch.maximum(person, thing) + 1e-3).log().flatten(0, 1))[0]
    return (embeddings.reshape(*views.members.shape, -1) * views.members[..., None]).sum(1)
