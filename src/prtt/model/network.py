"""The Part Refinement Tandem Transformer: a pair stage, then pose, part states and the category decoder."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prtt.core.body import KEYPOINT_COUNT
from prtt.model.category_decoder import CategoryDecoder
from prtt.model.classes import ClassEmbedding, NameEncoder
from prtt.model.config import LearnedQueriesConfig, ModelConfig
from prtt.model.crops import as_maps, mosaic
from prtt.model.detections import Detections
from prtt.model.detr import DetectionHeads, Detr
from prtt.model.geometry import POSE_FEATURES, point_features
from prtt.model.learned_queries import LearnedQueries
from prtt.model.locator import Locator
from prtt.model.paired_detections import PairedDetections
from prtt.model.pairs import Pairs, Scene, VisualFeatures
from prtt.model.part_states import PartStateExtractor, PartStates
from prtt.model.pose import CropPoseEstimator, PoseEstimator
from prtt.model.taught import Taught
from prtt.nn.boxes import centres, take
from prtt.nn.layers import Mlp
from prtt.pretrained.siglip import EMBEDDING

_WORTH_A_POSE = 0.04
Pose = Callable[[Tensor], Tensor]
"""Keypoints [B, P, 17, 3] for person boxes [B, P, 4]."""


class Features(NamedTuple):
    """The network's input: what the backbones make of a photo."""

    scene: Scene
    queries: Tensor | None = None  # [B, 100, 256]: the instance decoder's output, for learned queries
    people: Detections | None = None  # for paired detections, with keypoints if they are known already
    things: Detections | None = None  # all that a person may act on, which includes the people
    proposals: Tensor | None = None  # [B, N, 4]: every box that the detector tried, of whatever class and score
    chances: Tensor | None = None  # [B, N, classes + 1]: of each of those, with "nothing" last


class VerbOutputs(NamedTuple):
    verb_logits: list[Tensor]  # [B, Q, verbs] from each PFIC layer; the last is the answer
    parts: PartStates | None
    attention: Tensor | None


class Outputs(NamedTuple):
    pairs: Pairs
    keypoints: Tensor  # [B, P, 17, 3], by `pairs.person_index`
    scores: Tensor  # [B, Q, verbs]
    parts: PartStates | None
    attention: Tensor | None  # [B, Q, H, W], over the photo


