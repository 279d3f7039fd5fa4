"""Scale-free descriptions of where a person, their keypoints and an object are. All a sample without pixels has."""

import torch
from torch import Tensor

from prtt.core.body import KEYPOINT_COUNT
from prtt.nn.boxes import areas, centres, iou, shared_area, sides

BOX_FEATURES, RIVAL_FEATURES, PAIR_FEATURES, POINT_FEATURES = 10, 4, 36, 11
POSE_FEATURES = KEYPOINT_COUNT * POINT_FEATURES


def _squashed(x: Tensor) -> Tensor:
    """Linear near zero and logarithmic far from it."""
    return x.sign() * x.abs().log1p()


def _gap(low: Tensor, high: Tensor, boxes: Tensor) -> Tensor:
    """The distance [..., 1] from the box between `low` and `high` to `boxes`."""
    apart = torch.maximum(boxes[..., :2] - high, low - boxes[..., 2:]).clamp_min(0)
    return apart.square().sum(-1, keepdim=True).sqrt()


def box_features(boxes: Tensor, scores: Tensor, extent: Tensor) -> Tensor:
    """For boxes [B, N, 4]: their size and shape, which borders cut them off, and the detector's confidence."""
    shares = boxes / extent.repeat(1, 2)[:, None]
    size = (sides(boxes) / extent.prod(-1).sqrt()[:, None, None]).clamp_min(1e-3).log()
    at_border = (-40 * torch.cat([shares[..., :2], 1 - shares[..., 2:]], -1).clamp_min(0)).exp()
    score = scores.clamp(1e-3, 0.999)[..., None]
    confidence = torch.cat([2 * score - 1, (score / (1 - score)).log() / 3], -1)
    return torch.cat([size + 1.5, size[..., :1] - size[..., 1:], at_border, shares[..., 3:] - 0.5, confidence], -1)


def rival_features(boxes: Tensor, classes: Tensor, scores: Tensor) -> Tensor:
    """For detections [B, N]: how far each repeats a better or a worse one, of its own class or of another."""
    a, b = boxes[:, :, None], boxes[:, None]
    overlap, inside = iou(a, b) * scores[:, None], shared_area(a, b) / areas(a) * scores[:, None]
    same = classes[:, :, None] == classes[:, None]
    better, worse = scores[:, None] > scores[:, :, None], scores[:, None] < scores[:, :, None]
    kinds = [overlap * same * better, overlap * same * worse, overlap * ~same * better, inside * same * better]
    return 3 * torch.stack([kind.amax(-1) for kind in kinds], -1)


def pair_features(person: Tensor, thing: Tensor) -> Tensor:
    """For two sets of boxes that broadcast against each other."""
    person, thing = torch.broadcast_tensors(person, thing)
    size, scale = sides(person), areas(person).sqrt()[..., None]
    offset = centres(thing) - centres(person)
    on_person = _squashed(2 * offset / size)
    waves = torch.cat([on_person * 3, on_person * 6], -1)
    shared, gap = shared_area(person, thing), _gap(person[..., :2], person[..., 2:], thing) / scale
    features = [
        on_person,
        on_person.abs(),
        waves.sin(),
        waves.cos(),
        _squashed(2 * offset / scale),
        _squashed(2 * offset / sides(thing)),
        _squashed(4 * (thing - person) / size.repeat(*[1] * (size.dim() - 1), 2)),
        _squashed(4 * (thing - person.roll(2, -1)) / scale),
        (sides(thing) / size).clamp(1e-2, 1e2).log(),
        (sides(thing) / scale).clamp(1e-2, 1e2).log(),
        2 * torch.stack([iou(person, thing), shared / areas(person), shared / areas(thing)], -1),
        (shared / areas(thing))[..., None].sqrt(),
        _squashed(4 * gap),
        (-10 * gap).exp(),
        _squashed(2 * offset.square().sum(-1, keepdim=True).sqrt() / scale),
        (areas(thing) / areas(person)).clamp(1e-4, 1e4).log()[..., None] / 2,
    ]
    return torch.cat(features, -1)


def point_features(points: Tensor, person: Tensor, thing: Tensor) -> Tensor:
    """For points [..., K, 3] of the people [..., 4]. Zero where the confidence is, so unknown points say nothing."""
    person, thing, place = person[..., None, :], thing[..., None, :], points[..., :2]
    scale = areas(person).sqrt()[..., None]
    offset, gap = (centres(thing) - place) / scale, _gap(place, place, thing) / scale
    features = [
        torch.ones_like(gap),
        _squashed(4 * (place - centres(person)) / scale),
        _squashed(4 * offset),
        _squashed(2 * (centres(thing) - place) / sides(thing)) / 2,
        _squashed(4 * offset.square().sum(-1, keepdim=True).sqrt()) - 1,
        2 * (-4 * gap).exp() - 1,
        2 * (-15 * gap).exp(),
        2 * (-4 * offset.square().sum(-1, keepdim=True).sqrt()).exp(),
    ]
    return torch.cat(features, -1) * points[..., 2:].sqrt()
