"""The one step that turns evidence into a probability: logistic regression, with weights for each kind of statement.

It runs twice. The first pass weighs a statement's own evidence, and the second the better statements that rival it.
The box check is a third regression of the same form, whose kinds are the object classes.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from prtt.model.detr import substate

PASSES = ("own", "rivals", "box")


class Calibrator(nn.Module):
    """`weights` are by "pass.evidence", each [kinds]. Evidence without a weight does not count."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.names = {name: tuple(substate(dict(weights), f"{name}.")) for name in PASSES}
        self.names = {name: keys for name, keys in self.names.items() if keys}
        for name, keys in self.names.items():
            self.register_buffer(name, torch.stack([weights[f"{name}.{key}"].float() for key in keys], 1))

    def forward(self, name: str, kinds: Tensor, evidence: Mapping[str, Tensor]) -> Tensor:
        """The logits [N] of one pass."""
        return (self.get_buffer(name)[kinds] * as_matrix(evidence, self.names[name])).sum(1)


def as_matrix(evidence: Mapping[str, Tensor], names: tuple[str, ...]) -> Tensor:
    """[N, names], where the name "bias" stands for ones."""
    ones = torch.ones_like(next(iter(evidence.values())))
    return torch.stack([ones if name == "bias" else evidence[name] for name in names], 1)
