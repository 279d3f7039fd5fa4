"""Replay a pipeline's kernels from a CUDA graph: at small batches, launching them takes longer than running them."""

import logging
from typing import Any, NamedTuple

import torch
from torch import Tensor

from prtt.inference.findings import Findings
from prtt.inference.pipeline import Pipeline

log = logging.getLogger(__name__)

_MAX_GRAPHS = 48


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    pixels: Tensor
    sizes: Tensor
    findings: Findings


class CudaGraphs:
    """A pipeline is recorded the second time that it meets a shape. Calls must not overlap."""

    def __init__(self) -> None:
        self._recordings: dict[tuple[Pipeline, torch.Size], _Recording | None] = {}
        self._pool: Any = None  # one pool of memory serves all, since they run in turn and their outputs are copied
        self._working = True

    @property
    def count(self) -> int:
        return sum(recording is not None for recording in self._recordings.values())

    def run(self, pipeline: Pipeline, pixels: Tensor, sizes: Tensor) -> Findings:
        key = pipeline, pixels.shape
        with torch.cuda.device(pixels.device):
            if key not in self._recordings:  # the first run loads the networks and fills their tables
                if len(self._recordings) < _MAX_GRAPHS:
                    self._recordings[key] = None
            elif self._recordings[key] is None and self._working:
                self._recordings[key] = self._record(pipeline, pixels.clone(), sizes.clone())
            if (recording := self._recordings.get(key)) is None:
                return pipeline(pixels, sizes)[0]
            recording.pixels.copy_(pixels)
            recording.sizes.copy_(sizes)
            recording.graph.replay()
            return Findings(*(field.clone() for field in recording.findings))

    def _record(self, pipeline: Pipeline, pixels: Tensor, sizes: Tensor) -> _Recording | None:
        graph, stream, usual = torch.cuda.CUDAGraph(), torch.cuda.Stream(), torch.cuda.current_stream()
        stream.wait_stream(usual)
        try:
            with torch.cuda.stream(stream):  # libraries set up a workspace for each stream, which cannot be recorded
                pipeline(pixels, sizes)
            with torch.cuda.graph(graph, self._pool, stream, capture_error_mode="thread_local"):
                findings = pipeline(pixels, sizes)[0]
        except RuntimeError as error:
            torch.cuda.set_stream(usual)
            log.warning("warning: running without CUDA graphs (%s)", str(error).partition("\n")[0])
            self._working = False
            return None
        self._pool = graph.pool()
        return _Recording(graph, pixels, sizes, findings)
