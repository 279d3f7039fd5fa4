"""Fitting the phrase probes, to what the calibrator leaves unexplained of the model-labelled statements."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from prtt.scoring.calibrator import Calibrator
from prtt.scoring.captions import Captions
from prtt.training.pretrain.calibration import Case, after_nms

_HOPELESS = -4.0  # log odds
_HALF_TRUST = 2.0  # true statements
_KINSHIP = 3  # a power of the cosine between two captions
_WEIGHT_SPREAD, _BIAS_SPREAD = 2.0, 0.7  # the prior's standard deviations


class Labelled(NamedTuple):
    """N statements."""

    captions: list[str]
    embeddings: Tensor  # see `PhraseProbes.forward`
    logits: Tensor  # the calibrator's
    truth: Tensor
    unselected: Tensor  # see `Case.boxed`


@torch.no_grad()
def labelled_statements(cases: Sequence[Case], calibrator: Calibrator) -> Labelled:
    captions, parts = [], []
    for case in cases:
        kept, evidence, truth = after_nms(case, calibrator)
        assert kept.embeddings is not None
        logits = calibrator("rivals", kept.kinds, evidence).cpu()
        targets, (rows, entries) = torch.from_numpy(truth).float(), (x.cpu() for x in kept.cells)
        known = kept.valid.cpu() & ~targets.isnan() & (logits > _HOPELESS)
        every = list(case.pipeline.table.vocabulary.entries.values())
        captions += [every[entry].caption or "" for entry in entries[known].tolist()]
        unselected = torch.full((int(known.sum()),), case.boxed is not None)
        parts.append((kept.embeddings.cpu()[rows[known]], logits[known], targets[known], unselected))
    return Labelled(captions, *map(torch.cat, zip(*parts, strict=True)))


@torch.no_grad()
def fit_probes(labelled: Labelled, captions: Captions) -> dict[str, Tensor]:
    """Ridge logistic regression, in which kindred phrases share what they learn.

    A phrase that was never true gets no probe, and one that seldom was gets a weak one: that the photos at hand lack
    an action says nothing about a user's. Only unselected photos count for this, or a few actions would be favoured.
    """
    true = (labelled.truth == 1) & labelled.unselected
    counts = Counter(compress(labelled.captions, true.tolist()))
    names = sorted(counts)
    if len(names) < 2:
        return {}
    numbers = {text: number for number, text in enumerate(names)}
    phrases = torch.tensor([numbers.get(text, -1) for text in labelled.captions])
    phrases, embeddings, logits, truth = (x[phrases >= 0] for x in (phrases, *labelled[1:4]))

    texts = captions.embed(names).cpu()
    texts = F.normalize(texts - texts.mean(0))
    values, vectors = torch.linalg.eigh((texts @ texts.T).clamp_min(0) ** _KINSHIP)
    support = torch.tensor([counts[text] for text in names])
    mixing = (support / (support + _HALF_TRUST))[:, None] * vectors * values.clamp_min(0).sqrt()

    mean = embeddings.mean(0)
    scale = _WEIGHT_SPREAD / (embeddings - mean).square().sum(1).mean().sqrt().clamp_min(1e-3)
    x = F.pad((embeddings - mean) * scale, (0, 1), value=_BIAS_SPREAD)
    weights = torch.zeros(len(names), x.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=50, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        moved = logits + ((mixing @ weights).index_select(0, phrases) * x).sum(1)
        value = F.binary_cross_entropy_with_logits(moved, truth, reduction="sum") + weights.square().sum() / 2
        value.backward()
        return value

    optimiser.step(loss)
    slopes, bias = (mixing @ weights).split([x.shape[1] - 1, 1], 1)
    rows = torch.cat([scale * slopes, _BIAS_SPREAD * bias - scale * slopes @ mean[:, None]], 1)
    return {text: row.clone() for text, row in zip(names, rows.split(1), strict=True)}
