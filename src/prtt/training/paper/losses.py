"""Eq. 12, with QPIC's form of each term."""

import torch
import torch.nn.functional as F
from torch import Tensor

from prtt.model.learned_queries import Instances
from prtt.training.paper.matcher import UNMATCHED, Weights, box_errors
from prtt.training.paper.targets import Targets, Totals

_NO_PAIR_WEIGHT = 0.1


def matched_targets(targets: Targets, rows: Tensor) -> Targets:
    """Each query's own target, for `rows` [..., B, Q] from `match`. It is not `valid` for an unmatched query."""
    photos = torch.arange(rows.shape[-2], device=rows.device)[:, None]
    return Targets(*(field[photos, rows] for field in targets))._replace(valid=rows != UNMATCHED)


def set_losses(
    found: Instances, verb_logits: Tensor, own: Targets, counted: Tensor, totals: Totals, weights: Weights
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


def _focal(logits: Tensor, labels: Tensor) -> Tensor:
    """With exponent 2 and no alpha."""
    chance = logits.sigmoid()
    return -labels * (1 - chance) ** 2 * F.logsigmoid(logits) - (1 - labels) * chance**2 * F.logsigmoid(-logits)
