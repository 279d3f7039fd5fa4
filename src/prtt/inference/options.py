"""A call's options, checked and turned into a pipeline and the filters that follow it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from typing import TypedDict

import torch
from torch import Tensor

from prtt.core import vocabulary as vocabularies
from prtt.core.errors import PrttError
from prtt.core.text import comma_separated
from prtt.core.wording import words
from prtt.inference.outputs import PairOutputs
from prtt.inference.pipeline import Pipeline
from prtt.model.folder import Model
from prtt.runtime.backbones import Backbones
from prtt.scoring.caption_evidence import CaptionEvidence
from prtt.scoring.captions import Captions
from prtt.scoring.verb_table import VerbTable, vocabulary_names, vocabulary_of


class Options(TypedDict, total=False):
    vocabulary: str | None
    verbs: Sequence[str] | None
    threshold: float | None
    top_k: int
    only_verbs: Sequence[str] | None
    only_objects: Sequence[str] | None
    attention: bool


@dataclass
class Question:
    pipeline: Pipeline
    thresholds: Tensor  # [verbs]
    wanted: Tensor  # [objects + 1, verbs]
    top_k: int
    attention: bool

    def narrow(self, findings: PairOutputs) -> PairOutputs:
        scores = findings.scores * self.wanted[findings.object_classes]
        # A verb stands in for another only if it is shown, and sure enough to be shown by default.
        sure = scores >= self.thresholds.clamp_min(self.pipeline.config.scoring.threshold)
        scores = self.pipeline.table.concise(scores, sure, findings.object_classes, findings.object_boxes)
        return findings._replace(scores=scores * (scores >= self.thresholds))


class Questions:
    def __init__(self, model: Model, frozen: Backbones) -> None:
        self._network, self._frozen, self._config = model.network, frozen, model.network.config
        self._captions = Captions(self._config.frozen.siglip, model.captions, frozen.device)
        self.pipeline = lru_cache(maxsize=8)(self._pipeline)

    def ask(
        self,
        *,
        vocabulary: str | None = None,
        verbs: Sequence[str] | None = None,
        threshold: float | None = None,
        top_k: int = 100,
        only_verbs: Sequence[str] | None = None,
        only_objects: Sequence[str] | None = None,
        attention: bool = False,
    ) -> Question:
        if vocabulary is not None and verbs is not None:
            raise PrttError("give a vocabulary or your own verbs, not both")
        if threshold is not None and not 0 <= threshold <= 1:
            raise PrttError(f"the threshold must be from 0 to 1, not {threshold}")
        if top_k < 1:
            raise PrttError(f"top_k must be at least 1, not {top_k}")
        pipeline = self.pipeline(vocabulary, None if verbs is None else _listed(verbs))
        table, scoring = pipeline.table, self._config.scoring
        own = scoring.verb_thresholds if threshold is None and verbs is None else {}
        thresholds = [own.get(verb, scoring.threshold if threshold is None else threshold) for verb in table.verbs]
        columns = _chosen("verb", only_verbs, table.verbs, lambda verb: (words(verb, "it"), words(verb, None)))
        rows = _chosen("object", only_objects, table.objects, lambda name: ())
        device = self._frozen.device
        wanted = torch.tensor(rows)[:, None] & torch.tensor(columns)
        return Question(pipeline, torch.tensor(thresholds, device=device), wanted.to(device), top_k, attention)

    def _pipeline(self, name: str | None, verbs: tuple[str, ...] | None) -> Pipeline:
        config = self._config
        gains = {} if config.appearance is None else config.appearance.captions
        if verbs is None:
            vocabulary = vocabulary_of(config, name)
        elif "typed" in gains:
            known = [vocabulary_of(config, name) for name in vocabulary_names(config)]
            vocabulary = vocabularies.typed(verbs, config.objects, known)
        else:
            raise PrttError("this model takes no typed verbs: use its own vocabulary, or the shipped model")
        table = VerbTable(config, vocabulary)
        evidence = CaptionEvidence(table, self._captions, gains[vocabulary.name]) if vocabulary.name in gains else None
        return Pipeline(self._network, self._frozen, table, evidence).to(self._frozen.device).eval()


def _listed(names: Sequence[str]) -> tuple[str, ...]:
    """A lone string is a list with commas, as on the command line, not a list of letters."""
    return tuple(comma_separated([names]) if isinstance(names, str) else map(str.strip, names))


def _plain(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())


def _chosen(
    kind: str, asked: Sequence[str] | None, names: Sequence[str | None], aliases: Callable[[str], Sequence[str]]
) -> list[bool]:
    if asked is None:
        return [True] * len(names)
    spellings = [set() if name is None else set(map(_plain, [name, *aliases(name)])) for name in names]
    everything = sorted(set().union(*spellings))
    for name in _listed(asked):
        if _plain(name) not in everything:
            close = get_close_matches(_plain(name), everything, 3, 0.5) or everything[:3]
            raise PrttError(f"this vocabulary has no {kind} {name!r}; the nearest are {', '.join(close)}")
    return [not known.isdisjoint(map(_plain, _listed(asked))) for known in spellings]
