"""The losses of a network with the paired-detections stage."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prtt.core.classes import NO_INTERACTION
from prtt.model.classes import Classes
from prtt.model.detections import PERSON_CLASS
from prtt.model.network import Prtt
from prtt.nn.boxes import shared_area, take
from prtt.runtime.devices import to_device
from prtt.training.data.batches import NEGATIVE, UNKNOWN, Batch
from prtt.training.part_loss import part_losses

_TRAINED_PAIRS, _NAME_NOISE = 14, 0.25


class LabelSet(NamedTuple):
    """What a dataset's labels settle, as weights [classes, verbs]. An absent label is a negative there."""

    known: Tensor
    known_apart: Tensor  # for a pair that has no verb and does not touch: such a pair has none of anyone's verbs
    logit: int = 0  # which of the pair stage's interaction logits it trains


class PairObjective(nn.Module):
    known: Tensor
    known_apart: Tensor
    acts: Tensor

    def __init__(
        self, network: Prtt, label_sets: Sequence[LabelSet], classes: Classes, class_dropout: float = 0.0
    ) -> None:
        """With `class_dropout`, that share of the classes go without their learned rows in each batch."""
        super().__init__()
        self.network, self.classes, self.class_dropout = network, classes, class_dropout
        self.logits = [labels.logit for labels in label_sets]
        self.register_buffer("known", torch.stack([labels.known for labels in label_sets]), False)
        self.register_buffer("known_apart", torch.stack([labels.known_apart for labels in label_sets]), False)
        self.register_buffer("acts", torch.tensor([verb != NO_INTERACTION for verb in network.config.verbs]), False)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        network, photos = self.network, len(batch.names)
        scene = batch.scene._replace(classes=self._some_classes(batch.rows.device))
        assert batch.people.keypoints is not None
        pairs, logits = network.pair_stage(scene, batch.people, batch.things)
        rows = batch.rows * pairs.valid
        interacts = (batch.verbs * self.acts).amax(1)[rows]
        apart = (rows == NEGATIVE) & (shared_area(pairs.person_boxes, pairs.object_boxes) == 0)

        # Each label set trains its own logit. It also tells the others what it is sure of.
        covered = self.known[batch.label_set].amax(1)[pairs.object_classes] * (rows != UNKNOWN)
        weights = (0.3 * covered * (apart | (interacts > 0.5)))[..., None].repeat(1, 1, logits.shape[-1])
        weights[..., self.logits[batch.label_set]] = covered
        targets = interacts[..., None].expand_as(logits)
        losses = {
            "interaction": 0.5 * F.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum") / photos
        }

        rank = pairs.interaction_logits.detach() + 20 * (interacts > 0.5) - 3 * (covered == 0) - 100 * ~pairs.valid
        chosen = rank.topk(min(_TRAINED_PAIRS, rank.shape[1]), 1).indices
        pairs = pairs.take(chosen)
        verdict = network.classify(scene, pairs, take(batch.people.keypoints, pairs.person_index))
        rows, apart = take(rows, chosen), take(apart, chosen)
        weights = torch.where(
            apart[..., None],
            self.known_apart[batch.label_set][pairs.object_classes],
            self.known[batch.label_set][pairs.object_classes] * (rows != UNKNOWN)[..., None],
        )
        # The loss is on the final product score, which makes that score a probability.
        log_score = network.log_scores(pairs, verdict.verb_logits[-1]).clamp_max(-1e-6)
        targets = batch.verbs[rows]
        errors = -(targets * log_score + (1 - targets) * (-log_score.expm1()).log())
        losses["verb"] = (errors * weights).sum() / photos
        if verdict.parts is not None:
            losses |= {name: 2 * loss for name, loss in part_losses(verdict.parts, batch.states[rows]).items()}
        return losses

    def _some_classes(self, device: torch.device) -> Classes:
        rows, names = to_device(self.classes, device)
        no_object = len(self.network.config.objects)
        dropped = (
            (torch.rand(len(rows), device=device) < self.class_dropout) & (rows != PERSON_CLASS) & (rows != no_object)
        )
        # Without noise, a name would tell its class as surely as the row does.
        names = names + _NAME_NOISE * torch.randn_like(names) * (self.class_dropout > 0) * (rows != no_object)[:, None]
        return Classes(rows.masked_fill(dropped, no_object + 1), names)
