"""HAKE's part states in the paper's recipe: to pretrain the PSFE, and as a joint loss on HICO-DET's own pairs."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from prtt.core.boxes import iou_matrix
from prtt.model.network import Prtt
from prtt.model.pairs import Pairs
from prtt.model.settings import Settings
from prtt.training.data.examples import Example
from prtt.training.engine.schedule import Schedule
from prtt.training.paper.micro_batches import MicroBatch
from prtt.training.paper.objective import share_of_part_losses

_SAME_BOX = 0.5  # IoU
# HAKE-Large holds most of V-COCO's test photos, which are all from COCO's val2014.
_TEST_PHOTO = re.compile(r"COCO_val2014|HICO_test2015")


class HakeConfig(Settings):
    labels: Path | None = None
    """HAKE's instance-level file. Without it, Eq. 11 is used only where `--data` itself has part states."""
    images: Path | None = None
    """Its photos, if they are neither near it nor those of `--data`."""
    pretraining: Schedule | None
    joint: bool = True
    """Whether Eq. 11 is added to Eq. 12 for the training pairs that have part states."""


def pretraining_examples(hake: Sequence[Example], held_out: Collection[str]) -> list[Example]:
    """Those with part states, but for test photos and the photos named in `held_out`."""
    barred = {PurePosixPath(name).name for name in held_out}
    return [
        example
        for example in hake
        if has_states(example) and not _TEST_PHOTO.search(example.name) and _stem(example) not in barred
    ]


def has_states(example: Example) -> bool:
    return not np.isnan(example.states[:, 0, 0]).all()


def _stem(example: Example) -> str:
    return PurePosixPath(example.name).name


def join_states(examples: Sequence[Example], hake: Sequence[Example]) -> None:
    """Give each pair, in place, the states of HAKE's pair with the same photo, object, boxes and a shared verb.

    Copies of HICO-DET merge and shift its boxes in their own ways, so they are compared by overlap.
    """
    sources = {_stem(example): example for example in hake if has_states(example)}
    for example in examples:
        if (source := sources.get(_stem(example))) is None or not len(example.pairs):
            continue
        ends = [iou_matrix(example.boxes[example.pairs[:, end]], source.boxes[source.pairs[:, end]]) for end in (0, 1)]
        alike = example.classes[example.pairs[:, 1], None] == source.classes[source.pairs[:, 1]]
        alike &= (example.verbs @ source.verbs.T > 0) & ~np.isnan(source.states[:, 0, 0])
        overlap = np.minimum(*ends) * alike
        found = overlap.max(1) >= _SAME_BOX
        example.states[found] = source.states[overlap.argmax(1)[found]]


def state_layers(network: Prtt) -> list[nn.Parameter]:
    """What lies between the feature map and the part states: all of the PSFE that Eq. 11 reaches."""
    assert network.part_states is not None
    after = ("semantics.", "visual.", "norm.")
    return [value for name, value in network.part_states.named_parameters() if not name.startswith(after)]


class PartObjective(nn.Module):
    """Eq. 11 on labelled boxes, over the backbone as it starts."""

    def __init__(self, network: Prtt) -> None:
        super().__init__()
        assert network.detr is not None
        self.network, self.encoder = network, network.detr.encoder

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.encoder.eval()
        return self

    def forward(self, batch: MicroBatch) -> dict[str, Tensor]:
        with torch.no_grad():
            scene = batch.scene(self.encoder)
        targets, scale = batch.targets, batch.sizes.repeat(1, 2)[:, None]
        people, things, unused = targets.person_boxes * scale, targets.object_boxes * scale, targets.valid
        pairs = Pairs(people, things, targets.classes, unused, unused, unused, targets.valid, unused, unused)
        parts = self.network.read_parts(
            scene, self.network.visual_features(scene), pairs, batch.people.keypoints_in(people)
        )
        assert parts is not None
        states = targets.states.masked_fill(~targets.valid[..., None, None], torch.nan)
        return share_of_part_losses(parts, states, batch.totals)
