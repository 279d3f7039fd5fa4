"""What labels taught about the common phrases of `everyday`: a linear probe for each, which corrects its odds.

A caption cannot tell SigLIP that skiers do not also snowboard, or how walking differs from standing. A probe can.
"""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prtt.core.vocabulary import Vocabulary
from prtt.pretrained.siglip import EMBEDDING

INPUTS = 2 * EMBEDDING


class PhraseProbes(nn.Module):
    """`stored` has a row [1, INPUTS + 1] of weights and a bias for each caption."""

    weights: Tensor
    biases: Tensor
    rows: Tensor  # [entries]: the first row is zero

    def __init__(self, stored: Mapping[str, Tensor], vocabulary: Vocabulary) -> None:
        super().__init__()
        stored = stored if vocabulary.unprompted else {}  # no other uses them
        rows = {text: row for row, text in enumerate(stored, 1)}
        table = torch.cat([torch.zeros(1, INPUTS + 1), *stored.values()])
        self.register_buffer("weights", table[:, :-1].contiguous())
        self.register_buffer("biases", table[:, -1].contiguous())
        numbers = [rows.get(entry.caption or "", 0) for entry in vocabulary.entries.values()]
        self.register_buffer("rows", torch.tensor(numbers, dtype=torch.long))

    def forward(self, embeddings: Tensor, rows: Tensor, entries: Tensor) -> Tensor:
        """Log odds for N cells. `embeddings` [Q, INPUTS] are SigLIP's of each pair's person, then of the pair."""
        return F.linear(embeddings, self.weights, self.biases)[rows, self.rows[entries]]
