"""Whether a box holds the COCO object that it is named for, from all of DETR's queries and from SigLIP.

The best query's score is a poor guide: DETR spreads a real object over several queries, and is sure of look-alikes.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from prtt.core.classes import OBJECTS
from prtt.model.detections import PERSON_CLASS
from prtt.model.pairs import Pairs
from prtt.nn.boxes import areas, iou, shared_area

_SHARED = (
    *("object_score", "object_size", "object_unseen", "object", "object_share", "name", "name_share"),
    *("interaction", "person_score", "person_size", "peak", "box_agreement", "missed"),
)
"""The calibrator's evidence that is about a pair, whichever its verb."""
_POWER, _NEUTRAL = 1.5, 0.55


def is_checked(classes: Tensor) -> Tensor:
    return (classes != PERSON_CLASS) & (classes < len(OBJECTS))


def box_evidence(
    pairs: Pairs, proposals: Tensor, chances: Tensor, size: Tensor, places: Tensor, evidence: dict[str, Tensor]
) -> dict[str, Tensor]:
    """By name, each [Q]. DETR's K queries gave `proposals` [K, 4] and `chances` [K, classes and "nothing"].

    `places` [N] is the pair that each cell of `evidence` belongs to, or Q for padding. A pair may have no cell.
    """
    boxes, classes = pairs.object_boxes[0], pairs.object_classes[0].clamp_max(len(OBJECTS))
    alike, nothing = chances.T[classes], chances[:, -1]
    overlap, shared = iou(boxes[:, None], proposals), shared_area(boxes[:, None], proposals)
    itself = overlap > 0.999
    own, others = (alike * itself).amax(1), alike * ~itself
    better = alike * (alike > own[:, None])
    masses = {
        "own": own,
        "nothing": (nothing * itself).amax(1),
        "agreeing": (alike * (overlap > 0.5)).sum(1),
        "closely_agreeing": (alike * (overlap > 0.75)).sum(1),
        "disagreeing": (others * (overlap > 0.15) * (overlap < 0.5)).sum(1),
        "anywhere": alike.amax(1),
        "anything": ((1 - nothing) * (overlap > 0.6)).sum(1),
    }
    found = {name: (mass + 1e-3).log() / 3 for name, mass in masses.items()} | {
        "queried": itself.any(1).float(),
        "beaten": (overlap * better).amax(1),
        "part": (shared / areas(boxes)[:, None] * better).amax(1),
        "group": (shared / areas(proposals) * others).amax(1),
        "renamed": (overlap * (chances[:, :-1].amax(1) - alike)).amax(1),
        "size": (areas(boxes) / size.prod()).log() / 4 + 1,
    }
    numbers = torch.arange(len(places), device=classes.device)
    cell = classes.new_zeros(len(classes) + 1).scatter_reduce(0, places, numbers, "amax")[:-1]
    return found | {name: F.pad(evidence[name], (0, 1))[cell] for name in _SHARED}


def box_odds(logits: Tensor, classes: Tensor) -> Tensor:
    """What the check's `logits` add to the log odds of a statement about each box."""
    return is_checked(classes) * _POWER * ((logits.sigmoid() + 1e-6).log() - math.log(_NEUTRAL))
