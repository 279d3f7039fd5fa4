"""SigLIP's image tower and its pooling head, apart, so that one pass of the tower describes any number of regions."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self, TypeVar

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor, nn

from prtt.core.errors import PrttError
from prtt.nn.layers import Attention, map_to_tokens, tokens_to_map
from prtt.pretrained.hub import fetch

EMBEDDING, PATCH, GRID, HEADS = 768, 16, 14, 12
SIDE, HIDDEN = GRID * PATCH, 2 * EMBEDDING
LOGIT_SCALE = 112.7  # SigLIP 2's own
_LAYERS, _TAPPED = 12, (5, 9)
M = TypeVar("M", bound=nn.Module)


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
        self.self_attn, self.mlp = Attention(EMBEDDING, HEADS), _FeedForward()
        self.layer_norm1, self.layer_norm2 = nn.LayerNorm(EMBEDDING, 1e-6), nn.LayerNorm(EMBEDDING, 1e-6)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.layer_norm1(x)
        x = x + self.self_attn(normed, normed, normed)
        return x + self.mlp(self.layer_norm2(x))


class Siglip(nn.Module):
    """The tower, up to the keys and values of the pooling attention."""

    def __init__(self) -> None:
        super().__init__()
        self.patch_embedding = nn.Conv2d(3, EMBEDDING, PATCH, PATCH)
        self.position_embedding = nn.Embedding(GRID**2, EMBEDDING)
        self.layers = nn.ModuleList(_Layer() for _ in range(_LAYERS))
        self.post_layernorm = nn.LayerNorm(EMBEDDING, 1e-6)
        self.values, self.salience = nn.Linear(EMBEDDING, EMBEDDING), nn.Linear(EMBEDDING, HEADS, bias=False)

    @classmethod
    def from_pretrained(cls, source: str) -> Self:
        with _vision_weights(source) as state:
            weights, biases = (state[f"attention.in_proj_{kind}"].chunk(3) for kind in ("weight", "bias"))
            # The attention has one fixed query, so its product with the keys is a linear layer.
            query = F.linear(state["probe"].flatten(), weights[0], biases[0]) / (EMBEDDING // HEADS) ** 0.5
            salience = (query[:, None] * weights[1]).unflatten(0, (HEADS, -1)).sum(1)
            return _built(
                cls, state | {"salience.weight": salience, "values.weight": weights[2], "values.bias": biases[2]}
            )

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For crops [V, 3, 224, 224] (RGB from 0 to 255), three descriptions of each of the 196 patches.

        A smaller crop has fewer patches to compute, and their descriptions are spread over the same 196.

        Returns:
            tokens [V, 196, 768]: the values of the pooling attention.
            salience [V, 196, 12]: its logits.
            hidden [V, 196, 1536]: two middle layers, which still know where things are.
        """
        x = self.patch_embedding(pixels.to(self.salience.weight.dtype) / 127.5 - 1)
        x, hidden = map_to_tokens(x) + _on_grid(self.position_embedding.weight[None], x.shape[-1], "bicubic"), []
        for number, layer in enumerate(self.layers, 1):
            x = layer(x)
            if number in _TAPPED:
                hidden.append(F.layer_norm(x, [EMBEDDING]))
        x = self.post_layernorm(x)
        return _on_grid(self.values(x)), _on_grid(self.salience(x)), _on_grid(torch.cat(hidden, -1))


def _on_grid(tokens: Tensor, side: int = GRID, mode: str = "bilinear") -> Tensor:
    """The tokens [V, N, C] of a square grid, resampled to [V, side x side, C]."""
    if tokens.shape[1] == side**2:
        return tokens
    maps = tokens.unflatten(1, (math.isqrt(tokens.shape[1]), -1)).permute(0, 3, 1, 2)
    return map_to_tokens(F.interpolate(maps, (side, side), mode=mode))


def pooled(tokens: Tensor, salience: Tensor, weights: Tensor) -> Tensor:
    """The head's input [R, 768] for regions that give the patches of V crops the `weights` [R, V x 196].

    Equal weights on one crop's patches give SigLIP's own embedding of it. A patch's own input is its token.
    """
    logits = salience.flatten(0, 1).T[:, None] + weights.log()
    return (
        (logits.softmax(-1) @ tokens.reshape(-1, HEADS, EMBEDDING // HEADS).transpose(0, 1)).transpose(0, 1).flatten(1)
    )


class SiglipHead(nn.Module):
    """The rest of the pooling head."""

    def __init__(self) -> None:
        super().__init__()
        self.out_proj, self.layernorm = nn.Linear(EMBEDDING, EMBEDDING), nn.LayerNorm(EMBEDDING, 1e-6)
        self.mlp = _FeedForward()

    @classmethod
    def from_pretrained(cls, source: str) -> Self:
        with _vision_weights(source, "vision_model.head.") as state:
            return _built(cls, {name.removeprefix("attention."): tensor for name, tensor in state.items()})

    def forward(self, inputs: Tensor) -> tuple[Tensor]:
        """Unit embeddings [1, R, 768], to be compared with those of texts."""
        x = self.out_proj(inputs.to(self.layernorm.weight.dtype))
        return (F.normalize(x + self.mlp(self.layernorm(x)), dim=-1),)


@contextmanager
def _vision_weights(source: str, prefix: str = "vision_model.") -> Iterator[dict[str, Tensor]]:
    path, state = fetch(source, "model.safetensors") / "model.safetensors", {}
    try:
        with safe_open(path, "pt") as stored:
            for name in stored.keys():  # noqa: SIM118 (not a dictionary)
                if name.startswith(prefix):
                    short = name.split(".", 1 if "post_layernorm" in name else 2)[-1]
                    tensor = stored.get_tensor(name).float()
                    state[short] = tensor[..., None, None] if ".fc" in name and tensor.dim() == 2 else tensor
        yield state
    except Exception as error:  # safetensors raises a bare Exception subclass
        raise PrttError(
            f"{path} is damaged, or is not SigLIP-B/16 at 224 px: delete it to download it again"
        ) from error


def _built(kind: type[M], state: dict[str, Tensor]) -> M:
    with torch.device("meta"):
        module = kind()
    module.load_state_dict({name: state[name] for name in module.state_dict()}, assign=True)
    return module.eval().requires_grad_(False)
