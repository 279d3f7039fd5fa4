"""Section 3.3: the Interaction Category Decoder, a stack of PFIC layers."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from prtt.model.config import ModelConfig
from prtt.model.encoder import WIDTH, visible_cells
from prtt.model.pairs import Pairs, Scene
from prtt.nn.layers import Attention, EncoderLayer, map_to_tokens, mask_bias, sine_positions
from prtt.nn.roi import cells_in


class Memory(NamedTuple):
    keys: Tensor
    values: Tensor
    bias: Tensor


class PficLayer(EncoderLayer):
    """Eq. 5 to 8, with DETR's residual sums and norms, which the equations leave out."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config.width, config.heads, config.hidden, config.dropout)
        self.encoder_attn = Attention(config.width, config.heads, config.dropout, WIDTH)
        self.part_attn = Attention(config.width, config.heads, 0.0, config.parts.width) if config.parts else None
        self.encoder_attn_layer_norm = nn.LayerNorm(config.width)
        if config.geometry:  # see `zero_linear`
            nn.init.zeros_(self.encoder_attn.out_proj.weight)
            nn.init.zeros_(self.encoder_attn.out_proj.bias)

    def decode(
        self, x: Tensor, positions: Tensor, bias: Tensor, scene: Scene, memory: Memory | None, support: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The updated queries, and the queries as they were put to the memory."""
        total = x = self.attend_to_self(x, positions, bias)  # Eq. 5
        asking = x + positions
        if memory is not None:
            total = total + self.drop(scene.gated(self.encoder_attn(asking, *memory)))  # Eq. 6
        if self.part_attn is not None and support is not None:
            own = support.flatten(0, 1)  # each query attends to its own ten parts
            total = total + self.drop(self.part_attn(asking.flatten(0, 1)[:, None], own, own).reshape(x.shape))  # Eq. 7
        return self.feed_forward(self.encoder_attn_layer_norm(total)), asking  # Eq. 8


class CategoryDecoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.geometry = config.geometry
        self.layers = nn.ModuleList(PficLayer(config) for _ in range(config.category_layers))
        self.layernorm = nn.LayerNorm(config.width)

    def forward(
        self, scene: Scene, pairs: Pairs, support: Tensor | None, attention: bool = False
    ) -> tuple[list[Tensor], Tensor | None]:
        """Each layer's Q_f [B, Q, D] and, on request, the last one's attention [B, Q, H, W] to the memory."""
        bias = mask_bias(pairs.valid)
        if self.geometry:
            # Unlikely pairs count for little, so the result hardly depends on how many of them are kept.
            bias = bias + F.logsigmoid(pairs.interaction_logits.detach())[:, None, None]
        memory = self._memory(scene, pairs)
        x, outputs = pairs.queries, []
        for layer in self.layers:
            assert isinstance(layer, PficLayer)
            x, asking = layer.decode(x, pairs.queries, bias, scene, memory, support)
            outputs.append(self.layernorm(x))
        if not attention or memory is None or scene.maps is None:
            return outputs, None
        assert isinstance(layer, PficLayer)
        weights = layer.encoder_attn.weights(asking, memory.keys, memory.bias)
        return outputs, weights.unflatten(-1, scene.maps.memory.shape[-2:])

    def _memory(self, scene: Scene, pairs: Pairs) -> Memory | None:
        if scene.maps is None:
            return None
        cells = visible_cells(None, scene.maps.memory) if scene.cells is None else scene.cells
        values, bias = map_to_tokens(scene.maps.memory), mask_bias(cells.flatten(1))
        if self.geometry:
            # A few hundred photos cannot teach attention where a pair is, so it starts on the pair's boxes.
            whole = scene.extent.repeat(1, 2)[:, None]
            covers = [cells_in(boxes / whole, *cells.shape[1:]) for boxes in (pairs.person_boxes, pairs.object_boxes)]
            person, thing = (cover / cover.sum(-1, keepdim=True).clamp_min(1e-6) for cover in covers)
            bias = bias + (person + thing + 1e-4).log()[:, None]
        return Memory(values + sine_positions(cells, WIDTH).to(values.dtype), values, bias)
