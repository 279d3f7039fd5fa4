"""A linear probe on SigLIP's embedding of each pair: how a few photos teach verbs that differ only in looks."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prtt.inference.pipeline import Pipeline, probed
from prtt.pretrained.siglip import EMBEDDING
from prtt.training.validation import Judged


@torch.no_grad()
def embed(pipeline: Pipeline, pixels: Tensor, judged: Judged) -> Tensor:
    """[Q, 768], from the views that a prediction would choose."""
    device = judged.scores.device
    sizes = torch.from_numpy(judged.example.size)[None].to(device)
    scores = pipeline.table(judged.scores, judged.pairs.object_classes)
    return pipeline.look(pixels[None], sizes, judged.pairs, scores)[0]


def fit_probe(judged: Sequence[Judged], embeddings: Sequence[Tensor], allowed: Tensor, penalty: float) -> nn.Linear:
    """Ridge logistic regression on top of the network's logits. `allowed` is [object classes + 1, verbs]."""
    x = torch.cat(list(embeddings))
    scores, targets = (torch.cat([getattr(one, name)[0] for one in judged]) for name in ("scores", "targets"))
    weights = ~targets.isnan() & allowed.to(x.device)[torch.cat([one.pairs.object_classes[0] for one in judged])]
    rows = (x != 0).any(1) & ((weights * scores).amax(1) + targets.nan_to_num().amax(1) > 0.01)
    x, offsets, targets, weights = x[rows], scores[rows].logit(1e-6), targets[rows].nan_to_num(), weights[rows].float()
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


def with_probe(judged: Sequence[Judged], embeddings: Sequence[Tensor], probe: nn.Linear) -> list[Judged]:
    return [
        one._replace(scores=probed(one.scores, its[None], probe)) for one, its in zip(judged, embeddings, strict=True)
    ]
