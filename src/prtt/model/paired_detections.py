"""The pair stage that learns from little data: every detected person with every detection, and with "no object"."""

import torch
from torch import Tensor, nn

from prtt.model.classes import ClassEmbedding
from prtt.model.config import ModelConfig
from prtt.model.detections import Detections
from prtt.model.encoder import WIDTH
from prtt.model.geometry import BOX_FEATURES, PAIR_FEATURES, RIVAL_FEATURES, box_features, pair_features, rival_features
from prtt.model.pairs import Pairs, Scene
from prtt.nn.layers import zero_linear


def _described(found: Detections, scene: Scene) -> Tensor:
    return torch.cat([box_features(found.boxes, found.scores, scene.extent), rival_features(*found[:3])], -1)


class _Mixer(nn.Module):
    """Tells each pair what else its person is near, and who else is near its object."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.signal, self.own, self.out = (nn.Linear(width, width) for _ in range(3))
        self.of_person, self.of_object = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)

    def forward(self, grid: Tensor, valid: Tensor) -> Tensor:
        x = self.norm(grid)
        signal = self.signal(x).relu() * valid[..., None]
        by_person, by_object = signal.max(2, keepdim=True).values, signal.max(1, keepdim=True).values
        return grid + self.out((self.own(x) + self.of_person(by_person) + self.of_object(by_object)).relu())


class PairedDetections(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        stage, width = config.detections, config.width
        self.config, self.no_object = stage, len(config.objects)
        self.classes = ClassEmbedding(self.no_object, width, config.on_crops, deviation=0.4)
        self.person_box, self.object_box = (nn.Linear(BOX_FEATURES + RIVAL_FEATURES, width) for _ in range(2))
        self.geometry = nn.Linear(PAIR_FEATURES, width)
        if not config.on_crops:
            self.appearance = nn.Sequential(nn.Dropout(0.3), nn.Linear(WIDTH, 16), nn.GELU(), zero_linear(16, width))
            self.person_appearance = nn.Linear(width, width, bias=False)
        self.embed = nn.Linear(width, width)
        self.mixers = nn.ModuleList(_Mixer(width) for _ in range(stage.layers))
        self.norm = nn.LayerNorm(width)
        self.interaction_head = nn.Linear(width, stage.label_sets)
        nn.init.constant_(self.interaction_head.bias, -2.0)

    def forward(self, scene: Scene, people: Detections, things: Detections) -> tuple[Pairs, Tensor]:
        """All P x (1 + N) pairs, person by person with "no object" first, and their logits [B, Q, label sets].

        Datasets disagree on what counts as an interaction (V-COCO has no "wear"), so each set of labels trains its
        own logit, and a pair's interaction score is the highest.
        """
        subject = self.person_box(_described(people, scene))
        target = self.object_box(_described(things, scene))
        if people.features is not None:
            subject = subject + self.person_appearance(scene.gated(self.appearance(people.features)))
            target = target + scene.gated(self.appearance(things.features))

        def after_none(none: Tensor, others: Tensor) -> Tensor:
            """A grid [B, P, 1 + N, ...] from each person's first column [B, P, ...] and the rest."""
            return torch.cat([none[:, :, None], others.expand(-1, none.shape[1], *others.shape[2:])], 2)

        person_boxes, object_boxes = people.boxes[:, :, None], things.boxes[:, None]
        classes = after_none(torch.full_like(people.classes, self.no_object), things.classes[:, None])
        scores = people.scores[..., None] * after_none(torch.ones_like(people.scores), things.scores[:, None])
        itself = (person_boxes == object_boxes).all(-1) & (people.classes[..., None] == things.classes[:, None])
        valid = (scores > 0) & after_none(people.scores > 0, ~itself)

        related = self.geometry(pair_features(person_boxes, object_boxes)) + target[:, None]
        of_class = self.classes(classes[:, :1], scene.classes)
        grid = after_none(torch.zeros_like(subject), related) + subject[:, :, None] + of_class
        grid = self.embed(grid.relu()) + of_class
        for mixer in self.mixers:
            grid = mixer(grid, valid)
        queries = self.norm(grid)
        logits = self.interaction_head(queries)

        object_boxes = after_none(people.boxes, object_boxes)
        person_index = torch.arange(classes.shape[1], device=classes.device)[:, None].expand_as(classes)
        object_index = torch.arange(-1, classes.shape[2] - 1, device=classes.device).expand_as(classes)
        fields = (person_boxes.expand_as(object_boxes), object_boxes, classes, scores, logits.amax(-1), queries, valid)
        return Pairs(*(field.flatten(1, 2) for field in (*fields, person_index, object_index))), logits.flatten(1, 2)

    def likeliest(self, pairs: Pairs) -> tuple[Pairs, Tensor]:
        """The N_q pairs with the highest interaction scores, and their rows. Hopeless ones are padding, and come last.

        A surely detected person's pair without an object always has a place, so that a crowd squeezes nobody out.
        """
        chance = pairs.interaction_logits.sigmoid() * pairs.valid
        pairs = pairs._replace(valid=chance > self.config.min_interaction_score)
        reserved = pairs.valid & (pairs.object_classes == self.no_object) & (pairs.object_scores > 0.5)
        rows = (chance + reserved).topk(min(self.config.max_pairs, chance.shape[1]), 1).indices
        return pairs.take(rows), rows
