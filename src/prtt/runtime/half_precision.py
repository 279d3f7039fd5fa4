"""DETR and SigLIP as a GPU runs them best: in 16 bits, channels last, with batch norms folded away."""

from copy import deepcopy
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from prtt.model.encoder import FrozenNorm


class HalfPrecision(nn.Module):
    """A copy of `network` for inference. Its outputs are in 32 bits."""

    def __init__(self, network: nn.Module, cudnn: bool = False) -> None:
        """With `cudnn`, each convolution of the ResNet's blocks adds and rectifies in the same kernel."""
        from torchvision.models.resnet import Bottleneck

        super().__init__()
        self.network = deepcopy(network).eval().requires_grad_(False)
        _fold_batch_norms(self.network)  # first, since a variance can be too small or too large for 16 bits
        for name, module in list(self.network.named_modules()):
            if cudnn and isinstance(module, Bottleneck):
                self.network.set_submodule(name, _FusedBlock(module))
        self.network.to(dtype=torch.float16, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        halves = (x.half() if x.is_floating_point() else x for x in inputs)
        ordered = (x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x for x in halves)
        return tuple(x.float() for x in self.network(*ordered))


class _FusedBlock(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        self.first, self.second, self.last = block.conv1, block.conv2, block.conv3
        self.shortcut = block.downsample or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        inner = x
        for layer in (self.first, self.second):
            inner = torch.cudnn_convolution_relu(inner, layer.weight, *_settings(layer))
        return torch.cudnn_convolution_add_relu(inner, self.last.weight, self.shortcut(x), 1, *_settings(self.last))


def _settings(layer: nn.Conv2d) -> tuple[Any, ...]:
    return layer.bias, layer.stride, layer.padding, layer.dilation, layer.groups


def _fold_batch_norms(network: nn.Module) -> None:
    """In a ResNet, each norm is declared right after the convolution that it follows."""
    for parent in list(network.modules()):
        for (_, layer), (name, norm) in pairwise(list(parent.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(norm, FrozenNorm):
                layer.weight, layer.bias = fuse_conv_bn_weights(
                    layer.weight, layer.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
                )
                parent.set_submodule(name, nn.Identity())
