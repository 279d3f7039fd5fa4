"""The Part Refinement Tandem Transformer: a pair stage, then pose, part states and the category decoder."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prtt.model.category_decoder import CategoryDecoder
from prtt.model.config import LearnedQueriesConfig, ModelConfig
from prtt.model.detections import Detections, select_detections
from prtt.model.detr import DetectionHeads, Detr
from prtt.model.geometry import POSE_FEATURES, point_features
from prtt.model.learned_queries import LearnedQueries
from prtt.model.paired_detections import PairedDetections
from prtt.model.pairs import Pairs, Scene
from prtt.model.part_states import PartStateExtractor, PartStates
from prtt.model.pose import PoseEstimator
from prtt.nn.boxes import centres
from prtt.nn.layers import Mlp
from prtt.pretrained.siglip import EMBEDDING


class VerbOutputs(NamedTuple):
    verb_logits: list[Tensor]  # [B, Q, verbs] from each PFIC layer; the last is the answer
    parts: PartStates | None
    attention: Tensor | None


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
        self.pose = PoseEstimator()
        self.posture = Mlp(POSE_FEATURES, config.width, config.width) if config.geometry and config.parts else None
        self.part_states = PartStateExtractor(config) if config.parts else None
        self.category_decoder = CategoryDecoder(config) if config.category_layers else None
        self.verb_head = nn.Linear(config.width, len(config.verbs))
        # How usual each verb is for each object: what a rare class has too few samples to teach the layers.
        self.verb_prior = nn.Embedding(len(config.objects) + 1, len(config.verbs))
        nn.init.zeros_(self.verb_prior.weight)
        self.probe = nn.Linear(EMBEDDING, len(config.verbs)) if config.appearance and config.appearance.probe else None

    def detect(self, queries: Tensor, sizes: Tensor, trim: bool = True) -> tuple[Detections, Detections]:
        """The people and the things [B, N] in frozen DETR's decoder output. With `trim`, padding is cut."""
        logits, boxes = self.detection_heads(queries)
        people, things = select_detections(logits, boxes, queries, sizes, self.config.detections)
        return (people.trimmed(), things.trimmed()) if trim else (people, things)

    def classify(self, scene: Scene, pairs: Pairs, keypoints: Tensor, attention: bool = False) -> VerbOutputs:
        """Eq. 3 and 4. `keypoints` [B, Q, 17, 3] (x, y, confidence) may come from any pose model."""
        if self.posture is not None:
            placed = point_features(keypoints, pairs.person_boxes, pairs.object_boxes)
            pairs = pairs._replace(queries=pairs.queries + self.posture(placed.flatten(2)))
        parts = self.read_parts(scene, pairs, keypoints)
        outputs, weights = [pairs.queries], None
        if self.category_decoder is not None:
            outputs, weights = self.category_decoder(scene, pairs, None if parts is None else parts.support, attention)
        prior, named = self.verb_prior(pairs.object_classes), self.config.parts and self.config.parts.named
        return VerbOutputs([self.verb_head(output) + prior for output in outputs], parts if named else None, weights)

    def read_parts(self, scene: Scene, pairs: Pairs, keypoints: Tensor) -> PartStates | None:
        """Eq. 3. With learned queries a keypoint only places a region, so an unknown one goes mid-person."""
        if self.part_states is None:
            return None
        if not self.config.geometry:
            middle = F.pad(centres(pairs.person_boxes), (0, 1))[:, :, None]
            keypoints = torch.where(keypoints[..., 2:] > 0, keypoints, middle)
        return self.part_states(scene, pairs, keypoints)

    def log_scores(self, pairs: Pairs, verb_logits: Tensor) -> Tensor:
        """Section 3.5: the log of s^a x s^o x s^i [B, Q, verbs], the last two raised to the config's powers."""
        scoring = self.config.scoring
        of_pair = scoring.object_power * pairs.object_scores.clamp_min(1e-8).log()
        of_pair = of_pair + scoring.interaction_power * F.logsigmoid(pairs.interaction_logits.float())
        return F.logsigmoid(verb_logits.float()) + of_pair[..., None]
