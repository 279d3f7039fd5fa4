"""The forward pass of training: both decoders, the matching, and every loss."""

from functools import partial
from typing import Literal, Self

import torch
from torch import Tensor, nn

from prtt.core.body import KEYPOINT_COUNT, PARTS
from prtt.model.learned_queries import InstanceOutputs, LearnedQueries, in_pixels
from prtt.model.network import Prtt
from prtt.model.pairs import Pairs, Scene
from prtt.model.part_states import PartStates
from prtt.model.pose import PoseEstimator
from prtt.nn.boxes import take
from prtt.pretrained.pose import external_pose
from prtt.training.paper.keypoints import estimated_keypoints, pose_loss
from prtt.training.paper.losses import matched_targets, pointer_loss, set_losses, without_misses
from prtt.training.paper.matcher import UNMATCHED, Weights, match
from prtt.training.paper.micro_batches import MicroBatch
from prtt.training.paper.targets import Totals
from prtt.training.part_loss import part_losses

Keypoints = Literal["estimated", "labelled"]

_UNASKED = -20.0  # the verb logit of a query that `max_pairs` keeps from the category decoder


def share_of_part_losses(parts: PartStates, states: Tensor, totals: Totals) -> dict[str, Tensor]:
    """Eq. 11 on one micro-batch: the sum over the parts, as a share of the mean over the batch's pairs."""
    share = len(PARTS) * (~states[..., 0, 0].isnan()).sum() / max(totals.pairs_with_states, 1)
    return {name: loss * share for name, loss in part_losses(parts, states).items()}


class SetObjective(nn.Module):
    """Eq. 12 on every decoder layer; Eq. 11 on pairs with part states; and the pose loss, if the estimator trains."""

    def __init__(self, network: Prtt, weights: Weights, costs: Weights, keypoints: Keypoints) -> None:
        super().__init__()
        assert isinstance(network.pair_stage, LearnedQueries)
        off = {} if network.pair_stage.scores_interaction else {"interaction": 0.0}
        self.network, self.keypoints = network, keypoints
        self._frozen_boxes = network.pair_stage.pointer is not None
        self.weights, self.costs = weights.model_copy(update=off), costs.model_copy(update=off)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.network.pose.eval()  # two photos are too few for batch statistics
        return self

    def forward(self, batch: MicroBatch) -> dict[str, Tensor]:
        network, stage = self.network, self.network.pair_stage
        assert network.detr is not None and isinstance(stage, LearnedQueries)
        scene = batch.scene(network.detr.encoder)
        assert scene.maps is not None
        losses = {}
        if network.pose.positions.requires_grad:
            assert isinstance(network.pose, PoseEstimator)
            losses["pose"] = pose_loss(network.pose, scene, batch.people) * len(batch.names) / batch.totals.photos

        if stage.pointer is None:
            queries = torch.stack(network.detr.decode(scene.maps.memory, scene.cells))
            found = stage.instances(queries)
        else:
            assert batch.queries is not None
            found, pointers = stage.pointed(batch.queries, batch.sizes)
            losses["pointer"] = pointer_loss(found, pointers, batch.targets, batch.totals)
            found, queries = found.at(None), pointers.queries[None]
        every = stage.pairs(found.at(-1), queries[-1], batch.sizes)
        pairs, asked = stage.likeliest(every, self._favoured(found, batch))
        outputs = network.classify(scene, pairs, self._keypoints(batch, scene, pairs, every.person_boxes))
        if network.category_decoder is None:  # QPIC: every layer of the one decoder answers
            answers = network.verb_head(queries[:, torch.arange(len(asked))[:, None], asked])
            answers = answers + network.verb_prior(pairs.object_classes)
        else:
            answers = torch.stack(outputs.verb_logits)

        with torch.autocast(queries.device.type, enabled=False):
            depth = min(len(queries), len(answers))  # as in CDN, the decoders' layers pair up from the end
            found, answers = found.at(slice(-depth, None)), answers[-depth:].float()
            verb_logits = answers.new_full((*found.interaction_logits.shape, answers.shape[-1]), _UNASKED)
            verb_logits = verb_logits.scatter(2, asked[..., None].expand_as(answers), answers)
            rows = self._match(found, verb_logits, batch)
            own = matched_targets(batch.targets, rows)
            boxes = in_pixels(found.person_boxes.detach(), batch.sizes)
            counted = own.valid | ~torch.stack([batch.people.unlabelled_in(layer) for layer in boxes])
            terms = set_losses(found, verb_logits, own, counted, batch.totals, self.weights)
            losses |= {name: term[-1] for name, term in terms.items()}
            losses["auxiliary"] = torch.stack(list(terms.values()))[:, :-1].sum()
            if outputs.parts is not None and batch.totals.pairs_with_states:
                states = own.states[-1].masked_fill(~own.valid[-1, ..., None, None], torch.nan)
                losses |= share_of_part_losses(outputs.parts, take(states, asked), batch.totals)
        return losses

    def _match(self, found: InstanceOutputs, verb_logits: Tensor | None, batch: MicroBatch) -> Tensor:
        rows = match(found, verb_logits, batch.targets, self.costs)
        return without_misses(rows, found, batch.targets) if self._frozen_boxes else rows

    def _favoured(self, found: InstanceOutputs, batch: MicroBatch) -> Tensor | None:
        """Where only some queries reach the category decoder, those nearest to a labelled pair must be among them."""
        if self.network.pair_stage.config.max_pairs is None:
            return None
        return self._match(found.at(slice(-1, None)), None, batch)[0] != UNMATCHED

    @torch.no_grad()
    def _keypoints(self, batch: MicroBatch, scene: Scene, pairs: Pairs, people: Tensor) -> Tensor:
        if self.keypoints == "labelled":
            return batch.people.keypoints_in(pairs.person_boxes)
        if self.network.part_states is None:
            return people.new_zeros(*pairs.valid.shape, KEYPOINT_COUNT, 3)
        name = self.network.config.pose_model
        if name is None:
            pose = partial(self.network.pose, scene)
        else:
            pose = partial(external_pose(name, people.device), batch.inputs, sizes=scene.extent)
        return estimated_keypoints(pose, people.nan_to_num(), pairs.person_index)
