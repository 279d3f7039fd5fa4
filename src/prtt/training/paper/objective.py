"""The forward pass of training: both decoders, the matching, and every loss."""

from functools import partial
from typing import Literal, Self

import torch
from torch import Tensor, nn

from prtt.core.body import KEYPOINT_COUNT
from prtt.model.detr import corners
from prtt.model.learned_queries import Instances, LearnedQueries
from prtt.model.network import Prtt
from prtt.model.pairs import Pairs, Scene
from prtt.model.part_states import PartStates
from prtt.nn.boxes import take
from prtt.pretrained.pose import external_pose
from prtt.training.paper.keypoints import estimated_keypoints, pose_loss
from prtt.training.paper.losses import matched_targets, set_losses
from prtt.training.paper.matcher import UNMATCHED, Weights, match
from prtt.training.paper.micro_batches import MicroBatch
from prtt.training.paper.targets import Totals
from prtt.training.part_loss import part_losses

Keypoints = Literal["estimated", "labelled"]

_UNASKED = -20.0  # the verb logit of a query that `max_pairs` keeps from the category decoder


def share_of_part_losses(parts: PartStates, states: Tensor, totals: Totals) -> dict[str, Tensor]:
    """Eq. 11 on one piece, as its share of the mean over the whole batch."""
    share = (~states[..., 0, 0].isnan()).sum() / max(totals.pairs_with_states, 1)
    return {name: loss * share for name, loss in part_losses(parts, states).items()}


class SetObjective(nn.Module):
    """Eq. 12 on every decoder layer; Eq. 11 on pairs with part states; and the pose loss, if the estimator trains."""

    def __init__(self, network: Prtt, weights: Weights, costs: Weights, keypoints: Keypoints) -> None:
        super().__init__()
        assert isinstance(network.pair_stage, LearnedQueries)
        off = {} if network.pair_stage.scores_interaction else {"interaction": 0.0}
        self.network, self.keypoints = network, keypoints
        self.weights, self.costs = weights.model_copy(update=off), costs.model_copy(update=off)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.network.pose.eval()  # two photos are too few for batch statistics
        return self

    def forward(self, piece: MicroBatch) -> dict[str, Tensor]:
        network, stage = self.network, self.network.pair_stage
        assert network.detr is not None and isinstance(stage, LearnedQueries)
        scene = piece.scene(network.detr.encoder)
        assert scene.maps is not None
        losses = {}
        if network.pose.positions.requires_grad:
            losses["pose"] = pose_loss(network.pose, scene, piece.people) * len(piece.names) / piece.totals.photos

        queries = torch.stack(network.detr.decode(scene.maps.memory, scene.cells))
        found, every = stage.instances(queries), stage(queries[-1], piece.sizes)
        pairs, asked = stage.likeliest(every, self._favoured(found, piece))
        verdict = network.classify(scene, pairs, self._keypoints(piece, scene, pairs, every.person_boxes))
        if network.category_decoder is None:  # QPIC: every layer of the one decoder answers
            answers = network.verb_head(queries[:, torch.arange(len(asked))[:, None], asked])
            answers = answers + network.verb_prior(pairs.object_classes)
        else:
            answers = torch.stack(verdict.verb_logits)

        with torch.autocast(queries.device.type, enabled=False):
            depth = min(len(queries), len(answers))  # as in CDN, the decoders' layers pair up from the end
            found, answers = Instances(*(field[-depth:] for field in found)), answers[-depth:].float()
            verb_logits = answers.new_full((*found.interaction_logits.shape, answers.shape[-1]), _UNASKED)
            verb_logits = verb_logits.scatter(2, asked[..., None].expand_as(answers), answers)
            rows = match(found, verb_logits, piece.targets, self.costs)
            own = matched_targets(piece.targets, rows)
            boxes = corners(found.person_boxes.detach()) * piece.sizes.repeat(1, 2)[:, None]
            counted = own.valid | ~torch.stack([piece.people.unlabelled_in(layer) for layer in boxes])
            terms = set_losses(found, verb_logits, own, counted, piece.totals, self.weights)
            losses |= {name: term[-1] for name, term in terms.items()}
            losses["auxiliary"] = torch.stack(list(terms.values()))[:, :-1].sum()
            if verdict.parts is not None and piece.totals.pairs_with_states:
                states = own.states[-1].masked_fill(~own.valid[-1, ..., None, None], torch.nan)
                losses |= share_of_part_losses(verdict.parts, take(states, asked), piece.totals)
        return losses

    def _favoured(self, found: Instances, piece: MicroBatch) -> Tensor | None:
        """Where only some queries reach the category decoder, those nearest to a labelled pair must be among them."""
        if self.network.pair_stage.config.max_pairs is None:
            return None
        return match(Instances(*(field[-1:] for field in found)), None, piece.targets, self.costs)[0] != UNMATCHED

    @torch.no_grad()
    def _keypoints(self, piece: MicroBatch, scene: Scene, pairs: Pairs, people: Tensor) -> Tensor:
        if self.keypoints == "labelled":
            return piece.people.keypoints_in(pairs.person_boxes)
        if self.network.part_states is None:
            return people.new_zeros(*pairs.valid.shape, KEYPOINT_COUNT, 3)
        name = self.network.config.pose_model
        if name is None:
            pose = partial(self.network.pose, scene.maps)
        else:
            pose = partial(external_pose(name, people.device), piece.inputs)
        return estimated_keypoints(pose, scene.extent, people.nan_to_num(), pairs.person_index)
