"""Run a PyTorch module through OpenVINO, compiled once per machine."""

import hashlib
import io
import logging
import sys
import warnings
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor, nn

from prtt.core.errors import PrttError
from prtt.core.files import atomic_path, cache_dir

log = logging.getLogger(__name__)


def import_openvino() -> ModuleType:
    """OpenVINO reports every import to its maker, unless its telemetry package cannot be imported."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


class Compiled:
    """A module that maps tensors to a tuple of tensors. Calls must not overlap."""

    def __init__(
        self,
        name: str,
        build: Callable[[], nn.Module],
        examples: tuple[Tensor, ...],
        shapes: Sequence[Sequence[int]],
        identity: bytes,
    ) -> None:
        """`build` runs only if nothing is cached under `identity`. In `shapes`, -1 is a size that varies."""
        self._ov = import_openvino()
        self._core = self._ov.Core()
        self._options = {
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "INFERENCE_PRECISION_HINT": "f32",  # the default is a 16-bit type on some processors
            "ENABLE_CPU_PINNING": False,  # pinning would put every process on the same cores
        }
        machine = f"{self._ov.get_version()} {self._core.get_property('CPU', 'FULL_DEVICE_NAME')} {shapes}"
        digest = hashlib.sha256(identity + machine.encode()).hexdigest()[:20]
        self._path = cache_dir() / "compiled" / f"{name}-{digest}.blob"
        model = self._load()
        if model is None:
            try:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with FileLock(self._path.with_suffix(".lock")):
                    model = self._load() or self._compile(name, build(), examples, shapes)
            except OSError as error:
                raise PrttError(
                    f"cannot use {cache_dir()}: {error.strerror}; set PRTT_CACHE to another folder"
                ) from error
        self._request = model.create_infer_request()

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """The outputs share the runtime's memory: the next call overwrites them."""
        outputs = self._request.infer([x.contiguous().numpy() for x in inputs], share_inputs=True, share_outputs=True)
        return tuple(torch.from_numpy(array) for array in outputs.to_tuple())

    def _load(self) -> Any:
        try:
            return self._core.import_model(io.BytesIO(self._path.read_bytes()), "CPU", self._options)
        except (OSError, RuntimeError):  # absent or damaged
            return None

    def _compile(
        self, name: str, module: nn.Module, examples: tuple[Tensor, ...], shapes: Sequence[Sequence[int]]
    ) -> Any:
        log.info("Compiling %s for this processor (once)", name)
        types = [self._ov.Type(example.numpy().dtype) for example in examples]
        inputs = [(self._ov.PartialShape(shape), kind) for shape, kind in zip(shapes, types, strict=True)]
        with warnings.catch_warnings(action="ignore"), torch.inference_mode(False), torch.no_grad():
            traced = torch.jit.trace(module, examples, check_trace=False)
            graph = self._ov.convert_model(traced, example_input=examples, input=inputs)
        model = self._core.compile_model(graph, "CPU", self._options)
        with atomic_path(self._path) as temporary:
            temporary.write_bytes(model.export_model().getbuffer())
        return model
