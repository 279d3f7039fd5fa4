"""Photos as upright 8-bit sRGB, whatever their format, orientation and pixel type."""

import io
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from prtt.core.annotations import BenchmarkPath
from prtt.core.errors import PrttError, needs_extra
from prtt.media.addresses import without_secrets
from prtt.media.colour import plain_channels, to_eight_bits, to_srgb

ImageSource = str | os.PathLike[str] | Image.Image | np.ndarray | IO[bytes]
"""A path, a PIL image, an RGB array [height, width, 3], or a file opened in binary mode."""

MAX_PIXELS = 250_000_000
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".avif"}
    | {".heic", ".heif", ".hif", ".jp2", ".ppm", ".pgm", ".pnm"}
)

# Named, because some of Pillow's other readers start programs (EPS runs Ghostscript).
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_JPEG_END = b"\xff\xd9"
_LARGE = 80_000_000  # Pillow warns a little above this
_PILLOW_SETTINGS = threading.RLock()


def read_image(source: ImageSource) -> Image.Image:
    """The photo in RGB, upright. A PIL image is never changed, and is returned itself if it needs no work."""
    return _read(source, None)[0]


def read_reduced(source: ImageSource, short_side: int) -> tuple[Image.Image, tuple[int, int]]:
    """The photo, cheaply shrunk but not below `short_side`, and the (width, height) of the upright original."""
    return _read(source, short_side)


def image_size(path: str | os.PathLike[str]) -> tuple[int, int]:
    """The upright (width, height), from the file's header alone."""
    with _opened(path) as (image, orientation):
        return _upright_size(image, orientation)


def verified_size(path: Path) -> tuple[int, int]:
    """`image_size`, of a photo that is sure to decode. A JPEG that has its end marker is, without trying."""
    with _opened(path) as (image, orientation), path.open("rb") as file:
        file.seek(-len(_JPEG_END), os.SEEK_END)
        if image.format == "JPEG" and file.read() == _JPEG_END:
            return _upright_size(image, orientation)
    return _read(path, 1)[1]


def to_labelled_frame(boxes: np.ndarray, size: tuple[int, int], path: BenchmarkPath) -> np.ndarray:
    """Boxes [..., 4] that were found in a picture of `size`, turned back if that was the photo after a quarter turn."""
    with _opened(path) as (image, applied):
        turn = _orientation(image)
        if turn == applied or size == image.size or size != _upright_size(image, turn):
            return boxes
    x1, y1, x2, y2 = np.moveaxis(boxes, -1, 0)
    if turn in (6, 7):
        x1, x2 = size[0] - x2, size[0] - x1
    if turn in (7, 8):
        y1, y2 = size[1] - y2, size[1] - y1
    return np.stack([y1, x1, y2, x2], -1)


