"""A vocabulary as tensors: each entry's verb, object, caption, and the network's verbs behind it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from prtt.core.classes import PERSON, VCOCO_VERBS
from prtt.core.phrases import SURROUNDINGS, articles, noun, phrases
from prtt.core.vocabulary import NEVER, Key, Vocabulary, noun_caption
from prtt.core.wording import caption
from prtt.model.classes import NAME_WIDTH, Classes
from prtt.model.network import Prtt
from prtt.scoring.captions import Captions
from prtt.scoring.phrase_probes import PhraseProbes


def key_mask(objects: Iterable[str | None], verbs: Iterable[str], keys: Iterable[Key]) -> Tensor:
    """[objects, verbs]: true at `keys`."""
    chosen, columns = set(keys), list(verbs)
    return torch.tensor([[(verb, name) in chosen for verb in columns] for name in objects])


class PhraseBank(nn.Module):
    """The N phrases of daily life and the M nouns, with which every caption and every object's name competes."""

    texts: Tensor  # [N, 768]
    priors: Tensor  # [N]: the log of how usual each is, up to a constant
    objects: Tensor  # [N]: each one's row of `nouns`, or M for none
    actions: Tensor  # [N]: the number of its first word
    nouns: Tensor  # [M, 768]
    mean: Tensor

    def __init__(self, captions: Captions) -> None:
        super().__init__()
        said = [caption(each.words, each.object) for each in phrases()]
        self.rows = {text: row for row, text in enumerate(said)}
        self.noun_rows: dict[str | None, int] = {name: row for row, name in enumerate(articles())}
        self.noun_rows[None] = len(articles()) + len(SURROUNDINGS)
        self.action_rows = {word: row for row, word in enumerate(dict.fromkeys(map(_action, said)))}
        self.register_buffer("texts", captions.embed(said))
        self.register_buffer("priors", -torch.tensor([float(each.rarity) for each in phrases()]))
        self.register_buffer("objects", torch.tensor([self.noun_rows[each.object] for each in phrases()]))
        self.register_buffer("actions", torch.tensor([self.action_rows[_action(text)] for text in said]))
        self.register_buffer("nouns", captions.embed([*map(noun_caption, articles()), *SURROUNDINGS]))
        self.register_buffer("mean", self.texts.mean(0))


def _action(text: str) -> str:
    return text.split()[2]  # after "a person"


