"""Not in the paper: each query keeps DETR's own object, and takes its person from the people that DETR found.

The paper's head learns to regress the person's box from the object's query, which a short run cannot teach it.
The pointer starts at the nearest likely person, so that the run is spent on the interactions.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from prtt.model.encoder import WIDTH
from prtt.model.geometry import BOX_FEATURES, PAIR_FEATURES, box_features, pair_features
from prtt.nn.boxes import areas, centres, iou, shared_area, take
from prtt.nn.layers import Mlp, zero_linear

_CANDIDATES, _HIDDEN = 10, 128
_ITSELF = 0.7  # IoU
_NEVER = -100.0


class Pointers(NamedTuple):
    candidates: Tensor  # [B, K]: the queries that are likeliest to be people
    logits: Tensor  # [B, Q, K]
    rows: Tensor  # [B, Q]: the query whose box is each one's person
    queries: Tensor  # Q_o, told who its person is and where


def nearness(object_boxes: Tensor, person_boxes: Tensor, person_scores: Tensor) -> Tensor:
    """Logits [B, Q, K] that favour a sure person who is close to the object and covers it, but is not the object."""
    things, people = object_boxes[:, :, None], person_boxes[:, None]
    distance = (centres(things) - centres(people)).square().sum(-1).sqrt() / areas(people).sqrt()
    covered = shared_area(things, people) / areas(things)
    logits = 2 * (person_scores.clamp_min(1e-6).log()[:, None] + covered - distance)
    return logits + _NEVER * (iou(things, people) > _ITSELF)


class PersonPointer(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.geometry = nn.Linear(PAIR_FEATURES, _HIDDEN)
        self.person, self.thing = (nn.Linear(WIDTH + BOX_FEATURES, _HIDDEN) for _ in range(2))
        self.classes = nn.Embedding(classes, _HIDDEN)
        nn.init.normal_(self.classes.weight, std=0.3)
        self.drop = nn.Dropout(0.3)
        self.mlp = Mlp(_HIDDEN, _HIDDEN, _HIDDEN)
        self.score, self.out = zero_linear(_HIDDEN, 1), nn.Linear(_HIDDEN, WIDTH)

    def forward(
        self, queries: Tensor, boxes: Tensor, chances: Tensor, person_scores: Tensor, alone: Tensor, sizes: Tensor
    ) -> Pointers:
        """For DETR's queries [B, Q, D], their boxes in pixels and their class probabilities.

        A query that is `alone` is a person's own, for the verbs without an object.
        """
        scores, classes = chances.max(-1)
        sure, candidates = person_scores.topk(min(_CANDIDATES, person_scores.shape[1]), 1)
        people, looks = take(boxes, candidates), 0.3 * self.drop(queries)
        person = self.person(torch.cat([take(looks, candidates), box_features(people, sure, sizes)], -1))
        thing = self.thing(torch.cat([looks, box_features(boxes, scores, sizes)], -1)) + self.classes(classes)
        related = self.geometry(pair_features(people[:, None], boxes[:, :, None])) + person[:, None]
        hidden = self.mlp((related * ~alone[..., None, None] + thing[:, :, None]).relu()).relu()
        logits = nearness(boxes, people, sure) + self.score(hidden)[..., 0]
        best = logits.argmax(-1)
        rows = torch.where(alone, torch.arange(best.shape[1], device=best.device), candidates.gather(1, best))
        chosen = hidden.gather(2, best[..., None, None].expand(-1, -1, 1, _HIDDEN))[:, :, 0]
        return Pointers(candidates, logits, rows, queries + self.out(chosen))