class Prtt(nn.Module):
    detr: Detr | None
    """With learned queries: the model's own ResNet, encoder and instance decoder, called as frozen DETR is."""
    pair_stage: PairedDetections | LearnedQueries

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        if isinstance(stage := config.pair_stage, LearnedQueriesConfig):
            self.detr = Detr(config.frozen.backbone, stage.queries, stage.layers, config.dropout)
            self.pair_stage = LearnedQueries(config)
        else:
            self.detr = None
            self.detection_heads = DetectionHeads(len(config.objects))
            self.pair_stage = PairedDetections(config)
        self.names = NameEncoder() if config.on_crops else None
        self.neck = (
            nn.Sequential(nn.Linear(EMBEDDING, config.map_width), nn.LayerNorm(config.map_width))
            if config.on_crops
            else None
        )
        self.pose = CropPoseEstimator() if config.on_crops else PoseEstimator()
        self.locator = Locator() if config.on_crops else None
        self.posture = Mlp(POSE_FEATURES, config.width, config.width) if config.geometry and config.parts else None
        self.part_states = PartStateExtractor(config) if config.parts else None
        self.category_decoder = CategoryDecoder(config) if config.category_layers else None
        self.verb_head = nn.Linear(config.width, len(config.verbs))
        # How usual each verb is for each object: what a rare class has too few samples to teach the layers.
        self.verb_prior = ClassEmbedding(len(config.objects), len(config.verbs), config.on_crops)
        self.probe = nn.Linear(EMBEDDING, len(config.verbs)) if config.appearance and config.appearance.probe else None
        self.taught = Taught(config) if config.taught and config.taught.trained else None

    def forward(
        self, features: Features, pose: Pose | None = None, trim: bool = True, attention: bool = False
    ) -> Outputs:
        """Figure 2 of the paper, from the backbones' features on.

        Args:
            pose: another pose model, in place of the built-in estimator.
            trim: cut padding between the stages. Without it no shape depends on the photo, as an export needs.
        """
        scene, stage = features.scene, self.pair_stage
        if isinstance(stage, LearnedQueries):  # Eq. 2
            every = stage(features.queries, scene.extent)
            pairs = stage.likeliest(every)[0]
            keypoints = self._likely_keypoints(scene, every.person_boxes, pairs, stage.chance(pairs), pose, trim)
        else:
            assert features.people is not None
            pairs = stage.likeliest(stage(scene, features.people, features.things)[0])[0]
            pairs = pairs.trimmed() if trim else pairs
            keypoints = self.keypoints(scene, features.people, pose)
        verbs = self.classify(scene, pairs, take(keypoints, pairs.person_index), attention)  # Eq. 3 to 10
        scores = self.log_scores(pairs, verbs.verb_logits[-1]).exp()  # Section 3.5
        return Outputs(pairs, keypoints, scores, verbs.parts, verbs.attention)

    def classify(self, scene: Scene, pairs: Pairs, keypoints: Tensor, attention: bool = False) -> VerbOutputs:
        """Eq. 3 and 4. `keypoints` [B, Q, 17, 3] (x, y, confidence) may come from any pose model."""
        if self.posture is not None:
            placed = point_features(keypoints, pairs.person_boxes, pairs.object_boxes)
            pairs = pairs._replace(queries=pairs.queries + self.posture(placed.flatten(2)))
        visual = self.visual_features(scene)
        parts = self.read_parts(scene, visual, pairs, keypoints)
        outputs, weights = [pairs.queries], None
        if self.category_decoder is not None:
            support = None if parts is None else parts.support
            outputs, weights = self.category_decoder(scene, visual, pairs, support, attention)
        prior = self.verb_prior(pairs.object_classes, scene.classes)
        named = self.config.parts and self.config.parts.named
        return VerbOutputs([self.verb_head(output) + prior for output in outputs], parts if named else None, weights)

    def visual_features(self, scene: Scene) -> VisualFeatures | None:
        if self.neck is None:
            return scene.maps and VisualFeatures(scene.maps.projected, scene.maps.memory, scene.extent, None)
        if scene.crops is None:
            return None
        maps = mosaic(as_maps(self.neck(scene.crops.tokens)))
        return VisualFeatures(maps, maps, scene.extent, scene.crops)

    def read_parts(
        self, scene: Scene, visual: VisualFeatures | None, pairs: Pairs, keypoints: Tensor
    ) -> PartStates | None:
        """Eq. 3. With learned queries a keypoint only places a region, so an unknown one goes mid-person."""
        if self.part_states is None:
            return None
        if not self.config.geometry:
            middle = F.pad(centres(pairs.person_boxes), (0, 1))[:, :, None]
            keypoints = torch.where(keypoints[..., 2:] > 0, keypoints, middle)
        return self.part_states(scene, visual, pairs, keypoints)

    def log_scores(self, pairs: Pairs, verb_logits: Tensor) -> Tensor:
        """Section 3.5: the log of s^a x s^o x s^i [B, Q, verbs], the last two raised to the config's powers."""
        scoring = self.config.scoring
        of_pair = scoring.object_power * pairs.object_scores.clamp_min(1e-8).log()
        of_pair = of_pair + scoring.interaction_power * F.logsigmoid(pairs.interaction_logits.float())
        return F.logsigmoid(verb_logits.float()) + of_pair[..., None]

    def keypoints(self, scene: Scene, people: Detections, pose: Pose | None = None) -> Tensor:
        """[B, P, 17, 3]: those that came with the detections, and for the other people the pose model's."""
        known = (
            people.boxes.new_zeros(*people.scores.shape, KEYPOINT_COUNT, 3)
            if people.keypoints is None
            else people.keypoints
        )
        if self.part_states is None or (pose is None and not self.pose.can_read(scene)):
            return known
        if people.keypoints is not None and (known[..., 2] > 0).any(2).all():
            return known
        boxes = people.boxes[:, : self.config.max_posed]
        estimated = self.pose(scene, boxes) if pose is None else pose(boxes)
        estimated = F.pad(estimated, (0, 0, 0, 0, 0, known.shape[1] - boxes.shape[1]))
        return torch.where((known[..., 2:] > 0).any(2, keepdim=True), known, estimated)

    def _likely_keypoints(
        self, scene: Scene, people: Tensor, pairs: Pairs, chance: Tensor, pose: Pose | None, trim: bool
    ) -> Tensor:
        """Learned queries propose a hundred `people`, so only those in a likely pair are posed. The rest get zeros."""
        rows = torch.arange(people.shape[1], device=people.device)
        if self.part_states is None:
            return people.new_zeros(*people.shape[:2], KEYPOINT_COUNT, 3)
        need = ((pairs.person_index[:, None] == rows[:, None]) * chance[:, None]).amax(-1)
        need, chosen = need.topk(min(self.config.max_posed, len(rows)), 1)
        if trim:
            count = max(1, int((need > _WORTH_A_POSE).sum(1).max()))
            need, chosen = need[:, :count], chosen[:, :count]
        posed = self.pose(scene, take(people, chosen)) if pose is None else pose(take(people, chosen))
        owner = (rows[:, None] == chosen[:, None]) & (need > _WORTH_A_POSE)[:, None]
        return (owner[..., None, None] * posed[:, None]).sum(2)
