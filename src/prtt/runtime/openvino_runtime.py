"""Run a PyTorch module through OpenVINO, compiled once per machine."""

import hashlib
import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from prtt.runtime.compiled_cache import cached

log = logging.getLogger(__name__)

_COMPILING = threading.Lock()  # two at once would double the peak of memory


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
        examples: tuple[Tensor, ...],
        shapes: Sequence[Sequence[int]],
        identity: bytes,
    ) -> None:
        """`build` runs only if nothing is cached under `identity`. In `shapes`, -1 is a size that varies."""
        ov = import_openvino()
        core = ov.Core()
        options = {
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "INFERENCE_PRECISION_HINT": "f32",  # the default is a 16-bit type on some processors
            "ENABLE_CPU_PINNING": False,  # pinning would put every process on the same cores
        }

        def compile_anew() -> bytes:
            with _COMPILING:
                log.info("Compiling %s for this processor (once)", name)
                return core.compile_model(_convert(build(), examples, shapes), "CPU", options).export_model().getvalue()

        # Virtual machines give unlike processors one name, and a home folder may be shared between them.
        processor = [core.get_property("CPU", key) for key in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        machine = f"{ov.get_version()} {processor} {os.environ.get('ONEDNN_MAX_CPU_ISA')} {shapes}"
        digest = hashlib.sha256(identity + machine.encode()).hexdigest()[:20]
        self._blob = cached(f"{name}-{digest}", compile_anew)  # the model reads its weights from here, without a copy
        model = core.import_model(ov.Tensor(self._blob, shared_memory=True), "CPU", options)
        self._request = model.create_infer_request()

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """For a batch of one, the outputs share the runtime's memory: the next call overwrites them."""
        if len(inputs[0]) > 1:
            each = [[x.clone() for x in self(*one)] for one in zip(*(x.split(1) for x in inputs), strict=True)]
            return tuple(torch.cat(output) for output in zip(*each, strict=True))
        arrays = self._request.infer([x.contiguous().numpy() for x in inputs], share_inputs=True, share_outputs=True)
        return tuple(torch.from_numpy(array)[None] for array in arrays.to_tuple())


def _convert(module: nn.Module, examples: tuple[Tensor, ...], shapes: Sequence[Sequence[int]]) -> Any:
    ov = import_openvino()
    inputs = [(ov.PartialShape(shape), ov.Type(x.numpy().dtype)) for shape, x in zip(shapes, examples, strict=True)]
    with warnings.catch_warnings(action="ignore"), torch.inference_mode(False), torch.no_grad():
        traced = torch.jit.trace(_Unbatched(module), examples, check_trace=False)
        return ov.convert_model(traced, example_input=examples, input=inputs)
