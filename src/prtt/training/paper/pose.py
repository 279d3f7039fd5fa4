"""Training and measuring the pose estimator, on cached crops of DETR's maps."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prtt.core.annotations import Photo
from prtt.core.body import KEYPOINT_COUNT
from prtt.model.pose import COLUMNS, ROWS, Heatmaps, PoseEstimator, crop_people, peaks, windows
from prtt.nn.boxes import areas, sides
from prtt.nn.roi import steps
from prtt.training.data.feature_cache import FeatureCache
from prtt.training.engine.job import with_progress
from prtt.training.engine.loop import fit
from prtt.training.engine.schedule import Schedule

_HARD_KEYPOINTS = 8


class People(NamedTuple):
    """People with labelled keypoints. Crops are bytes, which takes 0.6 MB a person."""

    crops: list[Tensor]  # by level: [N, C, h, w]
    lows: list[Tensor]  # by level: [N, C, 1, 1]; a value is low + step x byte
    steps: list[Tensor]
    boxes: Tensor  # pixels
    shares: Tensor  # see `PoseEstimator.heatmaps`
    keypoints: Tensor  # [N, 17, 3]: x and y as shares of the window, and 1 where labelled

    def rows(self, index: Tensor) -> "People":
        return People._make([x[index] for x in field] if isinstance(field, list) else field[index] for field in self)

    def levels(self) -> list[Tensor]:
        return [torch.addcmul(low, crop.float(), step) for crop, low, step in zip(*self[:3], strict=True)]


def gather_people(photos: Sequence[tuple[Photo, Path]], cache: FeatureCache, min_side: float = 40) -> People:
    """Everyone with a labelled keypoint whose box has at least the area of a square of `min_side`."""
    found = []
    for photo, path in with_progress(photos, "Cropping people"):
        chosen = [
            person
            for person in photo.instances
            if person.keypoints and any(person.keypoints[2::3]) and areas(torch.tensor(person.box)) >= min_side**2
        ]
        if not chosen:
            continue
        extent = torch.tensor([[photo.width, photo.height]], dtype=torch.float32)
        boxes = torch.tensor([person.box for person in chosen], dtype=torch.float32)
        labelled = torch.tensor([person.keypoints for person in chosen], dtype=torch.float32).reshape(
            len(chosen), -1, 3
        )
        window = windows(boxes)[:, None]
        keypoints = torch.cat([(labelled[..., :2] - window[..., :2]) / sides(window), labelled[..., 2:] > 0], -1)
        levels = crop_people(cache.read(path)[0], boxes[None], extent)
        lows = [level.amin((2, 3), keepdim=True) for level in levels]
        sizes = [
            (x.amax((2, 3), keepdim=True) - low).clamp_min(1e-6) / 255 for x, low in zip(levels, lows, strict=True)
        ]
        crops = [((x - low) / size).round().to(torch.uint8) for x, low, size in zip(levels, lows, sizes, strict=True)]
        crops = [crop.contiguous(memory_format=torch.channels_last) for crop in crops]  # a tenth faster to train
        found.append(People(crops, lows, sizes, boxes, sides(boxes) / extent.prod().sqrt(), keypoints))
    columns = zip(*found, strict=True)
    return People._make(
        list(map(torch.cat, zip(*c, strict=True))) if isinstance(c[0], list) else torch.cat(c) for c in columns
    )


class PoseObjective(nn.Module):
    def __init__(self, estimator: PoseEstimator) -> None:
        super().__init__()
        self.estimator = estimator

    def forward(self, people: People) -> dict[str, Tensor]:
        # Dropping whole channels is the one way to vary the look of a person whose features are frozen.
        keep = [(torch.rand_like(step) > 0.1) / 0.9 for step in people.steps]
        lows, sizes = ([x * k for x, k in zip(field, keep, strict=True)] for field in (people.lows, people.steps))
        levels = self.estimator.narrow(people._replace(lows=lows, steps=sizes).levels())
        levels, keypoints = _warped(levels, people.keypoints, sides(people.boxes))
        heatmaps, labelled = self.estimator.heatmaps(levels, people.shares), keypoints[..., 2]
        pyramid, refined = (_divergence(logits, keypoints) * labelled for logits in heatmaps[:2])
        count = labelled.sum().clamp_min(1)
        # CPN's online hard keypoint mining: the refining stage counts each person's hardest keypoints twice.
        hard = refined.topk(_HARD_KEYPOINTS, 1).values
        return {
            "pyramid": 0.5 * pyramid.sum() / count,
            "refined": (refined.sum() + 0.5 * hard.sum()) / count,
            "visible": 0.5 * F.binary_cross_entropy_with_logits(heatmaps.visible, labelled),
        }


def _warped(levels: list[Tensor], keypoints: Tensor, size: Tensor) -> tuple[list[Tensor], Tensor]:
    """Turned, zoomed and shifted at random, as a detector's loose boxes and people's leaning would."""
    angle = 0.2 * torch.randn_like(size[:, 0])
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).reshape(-1, 2, 2)
    stretch = size / size.prod(1, keepdim=True).sqrt()
    linear = turn * stretch[:, None].sqrt() / stretch[..., None].sqrt() * (0.08 * torch.randn_like(size)).exp()[:, None]
    shift = 0.06 * torch.randn_like(size)
    theta = torch.cat([linear, shift[..., None]], 2)
    warped = [F.grid_sample(x, F.affine_grid(theta, list(x.shape), False), align_corners=False) for x in levels]
    moved = (2 * keypoints[..., :2] - 1 - shift[:, None]) @ linear.inverse().mT
    inside = (moved.abs() < 1).all(-1, keepdim=True)
    return warped, torch.cat([(moved + 1) / 2, keypoints[..., 2:] * inside], -1)


def _divergence(logits: Tensor, keypoints: Tensor) -> Tensor:
    """How far [N, 17] each heatmap is from a Gaussian on its keypoint."""
    rows, columns = logits.shape[-2:]
    x = (steps(columns, logits) - keypoints[..., :1]) * COLUMNS
    y = (steps(rows, logits) - keypoints[..., 1:2]) * ROWS
    target = (-(y[..., None] ** 2 + x[..., None, :] ** 2) / 2).flatten(2).softmax(-1)
    return F.kl_div(logits.flatten(2).log_softmax(-1), target, reduction="none").sum(-1)


def train_pose(estimator: PoseEstimator, people: People, schedule: Schedule, folder: Path) -> None:
    count = len(people.boxes)

    def batch_at(step: int) -> People:
        return people.rows(torch.from_numpy(schedule.shuffled(count, step)))

    fit(PoseObjective(estimator), batch_at, schedule.steps(schedule.batches(count)), schedule, folder)


@torch.no_grad()
def estimate(estimator: PoseEstimator, people: People) -> Tensor:
    """Keypoints [N, 17, 3] in the frame of `people.keypoints`."""
    device = estimator.positions.device

    def heatmaps(batch: People) -> Heatmaps:
        return estimator.heatmaps(estimator.narrow([x.to(device) for x in batch.levels()]), batch.shares.to(device))

    return torch.cat([peaks(heatmaps(people.rows(index))).cpu() for index in torch.arange(len(people.boxes)).split(32)])


def in_box_shares(keypoints: Tensor) -> Tensor:
    """Keypoints [..., 3] as shares of the person's box instead of its window."""
    window = windows(torch.tensor([0.0, 0.0, 1.0, 1.0]))
    return torch.cat([window[:2] + keypoints[..., :2] * sides(window), keypoints[..., 2:]], -1)


def pck(estimated: Tensor, people: People, joints: Sequence[int] = range(KEYPOINT_COUNT)) -> float:
    """The percentage of labelled keypoints placed within 0.1 x sqrt(box area), which is the size of a part."""
    error = (estimated[..., :2] - people.keypoints[..., :2]) * sides(windows(people.boxes))[:, None]
    close = error.norm(dim=-1) <= 0.1 * areas(people.boxes).sqrt()[:, None]
    labelled = people.keypoints[:, list(joints), 2] > 0
    return 100 * close[:, list(joints)][labelled].float().mean().item() if labelled.any() else math.nan
