"""Fitting all the taught layers to the samples of some photos."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from prtt.core.phrases import noun
from prtt.core.taught import by_name
from prtt.core.vocabulary import Entry, Key, noun_caption
from prtt.model.network import Prtt
from prtt.model.settings import Settings
from prtt.model.taught import ObjectHead
from prtt.pretrained.siglip import EMBEDDING
from prtt.scoring.captions import Captions
from prtt.scoring.phrase_table import PhraseBank
from prtt.training.engine.schedule import Schedule
from prtt.training.finetune.classifiers import Bank, Prior, Rows, Start, fit_classifier, never_together, widened
from prtt.training.finetune.objects import train_objects
from prtt.training.finetune.samples import PairSamples, Samples

T = TypeVar("T", bound=tuple[Any, ...])
_UNSEEN = -3.0  # the starting logit of a verb with an object that no label gave it
_FROM_NETWORK, _BY_CLASS = 0.3, 1.0  # how far the weight of a verb's starting verb may move, and that of a class


class Teaching(Settings):
    actions: Prior = Prior(gain=0.6, embedding=4.5, network=0.01, bank_negatives=0.5)
    """For verbs without an object."""
    verbs: Prior = Prior(gain=0.15, embedding=2.0, network=0.03)
    """For those with one. Cross-validation may widen `embedding`."""
    nouns: Prior = Prior(gain=0.6, embedding=4.5, bank_negatives=0.5)
    schedule: Schedule = Schedule(epochs=20, learning_rate=3e-3, batch_size=16, weight_decay=0.1, clip=2)
    """For the head that finds new objects."""

    def teach(
        self,
        network: Prtt,
        photos: Sequence[Samples],
        photo_level: bool,
        captions: Captions,
        bank: PhraseBank,
        folder: Path,
    ) -> None:
        """From the start, whatever was taught before. The columns of the targets are `TaughtConfig.verbs`."""
        taught, config, seed = network.taught, network.config.taught, self.schedule.seed
        assert taught is not None and config is not None
        entries, verbs = by_name(config.labelled, network.config.objects), config.verbs
        pairs, phrases = _joined(photo.pairs for photo in photos), Bank(bank.texts, bank.priors)

        def names(verbs: Sequence[str], alone: bool) -> Tensor:
            said = ([x.caption or "" for k, x in entries.items() if (k[0], k[1] is None) == (v, alone)] for v in verbs)
            return F.normalize(torch.stack([captions.embed(its).mean(0) for its in said]), dim=1).to(bank.texts)

        if taught.actions is not None and (alone := pairs.slots < 0).any():
            inputs = pairs.inputs[alone, : taught.actions.weight.shape[1]].float()
            rows = Rows.single(inputs, pairs.targets[alone][:, [verbs.index(verb) for verb in config.bare]])
            rows = _by_photo(rows, pairs, photos) if photo_level else rows
            taught.actions.exclusive = never_together(rows.targets)
            start = _from_zero(rows, self.actions)
            fit_classifier(taught.actions, rows, names(config.bare, True), phrases, self.actions, start, seed)
        if taught.verbs is not None and (paired := pairs.slots >= 0).any():
            targets = pairs.targets[paired][:, [verbs.index(verb) for verb in config.transitive]]
            rows = Rows.single(pairs.inputs[paired].float(), targets)
            start = _from_network(network, rows, pairs.slots[paired], entries, self.verbs)
            texts, of_photo = names(config.transitive, False), torch.repeat_interleave(_counts(photos))[paired]
            prior = widened(taught.verbs, rows, of_photo, texts, phrases, self.verbs, start, seed)
            fit_classifier(taught.verbs, rows, texts, phrases, prior, start, seed)
        if taught.objects is not None and taught.nouns is not None and any(photo.people for photo in photos):
            rows = Rows.single(*_joined(photo.objects for photo in photos if photo.objects))
            nouns = captions.embed([noun_caption(noun(name)) for name in network.config.new_objects]).to(bank.nouns)
            rivals = Bank(bank.nouns, torch.zeros_like(bank.nouns[:, 0]))
            fit_classifier(taught.nouns, rows, nouns, rivals, self.nouns, _from_zero(rows, self.nouns), seed)
            torch.manual_seed(seed)
            fresh = ObjectHead(len(nouns)).named_parameters()
            taught.objects.load_state_dict(dict(fresh), strict=False)  # the basis stays
            people = _joined(photo.people for photo in photos if photo.people)
            train_objects(taught.objects, people, self.schedule, folder)
        taught.eval()


def _joined(records: Iterable[T]) -> T:
    first, *rest = records
    return type(first)(*map(torch.cat, zip(first, *rest, strict=True)))


def _counts(photos: Sequence[Samples]) -> Tensor:
    """Each photo's number of pairs."""
    return photos[0].pairs.slots.new_tensor([len(photo.pairs.slots) for photo in photos])


def _by_photo(rows: Rows, pairs: PairSamples, photos: Sequence[Samples]) -> Rows:
    counts = _counts(photos)
    counts = counts[counts > 0]
    return Rows(rows.inputs, torch.repeat_interleave(counts), pairs.weights, rows.targets[counts.cumsum(0) - 1])


def _from_zero(rows: Rows, prior: Prior) -> Start:
    extra = rows.inputs[:, EMBEDDING:]
    deviation = (extra - extra.mean(0)).square().mean(0).sqrt().clamp_min(0.3)
    deviations = (prior.network / deviation).repeat(rows.targets.shape[1], 1)
    return Start(torch.zeros_like(deviations), deviations)


def _from_network(network: Prtt, rows: Rows, slots: Tensor, entries: dict[Key, Entry], prior: Prior) -> Start:
    """A verb starts as the network's verb that its labels agree with most, and rather as one of its own name."""
    config, known = network.config.taught, network.config.verbs
    assert config is not None
    start, nouns = _from_zero(rows, prior), [noun(name) for name in config.objects]
    chances = rows.inputs[:, EMBEDDING : EMBEDDING + len(known)].sigmoid()
    for row, verb in enumerate(config.transitive):
        seen = slots.new_tensor([(verb, name) in entries for name in nouns]).bool()
        named = {source for key, entry in entries.items() if key[0] == verb for source in entry.sources}
        errors = (chances[seen[slots]] - rows.targets[seen[slots], row, None]).square().sum(0) + 1
        column = (errors * errors.new_tensor([0.8 if each in named else 1.0 for each in known])).argmin()
        start.weights[row, column], start.deviations[row, column] = 1.0, _FROM_NETWORK
        start.weights[row, -len(nouns) :], start.deviations[row, -len(nouns) :] = _UNSEEN * ~seen, _BY_CLASS
    return start
