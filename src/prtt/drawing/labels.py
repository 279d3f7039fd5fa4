"""The card that says what a pair does."""

from collections.abc import Sequence
from typing import NamedTuple

from PIL import ImageDraw, ImageFont

from prtt.core.boxes import Box
from prtt.drawing.style import INK, MUTED, PAPER, Colour, font_for

_MAX_LINES = 2  # of the title, and again of the details
_MAX_CHARACTERS = 200
_LEADING = 1.3


class _Line(NamedTuple):
    text: str
    font: ImageFont.FreeTypeFont
    colour: Colour


class Label:
    """A title with its score, and details in smaller type below."""

    def __init__(self, title: str, score: float, details: Sequence[str], size: int, max_width: float) -> None:
        self._score = _Line(f"{score:.0%}", font_for("", size, bold=True), PAPER)
        self._pad = 0.4 * size
        score_width = self._score.font.getlength(self._score.text) + 1.5 * self._pad
        room = max_width - 3 * self._pad
        bold, small = font_for(title, size, bold=True), font_for("".join(details), round(0.85 * size))
        words = title[:_MAX_CHARACTERS].split() or [""]
        self._lines = [_Line(text, bold, PAPER) for text in _wrap(words, " ", bold, room - score_width)]
        self._lines += [_Line(text, small, MUTED) for text in _wrap(details, " · ", small, room)]
        widths = [line.font.getlength(line.text) for line in self._lines]
        self.width = max(widths[0] + score_width, *widths) + 3 * self._pad
        self.height = sum(_LEADING * line.font.size for line in self._lines) + self._pad

    def paint(self, pen: ImageDraw.ImageDraw, box: Box, colour: Colour) -> None:
        left, top, right, _ = box
        pen.rounded_rectangle(box, self._pad, (*INK, 222), colour, max(1, round(self._pad / 5)))
        y = top + self._pad / 2
        middle = y + _LEADING * self._score.font.size / 2
        pen.text((right - 1.5 * self._pad, middle), self._score.text, colour, self._score.font, "rm")
        for text, font, fill in self._lines:
            pen.text((left + 1.5 * self._pad, y + _LEADING * font.size / 2), text, fill, font, "lm")
            y += _LEADING * font.size


def _wrap(pieces: Sequence[str], separator: str, font: ImageFont.FreeTypeFont, width: float) -> list[str]:
    lines: list[str] = []
    for piece in pieces:
        if lines and (len(lines) == _MAX_LINES or font.getlength(lines[-1] + separator + piece) <= width):
            lines[-1] += separator + piece
        else:
            lines.append(piece)
    return [shortened(line, font, width) for line in lines]


def shortened(text: str, font: ImageFont.FreeTypeFont, width: float) -> str:
    """`text`, cut short with an ellipsis if it is wider than `width`."""
    while len(text) > 1 and (length := font.getlength(text)) > width:
        text = text[: max(0, min(len(text) - 2, int(len(text) * width / length)))].rstrip() + "…"
    return text
