"""Keypoints for the labelled people, and the loss that keeps the pose estimator in step with a changing backbone."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from prtt.core.body import KEYPOINT_COUNT
from prtt.model.encoder import Maps
from prtt.model.pairs import Scene
from prtt.model.pose import PoseEstimator, crop_people
from prtt.nn.boxes import sides, take
from prtt.pretrained.pose import external_pose
from prtt.runtime.backbones import Backbones
from prtt.runtime.processes import ProcessGroup
from prtt.training.data.examples import Example
from prtt.training.engine.job import Job, with_progress
from prtt.training.paper.pose import pose_losses
from prtt.training.paper.targets import LabelledPeople
from prtt.training.pose_loss import in_window_shares

Teacher = Callable[[Path, Tensor, Tensor], Tensor]
"""Keypoints [1, P, 17, 3] from a photo, its people's boxes [1, P, 4] and its size [1, 2]."""

_SURE = 0.3  # the confidence from which a teacher's keypoint is a target
_POSED = 4  # people of a photo in the pose loss
_WEIGHT = 0.1  # the gradient is clipped as a whole, and this loss must not crowd out Eq. 12


def teacher_of(pose_model: str | None, estimator: PoseEstimator, detr: Backbones) -> Teacher:
    """The named model, or else `estimator` on the frozen features that it was trained on."""
    device = detr.device

    @torch.no_grad()
    def teach(photo: Path, boxes: Tensor, size: Tensor) -> Tensor:
        pixels = detr.read(photo)[0][None]
        if pose_model is not None:
            return external_pose(pose_model, device)(pixels, boxes, size)
        maps = Maps(*(level.float() for level in detr.detr(pixels)[:4]))
        return estimator.to(device)(Scene(size.to(device), maps), boxes.to(device)).cpu()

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


def estimated_keypoints(pose: Callable[[Tensor], Tensor], person_boxes: Tensor, person_index: Tensor) -> Tensor:
    """[B, Q, 17, 3], estimated once for each row of `person_boxes` [B, P, 4] that `person_index` [B, Q] names.

    No query is too weak for a pose: any may be matched, and Eq. 11 would then train on ten regions at one point.
    """
    named = torch.zeros_like(person_boxes[..., 0]).scatter(1, person_index, 1)
    rows = named.topk(int(named.sum(1).max()), 1).indices
    return take(pose(take(person_boxes, rows)), (person_index[..., None] == rows[:, None]).int().argmax(-1))


def pose_loss(estimator: PoseEstimator, scene: Scene, people: LabelledPeople) -> Tensor:
    """The estimator's own loss on labelled boxes. It reads the backbone's maps, but sends no gradient into them."""
    assert scene.maps is not None
    sure = people.keypoints[..., 2] >= _SURE
    counts, rows = sure.sum(-1).topk(min(_POSED, sure.shape[1]), 1)
    chosen = torch.arange(len(rows), device=rows.device)[:, None], rows
    if not (posed := counts.flatten() > 0).any():
        return scene.extent.new_zeros(())
    boxes, maps = people.boxes[chosen], Maps(*(level.detach() for level in scene.maps))
    crops = [level[posed] for level in crop_people(maps, boxes, scene.extent)]
    shares = sides(boxes) / scene.extent.prod(-1).sqrt()[:, None, None]
    keypoints = in_window_shares(torch.cat([people.keypoints[chosen][..., :2], sure[chosen][..., None]], -1), boxes)
    rest = (field.flatten(0, 1)[posed] for field in (keypoints, sides(boxes), shares))
    with torch.autocast(boxes.device.type, enabled=False):
        return _WEIGHT * torch.stack(list(pose_losses(estimator, crops, *rest).values())).sum()
