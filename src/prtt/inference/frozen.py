"""DETR and SigLIP, which no recipe of the paired-detections stage trains, in the fastest runtime at hand."""

import hashlib
import inspect
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from prtt.inference import quantisation
from prtt.inference.openvino_runtime import Compiled
from prtt.inference.quantisation import Ranges, measure_ranges, quantise
from prtt.media.images import ImageSource, read_reduced
from prtt.model import detr, encoder, layers, siglip
from prtt.model.config import FrozenConfig
from prtt.model.detr import Detr, substate
from prtt.model.hub import fetch
from prtt.model.learned_queries import fitted_size
from prtt.model.siglip import PATCH, Siglip

Runner = Callable[..., tuple[Tensor, ...]]

# The rest stays in 32 bits. The stem and DETR's decoder are cheap and sensitive, and two of SigLIP's layers have rare
# activations so large that no 8-bit range serves.
_INT8_DETR = r"resnet\.layer|input_projection|encoder\.layers.*fc"
_INT8_SIGLIP = r"^layers\.(?!(9|10)\.mlp\.fc2)"


def input_size(width: int, height: int, side: int) -> tuple[int, int]:
    """The size at which DETR sees a photo: about side x side pixels, in multiples of 32.

    Aspect ratios are rounded to steps of 15%, which keeps shapes few and needs no padding, so a photo's result
    cannot depend on its batch.
    """
    steps = max(-12, min(12, round(5 * math.log2(width / height))))
    stretch = 2 ** (steps / 10)
    return 32 * round(side * stretch / 32), 32 * round(side / stretch / 32)


def to_pixels(image: Image.Image, size: tuple[int, int]) -> Tensor:
    """An RGB image, resized, as bytes [3, H, W]."""
    return torch.from_numpy(np.array(image.resize(size, Image.Resampling.BILINEAR))).permute(2, 0, 1).contiguous()


def calibrate(config: FrozenConfig, images: Sequence[Image.Image]) -> Ranges:
    """The INT8 ranges that a model folder stores, measured on a few photos."""
    photos = ((to_pixels(image, input_size(*image.size, 512))[None],) for image in images)
    found = measure_ranges(Detr.from_pretrained(config.detr, config.backbone), _INT8_DETR, photos)
    ranges = {f"detr.{name}": value.half() for name, value in found.items()}
    views = ((to_pixels(image, (224, 224))[None], torch.zeros(1, 1, 196)) for image in images)
    found = measure_ranges(Siglip.from_pretrained(config.siglip), _INT8_SIGLIP, views)
    return ranges | {f"siglip.{name}": value.half() for name, value in found.items()}


class FrozenNetworks:
    """With `ranges`, on a CPU, the networks run in INT8 through OpenVINO. Otherwise PyTorch runs them."""

    def __init__(
        self,
        config: FrozenConfig,
        ranges: Ranges,
        device: torch.device,
        trained: Detr | None = None,
        test_size: tuple[int, int] | None = None,
    ) -> None:
        """A model with learned queries brings its own DETR, `trained`, and its own `test_size`."""
        self.config, self.device, self._trained, self._test_size = config, device, trained, test_size
        self._ranges = ranges if device.type == "cpu" else {}

    def read(self, source: ImageSource) -> tuple[Tensor, tuple[int, int]]:
        """DETR's input [3, H, W] for a photo, and the width and height of the upright original."""
        if self._test_size is not None:
            image, size = read_reduced(source, self._test_size[0])
            return to_pixels(image, fitted_size(*size, *self._test_size)), size
        image, size = read_reduced(source, self.config.image_side)
        return to_pixels(image, input_size(*size, self.config.image_side)), size

    @cached_property
    def detr(self) -> Runner:
        """See `Detr.forward`."""
        if self._trained is not None:
            return self._trained
        return self._runner(
            "detr",
            self.config.detr,
            lambda: Detr.from_pretrained(self.config.detr, self.config.backbone),
            (torch.zeros(1, 3, 96, 128, dtype=torch.uint8),),
            [[1, 3, -1, -1]],
        )

    @cached_property
    def siglip(self) -> Runner:
        """See `Siglip.forward`."""
        return self._runner(
            "siglip",
            self.config.siglip,
            lambda: Siglip.from_pretrained(self.config.siglip),
            (torch.zeros(2, 3, 4 * PATCH, 4 * PATCH), torch.zeros(2, 3, 16)),
            [[-1, 3, -1, -1], [-1, -1, -1]],
        )

    def identity(self, name: str, source: str) -> bytes:
        """Changes whenever the outputs of the named network could: with its weights, ranges or code."""
        weights = (fetch(source, "model.safetensors") / "model.safetensors").resolve()
        digest = hashlib.sha256(f"{weights} {weights.stat().st_size} {weights.stat().st_mtime_ns}".encode())
        for layer, value in sorted(substate(self._ranges, f"{name}.").items()):
            digest.update(layer.encode() + value.half().numpy().tobytes())
        for module in (detr, encoder, layers, siglip, quantisation):
            digest.update(Path(inspect.getfile(module)).read_bytes())
        return digest.digest()

    def _runner(
        self,
        name: str,
        source: str,
        load: Callable[[], nn.Module],
        examples: tuple[Tensor, ...],
        shapes: list[list[int]],
    ) -> Runner:
        if self._ranges:

            def build() -> nn.Module:
                network = load()
                quantise(network, substate(self._ranges, f"{name}."))
                return network

            return Compiled(name, build, examples, shapes, self.identity(name, source))
        network = load().to(self.device)

        def run(*inputs: Tensor) -> tuple[Tensor, ...]:
            with torch.autocast(self.device.type, torch.float16, enabled=self.device.type == "cuda"):
                return tuple(output.float() for output in network(*inputs))

        return run
