"""Section 3.3: the Interaction Category Decoder, a stack of PFIC layers."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from prtt.model.config import ModelConfig
from prtt.model.crops import on_photo
from prtt.model.encoder import WIDTH, visible_cells
from prtt.model.pairs import Pairs, Scene, VisualFeatures
from prtt.nn.layers import Attention, EncoderLayer, map_to_tokens, mask_bias, sine_positions
from prtt.nn.roi import cells_in
from prtt.pretrained.siglip import GRID


class Memory(NamedTuple):
    keys: Tensor
    values: Tensor
    bias: Tensor


class PficLayer(EncoderLayer):
    """Eq. 5 to 8, with DETR's residual sums and norms, which the equations leave out."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config.width, config.heads, config.hidden, config.dropout)
        self.encoder_attn = Attention(config.width, config.heads, config.dropout, config.map_width)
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
        self, scene: Scene, visual: VisualFeatures | None, pairs: Pairs, support: Tensor | None, attention: bool = False
    ) -> tuple[list[Tensor], Tensor | None]:
        """Each layer's Q_f [B, Q, D] and, on request, the last one's attention [B, Q, H, W] over the photo."""
        bias = mask_bias(pairs.valid)
        if self.geometry:
            # Unlikely pairs count for little, so the result hardly depends on how many of them are kept.
            bias = bias + F.logsigmoid(pairs.interaction_logits.detach())[:, None, None]
        memory = None if visual is None else self._memory(scene, visual, pairs)
        x, outputs = pairs.queries, []
        for layer in self.layers:
            assert isinstance(layer, PficLayer)
            x, asking = layer.decode(x, pairs.queries, bias, scene, memory, support)
            outputs.append(self.layernorm(x))
        if not attention or memory is None or visual is None:
            return outputs, None
        assert isinstance(layer, PficLayer)
        weights = layer.encoder_attn.weights(asking, memory.keys, memory.bias)
        weights = weights.unflatten(-1, visual.memory.shape[-2:])
        if visual.crops is None:
            return outputs, weights
        own = weights.unflatten(2, (-1, GRID + 1))[..., :GRID, :].sum(2).flatten(2)  # the other crops have none
        return outputs, on_photo(own, visual.crops.windows_of(pairs.person_index), scene.extent)

    def _memory(self, scene: Scene, visual: VisualFeatures, pairs: Pairs) -> Memory:
        cells = visible_cells(None, visual.memory) if scene.cells is None else scene.cells
        values, bias = map_to_tokens(visual.memory), mask_bias(cells.flatten(1))

        def cover(boxes: Tensor) -> Tensor:
            return cells_in(visual.shares(boxes, pairs.person_index), *cells.shape[1:])

        if self.geometry:
            # A few hundred photos cannot teach attention where a pair is, so it starts on the pair's boxes.
            person, thing = (x / x.sum(-1, keepdim=True).clamp_min(1e-6) for x in map(cover, pairs[:2]))
            bias = bias + (person + thing + 1e-4).log()[:, None]
        if visual.crops is None:
            return Memory(values + sine_positions(cells, WIDTH).to(values.dtype), values, bias)
        # A pair sees its person's crop alone, whose tokens carry SigLIP's own positions.
        return Memory(values, values, bias - 1e4 * (cover(visual.crops.windows_of(pairs.person_index)) < 0.5)[:, None])
