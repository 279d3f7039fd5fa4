"""SigLIP's image tower, pooled over chosen patches, so that one pass describes several pairs."""

from typing import Self

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor, nn

from prtt.core.errors import PrttError
from prtt.nn.layers import Attention, map_to_tokens, tokens_to_map
from prtt.pretrained.hub import fetch

EMBEDDING, PATCH = 768, 16
_HEADS, _LAYERS, _GRID = 12, 12, 14


class _FeedForward(nn.Module):
    """Written with 1 x 1 convolutions, so that 8-bit kernels pass the wide hidden layer on without reordering it."""

    def __init__(self) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Conv2d(EMBEDDING, 4 * EMBEDDING, 1), nn.Conv2d(4 * EMBEDDING, EMBEDDING, 1)
        self.gelu = nn.GELU("tanh")

    def forward(self, x: Tensor) -> Tensor:
        return map_to_tokens(self.fc2(self.gelu(self.fc1(tokens_to_map(x)))))


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.self_attn, self.mlp = Attention(EMBEDDING, _HEADS), _FeedForward()
        self.layer_norm1, self.layer_norm2 = nn.LayerNorm(EMBEDDING, 1e-6), nn.LayerNorm(EMBEDDING, 1e-6)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.layer_norm1(x)
        x = x + self.self_attn(normed, normed, normed)
        return x + self.mlp(self.layer_norm2(x))


class Siglip(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patch_embedding = nn.Conv2d(3, EMBEDDING, PATCH, PATCH)
        self.position_embedding = nn.Embedding(_GRID**2, EMBEDDING)
        self.layers = nn.ModuleList(_Layer() for _ in range(_LAYERS))
        self.post_layernorm, self.layernorm = nn.LayerNorm(EMBEDDING, 1e-6), nn.LayerNorm(EMBEDDING, 1e-6)
        self.probe = nn.Parameter(torch.randn(1, 1, EMBEDDING))
        self.attention, self.mlp = Attention(EMBEDDING, _HEADS), _FeedForward()

    @classmethod
    def from_pretrained(cls, source: str) -> Self:
        path = fetch(source, "model.safetensors") / "model.safetensors"
        state = {}
        try:
            with safe_open(path, "pt") as stored:
                for name in stored.keys():  # noqa: SIM118 (not a dictionary)
                    if name.startswith("vision_model."):
                        short = name.split(".", 1 if "post_layernorm" in name else 2)[-1]
                        tensor = stored.get_tensor(name).float()
                        state[short] = tensor[..., None, None] if ".fc" in name and tensor.dim() == 2 else tensor
            for kind in ("weight", "bias"):
                for letter, tensor in zip("qkv", state.pop(f"attention.in_proj_{kind}").chunk(3), strict=True):
                    state[f"attention.{letter}_proj.{kind}"] = tensor
            with torch.device("meta"):
                tower = cls()
            tower.load_state_dict(state, assign=True)
        except Exception as error:  # safetensors raises a bare Exception subclass
            raise PrttError(
                f"{path} is damaged, or is not SigLIP-B/16 at 224 px: delete it to download it again"
            ) from error
        return tower.eval().requires_grad_(False)

    def forward(self, pixels: Tensor, bias: Tensor) -> tuple[Tensor]:
        """Unit embeddings [V, R, 768] of R regions in each view [V, 3, S, S] (RGB from 0 to 255).

        `bias` [V, R, patches] is added to the pooling attention: zero everywhere gives SigLIP's own embedding.
        """
        x = self.patch_embedding(pixels.to(self.probe.dtype) / 127.5 - 1)
        positions = self.position_embedding.weight.T.reshape(1, EMBEDDING, _GRID, _GRID)
        if x.shape[-1] != _GRID:
            positions = F.interpolate(positions, x.shape[-2:], mode="bicubic")
        x = map_to_tokens(x + positions)
        for layer in self.layers:
            x = layer(x)
        x = self.post_layernorm(x)
        pooled = self.attention(self.probe.expand(bias.shape[0], bias.shape[1], -1), x, x, bias[:, None])
        return (F.normalize(pooled + self.mlp(self.layernorm(pooled)), dim=-1),)
