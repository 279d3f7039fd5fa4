"""Colours and type, shared by every picture."""

from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageFont

Colour = tuple[int, int, int]

INK: Colour = (17, 20, 28)
PAPER: Colour = (255, 255, 255)
MUTED: Colour = (196, 203, 216)
# Bright enough to read on INK, and ordered so that neighbours differ for colour-blind readers too.
_PALETTE: tuple[Colour, ...] = (
    (56, 208, 255),
    (255, 190, 40),
    (255, 110, 180),
    (110, 235, 120),
    (180, 150, 255),
    (255, 125, 75),
    (70, 235, 205),
    (235, 240, 90),
)
_END_OF_CYRILLIC = "\u0500"  # DejaVu Sans has the letters below this


def person_colour(number: int) -> Colour:
    """The colour of person 1, 2, and so on."""
    return _PALETTE[(number - 1) % len(_PALETTE)]


def font_for(text: str, size: int, *, bold: bool = False) -> ImageFont.FreeTypeFont:
    """matplotlib's DejaVu Sans, or an installed font if only that has the letters of `text`."""
    spec = find_spec("matplotlib")  # importing it would take a third of a second
    assert spec is not None and spec.origin is not None
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    path = str(Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / name)
    if rare := frozenset(letter for letter in text if letter >= _END_OF_CYRILLIC and letter.isalpha()):
        path = _font_with(rare, path)
    return _load(path, size)


@lru_cache(maxsize=64)
def _load(path: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)


@cache
def _font_with(letters: frozenset[str], preferred: str) -> str:
    from matplotlib.font_manager import findSystemFonts
    from matplotlib.ft2font import FT2Font

    for path in [preferred, *sorted(findSystemFonts())]:
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):
            continue
        if font.scalable and all(font.get_char_index(ord(letter)) for letter in letters):
            return path
    return preferred
