"""Pictures as files, and inside pages."""

import base64
import io
from pathlib import Path

from PIL import Image

from prtt.core.files import atomic_path, output_suffix

_LONGEST_SIDES = {".jpg": 65500, ".jpeg": 65500, ".png": 2**31 - 1, ".webp": 16383}  # that each format can hold
PICTURE_SUFFIXES = tuple(_LONGEST_SIDES)


def save_picture(picture: Image.Image, path: Path) -> None:
    picture.thumbnail((_LONGEST_SIDES[output_suffix(path, PICTURE_SUFFIXES)],) * 2)
    with atomic_path(path) as temporary:
        picture.save(temporary, quality=92, subsampling=0)  # full colour resolution keeps thin lines crisp


def encoded(picture: Image.Image, kind: str = "jpeg") -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, quality=85)
    return file.getvalue()


def data_url(picture: Image.Image, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(encoded(picture, kind)).decode()}"