class PhraseTable(nn.Module):
    """E entries. Classes are numbered as `Classes` says: the network's own, "no object", then the other nouns."""

    verb_of: Tensor  # [E]
    class_of: Tensor  # [E]
    slots: Tensor  # [classes, W]: each class's entries, padded with -1
    sources: Tensor  # [E, K]: the network's verbs behind each
    shares: Tensor  # the same shape: their weights, which sum to 1, or to 0 for a verb that the network lacks
    of_vcoco: Tensor  # [E]: whether one of those is V-COCO's
    background: Tensor  # [E]: see `Vocabulary.in_background`
    class_rows: Tensor
    class_names: Tensor
    # The rest is there if a bank is. An entry or a noun that the bank lacks has a row past the bank's.
    extra_texts: Tensor
    text_rows: Tensor  # [E]: into the bank's texts, then `extra_texts`
    text_norms: Tensor  # [E]: each text's distance from the bank's mean
    priors: Tensor  # [E]
    action_rows: Tensor  # [E]
    worn: Tensor  # [E]
    locate_from: Tensor  # [E]: log odds
    nouns: Tensor  # [classes, 768]
    noun_rows: Tensor  # [classes]

    def __init__(
        self,
        network: Prtt,
        vocabulary: Vocabulary,
        others: Sequence[str] = (),
        bank: PhraseBank | None = None,
        captions: Captions | None = None,
        probes: Mapping[str, Tensor] | None = None,
    ) -> None:
        """`others` are the classes of a detector's boxes, which need a number even if no entry has them."""
        super().__init__()
        config, columns = network.config, {verb: column for column, verb in enumerate(network.config.verbs)}
        entries = {
            key: entry._replace(sources=tuple(verb for verb in entry.sources if verb in columns))
            for key, entry in vocabulary.entries.items()
        }
        entries = {
            key: entry for key, entry in entries.items() if entry.sources or (bank is not None and entry.caption)
        }
        self.vocabulary, self.bank = replace(vocabulary, entries=entries), bank
        self.probes = PhraseProbes(probes or {}, self.vocabulary)
        self.verbs, self.no_object = self.vocabulary.verbs, len(config.objects)
        used = dict.fromkeys([*config.objects, None, *(name for _, name in (*entries, *vocabulary.taught))])
        self.objects = tuple(dict.fromkeys([*used, *others]))
        self.reportable = [name if name in used else None for name in self.objects]
        self._numbers = {noun(name): number for number, name in enumerate(self.objects) if name is not None}

        verb_numbers, class_numbers = (
            {name: n for n, name in enumerate(names)} for names in (self.verbs, self.objects)
        )
        by_class: list[list[int]] = [[] for _ in self.objects]
        for row, (_, name) in enumerate(entries):
            by_class[class_numbers[name]].append(row)
        sources = _padded([[columns[verb] for verb in entry.sources] for entry in entries.values()])
        self.register_buffer("verb_of", torch.tensor([verb_numbers[verb] for verb, _ in entries]))
        self.register_buffer("class_of", torch.tensor([class_numbers[name] for _, name in entries]))
        self.register_buffer("slots", _padded(by_class))
        self.register_buffer("sources", sources.clamp_min(0))
        self.register_buffer("shares", (sources >= 0) / (sources >= 0).sum(1, keepdim=True).clamp_min(1))
        self.register_buffer(
            "of_vcoco", torch.tensor([not set(VCOCO_VERBS).isdisjoint(x.sources) for x in entries.values()])
        )
        self.register_buffer("background", torch.tensor([float(vocabulary.in_background(*key)) for key in entries]))
        self.register_buffer("class_rows", torch.arange(len(self.objects)).clamp_max(self.no_object + 1))
        self.register_buffer("class_names", torch.zeros(len(self.objects), NAME_WIDTH))
        if captions is not None and (bank is not None or network.names is not None):
            self._embed_nouns(network, captions)
        if captions is not None and bank is not None:
            self._embed_entries(bank, captions)

    def _embed_nouns(self, network: Prtt, captions: Captions) -> None:
        nouns = captions.embed([noun_caption(PERSON if name is None else noun(name)) for name in self.objects])
        self.register_buffer("nouns", nouns)
        if network.names is not None:
            self.class_names = network.names(nouns.to(network.names.mean.device)).cpu()
            self.class_names[self.no_object] = 0

    def _embed_entries(self, bank: PhraseBank, captions: Captions) -> None:
        entries = self.vocabulary.entries
        said = [entry.caption or "" for entry in entries.values()]
        extra = [text for text in dict.fromkeys(said) if text not in bank.rows]
        rows = bank.rows | {text: len(bank.texts) + row for row, text in enumerate(extra)}
        floors = [NEVER if name in (None, PERSON) else entry.locate_from for (_, name), entry in entries.items()]
        past = len(bank.nouns) + 1
        self.register_buffer("extra_texts", captions.embed(extra))
        self.register_buffer("text_rows", torch.tensor([rows[text] for text in said], dtype=torch.long))
        norms = [(texts.cpu() - bank.mean.cpu()).norm(dim=1) for texts in (bank.texts, self.extra_texts)]
        self.register_buffer("text_norms", torch.cat(norms)[self.text_rows])
        self.register_buffer("priors", -torch.tensor([float(entry.rarity) for entry in entries.values()]))
        self.register_buffer(
            "action_rows", torch.tensor([bank.action_rows.get(_action(text), len(bank.action_rows)) for text in said])
        )
        self.register_buffer("worn", self.action_rows == bank.action_rows["wearing"])
        self.register_buffer("locate_from", torch.tensor(floors).log())
        self.register_buffer("noun_rows", torch.tensor([bank.noun_rows.get(name, past) for name in self.objects]))

    @property
    def classes(self) -> Classes:
        return Classes(self.class_rows, self.class_names)

    def number_of(self, name: str) -> int:
        return self._numbers[noun(name)]

    def network_scores(self, scores: Tensor, rows: Tensor, entries: Tensor) -> Tensor:
        """For N cells, each a row of `scores` [Q, the network's verbs] and an entry. Zero where it has no source."""
        return (scores[rows[:, None], self.sources[entries]] * self.shares[entries]).sum(-1)


def _padded(rows: Sequence[Sequence[int]]) -> Tensor:
    width = max([1, *map(len, rows)])
    return torch.tensor([[*row, *[-1] * (width - len(row))] for row in rows]).reshape(-1, width)
