"""DETR and SigLIP as a GPU runs them best: in 16 bits, channels last, with batch norms folded away."""

from copy import deepcopy
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from prtt.model.encoder import FrozenNorm


class HalfPrecision(nn.Module):
    """A copy of `network` for inference. Its outputs are in 32 bits."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = deepcopy(network).eval().requires_grad_(False)
        _fold_batch_norms(self.network)  # first, since a variance can be too small or too large for 16 bits
        self.network.to(dtype=torch.float16, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, pixels: Tensor, *others: Tensor) -> tuple[Tensor, ...]:
        return tuple(x.float() for x in self.network(pixels.contiguous(memory_format=torch.channels_last), *others))


def _fold_batch_norms(network: nn.Module) -> None:
    """In a ResNet, each norm is declared right after the convolution that it follows."""
    for parent in list(network.modules()):
        for (_, layer), (name, norm) in pairwise(list(parent.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(norm, FrozenNorm):
                layer.weight, layer.bias = fuse_conv_bn_weights(
                    layer.weight, layer.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
                )
                parent.set_submodule(name, nn.Identity())
