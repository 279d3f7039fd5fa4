"""Fitting a `Classifier`: ridge logistic regression that starts from what a class's name and photos already mean."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat
from torch import Tensor

from prtt.model.settings import Settings
from prtt.model.taught import Classifier, bank_fit
from prtt.pretrained.siglip import EMBEDDING, LOGIT_SCALE

_INVENTED, _SWAP = 1200, 0.3  # how many negatives the bank gives, and how far each lies from a real embedding
_ITERATIONS, _FOLDS, _WIDENINGS = 60, 3, 3


class Prior(Settings):
    """How far training may move a class from where it starts, as standard deviations of its weights."""

    gain: float = Field(ge=0)
    """The weight of the text's odds against the bank."""
    embedding: PositiveFloat
    network: float = Field(0.0, ge=0)
    """For each of the network's features, once standardised."""
    bank_negatives: float = Field(0.0, ge=0)
    """How much the bank's texts count as negatives, all together, against all the labelled examples."""


class Rows(NamedTuple):
    """N rows in B bags. A bag has a class if one of its rows does: a photo if one of its people does."""

    inputs: Tensor  # [N, 768 + extra]
    bags: Tensor  # [N]
    weights: Tensor  # [N]: how likely each is to be the one that its bag's label means, at most 1
    targets: Tensor  # [B, K]

    @classmethod
    def single(cls, inputs: Tensor, targets: Tensor) -> "Rows":
        return cls(inputs, torch.arange(len(inputs), device=inputs.device), inputs.new_ones(len(inputs)), targets)

    @property
    def shares(self) -> Tensor:
        """[N]: each row's share of its bag."""
        squared = self.weights.square()
        return squared / squared.new_zeros(len(self.targets)).index_add(0, self.bags, squared)[self.bags]


class Bank(NamedTuple):
    texts: Tensor  # [M, 768]
    priors: Tensor  # [M]


class Start(NamedTuple):
    """Where the weights [K, extra] of the inputs after the embedding start, and how far they may move."""

    weights: Tensor
    deviations: Tensor


@torch.no_grad()
def fit_classifier(
    classifier: Classifier, rows: Rows, names: Tensor, bank: Bank, prior: Prior, start: Start, seed: int
) -> None:
    """`names` [K, 768] embed the classes' names. The classes compete as `classifier.exclusive` says."""
    fit = torch.cat([bank_fit(part, *bank) for part in rows.inputs.split(4096)])
    texts = _starting_texts(rows, fit, names, bank)
    mean = F.pad(rows.inputs[:, EMBEDDING:].mean(0), (EMBEDDING, 0))
    first = torch.cat([prior.gain * LOGIT_SCALE * texts, start.weights], 1)
    deviations = torch.cat([torch.full_like(texts, prior.embedding), start.deviations], 1)
    invented, invented_fit, unlike = _bank_negatives(rows, texts, bank, _INVENTED if prior.bank_negatives else 1, seed)
    change, bias = torch.zeros_like(first, requires_grad=True), first.new_zeros(len(first), requires_grad=True)
    optimiser = torch.optim.LBFGS([change, bias], max_iter=_ITERATIONS, line_search_fn="strong_wolfe")

    def load() -> None:
        classifier.weight = first + deviations * change
        classifier.bias = 1 + bias - (deviations * change) @ mean

    def loss() -> Tensor:
        optimiser.zero_grad()
        load()
        odds = classifier(rows.inputs, fit).exp() * rows.weights[:, None]
        logits = (torch.zeros_like(rows.targets).index_add(0, rows.bags, odds) + 1e-20).log()
        value = F.binary_cross_entropy_with_logits(logits, rows.targets, reduction="sum")
        alarms = (F.softplus(classifier(invented, invented_fit)) * unlike).mean(0).sum()
        value = value + prior.bank_negatives * len(logits) * alarms + (change.square().sum() + bias.square().sum()) / 2
        value.backward()
        return value

    classifier.gain.fill_(prior.gain)
    optimiser.step(loss)
    load()


def widened(
    classifier: Classifier, rows: Rows, photos: Tensor, names: Tensor, bank: Bank, prior: Prior, start: Start, seed: int
) -> Prior:
    """`prior`, with the embedding's part as wide as cross-validation supports. `photos` [N] numbers single rows.

    Verbs that differ in pose need little of it, and those that differ only in looks need much.
    """
    order = torch.randperm(int(photos.max()) + 1, generator=torch.Generator().manual_seed(seed)).to(photos.device)
    folds = [fold for number in range(_FOLDS) if (fold := order[photos] % _FOLDS == number).any() and not fold.all()]

    def error(prior: Prior) -> float:
        total = 0.0
        for fold in folds:
            fit_classifier(
                classifier, Rows.single(rows.inputs[~fold], rows.targets[~fold]), names, bank, prior, start, seed
            )
            logits = classifier(rows.inputs[fold], bank_fit(rows.inputs[fold], *bank))
            total += float(F.binary_cross_entropy_with_logits(logits, rows.targets[fold], reduction="sum"))
        return total

    least = error(prior)
    for _ in range(_WIDENINGS):
        wider = prior.model_copy(update={"embedding": 2.5 * prior.embedding})
        if (its := error(wider)) >= least:
            break
        prior, least = wider, its
    return prior


def never_together(targets: Tensor) -> Tensor:
    """For `Classifier.exclusive`."""
    return (targets.T @ targets == 0).float().fill_diagonal_(0)


def _starting_texts(rows: Rows, fit: Tensor, names: Tensor, bank: Bank) -> Tensor:
    """[K, 768]: each class's name as far as its examples fit it, and the bank's texts that they share.

    So a meaningless name does no harm, and of several people the one who does the shared thing counts.
    """
    members = rows.targets[rows.bags] * rows.shares[:, None]
    used = members.any(1)
    members, embeddings = members[used] / members.sum(0).clamp_min(1e-6), LOGIT_SCALE * rows.inputs[used, :EMBEDDING]
    votes = members.T @ (embeddings @ bank.texts.T + bank.priors - fit[used, None]).exp()
    for_name = (members * (embeddings @ names.T - fit[used, None]).sigmoid()).sum(0)
    return F.normalize(votes.square() @ bank.texts + (2 * for_name.square() + 1e-8)[:, None] * names, dim=1)


def _bank_negatives(rows: Rows, texts: Tensor, bank: Bank, count: int, seed: int) -> tuple[Tensor, Tensor, Tensor]:
    """Inputs that show something else: real ones, moved from the texts that they fit towards another of the bank.

    Also their `bank_fit`, and [count, K] whether each is unlike the class, since that text may be its synonym.
    """
    generator = torch.Generator().manual_seed(seed)
    sources, others = (
        torch.multinomial(chances.cpu(), count, replacement=True, generator=generator)
        for chances in (rows.shares, bank.priors.exp())
    )
    embeddings, extra = rows.inputs[sources].tensor_split([EMBEDDING], 1)
    meant = (LOGIT_SCALE * embeddings @ bank.texts.T + bank.priors).softmax(1) @ bank.texts
    embeddings = F.normalize(embeddings + _SWAP * (bank.texts[others] - meant), dim=1)
    fit = bank_fit(embeddings, *bank)
    return torch.cat([embeddings, extra], 1), fit, LOGIT_SCALE * embeddings @ texts.T - fit[:, None] < -1
