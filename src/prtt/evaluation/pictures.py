"""Labelled photos at a small size, for contact sheets and reports."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from PIL import Image

from prtt.core.annotations import Dataset, Label, Photo
from prtt.core.boxes import Box
from prtt.core.errors import PrttError
from prtt.core.interactions import Interaction
from prtt.drawing.interactions import draw
from prtt.drawing.style import MUTED
from prtt.media.images import read_reduced


class Thumbnail:
    """A photo that fits in a square of `side` pixels. Plain grey stands in for one that cannot be read."""

    def __init__(self, dataset: Dataset, photo: Photo, side: int) -> None:
        image, size = None, _size_of(photo)
        if (path := dataset.path_of(photo)) is not None:
            with suppress(PrttError):
                image, actual = read_reduced(path, side)
                size = size if photo.width and photo.height else actual
        self._scale = side / max(size)
        small = max(1, round(size[0] * self._scale)), max(1, round(size[1] * self._scale))
        self._image = Image.new("RGB", small, MUTED) if image is None else image.resize(small, Image.Resampling.LANCZOS)

    def drawn(self, interactions: Sequence[Interaction]) -> Image.Image:
        """The picture with interactions drawn on it, which are given in pixels of the original."""
        scaled = [
            replace(one, person_box=self._box(one.person_box), object_box=one.object_box and self._box(one.object_box))
            for one in interactions
        ]
        return draw(self._image, scaled, fold=False)

    def _box(self, box: Box) -> Box:
        x1, y1, x2, y2 = (value * self._scale for value in box)
        return x1, y1, x2, y2


def as_interaction(photo: Photo, label: Label) -> Interaction:
    target = None if label.object is None else photo.instances[label.object]
    box, name = (None, None) if target is None else (target.box, target.category)
    return Interaction(photo.instances[label.person].box, box, name, label.verb, 1.0)


def _size_of(photo: Photo) -> tuple[float, float]:
    """The labelled size, or else room for the boxes."""
    right, bottom = (max([1, *(instance.box[side] for instance in photo.instances)]) for side in (2, 3))
    return photo.width or 1.05 * right, photo.height or 1.05 * bottom
