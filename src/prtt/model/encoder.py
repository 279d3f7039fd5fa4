"""Section 3.2: the ResNet and the transformer encoder."""

from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prtt.nn.layers import EncoderLayer, map_to_tokens, mask_bias, sine_positions

WIDTH, HEADS, HIDDEN, LAYERS, QUERIES = 256, 8, 2048, 6, 100
Backbone = Literal["resnet50", "resnet101"]


class Maps(NamedTuple):
    """Feature maps [B, C, H, W] of a batch of photos."""

    fine: Tensor  # 512 channels at stride 8
    middle: Tensor  # 1024 channels at stride 16
    projected: Tensor  # F_d: 256 channels at stride 32
    memory: Tensor  # F_enc of Eq. 1: the same shape


def visible_cells(mask: Tensor | None, feature_map: Tensor) -> Tensor:
    """Which cells [B, H, W] of a map are photo, not padding, given the same for pixels."""
    if mask is None:
        return torch.ones_like(feature_map[:, 0], dtype=torch.bool)
    return F.interpolate(mask[:, None].float(), feature_map.shape[-2:])[:, 0] > 0


class FrozenNorm(nn.Module):
    """torchvision's `FrozenBatchNorm2d`, but in place, which makes the ResNet train a sixth faster."""

    weight: Tensor
    bias: Tensor
    running_mean: Tensor
    running_var: Tensor
    eps = 1e-5

    def __init__(self, channels: int) -> None:
        super().__init__()
        for name, start in {"weight": 1.0, "bias": 0.0, "running_mean": 0.0, "running_var": 1.0}.items():
            self.register_buffer(name, torch.full((channels,), start))

    def forward(self, x: Tensor) -> Tensor:
        scale = self.weight * (self.running_var + self.eps).rsqrt()
        return x.mul_(scale[:, None, None]).add_((self.bias - self.running_mean * scale)[:, None, None])


class ImageEncoder(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, backbone: Backbone = "resnet50", dropout: float = 0.0) -> None:
        import torchvision  # takes a second, which a compiled model does not need to spend

        super().__init__()
        self.resnet = torchvision.models.get_model(backbone, norm_layer=FrozenNorm)
        del self.resnet.fc
        self.input_projection = nn.Conv2d(2048, WIDTH, 1)
        self.layers = nn.ModuleList(EncoderLayer(WIDTH, HEADS, HIDDEN, dropout) for _ in range(LAYERS))
        self.register_buffer("mean", 255 * torch.tensor([0.485, 0.456, 0.406], device="cpu")[:, None, None], False)
        self.register_buffer("deviation", 255 * torch.tensor([0.229, 0.224, 0.225], device="cpu")[:, None, None], False)

    def forward(self, pixels: Tensor, mask: Tensor | None = None) -> Maps:
        """`pixels` [B, 3, H, W] are RGB from 0 to 255; `mask` [B, H, W] is false on padding."""
        fine, middle = self.early_maps(pixels, mask)
        projected = self.input_projection(self.resnet.layer4(middle))
        visible = visible_cells(mask, projected)
        positions = sine_positions(visible, WIDTH).to(projected.dtype)
        bias = None if mask is None else mask_bias(visible.flatten(1))
        memory = map_to_tokens(projected)
        for layer in self.layers:
            memory = layer(memory, positions, bias)
        return Maps(fine, middle, projected, memory.transpose(1, 2).reshape(projected.shape))

    def early_maps(self, pixels: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The ResNet's maps at strides 8 and 16."""
        net = self.resnet
        x = (pixels.to(self.mean.dtype) - self.mean) / self.deviation
        x = x if mask is None else x * mask[:, None]
        x = x.contiguous(memory_format=torch.channels_last) if self.training else x
        fine = net.layer2(net.layer1(net.maxpool(net.relu(net.bn1(net.conv1(x))))))
        return fine, net.layer3(fine)
