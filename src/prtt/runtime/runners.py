"""Which runtime a frozen network runs in: OpenVINO on a CPU, 16 bits and graphs on a CUDA GPU, or plain PyTorch."""

import hashlib
import inspect
import logging
from collections.abc import Callable, Sequence
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from prtt.nn import layers
from prtt.nn.resizing import to_pixels
from prtt.pretrained.hub import fetch
from prtt.runtime import openvino_runtime, quantisation
from prtt.runtime.cuda_graphs import CudaGraphs
from prtt.runtime.half_precision import HalfPrecision
from prtt.runtime.openvino_runtime import Compiled, Runner, UnusableError
from prtt.runtime.quantisation import Ranges, quantise

log = logging.getLogger(__name__)

_LEAST_COSINE = 0.8
"""With 32 bits, for each output. Rounding leaves more than 0.95; a runtime with faulty kernels gave 0.27 to 0.64."""


class Runtime:
    """Makes runners for one device. With `exact`, PyTorch runs everything in 32 bits."""

    def __init__(self, device: torch.device, exact: bool = False) -> None:
        self.device, self._exact = device, exact
        self.compiles = device.type == "cpu" and not exact
        if self.compiles and find_spec("openvino") is None:
            log.info("OpenVINO is not installed, so PyTorch runs the networks in 32 bits, which is slower")
            self.compiles = False

    def runner(
        self,
        name: str,
        load: Callable[[], nn.Module],
        ranges: Ranges,
        examples: Callable[[], tuple[Tensor, ...]],
        shapes: Sequence[Sequence[int]],
        *,
        origin: str,
        code: Sequence[ModuleType] = (),
        bfloat16: bool = False,
    ) -> Runner:
        """A network from tensors to a tuple of tensors, all with a batch axis. Clone what must outlive the next call.

        Args:
            name: for messages and the cache.
            load: gives the network in 32 bits. It is not called if a compiled one is cached.
            ranges: of the layers to run in INT8, by their names in that network. With none, it is compiled in 32 bits.
            examples: gives inputs made from a real photo (see `sample_pixels`), to check the compiled network on.
            shapes: of the inputs, for a batch of one; -1 is a size that varies.
            origin: changes whenever the weights do (see `weights_stamp`).
            code: the modules that define the network.
            bfloat16: see `Compiled`.
        """
        if self.compiles:
            identity = _identity(origin, ranges, code)
            try:
                return _compiled(name, load, ranges, examples, shapes, identity, bfloat16)
            except UnusableError as error:
                log.warning("warning: PyTorch runs %s in 32 bits, which is slower: %s", name, error)
        if self.device.type != "cuda" or self._exact:
            return load().to(self.device)
        half = HalfPrecision(load(), cudnn=torch.version.hip is None)  # AMD's GPUs are called cuda too
        return CudaGraphs(half.to(self.device), self.device)


def sample_pixels(width: int, height: int) -> Tensor:
    """Bytes [1, 3, H, W] of the US Navy's public-domain portrait of Grace Hopper."""
    with Image.open(Path(__file__).with_name("sample.jpg")) as image:
        return to_pixels(image, (width, height))[None]


def weights_stamp(source: str) -> str:
    """The `origin` of a model from the hub or a folder, which this downloads if need be."""
    weights = (fetch(source, "model.safetensors") / "model.safetensors").resolve()
    return f"{weights} {weights.stat().st_size} {weights.stat().st_mtime_ns}"


def _identity(origin: str, ranges: Ranges, code: Sequence[ModuleType]) -> bytes:
    """Changes whenever the outputs could: with the weights, the ranges or the code."""
    identity = hashlib.sha256(origin.encode())
    for layer, value in sorted(ranges.items()):
        identity.update(layer.encode() + value.half().numpy().tobytes())
    for module in (*code, layers, quantisation, openvino_runtime):
        identity.update(Path(inspect.getfile(module)).read_bytes())
    return identity.digest()


def _compiled(
    name: str,
    load: Callable[[], nn.Module],
    ranges: Ranges,
    examples: Callable[[], tuple[Tensor, ...]],
    shapes: Sequence[Sequence[int]],
    identity: bytes,
    bfloat16: bool,
) -> Compiled:
    inputs: list[Tensor] = []
    expected: list[Tensor] = []

    def build() -> nn.Module:
        network = load()
        with torch.no_grad():
            expected[:] = network(*inputs)
        # The caller may keep its network, so the layers are swapped in a copy. That shares the weights.
        network = deepcopy(network, {id(x): x for x in (*network.parameters(), *network.buffers())})
        quantise(network, ranges)
        return deepcopy(network)  # lets go of the file of 32-bit weights, which is mapped into memory as a whole

    def remembered_examples() -> tuple[Tensor, ...]:
        inputs[:] = (x.clone() for x in examples())  # they may be another runner's outputs
        return tuple(inputs)

    def agrees(runner: Runner) -> bool:
        pairs = zip(runner(*inputs), expected, strict=True)
        cosines = [F.cosine_similarity(ours.flatten(), exact.flatten(), 0).item() for ours, exact in pairs]
        log.debug("%s agrees with 32 bits to cosines of %s", name, cosines)
        return all(cosine >= _LEAST_COSINE for cosine in cosines)

    return Compiled(name, build, remembered_examples, shapes, identity, agrees, bfloat16)
