"""A linear probe on SigLIP's embedding of each pair: how a few photos teach verbs that differ only in looks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prtt.inference.pipeline import Pipeline
from prtt.model.network import Features
from prtt.pretrained.siglip import EMBEDDING
from prtt.runtime.devices import to_device
from prtt.training.data.examples import NO_OBJECT, Example
from prtt.training.data.features import in_32_bits
from prtt.training.data.observations import Observation, match


class ScoredPairs(NamedTuple):
    embeddings: Tensor  # [Q, 768]
    classes: Tensor
    scores: Tensor  # [Q, verbs], the network's
    targets: Tensor  # the same shape


@torch.no_grad()
def scored_pairs(pipeline: Pipeline, example: Example, stored: Features) -> ScoredPairs:
    """The pairs of a photo whose interactions are known."""
    found, known = match(example, Observation.of(stored))
    features = in_32_bits(to_device(stored, pipeline.table.verb_of.device))
    outputs, crops = pipeline.candidates(features).outputs, features.scene.crops
    pairs, device = outputs.pairs, outputs.scores.device
    if crops is None or not len(found):
        return ScoredPairs(
            outputs.scores.new_zeros(0, EMBEDDING), pairs.object_classes[0, :0], *[outputs.scores[0, :0]] * 2
        )
    assert stored.people is not None and stored.people.rows is not None
    assert stored.things is not None and stored.things.rows is not None
    as_thing = (stored.things.rows == stored.people.rows.T).int().argmax(1)
    person, thing = as_thing[pairs.person_index[0].cpu()].numpy(), pairs.object_index[0].cpu().numpy()
    ends = np.stack(
        [found[person], np.where(thing < 0, NO_OBJECT, np.where(found < 0, NO_OBJECT - 1, found)[thing])], 1
    )
    targets = (ends[:, None] == example.pairs).all(2) @ example.verbs.astype(np.float32)
    rows = pairs.valid[0] & torch.from_numpy(known[person]).to(device)
    fields = pipeline.embed_pairs(crops, pairs), pairs.object_classes[0], outputs.scores[0], torch.from_numpy(targets)
    return ScoredPairs(*(field.to(device)[rows] for field in fields))


def fit_probe(photos: Sequence[ScoredPairs], allowed: Tensor, penalty: float) -> nn.Linear:
    """Ridge logistic regression on top of the network's logits. `allowed` is [object classes + 1, verbs]."""
    x, classes, scores, targets = map(torch.cat, zip(*photos, strict=True))
    weights = allowed.to(x.device)[classes]
    rows = (weights * scores).amax(1) + targets.amax(1) > 0.01
    x, offsets, targets, weights = x[rows], scores[rows].logit(1e-6), targets[rows], weights[rows].float()
    mean = x.sum(0) / max(1, len(x))
    w = x.new_zeros(offsets.shape[1], EMBEDDING, requires_grad=True)
    optimiser = torch.optim.LBFGS([w], max_iter=40, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = F.binary_cross_entropy_with_logits(offsets + (x - mean) @ w.T, targets, weights, reduction="sum")
        value = value + penalty / 2 * w.square().sum()
        value.backward()
        return value

    optimiser.step(loss)
    probe = nn.Linear(EMBEDDING, len(w), device=x.device).requires_grad_(False)
    probe.load_state_dict({"weight": w, "bias": -w @ mean})
    return probe
