"""Training the locator on labelled boxes near people, which it must find from their class's name."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from prtt.model.crops import in_window
from prtt.model.detections import PERSON_CLASS
from prtt.model.locator import CUES, Locator
from prtt.model.network import Features
from prtt.nn.boxes import areas, iou, shared_area
from prtt.nn.roi import cells_in
from prtt.pretrained.siglip import GRID
from prtt.runtime.openvino_runtime import Runner
from prtt.scoring.phrase_table import PhraseTable
from prtt.scoring.regions import noun_cues, surroundings
from prtt.training.data.examples import Example
from prtt.training.engine.loop import fit
from prtt.training.engine.schedule import Schedule
from prtt.training.locator_loss import locator_losses

_MIN_PATCHES, _MIN_INSIDE = 0.4, 0.4
_EVIDENT = 1.2  # in the units of the first cue


class Sought(NamedTuple):
    """N objects, each in a person's crop."""

    maps: Tensor  # from `cues`
    boxes: Tensor  # [N, 4], as shares of the crop
    proposals: Tensor  # [N, 100, 4], the same


@torch.no_grad()
def sought_objects(example: Example, features: Features, head: Runner, table: PhraseTable) -> dict[str, Tensor]:
    """The fields of `Sought`: for each sure person and each class in their surroundings, its nearest box."""
    crops, people, found = features.scene.crops, features.people, []
    if crops is not None and people is not None and features.proposals is not None and len(example.boxes):
        boxes, classes = (torch.from_numpy(x).to(people.boxes.device) for x in (example.boxes, example.classes))
        around = surroundings(crops, people, features.scene.extent)
        for person in (people.scores[0] > 0.7).nonzero()[:, 0].tolist():
            window = crops.windows[0, crops.owners[0, person]]
            shares = in_window(boxes, window).clamp(0, 1)
            cover, touch = cells_in(shares, GRID, GRID), shared_area(boxes, people.boxes[0, person]) / areas(boxes)
            mine = (cover * around[person]).sum(1) / cover.sum(1).clamp_min(1e-6)
            fits = (
                (cover.sum(1) > _MIN_PATCHES) & (shared_area(boxes, window) > _MIN_INSIDE * areas(boxes)) & (mine > 0.5)
            )
            for kind in classes[fits & (classes != PERSON_CLASS)].unique().tolist():
                row = ((touch + 0.01 * cover.sum(1).sqrt()) * (fits & (classes == kind))).argmax()
                found.append((person, kind, shares[row], in_window(features.proposals[0], window)))
    if not found or crops is None or people is None:
        return Sought(torch.zeros(0, CUES, GRID, GRID).half(), torch.zeros(0, 4), torch.zeros(0, 100, 4))._asdict()
    persons, kinds, targets, proposals = zip(*found, strict=True)
    person, kind = (torch.tensor(x, device=around.device) for x in (persons, kinds))
    maps = noun_cues(head, crops, people, around, person, table.nouns[kind], table.bank)[0]
    return Sought(maps.half(), torch.stack(targets), torch.stack(proposals))._asdict()


def evident(sought: Sought) -> Sought:
    """Those whose noun stands out somewhere in the crop. No phrase would ask for the others."""
    fit, mine = sought.maps[:, 0].flatten(1), sought.maps[:, 3].flatten(1)
    return Sought._make(field[fit.gather(1, mine.argmax(1, keepdim=True))[:, 0] > _EVIDENT] for field in sought)


class _Objective(nn.Module):
    def __init__(self, locator: Locator) -> None:
        super().__init__()
        self.locator = locator

    def forward(self, batch: Sought) -> dict[str, Tensor]:
        return locator_losses(self.locator(batch.maps.float()), batch.boxes)


def train_locator(locator: Locator, sought: Sought, schedule: Schedule, folder: Path) -> None:
    count = len(sought.boxes)

    def batch_at(step: int) -> Sought:
        maps, boxes, proposals = (field[schedule.shuffled(count, step)] for field in sought)
        if step % 2:  # mirrored: the three maps of likeness to the right-hand neighbour move by a patch
            maps = maps.flip(-1)
            maps[:, -6:-3] = maps[:, -6:-3].roll(-1, -1)
            boxes = torch.stack([1 - boxes[:, 2], boxes[:, 1], 1 - boxes[:, 0], boxes[:, 3]], 1)
        return Sought(maps, boxes, proposals)

    fit(_Objective(locator), batch_at, schedule.steps(schedule.batches(count)), schedule, folder)


@torch.no_grad()
def share_found(locator: Locator, sought: Sought, proposals: bool = True) -> float:
    """At IoU 0.5, in percent."""
    boxes = locator.cpu()(sought.maps.float()).best(sought.proposals if proposals else None)[0]
    return 100 * (iou(boxes, sought.boxes) >= 0.5).float().mean().item()
