"""An object class is the embedding of its name, plus a learned row if training saw the class."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prtt.nn.layers import zero_linear
from prtt.pretrained.siglip import EMBEDDING

NAME_WIDTH = 64


class Classes(NamedTuple):
    """The C classes that a batch's numbers stand for: the network's own, then "no object", then any others."""

    rows: Tensor  # [C]: each class's learned row. One past "no object" stands for none.
    names: Tensor  # [C, 64]: from `NameEncoder`


class NameEncoder(nn.Module):
    """SigLIP's embedding of a noun, in the main directions in which nouns differ. All 768 would be learned by heart."""

    mean: Tensor
    basis: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(EMBEDDING))
        self.register_buffer("basis", torch.zeros(EMBEDDING, NAME_WIDTH))

    def fit(self, nouns: Tensor) -> None:
        self.mean.copy_(nouns.mean(0))
        self.basis.copy_(torch.linalg.svd(nouns - self.mean, full_matrices=False).Vh[:NAME_WIDTH].T)

    def forward(self, nouns: Tensor) -> Tensor:
        return 4 * F.normalize((nouns - self.mean) @ self.basis, dim=-1)


class ClassEmbedding(nn.Module):
    def __init__(self, known: int, width: int, by_name: bool, deviation: float = 0.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(known + 1, width) * deviation)
        self.by_name = zero_linear(NAME_WIDTH, width) if by_name else None

    def forward(self, numbers: Tensor, classes: Classes | None = None) -> Tensor:
        """[..., width] for class numbers [...]. A class without a row takes the average object's."""
        if classes is None:
            return F.embedding(numbers, self.weight)
        table = torch.cat([self.weight, self.weight[:-1].mean(0, keepdim=True)])
        if self.by_name is None:
            return F.embedding(classes.rows[numbers], table)
        return F.embedding(classes.rows[numbers], table) + self.by_name(classes.names[numbers])
