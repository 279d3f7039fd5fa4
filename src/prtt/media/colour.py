"""Any pixel format to 8-bit sRGB, as a viewer would show it on a white page."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

_WITHOUT_ALPHA = {"RGBA": "RGB", "LA": "L"}


def to_eight_bits(values: np.ndarray) -> np.ndarray:
    """Integers of 16 bits span their type. Other types name no range, so it is the first of 1, 255, 65535 to fit."""
    if values.dtype == np.uint8:
        return values
    scaled = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0)
    if values.dtype.kind == "u" and values.dtype.itemsize == 2:
        white = 65535.0
    else:
        peak = float(scaled.max())
        # Resampling makes floats overshoot white a little.
        ranges = (1.0, 255.0, 65535.0) if values.dtype.kind in "fb" else (255.0, 65535.0)
        white = next((top for top in ranges if peak <= 1.5 * top), peak)
    scaled *= 255 / white
    return scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)


def plain_channels(image: Image.Image) -> Image.Image:
    """An 8-bit L, RGB or CMYK image, which can be resampled. Transparent areas become white."""
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(to_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        with_alpha = "LA" if image.mode in ("L", "LA", "La") else "RGBA"
        image = image if image.mode == with_alpha else image.convert(with_alpha)
        page = Image.new(_WITHOUT_ALPHA[with_alpha], image.size, "white")
        page.paste(image, mask=image)
        return page
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def to_srgb(image: Image.Image, profile: object) -> Image.Image:
    """Apply an embedded colour profile to the output of `plain_channels`."""
    transform = _transform(profile, image.mode) if isinstance(profile, bytes) else None
    if transform is not None:
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None where there is nothing to do: for sRGB itself, and for a damaged profile, which viewers ignore too."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        name = ImageCms.getProfileDescription(source).lower()
        if name.startswith("srgb") and "linear" not in name:
            return None
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
