"""Training the pose estimator that reads SigLIP's crops."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from prtt.core.errors import PrttError
from prtt.model.crops import Crops, cut_out, framed
from prtt.model.pose import CropPoseEstimator, peaks
from prtt.nn.boxes import areas, around, centres, sides
from prtt.runtime.backbones import Backbones
from prtt.runtime.devices import to_device
from prtt.training.data.examples import Example
from prtt.training.data.stored import stored_at
from prtt.training.engine.job import with_progress
from prtt.training.engine.loop import fit_rows
from prtt.training.engine.schedule import Schedule
from prtt.training.pose_loss import heatmap_losses, in_window_shares, warped

_STEP = 1 / 24  # of a byte, in a channel's standard deviations


class PosedPeople(NamedTuple):
    """N crops, each of one person with labelled keypoints. One takes 0.3 MB."""

    hidden: Tensor  # [N, 196, 1536], in bytes: a value is mean + step x byte
    means: Tensor  # [N, 1, 1536]
    steps: Tensor
    windows: Tensor  # [N, 4], in the photo's pixels
    boxes: Tensor
    shares: Tensor  # see `CropPoseEstimator.heatmaps`
    keypoints: Tensor  # [N, 17, 3]: see `pose_loss`

    def rows(self, index: Tensor) -> "PosedPeople":
        return PosedPeople._make(field[index] for field in self)

    def levels(self, estimator: CropPoseEstimator) -> list[Tensor]:
        steps = self.steps
        if estimator.training:  # dropping whole channels is the one way to vary the look of frozen features
            steps = nn.functional.dropout(steps, 0.15)
        hidden = torch.addcmul(self.means, self.hidden.float(), steps)[:, None]
        owners = torch.zeros_like(self.boxes[:, :1], dtype=torch.long)
        return estimator.narrow(Crops(self.windows[:, None], owners, hidden, hidden=hidden), self.boxes[:, None])


def crop_people(
    examples: Sequence[Example], backbones: Backbones, folder: Path, views: int, min_side: float = 40
) -> PosedPeople:
    """Everyone with keypoints and the area of a square of `min_side`, as a prediction crops them, then varied."""
    found = []
    for number, example in enumerate(with_progress(examples, "Cropping people")):
        chosen = example.keypoints[..., 2].any(1) & (areas(torch.from_numpy(example.boxes)) >= min_side**2).numpy()
        for view in range(views) if chosen.any() else ():
            crop = partial(_cropped, example, torch.from_numpy(chosen), backbones, view, number)
            found.append(PosedPeople(**stored_at(folder / f"{example.key}-{view}.safetensors", crop)))
    if not found:
        raise PrttError(f"no person of {min_side:g} pixels a side has keypoints in {len(examples)} photos: label more")
    return PosedPeople._make(map(torch.cat, zip(*found, strict=True)))


@torch.no_grad()
def _cropped(example: Example, chosen: Tensor, backbones: Backbones, view: int, seed: int) -> dict[str, Tensor]:
    assert example.path is not None
    pixels = backbones.read(example.path)[0][None]
    if view % 2:
        example, pixels = example.mirrored(), pixels.flip(-1)
    boxes, keypoints = (torch.from_numpy(x.copy())[chosen] for x in (example.boxes, example.keypoints))
    sizes, framing = torch.from_numpy(example.size)[None], boxes
    if view:  # off centre and wider, as in a crop that is shared
        noise = torch.rand(len(boxes), 4, generator=torch.Generator().manual_seed(100 * seed + view))
        framing = around(
            centres(boxes) + 0.24 * (noise[:, :2] - 0.5) * sides(boxes), sides(boxes) * (0.85 + 0.4 * noise[:, 2:])
        )
    windows = framed(framing[None], sizes)
    crops = cut_out(pixels, windows.to(pixels.device), sizes.to(pixels.device), backbones.config.crop_side)
    hidden = backbones.siglip(crops)[2].cpu()
    means, steps = hidden.mean(1, keepdim=True), _STEP * hidden.std(1, keepdim=True).clamp_min(1e-4)
    packed = ((hidden - means) / steps).round().clamp(-127, 127).to(torch.int8)
    shares = sides(boxes) / sizes.prod().sqrt()
    return PosedPeople(packed, means, steps, windows[0], boxes, shares, in_window_shares(keypoints, boxes))._asdict()


class _Objective(nn.Module):
    def __init__(self, estimator: CropPoseEstimator) -> None:
        super().__init__()
        self.estimator = estimator

    def forward(self, people: PosedPeople) -> dict[str, Tensor]:
        levels, keypoints = warped(people.levels(self.estimator), people.keypoints, sides(people.boxes))
        return heatmap_losses(self.estimator.heatmaps(levels, people.shares), keypoints)


def train_pose(estimator: CropPoseEstimator, people: PosedPeople, schedule: Schedule, folder: Path) -> None:
    fit_rows(_Objective(estimator), people.rows, len(people.boxes), schedule, folder)


@torch.no_grad()
def estimate(estimator: CropPoseEstimator, people: PosedPeople) -> Tensor:
    """Keypoints [N, 17, 3] in the frame of `people.keypoints`."""
    batches = (
        to_device(people.rows(rows), estimator.positions.device) for rows in torch.arange(len(people.boxes)).split(32)
    )
    return torch.cat([peaks(estimator.heatmaps(batch.levels(estimator), batch.shares)).cpu() for batch in batches])
