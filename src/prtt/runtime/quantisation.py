"""INT8 for the frozen networks: measure their activations, then mark where a runtime may round."""

import re
from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prtt.nn.layers import map_to_tokens, tokens_to_map

Ranges = dict[str, Tensor]
"""By layer name: the lowest, highest and mean value [3, C] of each input channel."""

ROUNDING = "prtt.round_to_bytes.default"
"""The name of the rounding operation in an exported program."""

_BLOCK = re.compile(r".*resnet\.(layer\d\.\d+(\.downsample)?|maxpool)$")
_READS_BLOCK = re.compile(r".*resnet\.layer\d\.\d+\.(conv1|downsample\.0)$|.*input_projection$")


def measure_ranges(network: nn.Module, layers: str, inputs: Iterable[tuple[Tensor, ...]]) -> Ranges:
    """Ranges, averaged over `inputs`, for the layers whose names match the pattern `layers`.

    For a ResNet block they describe its output: rounding there lets the next block's convolution and its shortcut
    share one 8-bit tensor. So they do for a shortcut's convolution, whose wide output would be written in 32 bits.
    """
    seen: dict[str, list[Tensor]] = {}

    def record(name: str, x: Tensor) -> None:
        channels = (x.movedim(1, -1) if x.dim() == 4 else x).flatten(0, -2)
        seen.setdefault(name, []).append(torch.stack([channels.amin(0), channels.amax(0), channels.mean(0)]))

    hooks = []
    for name, module in network.named_modules():
        if _BLOCK.match(name):
            hooks.append(module.register_forward_hook(lambda _, __, out, name=name: record(name, out)))
        elif isinstance(module, nn.Conv2d | nn.Linear) and re.search(layers, name):
            hooks.append(module.register_forward_pre_hook(lambda _, args, name=name: record(name, args[0])))
    with torch.no_grad():
        for arguments in inputs:
            network(*arguments)
    for hook in hooks:
        hook.remove()
    # A photo's peak falls in different channels each time, so the mean of each channel's peak would clip too much.
    stacked = {name: torch.stack(values) for name, values in seen.items()}
    return {
        name: torch.stack([v[:, 0].quantile(0.1, dim=0), v[:, 1].quantile(0.9, dim=0), v[:, 2].mean(0)])
        for name, v in stacked.items()
    }


def quantise(network: nn.Module, ranges: Ranges) -> None:
    """Insert rounding operations in place. PyTorch only simulates them; OpenVINO turns them into 8-bit kernels."""
    # Innermost first, so that wrapping a block does not rename the layers still to come.
    for name in sorted(ranges, key=lambda name: -name.count(".")):
        module, measured = network.get_submodule(name), ranges[name].float()
        if isinstance(module, nn.Conv2d | nn.Linear):
            rounded: nn.Module = _IntegerLayer(module, measured, name)
        else:
            rounded = nn.Sequential(module, _Round(measured))
        network.set_submodule(name, rounded)
    for module in network.modules():
        if isinstance(module, nn.GELU):  # the two forms differ by less than the rounding, and tanh is slow on AVX2
            module.approximate = "none"


def _peaks(weight: Tensor, dims: tuple[int, ...]) -> Tensor:
    return torch.maximum(weight.amax(dims), -weight.amin(dims))


@torch.library.custom_op("prtt::round_to_bytes", mutates_args=())
def _round_to_bytes(x: Tensor, lowest: float, highest: float) -> Tensor:
    """To the nearest of 256 levels. PyTorch's own `fake_quantize` cannot be exported with sizes that vary."""
    step = (highest - lowest) / 255
    return ((x.clamp(lowest, highest) - lowest) / step).round() * step + lowest


_round_to_bytes.register_fake(lambda x, *_: torch.empty_like(x))


class _Round(nn.Module):
    def __init__(self, measured: Tensor) -> None:
        super().__init__()
        lowest = min(measured.min().item(), 0.0)
        self.step = max(measured.max().item() - lowest, 1e-6) / 255
        self.zero = round(-lowest / self.step)

    def forward(self, x: Tensor) -> Tensor:
        return _round_to_bytes(x, -self.zero * self.step, (255 - self.zero) * self.step)


class _IntegerLayer(nn.Module):
    """A convolution with 8-bit weights and inputs.

    Linear layers become convolutions too: on AVX2, OpenVINO's 8-bit matrix product is no faster than its 32-bit one.
    """

    def __init__(self, layer: nn.Conv2d | nn.Linear, measured: Tensor, name: str) -> None:
        super().__init__()
        self.window: tuple[Any, Any] | None = (layer.stride, layer.padding) if isinstance(layer, nn.Conv2d) else None
        # One copy, changed in place: temporaries of this size would leave half a gigabyte of holes in the heap.
        weight = (layer.weight if self.window else layer.weight[..., None, None]).detach().clone()
        # Between the two layers of a feed-forward network, the wide tensor stays a map and is not reordered.
        self.takes_map = bool(self.window) or name.endswith(".fc2")
        self.gives_map = bool(self.window) or name.endswith(".fc1")
        self.gain = None
        if "resnet" not in name and not _READS_BLOCK.match(name):
            # SmoothQuant: a transformer's few huge channels are scaled down, and their weights up.
            gain = (_peaks(weight, (0, 2, 3)).clamp_min(1e-3) / measured.abs().amax(0).clamp_min(1e-3)).sqrt()
            self.gain = gain[:, None, None] if self.takes_map else gain
            weight, measured = weight.div_(gain[:, None, None]), measured * gain
        self.round = None if _READS_BLOCK.match(name) else _Round(measured)
        # Without VNNI, pairs of products are added in 16 bits, which inputs centred mid-range would saturate.
        limit = 63 if self.round is not None and self.round.zero > 64 else 127
        self.step = _peaks(weight, (1, 2, 3)).clamp_min(1e-12)[:, None, None, None] / limit
        # The bias takes back what rounding the weights adds to the average output.
        average = measured[2, :, None].expand(-1, weight[0, 0].numel()).flatten()
        exact = weight.flatten(1) @ average
        self.integers = weight.div_(self.step).round_().to(torch.int8)
        error = weight.mul_(self.step).flatten(1) @ average - exact
        self.bias = (0 if layer.bias is None else layer.bias.detach()) - error

    def forward(self, x: Tensor) -> Tensor:
        x = x if self.gain is None else x * self.gain
        x = x if self.round is None else self.round(x)
        weight = self.integers.float() * self.step
        x = F.conv2d(x if self.takes_map else tokens_to_map(x), weight, self.bias, *self.window or ())
        return x if self.gives_map else map_to_tokens(x)
