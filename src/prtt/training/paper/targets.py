"""Labelled pairs and people as padded tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from prtt.core.boxes import area
from prtt.model.detections import PERSON_CLASS
from prtt.nn.boxes import iou, sides, take
from prtt.training.data.batches import padded
from prtt.training.data.examples import NO_OBJECT, Example

_SAME_PERSON = 0.5  # IoU


class Targets(NamedTuple):
    """One row [B, T] for each distinct pair. All of a person's verbs without an object are one pair."""

    person_boxes: Tensor  # corners, as shares of the photo
    object_boxes: Tensor  # the person's own box where there is no object
    classes: Tensor  # the number of object classes stands for "no object"
    has_object: Tensor
    verbs: Tensor  # [B, T, verbs]
    states: Tensor  # [B, T, 10, 31]; NaN without part-state labels
    valid: Tensor


class LabelledPeople(NamedTuple):
    """Everyone in the photos, as rows [B, P]."""

    boxes: Tensor  # corners in pixels; zero for padding
    keypoints: Tensor
    unlabelled: Tensor  # true for a person whose interactions are unknown

    def keypoints_in(self, boxes: Tensor) -> Tensor:
        """[B, Q, 17, 3] for boxes [B, Q, 4], from the person with keypoints whom each overlaps most.

        A box that is nobody's gets that pose stretched to fit it. An estimator would answer for it too, and any query
        may be matched: without a pose, Eq. 11 would train on ten regions at one point.
        """
        posed = self.keypoints[..., 2].any(-1)
        overlap, rows = (iou(boxes[:, :, None], self.boxes[:, None]) - 2.0 * ~posed[:, None]).max(-1)
        keypoints, own, boxes = take(self.keypoints, rows), take(self.boxes, rows)[:, :, None], boxes[:, :, None]
        stretched = boxes[..., :2] + (keypoints[..., :2] - own[..., :2]) * sides(boxes) / sides(own)
        points = torch.where((overlap >= _SAME_PERSON)[..., None, None], keypoints[..., :2], stretched)
        return torch.cat([points, keypoints[..., 2:]], -1)

    def unlabelled_in(self, boxes: Tensor) -> Tensor:
        overlap, rows = iou(boxes[:, :, None], self.boxes[:, None]).max(-1)
        return take(self.unlabelled, rows) & (overlap >= _SAME_PERSON)


class Totals(NamedTuple):
    """What the losses are divided by. Counted over the whole batch, so that its split changes nothing."""

    photos: int
    pairs: int
    objects: int
    verbs: float
    pairs_with_states: int


def totals_of(examples: Sequence[Example]) -> Totals:
    return Totals(
        len(examples),
        sum(len(x.pairs) for x in examples),
        sum(int((x.pairs[:, 1] != NO_OBJECT).sum()) for x in examples),
        sum(float(x.verbs.sum(dtype=np.float64)) for x in examples),
        sum(int((~np.isnan(x.states[:, 0, 0])).sum()) for x in examples),
    )


def targets_of(examples: Sequence[Example], no_object: int) -> Targets:
    rows = []
    for example in examples:
        person, thing = example.pairs.T
        boxes, has_object = example.boxes / np.tile(example.size, 2), thing != NO_OBJECT
        rows.append(
            (
                boxes[person],
                boxes[np.where(has_object, thing, person)],
                np.where(has_object, example.classes[thing], no_object),
                has_object,
                example.verbs.astype(np.float32),
                example.states.astype(np.float32),
                np.ones(len(person), bool),
            )
        )
    return Targets(*map(padded, zip(*rows, strict=True)))


def people_of(examples: Sequence[Example]) -> LabelledPeople:
    rows = []
    for example in examples:
        chosen = (example.classes == PERSON_CLASS) & (area(example.boxes) > 0)
        rows.append((example.boxes[chosen], example.keypoints[chosen], ~example.known[chosen]))
    return LabelledPeople(*map(padded, zip(*rows, strict=True)))
