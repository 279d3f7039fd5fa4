"""A step's photos, split into micro-batches that fit a device, and shared among the processes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from prtt.core.errors import PrttError
from prtt.model.encoder import ImageEncoder, Maps, visible_cells
from prtt.model.pairs import Scene
from prtt.runtime.devices import gpu_memory
from prtt.runtime.processes import ProcessGroup
from prtt.training.data.examples import Example
from prtt.training.engine.schedule import Schedule
from prtt.training.engine.updates import MicroBatches
from prtt.training.paper.augmentation import Augmentation, Transform
from prtt.training.paper.frozen_maps import FrozenMaps
from prtt.training.paper.targets import LabelledPeople, Targets, Totals, people_of, targets_of, totals_of

InputSource = Augmentation | FrozenMaps

_BYTES_A_PHOTO = 4.5e9  # with room to spare, at the largest size in 32 bits


def photos_that_fit(device: torch.device) -> int:
    """A power of two. With few photos, a large GPU would spend its time waiting for kernels to be launched."""
    return 2 ** int(math.log2(max(2, gpu_memory(device) / _BYTES_A_PHOTO)))


class MicroBatch(NamedTuple):
    names: tuple[str, ...]
    inputs: Tensor  # pixels [B, 3, H, W], or a frozen backbone's projected map and memory [B, 2 x 256, h, w]
    mask: Tensor  # [B, H, W] or [B, h, w]: false on padding
    sizes: Tensor  # [B, 2]: each photo's width and height
    extent: Tensor  # the same with the padding
    targets: Targets
    people: LabelledPeople
    totals: Totals
    queries: Tensor | None = None  # [B, Q, 256]: a frozen backbone's own decoder's output

    def scene(self, encoder: ImageEncoder) -> Scene:
        """Eq. 1, unless it was computed beforehand."""
        if self.inputs.dtype == torch.uint8:
            maps = Maps(*(level.float() for level in encoder(self.inputs, self.mask)))
        else:
            unused = self.inputs[:, :0]
            maps = Maps(unused, unused, *self.inputs.float().chunk(2, 1))
        return Scene(self.extent, maps, visible_cells(self.mask, maps.memory))


class _Augmented(NamedTuple):
    example: Example
    view: Transform
    labels: Example  # as the view shows them


@dataclass(frozen=True)
class Loader:
    """Called with a step, it gives this process's micro-batches. They are the same whichever process gets them."""

    examples: Sequence[Example]
    schedule: Schedule
    source: InputSource
    photos_at_once: int
    max_pairs: int
    no_object: int
    group: ProcessGroup

    def __post_init__(self) -> None:
        if (batch := min(self.schedule.batch_size, len(self.examples))) < self.group.size:
            raise PrttError(f"a batch of {batch} photos cannot be shared by {self.group.size} processes: start fewer")

    @property
    def per_epoch(self) -> int:
        return self.schedule.batches(len(self.examples))

    def __call__(self, step: int) -> MicroBatches:
        rng = np.random.default_rng([self.schedule.seed, 1, step])
        augmented = [self._augmented(self.examples[n], rng) for n in self.schedule.shuffled(len(self.examples), step)]
        augmented.sort(key=lambda entry: entry.view.size[0] / entry.view.size[1])  # like shapes need little padding
        totals = totals_of([entry.labels for entry in augmented])
        size = min(self.photos_at_once, len(augmented) // self.group.size)
        starts = self.group.share(range(0, len(augmented), size))
        return MicroBatches(
            {start // size: self._micro_batch(augmented[start : start + size], totals) for start in starts}
        )

    def _augmented(self, example: Example, rng: np.random.Generator) -> _Augmented:
        view = self.source.draw(example, rng)
        seen = view.labels(example)
        rows = rng.permutation(len(seen.pairs))[: self.max_pairs]  # a crowd can have more pairs than there are queries
        seen = replace(seen, pairs=seen.pairs[rows], verbs=seen.verbs[rows], states=seen.states[rows])
        return _Augmented(example, view, seen)

    def _micro_batch(self, augmented: Sequence[_Augmented], totals: Totals) -> MicroBatch:
        examples = [entry.labels for entry in augmented]
        inputs = [self.source.inputs(entry.example, entry.view) for entry in augmented]
        own = torch.tensor([x.shape[:0:-1] for x in inputs])  # width and height
        step = self.source.padding_step
        whole = (own.amax(0) + step - 1) // step * step
        margins = [(0, across, 0, down) for across, down in (whole - own).tolist()]
        queries = None
        if isinstance(self.source, FrozenMaps):
            queries = torch.stack([self.source.queries(entry.example, entry.view) for entry in augmented])
        sizes = torch.from_numpy(np.stack([example.size for example in examples]))
        return MicroBatch(
            tuple(example.name for example in examples),
            torch.stack(list(map(F.pad, inputs, margins))),
            torch.stack(list(map(F.pad, (torch.ones(x.shape[1:], dtype=torch.bool) for x in inputs), margins))),
            sizes,
            sizes * whole / own,
            targets_of(examples, self.no_object),
            people_of(examples),
            totals,
            queries,
        )
