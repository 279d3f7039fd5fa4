"""DETR: the frozen detector of the paired-detections stage, and the trunk that learned queries train.

It is assembled from this package's layers, which the tandem decoders need anyway: that exposes the feature maps,
traces with any image size, and gives the INT8 ranges module names that no library upgrade changes.
"""

from typing import Self

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from prtt.core.classes import COCO_NAMES
from prtt.core.errors import PrttError
from prtt.model.encoder import HEADS, HIDDEN, LAYERS, QUERIES, WIDTH, Backbone, ImageEncoder, visible_cells
from prtt.nn.layers import DecoderLayer, Mlp, map_to_tokens, mask_bias, sine_positions
from prtt.pretrained.hub import fetch

_RENAMED = {
    "model.backbone.conv_encoder.model.": "encoder.resnet.",
    "model.input_projection.": "encoder.input_projection.",
    "model.encoder.": "encoder.",
    "model.decoder.": "decoder.",
    "model.query_position_embeddings.weight": "decoder.queries",
    "class_labels_classifier.": "heads.classes.",
    "bbox_predictor.": "heads.boxes.",
}


def pretrained_state(source: str) -> dict[str, Tensor]:
    """A hub checkpoint of DETR under the names `encoder.*`, `decoder.*` and `heads.*`.

    The class head keeps COCO's 80 rows, then "nothing".
    """
    path = fetch(source, "model.safetensors") / "model.safetensors"
    try:
        stored = load_file(path)
    except Exception as error:  # safetensors raises a bare Exception subclass
        raise PrttError(f"{path} is damaged ({error}): delete it, and it is downloaded again") from error
    state = {
        new + name.removeprefix(old): tensor
        for name, tensor in stored.items()
        for old, new in _RENAMED.items()
        if name.startswith(old) and not name.endswith("num_batches_tracked")
    }
    if len(state.get("heads.classes.bias", ())) != 92:
        raise PrttError(f"{source} is not a DETR model trained on COCO")
    for name in ("heads.classes.weight", "heads.classes.bias"):
        state[name] = state[name][[*COCO_NAMES, 91]]
    return state


def substate(state: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in state.items() if name.startswith(prefix)}


class QueryDecoder(nn.Module):
    """DETR's decoder: learned queries gather from the encoder's memory."""

    def __init__(self, queries: int = QUERIES, layers: int = LAYERS, dropout: float = 0.0) -> None:
        super().__init__()
        self.queries = nn.Parameter(torch.randn(queries, WIDTH))
        self.layers = nn.ModuleList(DecoderLayer(WIDTH, HEADS, HIDDEN, dropout) for _ in range(layers))
        self.layernorm = nn.LayerNorm(WIDTH)

    def forward(self, memory: Tensor, positions: Tensor, bias: Tensor | None = None) -> list[Tensor]:
        """Each layer's output [B, Q, D], for memory and its position code [B, K, D]."""
        queries, keys = self.queries[None].expand(memory.shape[0], -1, -1), memory + positions
        x, outputs = torch.zeros_like(queries), []
        for layer in self.layers:
            assert isinstance(layer, DecoderLayer)
            x = layer.decode(x, queries, keys, memory, bias)
            outputs.append(self.layernorm(x))
        return outputs


class DetectionHeads(nn.Module):
    """DETR's class and box heads. They are stored in the model folder, since fine-tuning adds classes."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = nn.Linear(WIDTH, classes + 1)
        self.boxes = Mlp(WIDTH, WIDTH, WIDTH, 4)

    def forward(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Class logits, with "nothing" last, and boxes as corners from 0 to 1."""
        return self.classes(queries), corners(self.boxes(queries).sigmoid())


def corners(centred: Tensor) -> Tensor:
    """Boxes as x1, y1, x2, y2, from centre x, centre y, width, height."""
    centre, half = centred[..., :2], centred[..., 2:] / 2
    return torch.cat([centre - half, centre + half], -1)


class Detr(nn.Module):
    """DETR without its heads."""

    def __init__(
        self, backbone: Backbone = "resnet50", queries: int = QUERIES, layers: int = LAYERS, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.encoder, self.decoder = ImageEncoder(backbone, dropout), QueryDecoder(queries, layers, dropout)

    @classmethod
    def from_pretrained(cls, source: str, backbone: Backbone = "resnet50") -> Self:
        state = {name: value for name, value in pretrained_state(source).items() if not name.startswith("heads.")}
        with torch.device("meta"):
            detr = cls(backbone)
        try:
            detr.load_state_dict(state, assign=True)
        except RuntimeError as error:
            raise PrttError(f"{source} is not a DETR model with a {backbone} backbone") from error
        return detr.eval().requires_grad_(False)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """The four `Maps`, then the decoder's output [B, Q, 256], for unpadded RGB pixels [B, 3, H, W]."""
        maps = self.encoder(pixels)
        return *maps, self.decode(maps.memory)[-1]

    def decode(self, memory: Tensor, cells: Tensor | None = None) -> list[Tensor]:
        """Eq. 2: each decoder layer's output, for a memory [B, 256, H, W] whose unpadded cells are `cells`."""
        positions = sine_positions(visible_cells(None, memory) if cells is None else cells, WIDTH).to(memory.dtype)
        return self.decoder(map_to_tokens(memory), positions, None if cells is None else mask_bias(cells.flatten(1)))


class DetrQueries(Detr):
    """For a network that reads no maps: a runtime takes longer if it must hand them out."""

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return super().forward(pixels)[-1:]
