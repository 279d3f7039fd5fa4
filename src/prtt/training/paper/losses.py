"""Eq. 12, with QPIC's form of each term."""

import torch
import torch.nn.functional as F
from torch import Tensor

from prtt.model.detr import corners
from prtt.model.learned_queries import InstanceOutputs
from prtt.model.person_pointer import Pointers
from prtt.nn.boxes import iou, take
from prtt.training.paper.matcher import UNMATCHED, Weights, box_errors
from prtt.training.paper.targets import Targets, Totals

_NO_PAIR_WEIGHT = 0.1
_FOUND = 0.5  # IoU


def matched_targets(targets: Targets, rows: Tensor) -> Targets:
    """Each query's own target, for `rows` [..., B, Q] from `match`. It is not `valid` for an unmatched query."""
    photos = torch.arange(rows.shape[-2], device=rows.device)[:, None]
    return Targets(*(field[photos, rows] for field in targets))._replace(valid=rows != UNMATCHED)


def set_losses(
    found: InstanceOutputs, verb_logits: Tensor, own: Targets, counted: Tensor, totals: Totals, weights: Weights
) -> dict[str, Tensor]:
    """Each weighted term, by layer [L], for predictions and their `matched_targets` [L, B, Q].

    A query that is not `counted` has no class, verb or interaction loss.
    """
    matched, queries = own.valid, totals.photos * own.valid.shape[-1]

    def summed(values: Tensor, mask: Tensor, count: float) -> Tensor:
        return (values * mask).sum((1, 2)) / max(count, 1)

    person, thing = box_errors(found.person_boxes, own.person_boxes), box_errors(found.object_boxes, own.object_boxes)
    distance, overlap = (
        summed(of_person, matched, totals.pairs) + summed(of_object, matched & own.has_object, totals.objects)
        for of_person, of_object in zip(person, thing, strict=True)
    )
    classes = torch.where(matched, own.classes, found.class_logits.shape[-1] - 1)
    surprise = -found.class_logits.log_softmax(-1).gather(-1, classes[..., None])[..., 0]
    surprise = surprise * torch.where(matched, 1, _NO_PAIR_WEIGHT)
    class_weights = totals.pairs + _NO_PAIR_WEIGHT * (queries - totals.pairs)
    verbs = _focal(verb_logits, own.verbs * matched[..., None]).sum(-1)
    interaction = F.binary_cross_entropy_with_logits(found.interaction_logits, matched.float(), reduction="none")
    return {
        "box": weights.box * distance,
        "overlap": weights.overlap * overlap,
        "object": weights.object * summed(surprise, counted, class_weights),
        "verb": weights.verb * summed(verbs, counted, totals.verbs),
        "interaction": weights.interaction * summed(interaction, counted, queries),
    }


def pointer_loss(found: InstanceOutputs, pointers: Pointers, targets: Targets, totals: Totals) -> Tensor:
    """Each query on a labelled pair's object should point at a person who acts on it. Rows are [B, Q].

    It needs no matching, which would pass over a query for the very reason that it points at the wrong person.
    """
    boxes = corners(found.object_boxes)
    on_object = (iou(boxes[:, :, None], targets.object_boxes[:, None]) >= _FOUND) & targets.has_object[:, None]
    on_person = iou(targets.person_boxes[:, :, None], take(boxes, pointers.candidates)[:, None]) >= _FOUND
    right = on_object.float() @ on_person.float() > 0
    weights = found.class_logits.softmax(-1)[..., :-1].amax(-1) * right.any(-1)
    log_chance = pointers.logits.log_softmax(-1).masked_fill(~right, -1e4).logsumexp(-1)
    return -(weights * log_chance).sum() / max(totals.objects, 1)


def without_misses(rows: Tensor, found: InstanceOutputs, targets: Targets) -> Tensor:
    """`rows` from `match`, less those whose boxes miss. Frozen boxes stay put, so such a match would teach a lie."""
    own = matched_targets(targets, rows)
    person, thing = (
        iou(corners(found.person_boxes), own.person_boxes),
        iou(corners(found.object_boxes), own.object_boxes),
    )
    return torch.where(person.minimum(thing) >= _FOUND, rows, UNMATCHED)


def _focal(logits: Tensor, labels: Tensor) -> Tensor:
    """With exponent 2 and no alpha."""
    chance = logits.sigmoid()
    return -labels * (1 - chance) ** 2 * F.logsigmoid(logits) - (1 - labels) * chance**2 * F.logsigmoid(-logits)
