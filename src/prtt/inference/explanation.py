"""What lies behind a prediction: where both decoders looked, and what the PSFE made of each body part."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from prtt.core.body import PART_STATES, PARTS
from prtt.core.boxes import iou as box_iou
from prtt.core.interactions import Interaction
from prtt.drawing.explanation import Explanation, PartView
from prtt.inference.detector import Detector
from prtt.inference.features import extract_features, pose_model
from prtt.inference.options import Requests
from prtt.model.detr import Detr
from prtt.model.folder import Model
from prtt.model.learned_queries import LearnedQueries
from prtt.model.network import Prtt
from prtt.model.pairs import Pairs
from prtt.model.part_states import PartStates, part_regions
from prtt.nn.boxes import iou, take
from prtt.nn.layers import DecoderLayer
from prtt.scoring.parts import LOCATED

_SAME_BOX = 0.5


class Explainer:
    """For one model and one photo. Both pair stages run in 32 bits, as `prtt predict --fp32` does."""

    @torch.no_grad()
    def __init__(self, model: Model, photo: Image.Image, device: str = "auto") -> None:
        self.detector, self._photo = Detector(model, device=device, int8=False), photo
        self._network = network = model.network
        backbones = self.detector.backbones
        assert isinstance(backbones.detr, Detr)  # in 32 bits it is not compiled, and its layers can be watched
        pixels = backbones.read(photo)[0][None]
        self._sizes = torch.tensor([photo.size], dtype=torch.float32, device=pixels.device)
        outputs, self._attention = _attended(backbones.detr, pixels)
        self._queries = outputs[-1]
        self._features = extract_features(network, backbones, pixels, self._sizes)
        self._pose, self._requests = pose_model(network, pixels, self._sizes), Requests(model, backbones)

    def interactions(self, **options: Any) -> list[Interaction]:
        """As `Detector.predict`, whatever their scores."""
        with torch.no_grad():
            outputs = self._requests.make(**options).pipeline.candidates(self._features, self._pose).outputs
            self._pairs, self._parts = outputs.pairs, outputs.parts
            if self._parts is None:  # states without names are left out there, but regions and weights are still shown
                scene, keypoints = self._features.scene, take(outputs.keypoints, outputs.pairs.person_index)
                self._parts = self._network.read_parts(
                    scene, self._network.visual_features(scene), outputs.pairs, keypoints
                )
        return self.detector.predict(self._photo, threshold=0.0, attention=True, **options).interactions

    @torch.no_grad()
    def explain(self, interaction: Interaction) -> Explanation:
        """One of the latest `interactions`."""
        row = _row_of(interaction, self._pairs)
        parts = () if self._parts is None else _part_views(self._network, self._parts, self._pairs, row)
        attention = self._attention[self._asking(row)].mean(0).cpu().numpy()
        return Explanation(interaction, attention, interaction.attention, parts)

    def _asking(self, row: int) -> Tensor:
        """The instance decoder's queries behind a pair: its own, or DETR's for the person and for the object."""
        if isinstance(self._network.pair_stage, LearnedQueries):
            every = self._network.pair_stage(self._queries, self._sizes)  # the person pointer adds to the queries
            return (every.queries[0] - self._pairs.queries[0, row]).norm(dim=-1).argmin()[None]
        boxes = self._network.detection_heads(self._queries)[1][0].clamp(0, 1) * self._sizes.repeat(1, 2)
        ends = torch.stack([self._pairs.person_boxes[0, row], self._pairs.object_boxes[0, row]])
        return iou(ends[:, None], boxes).argmax(1)


def counterpart(interaction: Interaction, others: Sequence[Interaction]) -> Interaction | None:
    """The best of another model's interactions that has the same verb and, as a benchmark sees it, the same boxes."""

    def same(other: Interaction) -> bool:
        ends = (interaction.person_box, other.person_box), (interaction.object_box, other.object_box)
        return all(a is b if a is None or b is None else box_iou(a, b) >= _SAME_BOX for a, b in ends)

    alike = (other for other in others if other.verb == interaction.verb and same(other))
    return max(alike, key=lambda other: other.score, default=None)


def _attended(detr: Detr, pixels: Tensor) -> tuple[tuple[Tensor, ...], Tensor]:
    """DETR's outputs, and its last layer's attention [Q, H, W] to the memory."""
    last, given = detr.decoder.layers[-1], []
    assert isinstance(last, DecoderLayer)
    with last.encoder_attn.register_forward_pre_hook(lambda _, arguments: given.append(arguments)):
        outputs = Detr.forward(detr, pixels)  # with the maps, whatever its class
    queries, keys, _, bias = given[0]
    return outputs, last.encoder_attn.weights(queries, keys, bias)[0].unflatten(-1, outputs[-2].shape[-2:])


def _row_of(interaction: Interaction, pairs: Pairs) -> int:
    wanted = pairs.person_boxes.new_tensor(
        [*interaction.person_box, *(interaction.object_box or interaction.person_box)]
    )
    return int((torch.cat([pairs.person_boxes[0], pairs.object_boxes[0]], 1) - wanted).abs().sum(1).argmin())


def _part_views(network: Prtt, parts: PartStates, pairs: Pairs, row: int) -> list[PartView]:
    config, points = network.config.parts, parts.points[0, row]
    assert config is not None
    regions = part_regions(points, pairs.person_boxes[0, row], config.gamma).tolist()
    weights = parts.weight_logits[0, row].sigmoid().tolist()
    views = []
    for number, (part, states) in enumerate(zip(PARTS, PART_STATES, strict=True)):
        state = states[int(parts.state_logits[0, row, number, : len(states) - 1].argmax())] if config.named else None
        region = tuple(regions[number]) if points[number, 2] >= LOCATED else None
        views.append(PartView(part.name, region, weights[number], state))
    return views
