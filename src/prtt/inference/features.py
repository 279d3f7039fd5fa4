"""From pixels to the network's input: detect, then look at each person. Training reads photos this way too."""

from typing import Protocol

from torch import Tensor

from prtt.model.crops import Crops, choose_windows, cut_out
from prtt.model.detections import Detections, people_and_things, select_detections
from prtt.model.encoder import Maps
from prtt.model.network import Features, Pose, Prtt
from prtt.model.pairs import Scene
from prtt.pretrained.pose import external_pose
from prtt.runtime.openvino_runtime import Runner


class Runners(Protocol):
    @property
    def detr(self) -> Runner: ...

    @property
    def siglip(self) -> Runner: ...

    @property
    def siglip_head(self) -> Runner: ...


def extract_features(
    network: Prtt, runners: Runners, pixels: Tensor, sizes: Tensor, given: Detections | None = None, trim: bool = True
) -> Features:
    """`pixels` [1, 3, H, W] are bytes; `sizes` [1, 2] is the width and height that boxes are given for.

    With `given` boxes, a network on crops skips DETR. See `Prtt.forward` for `trim`.
    """
    config, scene, queries, proposals, chances = network.config, Scene(sizes), None, None, None
    if given is None or not config.on_crops:
        *maps, queries = runners.detr(pixels)
        scene = scene if config.on_crops else Scene(sizes, Maps(*maps))
    if not config.geometry:
        return Features(scene, queries)

    if given is None:
        logits, shares = network.detection_heads(queries)
        proposals = shares.float().clamp(0, 1) * sizes.repeat(1, 2)[:, None]
        chances = logits.float().softmax(-1)
        given = select_detections(chances[..., :-1], proposals, None if config.on_crops else queries, config.detections)
    people, things = people_and_things(given)
    if trim:
        people, things = people.trimmed(), things.trimmed()
    if config.appearance is not None and (not trim or people.scores.any()):
        windows, owners = choose_windows(people.boxes, people.scores, sizes, config.appearance.crops, trim)
        seen = runners.siglip(cut_out(pixels, windows, sizes, config.frozen.crop_side))
        scene = scene._replace(crops=Crops(windows, owners, *(field[None] for field in seen)))
    return Features(scene, None, people, things, proposals, chances)


def pose_model(network: Prtt, pixels: Tensor, sizes: Tensor) -> Pose | None:
    """The model that the config names in place of the built-in estimator, bound to a photo."""
    if (name := network.config.pose_model) is None:
        return None
    return lambda boxes: external_pose(name, sizes.device)(pixels, boxes, sizes)
