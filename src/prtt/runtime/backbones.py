"""DETR and SigLIP, which no recipe of the paired-detections stage trains, in the fastest runtime at hand."""

import hashlib
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import cached_property, partial
from pathlib import Path

import torch
from torch import Tensor, nn

from prtt.media.images import ImageSource, read_reduced
from prtt.model import detr, encoder
from prtt.model.config import FrozenConfig
from prtt.model.detr import Detr, substate
from prtt.nn import layers
from prtt.nn.resizing import fitted_size, input_size, to_pixels
from prtt.pretrained import siglip
from prtt.pretrained.hub import fetch
from prtt.pretrained.siglip import PATCH, Siglip
from prtt.runtime import openvino_runtime, quantisation
from prtt.runtime.compiled_cache import has_entries
from prtt.runtime.half_precision import HalfPrecision
from prtt.runtime.openvino_runtime import Compiled
from prtt.runtime.quantisation import Ranges, quantise

Runner = Callable[..., tuple[Tensor, ...]]


class Backbones:
    """With `ranges`, on a CPU, the networks run in INT8 through OpenVINO. A CUDA GPU runs them in 16 bits."""

    def __init__(
        self,
        config: FrozenConfig,
        ranges: Ranges,
        device: torch.device,
        trained: Detr | None = None,
        test_size: tuple[int, int] | None = None,
        *,
        digest: str = "",
        exact: bool = False,
    ) -> None:
        """A model with learned queries brings its own DETR, `trained`, and its own `test_size`.

        Args:
            digest: of the files that `trained` came from. Without one it may still be learning, and runs as it is.
            exact: leave everything to PyTorch, in 32 bits.
        """
        self.config, self.device, self._trained, self._test_size = config, device, trained, test_size
        self._ranges, self._digest, self._exact = ranges, digest, exact
        self._compiles = device.type == "cpu" and not exact and bool(ranges or digest)
        self._siglips: dict[int, Runner] = {}
        self._loading = threading.Lock()

    def read(self, source: ImageSource) -> tuple[Tensor, tuple[int, int]]:
        """DETR's input [3, H, W] for a photo, on the device, and the width and height of the upright original."""
        side, test_size = self.config.image_side, self._test_size
        image, size = read_reduced(source, side if test_size is None else test_size[0])
        wanted = input_size(*size, side) if test_size is None else fitted_size(*size, *test_size)
        return to_pixels(image, wanted, self.device), size

    @cached_property
    def detr(self) -> Runner:
        """See `Detr.forward`. Clone what must outlive the next call."""
        trained = self._trained
        if trained is not None and not self._digest:
            return trained

        def load() -> Detr:
            return trained or Detr.from_pretrained(self.config.detr, self.config.backbone)

        if not self._compiles:
            return self._in_torch(load())
        # Fixed shapes run no faster, and each would need its own compilation and its own copy of the weights.
        origin = self._digest if trained else _stamp(self.config.detr)
        return self._compiled("detr", origin, load, (torch.zeros(1, 3, 96, 128, dtype=torch.uint8),), [[1, 3, -1, -1]])

    def siglip(self, views: Tensor, bias: Tensor) -> tuple[Tensor, ...]:
        """See `Siglip.forward`; the views are square. Clone what must outlive the next call."""
        return self.load_siglip(views.shape[-1])(views, bias)

    def load_siglip(self, side: int) -> Runner:
        side = side if self._compiles else 0  # compiled for one size, it runs a tenth faster
        with self._loading:
            if side not in self._siglips:
                load = partial(Siglip.from_pretrained, self.config.siglip)
                if self._compiles:
                    examples = torch.zeros(1, 3, side, side), torch.zeros(1, 3, (side // PATCH) ** 2)
                    shapes = [[1, 3, side, side], [1, -1, (side // PATCH) ** 2]]
                    self._siglips[side] = self._compiled("siglip", _stamp(self.config.siglip), load, examples, shapes)
                else:
                    self._siglips[side] = self._in_torch(load())
            return self._siglips[side]

    def load_siglip_ahead(self, side: int) -> None:
        """Before the first photo, which may not need it: after one run, every photo must work offline.

        Once compiled, it loads on another thread while DETR leaves cores idle. A download stays interruptible.
        """

        def load() -> None:
            with suppress(Exception):  # it is raised again when SigLIP is needed
                self.load_siglip(side)

        if "detr" in vars(self):
            return
        if self._compiles and has_entries("siglip"):
            threading.Thread(target=load, name="prtt-load").start()
        else:
            self.load_siglip(side)

    def _in_torch(self, network: nn.Module) -> Runner:
        if self.device.type == "cuda" and not self._exact:
            network = HalfPrecision(network, cudnn=torch.version.hip is None)  # AMD's GPUs are called cuda too
        return network.to(self.device)

    def _compiled(
        self,
        name: str,
        origin: str,
        load: Callable[[], nn.Module],
        examples: tuple[Tensor, ...],
        shapes: list[list[int]],
    ) -> Runner:
        ranges = substate(self._ranges, f"{name}.")
        # The identity changes whenever the outputs could: with the weights, the ranges or the code.
        identity = hashlib.sha256(origin.encode())
        for layer, value in sorted(ranges.items()):
            identity.update(layer.encode() + value.half().numpy().tobytes())
        for module in (detr, encoder, layers, siglip, quantisation, openvino_runtime):
            identity.update(Path(inspect.getfile(module)).read_bytes())

        def build() -> nn.Module:
            network = load()
            network = deepcopy(network) if network is self._trained else network
            quantise(network.requires_grad_(False), ranges)
            return network

        return Compiled(name, build, examples, shapes, identity.digest())


def _stamp(source: str) -> str:
    weights = (fetch(source, "model.safetensors") / "model.safetensors").resolve()
    return f"{weights} {weights.stat().st_size} {weights.stat().st_mtime_ns}"
