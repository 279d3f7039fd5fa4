"""From the network's tensors for one photo to a list of interactions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from prtt.core.body import ACTIVE, PART_STATES, PARTS
from prtt.core.interactions import Interaction, PartState
from prtt.model.network import VerbOutputs
from prtt.model.pairs import Pairs

LOCATED = 0.15
"""The confidence from which a body part has a place in the photo."""
_EITHER = 0.7
_MIRRORS = [part.mirror for part in PARTS]


class PairOutputs(NamedTuple):
    """The answer for a batch, as rows [B, Q]. These are also the outputs of an exported model."""

    scores: Tensor  # [B, Q, verbs], after NMS
    person_boxes: Tensor
    object_boxes: Tensor
    object_classes: Tensor
    part_points: Tensor  # [B, Q, 10, 3]: x, y, confidence
    part_weights: Tensor  # [B, Q, 10]: the chance that the part takes part
    part_states: Tensor  # [B, Q, 10]: its likeliest state but `no_interaction`, counted inside its group


def gather_findings(scores: Tensor, pairs: Pairs, verdict: VerbOutputs) -> PairOutputs:
    if verdict.parts is None:
        weights = scores.new_zeros(*scores.shape[:2], len(PARTS))
        points, states = weights[..., None].expand(-1, -1, -1, 3), weights.long()
    else:
        logits = verdict.parts.state_logits
        states = torch.stack([logits[:, :, n, : len(its) - 1].argmax(-1) for n, its in enumerate(PART_STATES)], -1)
        points, weights = verdict.parts.points, verdict.parts.weight_logits.float().sigmoid()
    return PairOutputs(scores, pairs.person_boxes, pairs.object_boxes, pairs.object_classes, points, weights, states)


def joined(batches: Sequence[PairOutputs]) -> PairOutputs:
    """One batch. The rows that pad it have no score."""
    if len(batches) == 1:
        return batches[0]
    photos = [[row for batch in field for row in batch] for field in zip(*batches, strict=True)]
    return PairOutputs(*(pad_sequence(field, batch_first=True) for field in photos))


def to_interactions(
    findings: PairOutputs,
    photo: int,
    verbs: Sequence[str],
    objects: Sequence[str | None],
    top_k: int,
    attention: Tensor | None = None,
) -> list[Interaction]:
    """The `top_k` best scores above zero of one photo, best first. `attention` is that photo's, [Q, H, W]."""
    scores, people, things, classes, points, weights, states = (field[photo].cpu().numpy() for field in findings)
    rows, columns = np.nonzero(scores)
    order = np.argsort(-scores[rows, columns], kind="stable")[:top_k]
    parts = {row: _active_parts(points[row], weights[row], states[row]) for row in set(rows[order].tolist())}
    interactions = []
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        name = objects[classes[row]]
        interactions.append(
            Interaction(
                person_box=tuple(people[row].tolist()),
                object_box=None if name is None else tuple(things[row].tolist()),
                object=name,
                verb=verbs[column],
                score=float(scores[row, column]),
                parts=() if name is None else parts[row],  # HAKE's states all relate a part to an object
                attention=None if attention is None else attention[row].float().cpu().numpy(),
            )
        )
    return interactions


def _active_parts(points: np.ndarray, weights: np.ndarray, states: np.ndarray) -> tuple[PartState, ...]:
    """A part that is hidden or out of the frame has no place to point at, and is left out."""
    # When left and right are hard to tell, neither is likely though one surely acts: the likelier is named.
    other = weights[_MIRRORS]
    likely = (weights >= ACTIVE) | ((weights > other) & (weights + other >= _EITHER))
    active = np.flatnonzero(likely & (points[:, 2] >= LOCATED))
    return tuple(
        PartState(PARTS[n].name, PART_STATES[n][states[n]], float(weights[n]), tuple(points[n, :2].tolist()))
        for n in active[np.argsort(-weights[active], kind="stable")]
    )
