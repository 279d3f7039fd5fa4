"""Replay a pipeline's kernels from CUDA graphs: for one photo, launching them takes longer than running them."""

import logging
import threading
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from prtt.inference.outputs import PairOutputs
from prtt.inference.pipeline import Pipeline

log = logging.getLogger(__name__)

_MAX_GRAPHS, _LANES = 96, 6


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    stream: torch.cuda.Stream
    pixels: Tensor
    sizes: Tensor
    findings: PairOutputs

    def replay(self, pixels: Tensor, sizes: Tensor) -> PairOutputs:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            self.pixels.copy_(pixels)
            self.sizes.copy_(sizes)
            self.graph.replay()
            return PairOutputs(*(field.clone() for field in self.findings))


class CudaGraphs:
    """A pipeline is recorded the second time that a thread runs it on a shape. Calls must not overlap.

    One photo leaves most of a GPU idle, so graphs are dealt to several streams, and unlike shapes run side by side.
    """

    def __init__(self, device: torch.device) -> None:
        self.recordings: dict[tuple[Pipeline, torch.Size], _Recording] = {}
        self._met: deque[tuple[int, Pipeline, torch.Size]] = deque(maxlen=2 * _MAX_GRAPHS)
        # The graphs of a stream share a pool of memory, since they run in turn and their outputs are copied at once.
        self._lanes = [(torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)) for _ in range(_LANES)]
        self._device, self._working = device, True

    def run(self, pipeline: Pipeline, batches: Sequence[tuple[Tensor, Tensor]]) -> list[PairOutputs]:
        """For each batch's pixels and sizes."""
        with torch.cuda.device(self._device):
            found = [self._launch(pipeline, *batch) for batch in batches]
            for _, stream in self._lanes[: len(self.recordings)]:
                torch.cuda.current_stream().wait_stream(stream)
        return found

    def _launch(self, pipeline: Pipeline, pixels: Tensor, sizes: Tensor) -> PairOutputs:
        key = pipeline, pixels.shape
        if key not in self.recordings and self._working and len(self.recordings) < _MAX_GRAPHS:
            # A first run loads the networks, and CUDA's libraries set themselves up for each thread.
            if (meeting := (threading.get_ident(), *key)) in self._met:
                self._record(pipeline, pixels.clone(), sizes.clone())
            else:
                self._met.append(meeting)
        recording = self.recordings.get(key)
        return pipeline(pixels, sizes)[0] if recording is None else recording.replay(pixels, sizes)

    def _record(self, pipeline: Pipeline, pixels: Tensor, sizes: Tensor) -> None:
        graph, usual = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        pool, stream = self._lanes[len(self.recordings) % _LANES]
        try:
            with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                findings = pipeline(pixels, sizes)[0]
        except RuntimeError as error:
            torch.cuda.set_stream(usual)
            log.warning("warning: running without CUDA graphs (%s)", str(error).partition("\n")[0])
            self._working = False
        else:
            self.recordings[pipeline, pixels.shape] = _Recording(graph, stream, pixels, sizes, findings)
