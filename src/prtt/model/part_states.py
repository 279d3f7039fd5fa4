"""Section 3.4: part state feature extraction (PSFE)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prtt.core.body import GROUP_STATES, MAX_STATES, PARTS
from prtt.model.config import ModelConfig
from prtt.model.geometry import POINT_FEATURES, point_features
from prtt.model.pairs import Pairs, Scene, VisualFeatures
from prtt.model.semantics import GROUP_PARTS, PART_ORDER, StateSemantics
from prtt.nn.boxes import areas, around, pick
from prtt.nn.layers import Mlp, zero_linear
from prtt.nn.roi import roi_align

VISUAL_WIDTH = 512
ABSENT = -30.0
"""The logit of the slots past a part's last state."""


class PartStates(NamedTuple):
    points: Tensor  # [B, Q, 10, 3]: x, y and confidence
    weight_logits: Tensor  # [B, Q, 10]: alpha of Eq. 10
    state_logits: Tensor  # [B, Q, 10, 31]: each part's states, in the order of its group
    support: Tensor  # [B, Q, 10, D]: F_supp' of Eq. 4


def part_points(keypoints: Tensor) -> Tensor:
    """The centres and confidences [..., 10, 3] of HAKE's parts, from COCO's keypoints [..., 17, 3]."""
    first, second = (pick(keypoints, -2, [part.keypoints[end] for part in PARTS]) for end in (0, 1))
    # Weighted, so that a head in profile sits on its one visible eye.
    share = (first[..., 2:] + 1e-3) / (first[..., 2:] + second[..., 2:] + 2e-3)
    return share * first + (1 - share) * second


def part_regions(points: Tensor, person_boxes: Tensor, gamma: float) -> Tensor:
    """Eq. 9: squares [..., 10, 4] on the parts, whose side is gamma x sqrt(the person's area), rounded to pixels."""
    side = (gamma * areas(person_boxes).sqrt()).round().clamp_min(1)
    return around(points[..., :2], side[..., None, None])


class RegionFeatures(nn.Module):
    """ROI Align, a residual bottleneck and average pooling."""

    def __init__(self, map_width: int, width: int, cells: int, silent: bool) -> None:
        super().__init__()
        self.cells = cells
        # Narrowing the map first is the same as narrowing every crop, and far cheaper.
        self.narrow = nn.Conv2d(map_width, width, 1)
        self.residual = nn.Sequential(
            nn.Conv2d(width, width // 4, 1),
            nn.ReLU(),
            nn.Conv2d(width // 4, width // 4, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width // 4, width, 1),
        )
        self.out = nn.Sequential(nn.LayerNorm(width), zero_linear(width, width) if silent else nn.Identity())

    def forward(self, feature_map: Tensor, regions: Tensor) -> Tensor:
        """[B, R, width] for regions [B, R, 4], given as shares of the map."""
        crops = roi_align(self.narrow(feature_map), regions, self.cells, self.cells).flatten(0, 1)
        pooled = (crops + self.residual(crops)).mean((2, 3))
        return self.out(pooled).reshape(regions.shape[0], regions.shape[1], -1)


class StarConvolution(nn.Module):
    """Feature refinement: one GCN layer on a graph that links the object to each part, with self-loops."""

    adjacency: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        links = torch.eye(len(PARTS) + 1)
        links[-1, :] = links[:, -1] = 1
        scale = links.sum(1).rsqrt()
        self.register_buffer("adjacency", scale[:, None] * links * scale, False)
        self.linear = nn.Linear(width, width)

    def forward(self, nodes: Tensor) -> Tensor:
        return nodes + self.linear(self.adjacency.to(nodes.dtype) @ nodes).relu()


class PartStateExtractor(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        assert config.parts is not None
        self.config, width = config.parts, config.parts.width
        self.regions = RegionFeatures(config.map_width, width, self.config.roi_cells, silent=config.geometry)
        self.identities = nn.Parameter(0.3 * torch.randn(len(PARTS), width))
        # The paper uses keypoints only to place regions, which would leave a sample without pixels with no pose.
        self.places = Mlp(POINT_FEATURES, width, width) if config.geometry else None
        self.pair = nn.Linear(config.width, width) if config.geometry else None
        self.refinement = StarConvolution(width) if self.config.refinement else None
        self.weight_generator = Mlp(2 * width, width // 2, 1)
        self.classifier = Mlp(2 * width, width, VISUAL_WIDTH)
        self.state_heads = nn.ModuleList(nn.Linear(VISUAL_WIDTH, len(states)) for states in GROUP_STATES.values())
        # Together these two project the 3584 + 512 features.
        self.semantics = StateSemantics(len(config.objects), width) if self.config.semantic else None
        self.visual = nn.Linear(VISUAL_WIDTH, width) if self.config.visual else None
        self.norm = nn.LayerNorm(width)

    def forward(self, scene: Scene, features: VisualFeatures | None, pairs: Pairs, keypoints: Tensor) -> PartStates:
        """`keypoints` [B, Q, 17, 3] are those of each pair's person."""
        points = part_points(keypoints)
        parts, thing = self.identities.expand(*points.shape[:-1], -1), None
        if self.places is not None and self.pair is not None:
            parts = parts + self.places(point_features(points, pairs.person_boxes, pairs.object_boxes))
            thing = self.pair(pairs.queries)[:, :, None]
        nodes = F.pad(parts, (0, 0, 0, 1)) if thing is None else torch.cat([parts, thing], 2)
        if features is not None:
            squares = part_regions(points, pairs.person_boxes, self.config.gamma)
            regions = torch.cat([squares, pairs.object_boxes[:, :, None]], 2).flatten(1, 2).detach()
            people = pairs.person_index[..., None].expand(nodes.shape[:3]).flatten(1)
            seen = self.regions(features.regions, features.shares(regions, people))
            nodes = nodes + scene.gated(seen).reshape(nodes.shape)
        if self.refinement is not None:
            nodes = self.refinement(nodes)

        combined = torch.cat([nodes[:, :, :-1], nodes[:, :, -1:].expand_as(parts)], -1)
        weight_logits = self.weight_generator(combined)  # Eq. 10
        # Group by group, since left and right share a classifier.
        grouped = combined * weight_logits.sigmoid()
        visual = [self.classifier(pick(grouped, 2, members)).relu() for members in GROUP_PARTS]
        logits = [head(x) for head, x in zip(self.state_heads, visual, strict=True)]
        padded = [F.pad(group, (0, MAX_STATES - group.shape[-1]), value=ABSENT) for group in logits]
        state_logits = pick(torch.cat(padded, 2), 2, PART_ORDER)

        support = parts
        if self.visual is not None:
            support = support + pick(torch.cat([self.visual(x) for x in visual], 2), 2, PART_ORDER)
        if self.semantics is not None:
            # The BERT table has words for the known classes alone. Any other takes that of "no object".
            rows = pairs.object_classes if scene.classes is None else scene.classes.rows[pairs.object_classes]
            support = support + self.semantics(state_logits.sigmoid(), rows.clamp_max(len(self.semantics.pooled) - 1))
        return PartStates(points, weight_logits[..., 0], state_logits, self.norm(support))
