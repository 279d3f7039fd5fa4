"""Keypoints for the labelled people, and the loss that keeps the pose estimator in step with a changing backbone."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from prtt.core.body import KEYPOINT_COUNT
from prtt.model.encoder import Maps
from prtt.model.pairs import Scene
from prtt.model.pose import PoseEstimator, crop_people, windows
from prtt.nn.boxes import sides
from prtt.pretrained.pose import external_pose
from prtt.runtime.devices import to_device
from prtt.runtime.processes import ProcessGroup
from prtt.training.data.examples import Example
from prtt.training.data.feature_cache import FeatureCache
from prtt.training.engine.job import Job, with_progress
from prtt.training.paper import pose as pose_stage
from prtt.training.paper.targets import People

Teacher = Callable[[Path, Tensor, Tensor], Tensor]
"""Keypoints [1, P, 17, 3] from a photo, its people's boxes [1, P, 4] and its size [1, 2]."""

_SURE = 0.3  # the confidence from which a teacher's keypoint is a target
_POSED = 4  # people of a photo in the pose loss
_WEIGHT = 0.1  # the gradient is clipped as a whole, and this loss must not crowd out Eq. 12


def teacher_of(pose_model: str | None, estimator: PoseEstimator, cache: FeatureCache) -> Teacher:
    """The named model, or else `estimator` on the frozen features that it was trained on."""
    device = cache.frozen.device

    @torch.no_grad()
    def teach(photo: Path, boxes: Tensor, size: Tensor) -> Tensor:
        if pose_model is None:
            return estimator.to(device)(*to_device((cache.read(photo)[0], boxes, size), device)).cpu()
        return external_pose(pose_model, device)(cache.frozen.read(photo)[0][None], boxes, size)

    return teach


def complete_keypoints(examples: Sequence[Example], teacher: Teacher, job: Job, name: str) -> None:
    """Give the teacher's keypoints, in place, to each person in a pair who has no labelled one."""
    lacking = [(x, np.setdiff1d(x.pairs[:, 0], np.flatnonzero(x.keypoints[..., 2].any(1)))) for x in examples]
    lacking = [(example, rows) for example, rows in lacking if len(rows)]

    def estimate() -> dict[str, Tensor]:
        group, found = ProcessGroup.launched(), [np.zeros((0, KEYPOINT_COUNT, 3), np.float32)]
        for example, rows in with_progress(group.share(lacking), "Estimating poses"):
            assert example.path is not None
            boxes, size = torch.from_numpy(example.boxes[rows]), torch.from_numpy(example.size)
            found.append(teacher(example.path, boxes[None], size[None])[0].numpy())
        return {"keypoints": torch.from_numpy(np.concatenate(group.joined(found)))}

    estimates = job.kept(name, estimate)["keypoints"].split([len(rows) for _, rows in lacking] or [0])
    for (example, rows), keypoints in zip(lacking, estimates, strict=False):
        example.keypoints[rows] = keypoints.numpy()


def pose_loss(estimator: PoseEstimator, scene: Scene, people: People) -> Tensor:
    """The estimator's own loss on labelled boxes. It reads the backbone's maps, but sends no gradient into them."""
    assert scene.maps is not None
    sure = people.keypoints[..., 2] >= _SURE
    counts, rows = sure.sum(-1).topk(min(_POSED, sure.shape[1]), 1)
    chosen = torch.arange(len(rows), device=rows.device)[:, None], rows
    if not (posed := counts.flatten() > 0).any():
        return scene.extent.new_zeros(())
    boxes, maps = people.boxes[chosen], Maps(*(level.detach() for level in scene.maps))
    crops = [level[posed] for level in crop_people(maps, boxes, scene.extent)]
    window, shares = windows(boxes)[:, :, None], sides(boxes) / scene.extent.prod(-1).sqrt()[:, None, None]
    points = (people.keypoints[chosen][..., :2] - window[..., :2]) / sides(window)
    rest = (field.flatten(0, 1)[posed] for field in (boxes, shares, torch.cat([points, sure[chosen][..., None]], -1)))
    ones = [torch.ones_like(crop[..., :1, :1]) for crop in crops]  # these crops are not packed into bytes
    with torch.autocast(boxes.device.type, enabled=False):
        losses = pose_stage.PoseObjective(estimator)(pose_stage.People(crops, [0 * x for x in ones], ones, *rest))
    return _WEIGHT * torch.stack(list(losses.values())).sum()
