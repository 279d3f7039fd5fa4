"""DETR's transformer layers. Parameter names follow the hub's checkpoints, so that those load unchanged."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Finite, so that a row with nothing to attend to gives an average instead of NaN, in half precision too.
_HIDDEN = -1e4


def mask_bias(visible: Tensor) -> Tensor:
    """An attention bias [B, 1, 1, K] that hides the keys where `visible` [B, K] is false."""
    return ((~visible) * _HIDDEN)[:, None, None, :]


def sine_positions(visible: Tensor, width: int) -> Tensor:
    """DETR's position code [B, H * W, width] for maps whose unpadded cells are `visible` [B, H, W]."""
    periods = 10000 ** (torch.arange(width // 4, device=visible.device) / (width // 4))
    codes = []
    for axis in (1, 2):
        count = visible.float().cumsum(axis)
        angles = (count / (count.amax(axis, keepdim=True) + 1e-6) * 2 * math.pi)[..., None] / periods
        codes.append(torch.stack([angles.sin(), angles.cos()], -1).flatten(-2))
    return torch.cat(codes, -1).flatten(1, 2)


def map_to_tokens(feature_map: Tensor) -> Tensor:
    """[B, C, H, W] as [B, H * W, C]."""
    return feature_map.permute(0, 2, 3, 1).flatten(1, 2)


def tokens_to_map(tokens: Tensor) -> Tensor:
    """[B, N, C] as a map of one row, [B, C, 1, N]."""
    return tokens[:, None].permute(0, 3, 1, 2)


def zero_linear(before: int, after: int) -> nn.Linear:
    """A layer that starts silent, so that a network trained without pixels is unchanged when it first sees them."""
    layer = nn.Linear(before, after, bias=False)
    nn.init.zeros_(layer.weight)
    return layer


class Mlp(nn.Module):
    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(widths))

    def forward(self, x: Tensor) -> Tensor:
        for index, layer in enumerate(self.layers):
            x = layer(x.relu() if index else x)
        return x


def _shares(q: Tensor, k: Tensor, bias: Tensor | None) -> Tensor:
    logits = q / math.sqrt(q.shape[-1]) @ k.transpose(-1, -2)
    return (logits if bias is None else logits + bias).softmax(-1)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float = 0.0, key_width: int | None = None) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.q_proj, self.out_proj = nn.Linear(width, width), nn.Linear(width, width)
        self.k_proj, self.v_proj = nn.Linear(key_width or width, width), nn.Linear(key_width or width, width)

    def forward(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None) -> Tensor:
        """Queries [B, Q, D] attend to keys and values [B, K, D]; `bias` broadcasts to [B, heads, Q, K]."""
        q, k, v = self._split(self.q_proj(query)), self._split(self.k_proj(key)), self._split(self.v_proj(value))
        bias = None if bias is None else bias.to(q.dtype)
        if q.dtype == torch.bfloat16 and q.is_cpu:  # the fused kernel takes two to five times as long there
            mixed = F.dropout(_shares(q, k, bias), self.dropout, self.training) @ v
        else:
            mixed = F.scaled_dot_product_attention(q, k, v, bias, self.dropout if self.training else 0.0)
        return self.out_proj(mixed.transpose(1, 2).flatten(2))

    def weights(self, query: Tensor, key: Tensor, bias: Tensor | None = None) -> Tensor:
        """The attention of each query to each key [B, Q, K], averaged over heads."""
        return _shares(self._split(self.q_proj(query)), self._split(self.k_proj(key)), bias).mean(1)

    def _split(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape[0], x.shape[1], self.heads, x.shape[2] // self.heads).transpose(1, 2)


class EncoderLayer(nn.Module):
    """Self-attention and a feed-forward network, each followed by a residual sum and a norm."""

    def __init__(self, width: int, heads: int, hidden: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.self_attn = Attention(width, heads, dropout)
        self.fc1, self.fc2 = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.self_attn_layer_norm, self.final_layer_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.drop = nn.Dropout(dropout)

    def forward(self, x: Tensor, positions: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
        return self.feed_forward(self.attend_to_self(x, positions, bias))

    def attend_to_self(self, x: Tensor, positions: Tensor | None, bias: Tensor | None) -> Tensor:
        placed = x if positions is None else x + positions
        return self.self_attn_layer_norm(x + self.drop(self.self_attn(placed, placed, x, bias)))

    def feed_forward(self, x: Tensor) -> Tensor:
        return self.final_layer_norm(x + self.drop(self.fc2(self.drop(self.fc1(x).relu()))))


class DecoderLayer(EncoderLayer):
    """An encoder layer with cross-attention to the encoder's memory between its two halves."""

    def __init__(self, width: int, heads: int, hidden: int, dropout: float = 0.0) -> None:
        super().__init__(width, heads, hidden, dropout)
        self.encoder_attn = Attention(width, heads, dropout)
        self.encoder_attn_layer_norm = nn.LayerNorm(width)

    def decode(self, x: Tensor, positions: Tensor, keys: Tensor, memory: Tensor, bias: Tensor | None) -> Tensor:
        """`keys` is the memory plus its position code; `bias` hides padded cells."""
        x = self.attend_to_self(x, positions, None)
        found = self.encoder_attn(x + positions, keys, memory, bias)
        return self.feed_forward(self.encoder_attn_layer_norm(x + self.drop(found)))