def _read(source: ImageSource, short_side: int | None) -> tuple[Image.Image, tuple[int, int]]:
    with _opened(source) as (opened, orientation):
        size = _upright_size(opened, orientation)
        if short_side is not None and opened is not source:
            opened.draft(None, (short_side, short_side))
        if opened.format in ("JPEG", "MPO") and opened is not source:
            opened = _decoded_jpeg(opened, short_side)
        opened.load()
        image = plain_channels(opened)
        if short_side is not None and (factor := min(image.size) // short_side) > 1:
            image = image.reduce(factor)
        image = to_srgb(image, opened.info.get("icc_profile"))
        if orientation in _TURNS:
            image = image.transpose(_TURNS[orientation])
        if image is not source:
            image = image.copy() if image is opened and opened.format else image  # let go of the decoder
            image.info = {}  # the orientation and profile are applied, and must not be applied again
        return image, size


def _decoded_jpeg(image: Any, short_side: int | None) -> Image.Image:
    """Some cameras leave out the end marker. Such a file is whole if no pixel depends on what is put after it."""
    file = image.fp
    try:
        image.load()
    except OSError:
        file.seek(0)
        content, attempts = file.read(), []
        for filler in (b"\x00" * 16, b"\x5a" * 16):
            restarts = b"".join(bytes([0xFF, marker]) + filler for marker in range(0xD0, 0xD8))
            attempts.append(_open_file(io.BytesIO(content + filler + restarts + _JPEG_END)))
            attempts[-1].draft(None, (short_side, short_side) if short_side else None)
        if attempts[0].tobytes() != attempts[1].tobytes():
            raise
        return attempts[0]
    return image


@contextmanager
def _opened(source: ImageSource) -> Iterator[tuple[Image.Image, int]]:
    """The image, not yet decoded, with the EXIF orientation left to apply. Failures in the block name the source."""
    name = _name(source)
    try:
        with ExitStack() as stack:
            if isinstance(source, np.ndarray):
                image = _from_array(source)
            elif isinstance(source, Image.Image):
                image = source
            else:
                is_path = isinstance(source, str | os.PathLike)
                file: Any = stack.enter_context(Path(name).open("rb")) if is_path else source
                image = stack.enter_context(_open_file(file))
            _check_size(*image.size)
            if image.width * image.height > _LARGE:
                stack.enter_context(_our_pixel_limit())  # the TIFF decoder checks again
            orientation = _orientation(image)
            if isinstance(source, BenchmarkPath) and not (
                source.labelled_size == _upright_size(image, orientation) != image.size
            ):
                orientation = 1
            yield image, orientation
    except MemoryError as error:
        raise PrttError(f"cannot read {name}: there is not enough memory to decode it") from error
    except Exception as error:  # decoders raise nearly every built-in type on damaged input
        raise PrttError(f"cannot read {without_secrets(name)}: {_reason(error)}") from error


def _open_file(file: IO[bytes]) -> Image.Image:
    if not (hasattr(file, "read") and hasattr(file, "seekable")) or isinstance(file, io.TextIOBase):
        raise PrttError("give a path, a PIL image, an RGB array or a file opened in binary mode")
    if not file.seekable():
        file = io.BytesIO(file.read())
    file.seek(0)
    head = file.read(32)
    file.seek(0)
    if not head:
        raise PrttError("the file is empty")
    if head[4:8] == b"ftyp" and any(brand in head[8:] for brand in _HEIC_BRANDS):
        with needs_extra("heic", "HEIC"):
            from pillow_heif import HeifImageFile
        return HeifImageFile(file)
    with _our_pixel_limit():
        return Image.open(file, formats=_FORMATS)


@contextmanager
def _our_pixel_limit() -> Iterator[None]:
    """Pillow's own limit refuses a 200-megapixel phone photo. It is global, so the application gets its value back."""
    with _PILLOW_SETTINGS, warnings.catch_warnings(action="ignore"):
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if width * height == 0:
        raise PrttError("it has no pixels")


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))) or array.dtype.kind not in "buif":
        raise PrttError(f"expected numbers of shape (height, width, 3), not {array.dtype} of shape {array.shape}")
    _check_size(array.shape[1], array.shape[0])
    return Image.fromarray(to_eight_bits(array))


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these itself
        return 1
    try:
        # Not `image.getexif()`: for a PNG that decodes the pixels, to look for a tag behind them.
        value = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except Exception:  # a damaged tag is no reason to refuse the photo
        return 1
    return value if isinstance(value, int) and value in _TURNS else 1


def _upright_size(image: Image.Image, orientation: int) -> tuple[int, int]:
    return (image.height, image.width) if orientation >= 5 else image.size


def _name(source: ImageSource) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else "the image"


def _reason(error: Exception) -> str:
    if isinstance(error, PrttError):
        return str(error)
    if isinstance(error, Image.DecompressionBombError):
        return f"it is over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down first"
    if isinstance(error, UnidentifiedImageError):
        return "it is damaged, or not a JPEG, PNG, WebP, TIFF, BMP, GIF, AVIF or HEIC image"
    if isinstance(error, FileNotFoundError):
        return "there is no such file; check the path"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return "the file is truncated or damaged"
