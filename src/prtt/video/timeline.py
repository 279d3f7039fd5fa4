"""Events as bars along a time axis, in the colours that their people have in the annotated video."""

import math
from collections.abc import Iterable

from PIL import Image, ImageDraw

from prtt.core.text import printable
from prtt.drawing.labels import shortened
from prtt.drawing.style import INK, MUTED, PAPER, font_for, person_colour
from prtt.video.events import Event

_WIDTH, _MARGIN, _NAMES, _ROW, _TYPE = 1400, 28, 380, 38, 18  # pixels
_MAX_ROWS = 40
_GRID = (52, 58, 72)
_TICK_SECONDS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)


def draw_timeline(events: Iterable[Event], duration: float) -> Image.Image:
    """One row per person and phrase. Of very many, those that last longest are shown."""
    rows: dict[tuple[int, str], list[Event]] = {}
    for event in events:
        rows.setdefault((event.person_id, event.phrase), []).append(event)
    longest = sorted(rows, key=lambda row: -sum((event.end - event.start) * event.score for event in rows[row]))
    shown = sorted(longest[:_MAX_ROWS], key=lambda row: row[0])
    note = f"and {len(rows) - _MAX_ROWS} shorter rows" if len(rows) > _MAX_ROWS else "" if rows else "No events"
    bottom = _MARGIN + _ROW * (len(shown) + bool(note))
    image = Image.new("RGB", (_WIDTH, bottom + _ROW + _MARGIN // 2), INK)
    pen, small = ImageDraw.Draw(image), font_for("", _TYPE - 3)
    duration = max(duration, _TICK_SECONDS[0])

    def x_of(time: float) -> float:
        return _NAMES + (_WIDTH - _NAMES - 1.5 * _MARGIN) * min(time / duration, 1)

    step = next((step for step in _TICK_SECONDS if duration / step <= 12), 3600 * math.ceil(duration / 36_000))
    for time in (tick * step for tick in range(int(duration / step + 1e-6) + 1)):
        pen.line([(x_of(time), _MARGIN), (x_of(time), bottom + 6)], _GRID)
        pen.text((x_of(time), bottom + 12), _tick_text(time, duration), MUTED, small, "mt")
    for row, (person, phrase) in enumerate(shown):
        y, colour, text = _MARGIN + _ROW * (row + 0.5), person_colour(person), printable(phrase)
        number_font, font = font_for("", _TYPE, bold=True), font_for(text, _TYPE)
        indent = _MARGIN + number_font.getlength(f"#{shown[-1][0]}  ")
        pen.text((_MARGIN, y), f"#{person}", colour, number_font, "lm")
        pen.text((indent, y), shortened(text, font, _NAMES - indent - 12), PAPER, font, "lm")
        for event in rows[person, phrase]:
            left, right = x_of(event.start), max(x_of(event.end), x_of(event.start) + 3)
            pen.rounded_rectangle((left, y - 0.33 * _ROW, right, y + 0.33 * _ROW), 5, colour)
            if right - left > small.getlength("100%") + 12:
                pen.text((left + 8, y), f"{event.score:.0%}", INK, small, "lm")
    pen.text((_MARGIN, bottom - _ROW / 2), note, MUTED, font_for("", _TYPE), "lm")
    return image


def _tick_text(time: float, duration: float) -> str:
    if duration < 120:
        return f"{time:g} s"
    minutes, seconds = divmod(round(time), 60)
    return f"{minutes}:{seconds:02}" if duration < 3600 else f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
