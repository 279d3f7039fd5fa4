"""The `detr-pose` recipe: the pose estimator that reads DETR's maps, trained on cached crops of them."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from prtt.core.annotations import Photo
from prtt.core.errors import PrttError
from prtt.model.config import FrozenConfig
from prtt.model.detr import Detr
from prtt.model.pose import Heatmaps, PoseEstimator, crop_people, peaks
from prtt.model.settings import Settings
from prtt.nn.boxes import areas, sides
from prtt.runtime.backbones import Backbones
from prtt.runtime.int8_ranges import calibrate_detr, calibration_photos
from prtt.training.data.datasets import photo_path, read_photos
from prtt.training.engine.job import Job, with_progress
from prtt.training.engine.loop import fit_rows
from prtt.training.engine.schedule import Schedule
from prtt.training.engine.updates import training_device
from prtt.training.paper.feature_cache import FeatureCache
from prtt.training.paper.pose_weights import PoseWeights
from prtt.training.pose_loss import heatmap_losses, in_window_shares, pck, warped

log = logging.getLogger(__name__)

_HELD_OUT = 20  # one photo in so many


class PersonCrops(NamedTuple):
    """People with labelled keypoints. Crops are bytes, which takes 0.6 MB a person."""

    crops: list[Tensor]  # by level: [N, C, h, w]
    lows: list[Tensor]  # by level: [N, C, 1, 1]; a value is low + step x byte
    steps: list[Tensor]
    boxes: Tensor  # pixels
    shares: Tensor  # see `PoseEstimator.heatmaps`
    keypoints: Tensor  # [N, 17, 3]: x and y as shares of the window, and 1 where labelled

    def rows(self, index: Tensor) -> "PersonCrops":
        return PersonCrops._make(
            [x[index] for x in field] if isinstance(field, list) else field[index] for field in self
        )

    def levels(self) -> list[Tensor]:
        return [torch.addcmul(low, crop.float(), step) for crop, low, step in zip(*self[:3], strict=True)]


def gather_people(photos: Sequence[tuple[Photo, Path]], cache: FeatureCache, min_side: float = 40) -> PersonCrops:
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
        keypoints = in_window_shares(torch.cat([labelled[..., :2], labelled[..., 2:] > 0], -1), boxes)
        levels = crop_people(cache.read(path)[0], boxes[None], extent)
        lows = [level.amin((2, 3), keepdim=True) for level in levels]
        sizes = [
            (x.amax((2, 3), keepdim=True) - low).clamp_min(1e-6) / 255 for x, low in zip(levels, lows, strict=True)
        ]
        crops = [((x - low) / size).round().to(torch.uint8) for x, low, size in zip(levels, lows, sizes, strict=True)]
        crops = [crop.contiguous(memory_format=torch.channels_last) for crop in crops]  # a tenth faster to train
        found.append(PersonCrops(crops, lows, sizes, boxes, sides(boxes) / extent.prod().sqrt(), keypoints))
    if not found:
        raise PrttError(f"no person of {min_side:g} pixels a side has keypoints in {len(photos)} photos: label more")
    columns = zip(*found, strict=True)
    return PersonCrops._make(
        list(map(torch.cat, zip(*c, strict=True))) if isinstance(c[0], list) else torch.cat(c) for c in columns
    )


class PoseObjective(nn.Module):
    def __init__(self, estimator: PoseEstimator) -> None:
        super().__init__()
        self.estimator = estimator

    def forward(self, people: PersonCrops) -> dict[str, Tensor]:
        return pose_losses(self.estimator, people.levels(), people.keypoints, sides(people.boxes), people.shares)


def pose_losses(
    estimator: PoseEstimator, crops: list[Tensor], keypoints: Tensor, sizes: Tensor, shares: Tensor
) -> dict[str, Tensor]:
    """The losses on augmented `crops` from `crop_people`."""
    # Dropping whole channels is the one way to vary the look of a person whose features are frozen.
    levels = estimator.narrow([nn.functional.dropout2d(crop, 0.1) for crop in crops])
    levels, keypoints = warped(levels, keypoints, sizes)
    return heatmap_losses(estimator.heatmaps(levels, shares), keypoints)


def train_pose(estimator: PoseEstimator, people: PersonCrops, schedule: Schedule, folder: Path) -> None:
    fit_rows(PoseObjective(estimator), people.rows, len(people.boxes), schedule, folder)


@torch.no_grad()
def estimate(estimator: PoseEstimator, people: PersonCrops) -> Tensor:
    """Keypoints [N, 17, 3] in the frame of `people.keypoints`."""
    device = estimator.positions.device

    def heatmaps(batch: PersonCrops) -> Heatmaps:
        return estimator.heatmaps(estimator.narrow([x.to(device) for x in batch.levels()]), batch.shares.to(device))

    return torch.cat([peaks(heatmaps(people.rows(index))).cpu() for index in torch.arange(len(people.boxes)).split(32)])


class PoseRecipe(Settings):
    """It made the weights in the package."""

    unseen_photos: Path = Path("pose/train.json")
    """Relative to `--data`: photos that DETR never saw, with keypoints. Every 20th is held out."""
    seen_photos: Path = Path("vcoco/train.json")
    """More of them, which DETR may have trained on."""
    frozen: FrozenConfig = FrozenConfig(image_side=700)
    final_side: int = Field(900, ge=128, le=2000)
    """The `image_side` at which the finished estimator labels people for the paper's recipes."""
    schedule: Schedule = Schedule(epochs=14, learning_rate=3e-3, batch_size=24, weight_decay=0.1, clip=5)

    def run(self, job: Job) -> PoseWeights:
        if not job.data.is_dir():
            raise PrttError(f"{job.data} is not a folder: this recipe needs one that holds {self.unseen_photos}")
        datasets = (read_photos(job, job.data / path) for path in (self.unseen_photos, self.seen_photos))
        unseen, seen = ([(photo, photo_path(dataset, photo)) for photo in dataset.photos] for dataset in datasets)

        def calibrate() -> dict[str, Tensor]:
            photos = calibration_photos([path for _, path in unseen], job.max_steps)
            return calibrate_detr(Detr.from_pretrained(self.frozen.detr, self.frozen.backbone), photos)

        ranges = job.kept("ranges", calibrate)
        cache = FeatureCache(job.work / "features", Backbones(self.frozen, ranges, training_device()))
        held_out = gather_people(unseen[::_HELD_OUT], cache)
        people = gather_people([x for number, x in enumerate(unseen) if number % _HELD_OUT] + seen, cache)
        torch.manual_seed(self.schedule.seed)
        estimator = PoseEstimator()
        train_pose(estimator, people, job.limited(self.schedule), job.work / "pose")
        accuracy = pck(estimate(estimator, held_out), held_out.keypoints, sides(held_out.boxes))
        log.info("PCK on held-out people: %.1f", accuracy)
        return PoseWeights(estimator, self.frozen.model_copy(update={"image_side": self.final_side}), ranges)
