"""Training the head that finds objects for which the detector has no class."""

from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prtt.model.locator import Located
from prtt.model.taught import COMPONENTS, ObjectHead
from prtt.nn.roi import cells_in
from prtt.pretrained.siglip import GRID
from prtt.runtime.devices import to_device
from prtt.training.engine.loop import fit
from prtt.training.engine.schedule import Schedule
from prtt.training.finetune.samples import PersonSamples
from prtt.training.locator_loss import locator_losses

_PATCHES = 8000
_MIN_BATCHES = 12  # in an epoch: a small dataset is passed over several times


@torch.no_grad()
def fit_basis(head: ObjectHead, crops: Sequence[Tensor]) -> None:
    """From some photos' `patch_features`. Half whitened, so that neither the first directions nor noise prevail."""
    patches = torch.cat(list(crops)).flatten(0, 1)
    patches = patches[torch.randperm(len(patches))[:_PATCHES]].to(head.mean)
    mean, deviation = patches.mean(0), patches.std(0) + 1e-3
    count = min(COMPONENTS, len(patches) - 1)
    _, spread, directions = torch.svd_lowrank((patches - mean) / deviation, count)
    spread = (spread / len(patches) ** 0.5).clamp_min(1e-3)
    head.mean.copy_(mean)
    head.basis[:, :count] = (directions / deviation[:, None] / (spread * spread.mean()).sqrt()).half()


class _Objective(nn.Module):
    def __init__(self, head: ObjectHead) -> None:
        super().__init__()
        self.head = head

    def forward(self, batch: PersonSamples) -> dict[str, Tensor]:
        located, boxes = self.head(batch.patches.float(), batch.people, batch.around), batch.boxes.flatten(0, 1)
        inside = cells_in(boxes, GRID, GRID)
        present, people = inside.sum(1) > 0, len(batch.people)
        presence = F.binary_cross_entropy_with_logits(located.logits.logsumexp(1), present.float(), reduction="sum")
        # If everyone in the labels has the object, only the patches beside it show what its absence looks like.
        beside = F.softplus(located.logits.masked_fill(inside > 0, -30).logsumexp(1))[present].sum()
        losses = {"presence": presence / people, "beside": beside / people}
        if not present.any():
            return losses | dict.fromkeys(("patch", "box"), 0 * presence)
        placed = locator_losses(Located(*(field[present] for field in located)), boxes[present])
        return losses | {name: loss * present.sum() / people for name, loss in placed.items()}


def train_objects(head: ObjectHead, people: PersonSamples, schedule: Schedule, folder: Path) -> None:
    count = len(people.people)

    def batch_at(step: int) -> PersonSamples:
        batch = PersonSamples(*(field[schedule.shuffled(count, step)] for field in people))
        return to_device(_mirrored(batch) if step % 2 else batch, head.mean.device)

    fit(_Objective(head), batch_at, schedule.steps(max(_MIN_BATCHES, schedule.batches(count))), schedule, folder)


def _mirrored(batch: PersonSamples) -> PersonSamples:
    """The patches are flipped in place of a second pass through SigLIP. An empty box stays empty."""
    patches, around = (x.unflatten(1, (GRID, GRID)).flip(2).flatten(1, 2) for x in (batch.patches, batch.around))
    people, boxes = (
        torch.stack([1 - x[..., 2], x[..., 1], 1 - x[..., 0], x[..., 3]], -1) for x in (batch.people, batch.boxes)
    )
    return PersonSamples(patches, people, around, boxes)
