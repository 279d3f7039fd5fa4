"""Section 3.3: the four heads of the Interaction Instance Decoder, whose layers are DETR's `QueryDecoder`."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from prtt.model.config import LearnedQueriesConfig, ModelConfig
from prtt.model.detections import PERSON_CLASS
from prtt.model.encoder import WIDTH
from prtt.model.pairs import Pairs
from prtt.model.person_pointer import PersonPointer, Pointers
from prtt.nn.boxes import around, iou, suppress, take
from prtt.nn.layers import Mlp

_SAME_PERSON = 0.7  # IoU


class InstanceOutputs(NamedTuple):
    """P_o of Eq. 2, as the losses take it: rows [..., Q]."""

    person_boxes: Tensor  # centre x, centre y, width and height, as shares of the photo
    object_boxes: Tensor
    class_logits: Tensor  # the object classes, then "no object" if the labels have it, then "no pair"
    interaction_logits: Tensor

    def at(self, index: int | slice | None) -> "InstanceOutputs":
        return InstanceOutputs(*(field[index] for field in self))


class LearnedQueries(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        assert isinstance(config.pair_stage, LearnedQueriesConfig)
        self.config, self.no_object = config.pair_stage, len(config.objects)
        self.scores_interaction = config.scoring.interaction_power > 0
        self.person_boxes = None if self.config.person_pointer else Mlp(WIDTH, WIDTH, WIDTH, 4)
        self.object_boxes = Mlp(WIDTH, WIDTH, WIDTH, 4)
        self.classes = nn.Linear(WIDTH, self.no_object + self.config.no_object + 1)
        self.interaction_head = nn.Linear(WIDTH, 1)
        self.pointer = PersonPointer(self.no_object + self.config.no_object) if self.config.person_pointer else None

    def forward(self, queries: Tensor, sizes: Tensor) -> Pairs:
        """The pair that each of Q_o [B, Q, D] stands for, in photos of `sizes` [B, 2]."""
        if self.pointer is None:
            return self.pairs(self.instances(queries), queries, sizes)
        found, pointers = self.pointed(queries, sizes)
        return self.pairs(found, pointers.queries, sizes)

    def instances(self, queries: Tensor) -> InstanceOutputs:
        """In 32 bits under mixed precision too: 16 would move a box by pixels."""
        assert self.person_boxes is not None
        with torch.autocast(queries.device.type, enabled=False):
            queries = queries.float()
            people, things = (head(queries).sigmoid() for head in (self.person_boxes, self.object_boxes))
            return InstanceOutputs(people, things, self.classes(queries), self.interaction_head(queries)[..., 0])

    def pointed(self, queries: Tensor, sizes: Tensor) -> tuple[InstanceOutputs, Pointers]:
        """`instances`, for a model with the person pointer."""
        assert self.pointer is not None
        with torch.autocast(queries.device.type, enabled=False):
            queries = queries.float()
            boxes, logits = self.object_boxes(queries).sigmoid(), self.classes(queries)
            chances = logits.softmax(-1)[..., :-1]
            person_scores = chances[..., PERSON_CLASS] + chances[..., self.no_object :].sum(-1)
            alone = chances.argmax(-1) == self.no_object
            pointers = self.pointer(queries, in_pixels(boxes, sizes), chances, person_scores, alone, sizes)
            interacts = self.interaction_head(pointers.queries)[..., 0]
            return InstanceOutputs(take(boxes, pointers.rows), boxes, logits, interacts), pointers

    def pairs(self, found: InstanceOutputs, queries: Tensor, sizes: Tensor) -> Pairs:
        """Gradients flow on through the queries alone."""
        found = InstanceOutputs(*(field.detach() for field in found))
        people, things = in_pixels(found.person_boxes, sizes), in_pixels(found.object_boxes, sizes)
        scores, classes = found.class_logits.softmax(-1)[..., :-1].max(-1)
        things = torch.where((classes == self.no_object)[..., None], people, things)
        valid = torch.ones_like(scores, dtype=torch.bool)
        pairs = Pairs(
            people,
            things,
            classes,
            scores,
            found.interaction_logits,
            queries,
            valid,
            classes,
            torch.full_like(classes, -1),
        )
        return pairs._replace(person_index=_same_people(people, self.chance(pairs)))

    def chance(self, pairs: Pairs) -> Tensor:
        """s^o x s^i [B, Q], or s^o in a model without the interaction score."""
        if not self.scores_interaction:
            return pairs.object_scores
        return pairs.object_scores * pairs.interaction_logits.sigmoid()

    def likeliest(self, pairs: Pairs, favoured: Tensor | None = None) -> tuple[Pairs, Tensor]:
        """The pairs that go on to the category decoder, and their rows: all, unless `max_pairs` is set."""
        count = min(self.config.max_pairs or self.config.queries, self.config.queries)
        rows = (self.chance(pairs) + (0 if favoured is None else favoured)).topk(count, 1).indices
        return pairs.take(rows), rows


def in_pixels(boxes: Tensor, sizes: Tensor) -> Tensor:
    """Boxes [..., B, Q, 4] as the heads give them, as corners inside photos of `sizes` [B, 2]."""
    return around(boxes[..., :2], boxes[..., 2:]).clamp(0, 1) * sizes.repeat(1, 2)[:, None]


def _same_people(boxes: Tensor, chance: Tensor) -> Tensor:
    """For each query, the row of the likeliest query that has found the same person."""
    overlap = iou(boxes[:, :, None], boxes[:, None])
    leads = suppress(chance[..., None] + 1e-6, overlap > _SAME_PERSON)[..., 0] > 0
    return (overlap * leads[:, None]).argmax(-1)
