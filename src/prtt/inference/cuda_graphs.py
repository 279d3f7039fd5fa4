"""Replay a pipeline's kernels from a CUDA graph: at small batches, launching them takes longer than running them."""

import logging
from collections import deque
from typing import NamedTuple

import torch
from torch import Tensor

from prtt.inference.findings import Findings
from prtt.inference.pipeline import Pipeline

log = logging.getLogger(__name__)

_MAX_GRAPHS = 96


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    pixels: Tensor
    sizes: Tensor
    findings: Findings


class CudaGraphs:
    """A pipeline is recorded the second time that it meets a shape. Calls must not overlap."""

    def __init__(self, device: torch.device) -> None:
        self.recordings: dict[tuple[Pipeline, torch.Size], _Recording] = {}
        self._met: deque[tuple[Pipeline, torch.Size]] = deque(maxlen=2 * _MAX_GRAPHS)
        # One pool of memory serves all graphs, since they run in turn and their outputs are copied at once.
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)
        self._working = True

    def run(self, pipeline: Pipeline, pixels: Tensor, sizes: Tensor) -> Findings:
        key = pipeline, pixels.shape
        with torch.cuda.device(pixels.device):
            if key not in self.recordings and self._working and len(self.recordings) < _MAX_GRAPHS:
                if key in self._met:
                    self._record(pipeline, pixels.clone(), sizes.clone())
                else:  # the first run also loads the networks and fills their tables
                    self._met.append(key)
            if (recording := self.recordings.get(key)) is None:
                return pipeline(pixels, sizes)[0]
            recording.pixels.copy_(pixels)
            recording.sizes.copy_(sizes)
            recording.graph.replay()
            return Findings(*(field.clone() for field in recording.findings))

    def _record(self, pipeline: Pipeline, pixels: Tensor, sizes: Tensor) -> None:
        graph, usual = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        self._stream.wait_stream(usual)
        try:
            with torch.cuda.stream(self._stream):  # libraries set up a workspace for each stream, which is not recorded
                pipeline(pixels, sizes)
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                findings = pipeline(pixels, sizes)[0]
        except RuntimeError as error:
            torch.cuda.set_stream(usual)
            log.warning("warning: running without CUDA graphs (%s)", str(error).partition("\n")[0])
            self._working = False
        else:
            self.recordings[pipeline, pixels.shape] = _Recording(graph, pixels, sizes, findings)
