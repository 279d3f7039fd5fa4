"""Replay a network's kernels from CUDA graphs: for one photo, launching them takes longer than running them."""

import logging
import threading
from collections import deque
from typing import NamedTuple

import torch
from torch import Tensor

from prtt.runtime.openvino_runtime import Runner

log = logging.getLogger(__name__)

_MAX_GRAPHS = 96
_Signature = tuple[tuple[torch.Size, torch.dtype], ...]


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    def replay(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        for recorded, given in zip(self.inputs, inputs, strict=True):
            recorded.copy_(given)
        self.graph.replay()
        return tuple(x.clone() for x in self.outputs)


class CudaGraphs:
    """A network is recorded the second time that a thread runs it on a set of shapes. Calls must not overlap."""

    def __init__(self, network: Runner, device: torch.device) -> None:
        self.recordings: dict[_Signature, _Recording] = {}
        self._met: deque[tuple[int, _Signature]] = deque(maxlen=2 * _MAX_GRAPHS)
        # The graphs share a pool of memory, since they run in turn and their outputs are copied at once.
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)
        self._network, self._device, self._working = network, device, True

    @torch.no_grad()
    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        key = tuple((x.shape, x.dtype) for x in inputs)
        with torch.cuda.device(self._device):
            if torch.cuda.is_current_stream_capturing():  # the caller's own graph takes the kernels
                return self._network(*inputs)
            if key not in self.recordings and self._working and len(self.recordings) < _MAX_GRAPHS:
                # On a first run, CUDA's libraries set themselves up for each thread, which cannot be recorded.
                if (meeting := (threading.get_ident(), key)) in self._met:
                    self._record(key, inputs)
                else:
                    self._met.append(meeting)
            recording = self.recordings.get(key)
            return self._network(*inputs) if recording is None else recording.replay(inputs)

    def _record(self, key: _Signature, given: tuple[Tensor, ...]) -> None:
        graph, usual = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        with torch.inference_mode(False):  # or a later call outside that mode could not write to them
            inputs = tuple(x.detach().clone() for x in given)
        try:
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                outputs = self._network(*inputs)
        except RuntimeError as error:
            torch.cuda.set_stream(usual)
            log.warning("warning: running without CUDA graphs (%s)", str(error).partition("\n")[0])
            self._working = False
        else:
            self.recordings[key] = _Recording(graph, inputs, outputs)
