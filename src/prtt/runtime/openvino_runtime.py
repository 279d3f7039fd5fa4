"""Run a PyTorch module through OpenVINO, compiled once per machine."""

import gc
import hashlib
import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from prtt.runtime.compiled_cache import cached
from prtt.runtime.quantisation import ROUNDING

log = logging.getLogger(__name__)

Runner = Callable[..., tuple[Tensor, ...]]

_COMPILING = threading.Lock()  # two at once would double the peak of memory


class UnusableError(Exception):
    """OpenVINO cannot run a network here. The message says why."""


def import_openvino() -> ModuleType:
    """OpenVINO reports every import to its maker, unless its telemetry package cannot be imported."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


class _Unbatched(nn.Module):
    """Without a batch axis, OpenVINO puts a feature map in order while it is still in 8 bits, which is far faster."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(x.squeeze(0) for x in self.module(*inputs))


class Compiled:
    """A module that maps tensors to a tuple of tensors, for a batch of one. Calls must not overlap."""

    def __init__(
        self,
        name: str,
        build: Callable[[], nn.Module],
        examples: Callable[[], tuple[Tensor, ...]],
        shapes: Sequence[Sequence[int]],
        identity: bytes,
        agrees: Callable[[Runner], bool] = lambda _: True,
        bfloat16: bool = False,
    ) -> None:
        """`examples`, `build` and `agrees` run, in that order, only if nothing is cached under `identity`.

        In `shapes`, -1 is a size that varies. If `agrees` rejects the compiled network, that is cached instead.
        With `bfloat16`, what is not in INT8 runs in 16 bits on a processor that has instructions for them.

        Raises:
            UnusableError: if it was rejected, or OpenVINO fails.
        """
        with _blamed("OpenVINO does not load"):
            ov = import_openvino()
            core = ov.Core()
            # Virtual machines give unlike processors one name, and a home folder may be shared between them.
            processor = [core.get_property("CPU", key) for key in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        capped = os.environ.get("ONEDNN_MAX_CPU_ISA")  # the capabilities take no notice of it
        options = {
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            # Never ARM's default, float16.
            "INFERENCE_PRECISION_HINT": "bf16" if bfloat16 and "BF16" in processor[1] and not capped else "f32",
            "ENABLE_CPU_PINNING": False,  # pinning would put every process on the same cores
        }

        def compile_anew() -> bytes:
            inputs = examples()  # before the lock, since they may come from a network that is yet to be compiled
            with _COMPILING:
                log.info("Compiling %s for this processor (once)", name)
                with torch.inference_mode(False), torch.no_grad():  # the exporter cannot take that mode's tensors
                    module = build()
                with _blamed("OpenVINO cannot compile it"):
                    converted = _convert(module, inputs, shapes)
                    del module  # each form of the weights is let go of once the next is made, which lowers the peak
                    gc.collect()
                    compiled = core.compile_model(converted, "CPU", options)
                    del converted
                    if not agrees(partial(_infer, compiled.create_infer_request())):
                        return b""
                    return compiled.export_model().getvalue()

        machine = f"{ov.get_version()} {processor} {capped} {shapes} {bfloat16}"
        digest = hashlib.sha256(identity + machine.encode()).hexdigest()[:20]
        self._blob = cached(f"{name}-{digest}", compile_anew)  # the model reads its weights from here, without a copy
        if not len(self._blob):
            version = ov.get_version().partition("-")[0]
            raise UnusableError(f"OpenVINO {version} gives wrong results on this processor; try another version")
        with _blamed("OpenVINO cannot load what it compiled"):
            model = core.import_model(ov.Tensor(self._blob, shared_memory=True), "CPU", options)
            self.request = model.create_infer_request()

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """For a batch of one, the outputs share the runtime's memory: the next call overwrites them."""
        return _infer(self.request, *inputs)


def _infer(request: Any, *inputs: Tensor) -> tuple[Tensor, ...]:
    if len(inputs[0]) > 1:
        singles = zip(*(x.split(1) for x in inputs), strict=True)
        each = [[x.clone() for x in _infer(request, *one)] for one in singles]
        return tuple(torch.cat(output) for output in zip(*each, strict=True))
    arrays = request.infer([x.contiguous().numpy() for x in inputs], share_inputs=True, share_outputs=True)
    return tuple(torch.from_numpy(array)[None] for array in arrays.to_tuple())


@contextmanager
def _blamed(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the exporter, the converter and the runtime each have their own
        log.debug(failure, exc_info=True)
        first_line = str(error).strip().partition("\n")[0]
        raise UnusableError(f"{failure} ({type(error).__name__}: {first_line})") from error


def _convert(module: nn.Module, examples: tuple[Tensor, ...], shapes: Sequence[Sequence[int]]) -> Any:
    ov = import_openvino()
    from openvino.frontend.pytorch import ConversionExtension

    inputs = [(ov.PartialShape(shape), ov.Type(x.numpy().dtype)) for shape, x in zip(shapes, examples, strict=True)]
    varying = tuple({axis: torch.export.Dim.DYNAMIC for axis, size in enumerate(shape) if size < 0} for shape in shapes)
    with warnings.catch_warnings(action="ignore"), torch.inference_mode(False), torch.no_grad():
        # The exporter reads only shapes, and takes a size of 1 to be fixed.
        blanks = tuple(
            torch.zeros([max(2, x.shape[axis]) if size < 0 else size for axis, size in enumerate(shape)], dtype=x.dtype)
            for shape, x in zip(shapes, examples, strict=True)
        )
        program = torch.export.export(_Unbatched(module), blanks, dynamic_shapes=(varying,), strict=False)
        program.example_inputs = None  # or PyTorch 2.9 adds checks of the inputs that it then cannot run
        return ov.convert_model(program, input=inputs, extension=[ConversionExtension(ROUNDING, _fake_quantize)])


def _fake_quantize(node: Any) -> Any:
    from openvino import opset13

    limits = [opset13.constant(node.get_values_from_const_input(index), np.float32) for index in (1, 2)]
    return opset13.fake_quantize(node.get_input(0), *limits, *limits, levels=256).outputs()
