"""Section 3.5: pairwise non-maximum suppression, and two softer kinds of competition between pairs."""

from torch import Tensor

from prtt.model.pairs import Pairs
from prtt.model.scoring import ScoringConfig
from prtt.nn.boxes import iou, suppress

_NEAR_DUPLICATE_SHARE = 0.3  # mostly below the threshold, yet still ranked


def pair_nms(scores: Tensor, pairs: Pairs, no_object: int, config: ScoringConfig, benchmark: bool = False) -> Tensor:
    """`scores` [B, Q, verbs], with those zeroed that repeat a better pair's verb."""
    person, thing = (iou(boxes[:, :, None], boxes[:, None]) for boxes in (pairs.person_boxes, pairs.object_boxes))
    kinds = (pairs.object_classes == no_object) if config.nms_across_classes else pairs.object_classes
    overlap = person * thing.sqrt() * (kinds[:, :, None] == kinds[:, None])
    scores = suppress(scores * pairs.valid[..., None], overlap > config.nms_overlap)
    if config.soft_overlap is not None and not benchmark:
        scores = suppress(scores, overlap > config.soft_overlap).lerp(scores, _NEAR_DUPLICATE_SHARE)
    if config.rivalry:
        same_person = pairs.person_index[:, :, None] == pairs.person_index[:, None]
        scores = scores * (scores / (same_person.to(scores.dtype) @ scores + 1e-12)) ** config.rivalry
    return scores
