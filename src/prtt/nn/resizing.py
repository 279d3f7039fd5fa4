"""The size at which DETR sees a photo, and its pixels at that size."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

_STEPS = 12
_CPU = torch.device("cpu")


def input_size(width: float, height: float, side: int) -> tuple[int, int]:
    """The size at which DETR sees a photo: about side x side pixels, in multiples of 32.

    Aspect ratios are rounded to steps of 15%, which keeps shapes few and needs no padding, so a photo's result
    cannot depend on its batch.
    """
    steps = max(-_STEPS, min(_STEPS, round(5 * math.log2(width / height))))
    stretch = 2 ** (steps / 10)
    return 32 * round(side * stretch / 32), 32 * round(side / stretch / 32)


def input_sizes(side: int) -> list[tuple[float, int, int]]:
    """`input_size` as a table: a photo takes the width and height of the row whose aspect ratio is nearest its own."""
    ratios = [2 ** (steps / 5) for steps in range(-_STEPS, _STEPS + 1)]
    return [(ratio, *input_size(ratio, 1, side)) for ratio in ratios]


def fitted_size(width: int, height: int, short_side: int, long_side: int) -> tuple[int, int]:
    """DETR's resizing: the short side becomes `short_side`, unless the long one would then pass `long_side`."""
    scale = min(short_side / min(width, height), long_side / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def to_pixels(image: Image.Image, size: tuple[int, int], device: torch.device = _CPU) -> Tensor:
    """An RGB image, resized, as bytes [3, H, W]."""
    if device.type == "cuda":  # Pillow would take longer than the network
        pixels = torch.from_numpy(np.array(image)).to(device).permute(2, 0, 1)[None].float()
        for shape in ((image.height, size[0]), size[::-1]):  # it rounds after each axis, and DETR can tell
            pixels = F.interpolate(pixels, shape, mode="bilinear", antialias=True).add_(0.5).floor_()
        return pixels[0].byte()
    # In NumPy, since PyTorch would start a second pool of threads beside the one that is running the network.
    resized = np.asarray(image.resize(size, Image.Resampling.BILINEAR))
    return torch.from_numpy(resized.transpose(2, 0, 1).copy()).to(device)
