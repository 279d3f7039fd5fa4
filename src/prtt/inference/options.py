"""A call's options, checked and turned into a pipeline and the filters that follow it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, lru_cache
from typing import TypedDict

import torch
from torch import Tensor

from prtt.core import vocabulary as vocabularies
from prtt.core.errors import PrttError
from prtt.core.phrases import articles, noun, plain
from prtt.core.taught import OWN, WITH_EVERYDAY, with_taught
from prtt.core.text import comma_separated
from prtt.core.vocabulary import Vocabulary
from prtt.core.wording import spellings
from prtt.inference.outputs import PairOutputs
from prtt.inference.pipeline import Pipeline
from prtt.inference.taught import TaughtPipeline
from prtt.model.config import ModelConfig, OwnVocabulary
from prtt.model.folder import Model
from prtt.runtime.backbones import Backbones
from prtt.scoring.calibrator import Calibrator
from prtt.scoring.captions import Captions
from prtt.scoring.phrase_table import PhraseBank, PhraseTable


class Options(TypedDict, total=False):
    vocabulary: str | None
    verbs: Sequence[str] | None
    objects: Sequence[str] | None
    threshold: float | None
    top_k: int
    only_verbs: Sequence[str] | None
    only_objects: Sequence[str] | None
    attention: bool


@dataclass
class Request:
    pipeline: Pipeline
    thresholds: Tensor  # [verbs]: infinite for a verb that is filtered out
    objects: Tensor  # [classes]: false for one that is
    top_k: int
    attention: bool

    def filtered(self, outputs: PairOutputs) -> PairOutputs:
        wanted = (outputs.scores >= self.thresholds) & self.objects[outputs.object_classes, None]
        return outputs._replace(scores=outputs.scores * wanted)


def vocabulary_names(config: ModelConfig) -> tuple[str, ...]:
    if isinstance(config.vocabularies, OwnVocabulary):
        return (OWN,)
    return config.vocabularies if config.taught is None else (OWN, WITH_EVERYDAY, *config.vocabularies)


def vocabulary_of(config: ModelConfig, name: str | None = None) -> Vocabulary:
    names = vocabulary_names(config)
    if name is not None and name not in names:
        raise PrttError(f"this model has no vocabulary {name!r}: choose from {', '.join(names)}")
    if isinstance(config.vocabularies, OwnVocabulary):
        return vocabularies.own(**dict(config.vocabularies))
    # `Requests` adds to `everyday` what fine-tuning taught.
    return vocabularies.BUILT_IN.get(name or names[0], vocabularies.everyday)()


class Requests:
    """Makes the requests of one model, and keeps the pipelines of the latest."""

    def __init__(self, model: Model, backbones: Backbones) -> None:
        self._model, self._backbones, self._config = model, backbones, model.network.config
        self._captions = Captions(self._config.frozen.siglip, model.captions, backbones.device)
        self._known = {noun(name) for name in self._config.objects}
        self.pipeline = lru_cache(maxsize=16)(self._pipeline)

    def make(
        self,
        names: Sequence[str] = (),
        /,
        *,
        vocabulary: str | None = None,
        verbs: Sequence[str] | None = None,
        objects: Sequence[str] | None = None,
        threshold: float | None = None,
        top_k: int = 100,
        only_verbs: Sequence[str] | None = None,
        only_objects: Sequence[str] | None = None,
        attention: bool = False,
    ) -> Request:
        """`names` are the classes of a photo's boxes, if another detector made them."""
        if vocabulary is not None and verbs is not None:
            raise PrttError("give a vocabulary or your own verbs, not both")
        if threshold is not None and not 0 <= threshold <= 1:
            raise PrttError(f"the threshold must be from 0 to 1, not {threshold}")
        if top_k < 1:
            raise PrttError(f"top_k must be at least 1, not {top_k}")
        others = tuple(sorted({noun(name) for name in names} - self._known - set(articles())))
        pipeline = self.pipeline(vocabulary, _typed(verbs), _typed(objects), others)
        table, scoring, device = pipeline.table, self._config.scoring, self._backbones.device
        own = self._own_thresholds(table.vocabulary) if threshold is None else {}
        thresholds = [own.get(verb, scoring.threshold if threshold is None else threshold) for verb in table.verbs]
        columns = _chosen("verb", only_verbs, table.verbs, spellings)
        rows = _chosen("object", only_objects, table.reportable, lambda name: (name,), noun, lenient=bool(names))
        least = torch.tensor(thresholds, dtype=torch.float32).masked_fill(~torch.tensor(columns), torch.inf)
        return Request(pipeline, least.to(device), torch.tensor(rows, device=device), top_k, attention)

    @cached_property
    def _bank(self) -> PhraseBank:
        return PhraseBank(self._captions)

    def verb_thresholds(
        self, vocabulary: str | None, verbs: Sequence[str] | None, objects: Sequence[str] | None
    ) -> dict[str, float]:
        if not self._config.scoring.verb_thresholds:
            return {}
        return self._own_thresholds(self._vocabulary(vocabulary, _typed(verbs), _typed(objects), ()))

    def _own_thresholds(self, vocabulary: Vocabulary) -> dict[str, float]:
        chosen = self._config.scoring.verb_thresholds
        if self._config.taught is None:
            return {} if vocabulary.name == "typed" else chosen
        # They were chosen for the taught verbs alone.
        return {verb: chosen[x.sources[0]] for (verb, _), x in vocabulary.taught.items() if x.sources[0] in chosen}

    def _vocabulary(
        self, name: str | None, verbs: tuple[str, ...] | None, objects: tuple[str, ...] | None, others: tuple[str, ...]
    ) -> Vocabulary:
        model, taught = self._model, self._config.taught
        if (verbs, objects) != (None, None) and not model.calibrator:
            raise PrttError("this model takes no typed verbs or objects: use its own vocabulary, or the shipped model")
        if verbs is not None:
            vocabulary = vocabularies.typed(verbs, objects, others)
        elif objects is not None:
            vocabulary = vocabularies.about(vocabulary_of(self._config, name), objects)
        else:
            vocabulary = vocabulary_of(self._config, name)
            vocabulary = vocabularies.with_nouns(vocabulary, others) if vocabulary.name == "everyday" else vocabulary
        if taught is not None and name in (None, OWN, WITH_EVERYDAY):
            alone, detected = verbs is None and name != WITH_EVERYDAY, self._config.objects
            vocabulary = with_taught(
                vocabulary, taught.labelled, taught.trained, detected, alone=alone, verbs=verbs, objects=objects
            )
        return vocabulary

    def _pipeline(
        self, name: str | None, verbs: tuple[str, ...] | None, objects: tuple[str, ...] | None, others: tuple[str, ...]
    ) -> Pipeline:
        model, vocabulary = self._model, self._vocabulary(name, verbs, objects, others)
        calibrated = bool(model.calibrator) and not (
            verbs is None and isinstance(self._config.vocabularies, OwnVocabulary)
        )
        # Every noun of the phrases has a number, so that a detector's usual classes need no table of their own.
        nouns = [
            *(each for each in articles() if each not in self._known),
            *map(noun, self._config.new_objects),
            *others,
        ]
        bank = self._bank if calibrated else None
        table = PhraseTable(model.network, vocabulary, nouns, bank, self._captions, model.phrase_probes)
        calibrator = Calibrator(model.calibrator) if calibrated else None
        kind = TaughtPipeline if vocabulary.taught else Pipeline
        return kind(model.network, self._backbones, table, calibrator).to(self._backbones.device).eval()


def _typed(names: Sequence[str] | None) -> tuple[str, ...] | None:
    return None if names is None else _listed(names)


def _listed(names: Sequence[str]) -> tuple[str, ...]:
    """A lone string is a list with commas, as on the command line, not a list of letters."""
    return tuple(comma_separated([names]) if isinstance(names, str) else map(str.strip, names))


def _chosen(
    kind: str,
    asked: Sequence[str] | None,
    names: Sequence[str | None],
    aliases: Callable[[str], Sequence[str]],
    spelled: Callable[[str], str] = plain,
    lenient: bool = False,
) -> list[bool]:
    """With `lenient`, an unknown name is no mistake: another photo's boxes may have it."""
    if asked is None:
        return [True] * len(names)
    ways = [set() if name is None else set(map(spelled, aliases(name))) for name in names]
    everything, wanted = sorted(set().union(*ways)), set(map(spelled, _listed(asked)))
    for name in () if lenient else _listed(asked):
        if spelled(name) not in everything:
            close = get_close_matches(plain(name), everything, 3, 0.5) or everything[:3]
            raise PrttError(f"this vocabulary has no {kind} {name!r}; the nearest are {', '.join(close)}")
    return [not known.isdisjoint(wanted) for known in ways]
