"""Section 3.5: pairwise non-maximum suppression."""

from torch import Tensor

from prtt.model.pairs import Pairs
from prtt.model.regions import iou, suppress
from prtt.model.scoring import ScoringConfig


def pair_nms(scores: Tensor, pairs: Pairs, no_object: int, config: ScoringConfig) -> Tensor:
    """`scores` [B, Q, verbs], with those zeroed that repeat a better pair's verb."""
    person, thing = (iou(boxes[:, :, None], boxes[:, None]) for boxes in (pairs.person_boxes, pairs.object_boxes))
    kinds = (pairs.object_classes == no_object) if config.nms_across_classes else pairs.object_classes
    duplicates = (person * thing.sqrt() > config.nms_overlap) & (kinds[:, :, None] == kinds[:, None])
    return suppress(scores * pairs.valid[..., None], duplicates)
