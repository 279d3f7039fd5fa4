"""PSFE_s: the BERT vectors of a part's <part, state, object> triples, weighted by their probabilities."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prtt.core.body import GROUP_STATES, PARTS
from prtt.nn.boxes import pick

BERT_WIDTH, SEMANTIC_WIDTH = 768, 3584
GROUP_OF_PART = [list(GROUP_STATES).index(part.group) for part in PARTS]
GROUP_PARTS = [[part for part, its in enumerate(GROUP_OF_PART) if its == group] for group in range(len(GROUP_STATES))]
PART_ORDER = [sum(GROUP_PARTS, []).index(part) for part in range(len(PARTS))]  # noqa: RUF017
"""Puts values that were computed group by group back in the order of the parts."""
_SHARES = [[(SEMANTIC_WIDTH + n) // len(states) for n in range(len(states))] for states in GROUP_STATES.values()]


def table_phrases(objects: Sequence[str]) -> list[str]:
    """The rows of the BERT table: part groups, their states, the object classes, and a word for no object."""
    states = (state.replace("_", " ") for states in GROUP_STATES.values() for state in states)
    return [*GROUP_STATES, *states, *objects, "nothing"]


class StateSemantics(nn.Module):
    """Each of a part's m triples is 2304 wide; pooling gives it an equal share of the 3584 semantic values."""

    words: Tensor
    pooled: Tensor

    def __init__(self, object_count: int, width: int) -> None:
        super().__init__()
        self.register_buffer("words", torch.zeros(len(table_phrases([])) + object_count, BERT_WIDTH))
        self.register_buffer("pooled", torch.zeros(object_count + 1, len(GROUP_STATES), SEMANTIC_WIDTH), False)
        self.projection = nn.Linear(SEMANTIC_WIDTH, width, bias=False)
        self.register_load_state_dict_post_hook(lambda module, _: module.set_words(module.words))
        self._frozen_table: Tensor | None = None

    def set_words(self, words: Tensor) -> None:
        """Take BERT's vectors for `table_phrases`."""
        self.words.copy_(words)
        groups, states, objects = self.words.split([len(GROUP_STATES), 76, len(self.pooled)])
        for group, vectors in enumerate(states.split([len(names) for names in GROUP_STATES.values()])):
            triples = torch.cat(torch.broadcast_tensors(groups[group], vectors[:, None], objects), -1)
            self.pooled[:, group] = torch.cat(list(map(F.adaptive_avg_pool1d, triples, _SHARES[group])), -1)
        self._frozen_table = None

    def features(self, probabilities: Tensor, object_classes: Tensor) -> Tensor:
        """The paper's features [..., 10, 3584], from state probabilities [..., 10, 31]."""
        owner = torch.stack([torch.repeat_interleave(torch.tensor(_SHARES[group])) for group in GROUP_OF_PART])
        owner = owner.to(probabilities.device).expand(*probabilities.shape[:-1], -1)
        return self.pooled[object_classes][..., GROUP_OF_PART, :] * probabilities.gather(-1, owner)

    def forward(self, probabilities: Tensor, object_classes: Tensor) -> Tensor:
        """`projection(features(...))`. All steps are linear, so the projection is applied to the table instead."""
        if self.training or torch.is_grad_enabled():
            self._frozen_table = None
            present, index = object_classes.unique(return_inverse=True)
            table = self._table(self.pooled[present])
        else:
            if self._frozen_table is None or self._frozen_table.device != probabilities.device:
                self._frozen_table = self._table(self.pooled)
            table, index = self._frozen_table, object_classes
        features = []
        for parts, rows in zip(GROUP_PARTS, table.split([len(s) for s in GROUP_STATES.values()], 1), strict=True):
            vectors = F.embedding(index, rows.flatten(1)).unflatten(-1, rows.shape[1:])
            features.append(pick(probabilities, -2, parts)[..., : rows.shape[1]] @ vectors)
        return pick(torch.cat(features, -2), -2, PART_ORDER)

    def _table(self, pooled: Tensor) -> Tensor:
        """The projected triple [objects, 76, width] of each state."""
        rows: list[Tensor] = []
        for group, shares in enumerate(_SHARES):
            rows += map(F.linear, pooled[:, group].split(shares, 1), self.projection.weight.split(shares, 1))
        return torch.stack(rows, 1)
