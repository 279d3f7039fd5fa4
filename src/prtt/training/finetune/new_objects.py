"""Object classes outside COCO's 80: DETR's heads learn them from its frozen decoder's output."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from prtt.model.detections import PERSON_CLASS
from prtt.model.detr import DetectionHeads
from prtt.nn.boxes import iou
from prtt.training.data.examples import Example
from prtt.training.engine.loop import fit
from prtt.training.engine.schedule import Schedule


class Matched(NamedTuple):
    """DETR's queries for N photos, with what each query should say."""

    queries: Tensor  # [N, 100, 256]
    classes: Tensor  # [N, 100]: the class of the labelled box that the query is responsible for, or -1
    boxes: Tensor  # [N, 100, 4]: that box, as shares of the photo


@torch.no_grad()
def match_queries(base: DetectionHeads, examples: Sequence[Example], queries: Tensor) -> Matched:
    """Hungarian matching. A new class has no probability yet, so any class but "nothing" and people stands in."""
    classes, boxes = torch.full(queries.shape[:2], -1), torch.zeros(*queries.shape[:2], 4)
    for number, example in enumerate(examples):
        logits, predicted = base(queries[number])
        known = logits.softmax(-1)[:, :-1]
        chances = torch.cat([known, known[:, PERSON_CLASS + 1 :].sum(-1, keepdim=True)], -1)
        kinds, labelled = (
            torch.from_numpy(example.classes),
            torch.from_numpy(example.boxes / example.size[[0, 1, 0, 1]]),
        )
        overlap = iou(predicted[:, None], labelled)
        cost = 2 * torch.cdist(predicted, labelled, 1) - 2 * overlap - chances[:, kinds.clamp_max(known.shape[1])]
        rows, columns = map(torch.from_numpy, linear_sum_assignment(cost))
        near = overlap[rows, columns] > 0.2
        classes[number, rows[near]], boxes[number, rows[near]] = kinds[columns[near]], labelled[columns[near]]
    return Matched(queries, classes, boxes)


@torch.no_grad()
def look_alikes(base: DetectionHeads, matched: Matched, count: int) -> list[int]:
    """For each of `count` new classes, the old class that DETR mostly takes it for, which may be "nothing"."""
    known = base.classes.out_features - 1
    chances = base(matched.queries)[0].softmax(-1)
    means = [chances[matched.classes == known + new].sum(0) for new in range(count)]
    return [int(mean.argmax()) if mean.sum() > 0 and mean.argmax() != PERSON_CLASS else known for mean in means]


class HeadsObjective(nn.Module):
    """Labels seldom list every object, so a query without one is asked only to agree with the old heads.

    When the data does not use a look-alike's name, the new class replaces it: with only "mug" labelled, DETR's cups
    are mugs. Otherwise both stay, and the labels teach the difference.
    """

    collapse: Tensor

    def __init__(self, heads: DetectionHeads, base: DetectionHeads, alike: Sequence[int], used: set[int]) -> None:
        super().__init__()
        self.heads, self.base = heads.requires_grad_(True), base.requires_grad_(False)
        self.known = known = base.classes.out_features - 1
        sources = [*range(known), *alike, known]
        replaced = [old for old in alike if old != known and old not in used]
        with torch.no_grad():
            heads.boxes.load_state_dict(base.boxes.state_dict())
            heads.classes.weight.copy_(base.classes.weight[sources])
            heads.classes.bias.copy_(base.classes.bias[sources])
            heads.classes.bias[[known + new for new, old in enumerate(alike) if old not in replaced]] -= 4
            heads.classes.bias[replaced] -= 30
        collapse = F.one_hot(torch.tensor(sources), known + 1).float()
        collapse[known:-1, known] = 0  # a class that DETR took for nothing must learn to differ from it
        self.register_buffer("collapse", collapse, False)

    def forward(self, batch: Matched) -> dict[str, Tensor]:
        logits, boxes = self.heads(batch.queries)
        old_logits, old_boxes = self.base(batch.queries)
        labelled, new = batch.classes >= 0, batch.classes >= self.known
        old = old_logits.softmax(-1)
        drift = F.kl_div((logits.softmax(-1) @ self.collapse + 1e-9).log(), old, reduction="none").sum(-1)
        # DETR's own weighting: "nothing" counts a tenth.
        drift = (drift * (1 - 0.9 * old[..., -1]))[~new].sum()
        named = F.cross_entropy(logits[labelled], batch.classes[labelled], reduction="none") * (
            0.2 + 0.8 * new[labelled]
        )
        moved = (boxes - torch.where(new[..., None], batch.boxes, old_boxes)).abs().sum(-1)
        photos = len(logits)
        return {
            "class": named.sum() / photos,
            "drift": drift / photos,
            "box": 5 * (moved * (0.2 + 0.8 * new)).sum() / photos,
        }


def train_heads(objective: HeadsObjective, matched: Matched, schedule: Schedule, folder: Path) -> None:
    count = len(matched.queries)

    def batch_at(step: int) -> Matched:
        return Matched(*(field[schedule.shuffled(count, step)] for field in matched))

    steps = schedule.steps(schedule.batches(count))
    fit(objective, batch_at, steps, schedule, folder, rate_of=lambda name: 0.02 if ".boxes." in name else 1.0)
    objective.heads.requires_grad_(False)
