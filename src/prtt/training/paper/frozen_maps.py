"""A frozen backbone's outputs in place of pixels: a few fixed views of each photo, each computed once."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from prtt.media.images import read_image
from prtt.nn.resizing import input_size
from prtt.runtime.backbones import Backbones
from prtt.runtime.processes import ProcessGroup
from prtt.training.data.examples import Example
from prtt.training.data.stored import stored_at
from prtt.training.engine.job import with_progress
from prtt.training.paper.augmentation import Augmentation, Transform

_VIEWS_IN_MEMORY = 6000  # at 0.5 MB each


class FrozenMaps:
    """Cropping the maps instead would cost less, but DETR then misplaces its boxes: it reads the ResNet's borders."""

    padding_step = 1

    def __init__(self, folder: Path, detr: Backbones, augmentation: Augmentation, views: int) -> None:
        self._folder, self._detr, self._augmentation, self._views = folder, detr, augmentation, views
        self._read = lru_cache(_VIEWS_IN_MEMORY)(self._maps)

    def prepare(self, examples: Sequence[Example]) -> None:
        group = ProcessGroup.launched()
        for example in with_progress(group.share(examples), "Encoding photos"):
            for number in range(self._views):
                self.inputs(example, self._view(example, number))
        group.wait()

    def draw(self, example: Example, rng: np.random.Generator) -> Transform:
        return self._view(example, int(rng.integers(self._views)))

    def inputs(self, example: Example, view: Transform) -> Tensor:
        """The projected map and the memory, [2 x 256, h, w]."""
        return self._read(example.path, view)["maps"]

    def queries(self, example: Example, view: Transform) -> Tensor:
        """The output [Q, 256] of DETR's own decoder."""
        return self._read(example.path, view)["queries"]

    def _view(self, example: Example, number: int) -> Transform:
        """The first is the photo as it is, and every other one after it is mirrored."""
        width, height = map(int, example.size)
        view = Transform(False, (0, 0, width, height), (width, height))
        if number:
            drawn = self._augmentation.draw(example, np.random.default_rng([number, *os.fsencode(example.name)]))
            view = replace(drawn, mirrored=number % 2 == 1 and self._augmentation.mirror > 0)
        left, top, right, bottom = view.crop
        return replace(view, size=input_size(right - left, bottom - top, self._detr.config.image_side))

    @torch.no_grad()
    def _maps(self, photo: Path, view: Transform) -> dict[str, Tensor]:
        key = hashlib.sha256(photo.read_bytes() + repr((self._detr.config.detr, view)).encode()).hexdigest()[:24]

        def encode() -> dict[str, Tensor]:
            pixels = view.pixels(read_image(photo))[None].to(self._detr.device)
            _, _, projected, memory, queries = self._detr.detr(pixels)
            return {"maps": torch.cat([projected[0], memory[0]]).half(), "queries": queries[0].half()}

        return stored_at(self._folder / f"view-{key}.safetensors", encode)
