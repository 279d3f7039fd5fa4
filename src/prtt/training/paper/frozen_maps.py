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
from prtt.model.encoder import Maps
from prtt.nn.resizing import input_size
from prtt.runtime.processes import ProcessGroup
from prtt.training.data.examples import Example
from prtt.training.data.feature_cache import FeatureCache
from prtt.training.data.stored import stored_at
from prtt.training.engine.job import with_progress
from prtt.training.paper.augmentation import Augmentation, View

_VIEWS_IN_MEMORY = 6000  # at 0.5 MB each


class FrozenMaps:
    """Cropping the maps instead would cost less, but DETR then misplaces its boxes: it reads the ResNet's borders."""

    padding_step = 1

    def __init__(self, cache: FeatureCache, augmentation: Augmentation, views: int) -> None:
        self._cache, self._augmentation, self._views = cache, augmentation, views
        self._read = lru_cache(_VIEWS_IN_MEMORY)(self._maps)

    def prepare(self, examples: Sequence[Example]) -> None:
        group = ProcessGroup.launched()
        for example in with_progress(group.share(examples), "Encoding photos"):
            for number in range(self._views):
                self.inputs(example, self._view(example, number))
        group.wait()

    def draw(self, example: Example, rng: np.random.Generator) -> View:
        return self._view(example, int(rng.integers(self._views)))

    def inputs(self, example: Example, view: View) -> Tensor:
        """The projected map and the memory, [2 x 256, h, w]."""
        return self._read(example.path, None if view == self._view(example, 0) else view)

    def _view(self, example: Example, number: int) -> View:
        """The first is the photo as it is, and every other one after it is mirrored."""
        width, height = map(int, example.size)
        view = View(False, (0, 0, width, height), (width, height))
        if number:
            drawn = self._augmentation.draw(example, np.random.default_rng([number, *os.fsencode(example.name)]))
            view = replace(drawn, mirrored=number % 2 == 1 and self._augmentation.mirror > 0)
        left, top, right, bottom = view.crop
        return replace(view, size=input_size(right - left, bottom - top, self._cache.frozen.config.image_side))

    @torch.no_grad()
    def _maps(self, photo: Path, view: View | None) -> Tensor:
        if view is None:  # the pose estimator needs this one's finer maps too
            return _joined(self._cache.read(photo)[0])
        frozen = self._cache.frozen
        key = hashlib.sha256(photo.read_bytes() + repr((frozen.config, view)).encode()).hexdigest()[:24]

        def encode() -> dict[str, Tensor]:
            pixels = view.pixels(read_image(photo))[None].to(frozen.device)
            return {"maps": _joined(Maps(*frozen.detr(pixels)[:4]))}

        return stored_at(self._cache.folder / f"view-{key}.safetensors", encode)["maps"]


def _joined(maps: Maps) -> Tensor:
    return torch.cat([maps.projected[0], maps.memory[0]]).half().cpu().contiguous()
