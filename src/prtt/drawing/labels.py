"""The card that says what a person does, and the tag that names a box."""

from collections.abc import Sequence
from typing import NamedTuple

from PIL import ImageDraw, ImageFont

from prtt.core.boxes import Box
from prtt.core.text import printable
from prtt.drawing.style import INK, MUTED, PAPER, Colour, font_for

_MAX_LINES = 2  # of a phrase, and again of its details
_MAX_CHARACTERS = 200
_LEADING = 1.3


class Entry(NamedTuple):
    """What a card says of one interaction."""

    phrase: str
    score: float
    details: Sequence[str] = ()


class _Line(NamedTuple):
    text: str
    font: ImageFont.FreeTypeFont
    colour: Colour
    score: str = ""


class Card:
    """A person's number on their colour, and beside it each entry with its score. `more` entries are only counted."""

    def __init__(self, number: int, entries: Sequence[Entry], more: int, size: int, max_width: float) -> None:
        self._number, self._font, self._pad = str(number), font_for("", size, bold=True), 0.4 * size
        self._band = self._font.getlength(self._number) + 1.6 * self._pad
        room = max_width - self._band - 2 * self._pad
        self._lines = [line for entry in entries for line in self._lines_of(entry, size, room)]
        self._lines += [_Line(f"and {more} more", font_for("", round(0.85 * size)), MUTED)] if more else []
        widest = max(line.font.getlength(line.text) + self._score_width(line.score) for line in self._lines)
        self.width = self._band + widest + 2 * self._pad
        self.height = sum(_LEADING * line.font.size for line in self._lines) + self._pad

    def paint(self, pen: ImageDraw.ImageDraw, box: Box, colour: Colour) -> None:
        left, top, right, bottom = box
        pen.rounded_rectangle(box, 0.7 * self._pad, (*INK, 225), colour, max(1, round(self._pad / 5)))
        pen.rounded_rectangle((left, top, left + self._band, bottom), 0.7 * self._pad, colour)
        y = top + self._pad / 2
        pen.text((left + self._band / 2, y + _LEADING * self._font.size / 2), self._number, INK, self._font, "mm")
        for text, font, fill, score in self._lines:
            middle = y + _LEADING * font.size / 2
            pen.text((left + self._band + self._pad, middle), text, fill, font, "lm")
            pen.text((right - self._pad, middle), score, colour, self._font, "rm")
            y += _LEADING * font.size

    def _lines_of(self, entry: Entry, size: int, room: float) -> list[_Line]:
        phrase, score = printable(entry.phrase[:_MAX_CHARACTERS]), f"{entry.score:.0%}"
        bold, small = font_for(phrase, size, bold=True), font_for("".join(entry.details), round(0.85 * size))
        first, *rest = _wrap(phrase.split() or [""], " ", bold, room - self._score_width(score))
        return [
            _Line(first, bold, PAPER, score),
            *(_Line(text, bold, PAPER) for text in rest),
            *(_Line(text, small, MUTED) for text in _wrap(entry.details, " · ", small, room)),
        ]

    def _score_width(self, score: str) -> float:
        return self._font.getlength(score) + 1.5 * self._pad if score else 0.0


class Tag:
    """The name of a box: dark on a person's colour, and the other way round for an object."""

    def __init__(self, text: str, size: int, *, person: bool) -> None:
        self._font, self._person = font_for(text, size, bold=person), person
        self._text = shortened(printable(text[:_MAX_CHARACTERS]), self._font, 12 * size)
        self.width, self.height = self._font.getlength(self._text) + 0.7 * size, 1.4 * size

    def paint(self, pen: ImageDraw.ImageDraw, box: Box, colour: Colour) -> None:
        pen.rounded_rectangle(box, self.height / 6, colour if self._person else (*INK, 225))
        centre = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
        pen.text(centre, self._text, INK if self._person else colour, self._font, "mm")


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
