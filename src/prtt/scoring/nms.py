"""Section 3.5: pairwise non-maximum suppression, and the softer kinds of competition between the pairs of a photo."""

from typing import NamedTuple

import torch
from torch import Tensor

from prtt.model.pairs import Pairs
from prtt.model.scoring import ScoringConfig
from prtt.nn.boxes import iou, suppress

_NEAR_DUPLICATE_SHARE = 0.3  # mostly below the threshold, yet still ranked
_WITH_OBJECT_SHARE = 0.5


class Overlaps(NamedTuple):
    """Between each two of Q pairs, [Q, Q]. Scores are [Q, verbs] throughout."""

    pairs: Tensor  # person IoU x sqrt(object IoU), between rivals
    objects: Tensor  # object IoU, where both have an object
    same_person: Tensor
    same_class: Tensor
    rivals: Tensor
    alone: Tensor  # [Q]: true for a pair without an object

    @classmethod
    def of(cls, pairs: Pairs, no_object: int, across_classes: bool) -> "Overlaps":
        """`across_classes`: whether one thing seen as both a fork and a knife is a duplicate."""
        person, thing = (iou(boxes[0, :, None], boxes[0]) for boxes in (pairs.person_boxes, pairs.object_boxes))
        classes, people = pairs.object_classes[0], pairs.person_index[0]
        alone, same_class = classes == no_object, classes[:, None] == classes
        rivals = (alone[:, None] == alone) if across_classes else same_class
        objects = thing * ~(alone[:, None] | alone)
        return cls(person * thing.sqrt() * rivals, objects, people[:, None] == people, same_class, rivals, alone)

    def suppressed(self, scores: Tensor, limit: float) -> Tensor:
        """With those zeroed that repeat a better pair's verb."""
        return suppress(scores[None], self.pairs[None] > limit)[0]

    def marked_down(self, scores: Tensor, config: ScoringConfig, benchmark: bool) -> Tensor:
        """What a model without a calibrator does about near repeats, and several objects for one verb."""
        if config.soft_overlap is not None and not benchmark:
            scores = self.suppressed(scores, config.soft_overlap).lerp(scores, _NEAR_DUPLICATE_SHARE)
        if config.rivalry:
            scores = scores * (scores / (self.same_person.to(scores.dtype) @ scores + 1e-12)) ** config.rivalry
        return scores

    def rivalry(self, scores: Tensor, rows: Tensor, columns: Tensor, typed: bool) -> dict[str, Tensor]:
        """For the calibrator: how strongly better statements speak against the N at `rows` and `columns`."""
        own, best, same_verb = scores[rows, columns], scores.amax(1), scores.T[columns]
        better = same_verb * (same_verb > own[:, None])  # [N, Q]
        renamed = (self.objects * ~self.same_class * best).amax(1)
        total = ((self.same_person & self.rivals).to(scores.dtype) @ scores)[rows, columns]
        return {
            "share_of_verb": (own / (total + 1e-12) + 1e-3).log(),
            "repeated": (self.pairs[rows] * better).amax(1),
            "claimed": ((self.objects * self.rivals * ~self.same_person)[rows] * better).amax(1),
            # These two compare different entries, which typed ones must not depend on.
            "renamed": (renamed - best).clamp_min(0)[rows] * (not typed),
            "other_verb": (best[rows] - own) * (not typed),
        }

    def follows(self, scores: Tensor, rows: Tensor, detected: Tensor) -> Tensor:
        """Which of N statements come after a better one of their person: for a `detected` object, about its class."""
        of_pair = scores.new_zeros(self.alone.shape).scatter_reduce(0, rows, scores, "amax")
        rivals = self.same_person & (self.same_class | ~detected[:, None])
        return scores < (rivals * of_pair).amax(1)[rows]

    def without_vaguer(self, scores: Tensor) -> Tensor:
        """ "Reads" gives way to "reads book" if that is about as sure, and lends it its score."""
        alone, group = self.alone[:, None], self.same_person.int().argmax(1)[:, None].expand_as(scores)
        vague, specific = (
            torch.zeros_like(scores).scatter_reduce(0, group, scores * rows, "amax").gather(0, group)
            for rows in (alone, ~alone)
        )
        yields = (specific >= _WITH_OBJECT_SHARE * vague) & (specific > 0)
        return torch.where(alone, scores * ~yields, torch.maximum(scores, vague * (yields & (scores == specific))))
