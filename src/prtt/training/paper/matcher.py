"""Section 3.5: Hungarian matching of queries to labelled pairs, with QPIC's costs."""

import torch
from pydantic import NonNegativeFloat
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from prtt.model.detr import corners
from prtt.model.learned_queries import InstanceOutputs
from prtt.model.settings import Settings
from prtt.nn.boxes import areas, centres, hull, shared_area, sides
from prtt.training.paper.targets import Targets

UNMATCHED = -1


class Weights(Settings):
    """The lambdas of Eq. 12."""

    box: NonNegativeFloat = 2.5
    overlap: NonNegativeFloat = 1
    object: NonNegativeFloat = 1
    verb: NonNegativeFloat = 1
    interaction: NonNegativeFloat = 1


def box_errors(predicted: Tensor, labelled: Tensor) -> tuple[Tensor, Tensor]:
    """The L1 distance and 1 - GIoU of boxes as the heads give them, from corners. The two may broadcast."""
    distance = (predicted - torch.cat([centres(labelled), sides(labelled)], -1)).abs().sum(-1)
    found = corners(predicted)
    shared = shared_area(found, labelled)
    union = areas(found) + areas(labelled) - shared
    return distance, 2 - shared / union - union / areas(hull(found, labelled))


def costs(found: InstanceOutputs, verb_logits: Tensor | None, targets: Targets, weights: Weights) -> Tensor:
    """[L, B, Q, T], for each layer's predictions [L, B, Q]. A pair is as far off as the worse of its two boxes."""
    person = box_errors(found.person_boxes[..., None, :], targets.person_boxes[:, None])
    thing = box_errors(found.object_boxes[..., None, :], targets.object_boxes[:, None])
    distance, overlap = (a.maximum(b * targets.has_object[:, None]) for a, b in zip(person, thing, strict=True))
    right_class = found.class_logits.softmax(-1).gather(-1, targets.classes[:, None].expand_as(distance))
    total = weights.box * distance + weights.overlap * overlap - weights.object * right_class
    total = total - weights.interaction * found.interaction_logits.sigmoid()[..., None]
    if verb_logits is None:
        return total
    chance, done = verb_logits.sigmoid(), targets.verbs.mT
    means = (p @ y / (y.sum(1, keepdim=True) + 1e-4) for p, y in ((chance, done), (1 - chance, 1 - done)))
    return total - weights.verb * sum(means) / 2


@torch.no_grad()
def match(found: InstanceOutputs, verb_logits: Tensor | None, targets: Targets, weights: Weights) -> Tensor:
    """For each layer, photo and query [L, B, Q], the row of its target, or UNMATCHED."""
    # A prediction that is not finite is left for the loss to report, with the names of its photos.
    table = costs(found, verb_logits, targets, weights).nan_to_num(0, 0, 0).cpu()
    rows = torch.full(table.shape[:3], UNMATCHED)
    for photo, count in enumerate(targets.valid.sum(1).tolist()):
        for layer in range(len(table)):
            queries, chosen = map(torch.from_numpy, linear_sum_assignment(table[layer, photo, :, :count]))
            rows[layer, photo, queries] = chosen
    return rows.to(targets.valid.device)
