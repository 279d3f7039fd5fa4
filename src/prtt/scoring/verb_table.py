"""A vocabulary as tensors: from the network's verbs to the verbs that are reported."""

from collections.abc import Iterable
from dataclasses import replace

import torch
from torch import Tensor, nn

from prtt.core import vocabulary as vocabularies
from prtt.core.errors import PrttError
from prtt.core.vocabulary import Key, Vocabulary
from prtt.model.config import ModelConfig, OwnVocabulary
from prtt.nn.boxes import iou

_UNKNOWN_VERB_SHARE = 0.05
_SAME_OBJECT = 0.6
_ASIDE_SHARE = 0.2  # below the default threshold, yet there for whoever lowers it


def vocabulary_names(config: ModelConfig) -> tuple[str, ...]:
    return ("own",) if isinstance(config.vocabularies, OwnVocabulary) else config.vocabularies


def vocabulary_of(config: ModelConfig, name: str | None = None) -> Vocabulary:
    names = vocabulary_names(config)
    if name is not None and name not in names:
        raise PrttError(f"this model has no vocabulary {name!r}: choose from {', '.join(names)}")
    if isinstance(config.vocabularies, OwnVocabulary):
        return vocabularies.own(**dict(config.vocabularies))
    built_in, known = vocabularies.BUILT_IN[name or names[0]](), set(config.verbs)
    return replace(built_in, entries={key: verbs for key, verbs in built_in.entries.items() if known.issuperset(verbs)})


def key_mask(objects: Iterable[str], verbs: Iterable[str], keys: Iterable[Key]) -> Tensor:
    """[objects + 1, verbs]: true at `keys`. The last row is "no object"."""
    chosen, columns = set(keys), list(verbs)
    return torch.tensor([[(verb, name) in chosen for verb in columns] for name in [*objects, None]])


class VerbTable(nn.Module):
    allowed: Tensor  # [objects + 1, verbs]
    sources: Tensor  # [objects + 1, verbs, K]: the network's verbs behind each
    shares: Tensor  # the same shape: their weights, which sum to 1, or to 0 for a verb that the network lacks
    unknown: Tensor  # [objects + 1, verbs]: true for the latter
    reported: Tensor  # [verbs]
    says: Tensor  # [verbs, verbs]: 1 where the row's verb makes the column's redundant
    groups: Tensor  # [groups, verbs]: true for verbs that exclude each other
    personal: Tensor  # [objects + 1]

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary, self.verbs, self.objects = vocabulary, vocabulary.verbs, (*config.objects, None)
        columns = {verb: column for column, verb in enumerate(config.verbs)}
        depth = max(map(len, vocabulary.entries.values()))
        cells = [[vocabulary.entries.get((verb, name), ()) for verb in self.verbs] for name in self.objects]
        sources = [[[columns[verb] for verb in cell] + [-1] * (depth - len(cell)) for cell in row] for row in cells]
        used = (torch.tensor(sources) >= 0).float()
        self.register_buffer("allowed", key_mask(config.objects, self.verbs, vocabulary.entries))
        self.register_buffer("sources", torch.tensor(sources).clamp_min(0))
        self.register_buffer("shares", used / used.sum(-1, keepdim=True).clamp_min(1))
        self.register_buffer("unknown", self.allowed & (used.sum(-1) == 0))
        self.register_buffer("reported", torch.tensor([verb not in vocabulary.rivals for verb in self.verbs]))
        says = [[verb in vocabulary.said_by.get(other, ()) for other in self.verbs] for verb in self.verbs]
        self.register_buffer("says", torch.tensor(says).float())
        groups = [[verb in group for verb in self.verbs] for group in vocabulary.exclusive or [()]]
        self.register_buffer("groups", torch.tensor(groups))
        self.register_buffer("personal", torch.tensor([name in vocabulary.personal for name in self.objects]))

    def forward(self, scores: Tensor, object_classes: Tensor) -> Tensor:
        """Scores [B, Q, verbs], zero where the verb does not go with the object, from the network's scores."""
        sources = self.sources[object_classes]
        known = (scores.gather(-1, sources.flatten(2)).reshape(sources.shape) * self.shares[object_classes]).sum(-1)
        # Geometry can only say that the pair does something. Whether it is a typed verb is for SigLIP to say.
        return known + self.unknown[object_classes] * _UNKNOWN_VERB_SHARE * known.amax(-1, keepdim=True)

    def concise(self, scores: Tensor, sure: Tensor, object_classes: Tensor, object_boxes: Tensor) -> Tensor:
        """`scores` [B, Q, verbs] without those that add nothing to, or contradict, the ones `sure` to be shown."""
        best = ((scores * sure)[:, :, None] * self.groups).amax(-1, keepdim=True)
        beaten = (best * self.groups).amax(-2) > scores
        if self.vocabulary.personal:
            shared = iou(object_boxes[:, :, None], object_boxes[:, None]) > _SAME_OBJECT
            shared = shared & self.personal[object_classes][:, None] & self.personal[object_classes][..., None]
            beaten = beaten | ((shared[..., None] * (scores * sure)[:, None]).amax(2) > scores)
        scores = scores * ~(beaten | ((sure & ~beaten).float() @ self.says > 0))
        if not self.vocabulary.objects_first:
            return scores
        alone = (object_classes == len(self.objects) - 1)[..., None]
        aside = alone & (sure & ~alone).flatten(1).any(1)[:, None, None]
        return torch.where(aside, _ASIDE_SHARE * scores, scores)
