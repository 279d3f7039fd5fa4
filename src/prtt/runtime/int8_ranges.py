"""Which layers of DETR and SigLIP run in INT8, and the ranges that a model folder stores for them."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from pathlib import Path

from PIL import Image

from prtt.media.images import read_reduced
from prtt.model.config import FrozenConfig
from prtt.model.detr import Detr
from prtt.nn.resizing import input_size, to_pixels
from prtt.pretrained.siglip import SIDE, Siglip
from prtt.runtime.quantisation import Ranges, measure_ranges

# The rest stays in floating point. The stem and DETR's decoder are sensitive, and SigLIP's head and four of its
# layers have rare activations so large that no 8-bit range serves.
_INT8_DETR = r"resnet\.layer|input_projection|encoder\.layers.*fc"
_INT8_SIGLIP = r"^layers\.(?!(5|9|10|11)\.mlp\.fc2)"
_PHOTOS, _SIDE = 24, 512


def calibration_photos(paths: Sequence[Path], limit: int | None = None) -> list[Image.Image]:
    """A few photos from all over the list."""
    count = min(_PHOTOS, limit or _PHOTOS)
    return [read_reduced(path, _SIDE)[0] for path in paths[:: max(1, len(paths) // count)][:count]]


def calibrate(config: FrozenConfig, images: Sequence[Image.Image]) -> Ranges:
    """The INT8 ranges that a model folder stores, measured on a few photos."""
    ranges = calibrate_detr(Detr.from_pretrained(config.detr, config.backbone), images)
    crops = ((to_pixels(image, (SIDE, SIDE))[None],) for image in images)
    found = measure_ranges(Siglip.from_pretrained(config.siglip), _INT8_SIGLIP, crops)
    return ranges | {f"siglip.{name}": value.half() for name, value in found.items()}


def calibrate_detr(network: Detr, images: Iterable[Image.Image]) -> Ranges:
    """The same for DETR alone, which is all that a model with learned queries needs. It may be on any device."""
    photos = ((to_pixels(image, input_size(*image.size, _SIDE))[None],) for image in images)
    found = measure_ranges(deepcopy(network).cpu().float().eval(), _INT8_DETR, photos)
    return {f"detr.{name}": value.half() for name, value in found.items()}
