"""From DETR's 100 queries to the distinct people and objects of a photo."""

from typing import NamedTuple

import torch
from torch import Tensor

from prtt.model.config import PairedDetectionsConfig
from prtt.nn.boxes import iou, suppress, take

PERSON_CLASS = 0
SURE = 0.5
"""The score from which a person gets a crop of their own, and is listed though nothing is said of them."""


def sure(scores: Tensor) -> Tensor:
    """Which of the people [B, P] are surely there. If none is, the best counts."""
    return (scores >= scores.amax(1, keepdim=True).clamp_max(SURE)) & (scores > 0)


class Detections(NamedTuple):
    """Padded rows [B, N]. Padding has the score 0."""

    boxes: Tensor  # corners in pixels
    classes: Tensor
    scores: Tensor
    features: Tensor | None = None  # DETR's decoder output, for a network on DETR's maps
    keypoints: Tensor | None = None  # [B, N, 17, 3]
    rows: Tensor | None = None  # each one's place before they were sorted

    def take(self, index: Tensor) -> "Detections":
        return Detections._make(None if field is None else take(field, index) for field in self)

    def best(self, scores: Tensor) -> "Detections":
        """With these scores, highest first."""
        return self._replace(scores=scores).take(scores.topk(scores.shape[1], 1).indices)

    def trimmed(self) -> "Detections":
        """Without the trailing rows that are padding in every photo. This reads a value back from the device."""
        count = max(1, int((self.scores > 0).sum(1).max()))
        return self.take(torch.arange(count, device=self.scores.device)[None])


def select_detections(
    chances: Tensor, boxes: Tensor, features: Tensor | None, config: PairedDetectionsConfig
) -> Detections:
    """From the chances of each class and the boxes [B, Q, ...] of DETR's queries.

    A query may be taken under several classes: whether a thing at the ear is a phone or a remote is better decided
    once the pose is known.
    """
    scores, best = chances.flatten(1).topk(chances.shape[1], 1)
    queries, classes = best // chances.shape[2], best % chances.shape[2]
    found = Detections(take(boxes, queries), classes, scores, None if features is None else take(features, queries))
    is_person = found.classes == PERSON_CLASS
    same_class = found.classes[:, :, None] == found.classes[:, None]
    duplicates = same_class & (iou(found.boxes[:, :, None], found.boxes[:, None]) > config.duplicate_overlap)
    least = torch.where(is_person, config.min_person_score, config.min_score)
    scores = suppress(found.scores[..., None], duplicates)[..., 0] * (found.scores >= least)
    return found._replace(scores=scores)


def people_and_things(found: Detections) -> tuple[Detections, Detections]:
    """The people, and all that a person may act on, which includes other people. Both are sorted by falling score."""
    found = found._replace(rows=torch.arange(found.scores.shape[1], device=found.scores.device).expand_as(found.scores))
    return found.best(found.scores * (found.classes == PERSON_CLASS)), found.best(found.scores)
