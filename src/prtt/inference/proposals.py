"""From pixels to what the category decoder is asked about: pairs, and the keypoints of their people."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from prtt.core.body import KEYPOINT_COUNT
from prtt.model.encoder import Maps
from prtt.model.learned_queries import LearnedQueries
from prtt.model.network import Prtt
from prtt.model.pairs import Pairs, Scene
from prtt.nn.boxes import take
from prtt.pretrained.pose import external_pose
from prtt.runtime.backbones import Runner

_MAX_POSED, _WORTH_A_POSE = 40, 0.04


def propose(network: Prtt, detr: Runner, pixels: Tensor, sizes: Tensor, trim: bool) -> tuple[Scene, Pairs, Tensor]:
    """The last value is the keypoints [B, Q, 17, 3] of each pair's person. See `Pipeline` for the arguments."""
    *maps, queries = detr(pixels)
    scene, stage = Scene(sizes, Maps(*maps)), network.pair_stage
    if isinstance(stage, LearnedQueries):
        pairs = stage(queries, sizes)
        person_boxes, pairs = pairs.person_boxes, stage.likeliest(pairs)[0]
    else:
        people, things = network.detect(queries, sizes, trim)
        pairs = stage.likeliest(stage(scene, people, things)[0])[0]
        person_boxes, pairs = people.boxes, pairs.trimmed() if trim else pairs
    name = network.config.pose_model
    pose = partial(network.pose, scene.maps) if name is None else partial(external_pose(name, sizes.device), pixels)
    return scene, pairs, pair_keypoints(network, pose, scene, pairs, person_boxes, trim)


def pair_keypoints(
    network: Prtt, pose: Callable[[Tensor, Tensor], Tensor], scene: Scene, pairs: Pairs, people: Tensor, trim: bool
) -> Tensor:
    """Estimated once for each of `people` [B, P, 4] who is in a likely pair. The others get zero confidence."""
    if network.part_states is None:
        return people.new_zeros(*pairs.valid.shape, KEYPOINT_COUNT, 3)
    if isinstance(network.pair_stage, LearnedQueries):
        chance = network.pair_stage.chance(pairs)
    else:
        alone = pairs.object_classes == len(network.config.objects)
        chance = pairs.interaction_logits.sigmoid() * pairs.valid * torch.where(alone, 0.1, 1.0)
    mine = pairs.person_index[:, None] == torch.arange(people.shape[1], device=people.device)[:, None]
    need, chosen = (mine * chance[:, None]).amax(-1).topk(min(_MAX_POSED, people.shape[1]), 1)
    if trim:
        count = max(1, int((need > _WORTH_A_POSE).sum(1).max()))
        need, chosen = need[:, :count], chosen[:, :count]
    posed = pose(take(people, chosen), scene.extent)
    owner = (pairs.person_index[..., None] == chosen[:, None]) & (need > _WORTH_A_POSE)[:, None]
    return (owner[..., None, None] * posed[:, None]).sum(2)
