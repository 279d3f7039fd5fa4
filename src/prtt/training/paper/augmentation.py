"""QPIC's augmentation. A view is drawn without the pixels, so every process can know the whole batch's labels."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from PIL import Image, ImageEnhance
from pydantic import Field, PositiveInt
from torch import Tensor

from prtt.media.images import read_image
from prtt.model.settings import Settings
from prtt.nn.resizing import fitted_size, to_pixels
from prtt.training.data.examples import NO_OBJECT, Example

_ENHANCERS = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)


@dataclass(frozen=True)
class Transform:
    """A photo is mirrored, cropped, resized and recoloured, in that order."""

    mirrored: bool
    crop: tuple[int, int, int, int]  # corners, in the photo's own pixels
    size: tuple[int, int]
    colours: tuple[tuple[int, float], ...] = ()  # an enhancer's number, and its factor

    def pixels(self, image: Image.Image) -> Tensor:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if self.mirrored else image
        image = image.crop(self.crop)
        for number, factor in self.colours:
            image = _ENHANCERS[number](image).enhance(factor)
        return to_pixels(image, self.size)

    def labels(self, example: Example) -> Example:
        """A pair goes when either of its boxes has no area left. Boxes keep their rows, so no index changes."""
        example = example.mirrored() if self.mirrored else example
        size, origin = np.array(self.size, np.float32), np.array(self.crop[:2], np.float32)
        scale = size / (np.array(self.crop[2:], np.float32) - origin)
        boxes = np.clip((example.boxes - np.tile(origin, 2)) * np.tile(scale, 2), 0, np.tile(size, 2))
        points = (example.keypoints[..., :2] - origin) * scale
        inside = ((points >= 0) & (points <= size)).all(-1, keepdims=True)
        visible = (boxes[:, 2:] > boxes[:, :2]).all(1)
        kept = (visible[example.pairs] | (example.pairs == NO_OBJECT)).all(1)
        return replace(
            example,
            size=size,
            boxes=boxes,
            keypoints=np.concatenate([points, example.keypoints[..., 2:] * inside], -1),
            pairs=example.pairs[kept],
            verbs=example.verbs[kept],
            states=example.states[kept],
        )


class Augmentation(Settings):
    padding_step: ClassVar[int] = 32  # so that the maps span the padded pixels exactly

    mirror: float = Field(0.5, ge=0, le=1)
    colour: float = Field(0.4, ge=0, le=1)
    """How far brightness, contrast and saturation are scaled, up or down."""
    crop: float = Field(0.5, ge=0, le=1)
    short_sides: tuple[PositiveInt, ...] = Field(tuple(range(480, 801, 32)), min_length=1)
    long_side: PositiveInt = 1333

    def draw(self, example: Example, rng: np.random.Generator) -> Transform:
        width, height = map(int, example.size)
        crop = _crop(width, height, rng) if rng.random() < self.crop else (0, 0, width, height)
        size = fitted_size(crop[2] - crop[0], crop[3] - crop[1], int(rng.choice(self.short_sides)), self.long_side)
        factors = rng.uniform(1 - self.colour, 1 + self.colour, len(_ENHANCERS)).tolist()
        colours = tuple((number, factors[number]) for number in rng.permutation(len(_ENHANCERS)).tolist())
        return Transform(rng.random() < self.mirror, crop, size, colours)

    def inputs(self, example: Example, view: Transform) -> Tensor:
        assert example.path is not None
        return view.pixels(read_image(example.path))


def _crop(width: int, height: int, rng: np.random.Generator) -> tuple[int, int, int, int]:
    """DETR's crop: sides of 384 to 600 pixels, as if the photo's short side were 400, 500 or 600."""
    whole = np.array([width, height])
    scale = rng.choice([400, 500, 600]) / whole.min()
    sides = np.clip(np.round(rng.uniform(384, np.minimum(whole * scale, 600)) / scale).astype(int), 1, whole)
    (left, top), (across, down) = rng.integers(whole - sides + 1).tolist(), sides.tolist()
    return left, top, left + across, top + down
