"""File names and typed verbs, kept as text wherever they are shown."""

import csv
import io
import unicodedata
from collections.abc import Iterable

_DIRECTION_CONTROLS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def comma_separated(values: Iterable[str]) -> list[str]:
    """The distinct entries of lists as users type them: "wash, repair"."""
    entries = (entry.strip() for value in values for entry in value.split(","))
    return list(dict.fromkeys(filter(None, entries)))


def printable(text: str) -> str:
    """Spell out what would steer a terminal or break a line, and bytes of a file name that are not Unicode."""
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") or character in _DIRECTION_CONTROLS
        else character
        for character in text
    )


def spreadsheet_cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def csv_text(rows: Iterable[Iterable[str | float | None]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([spreadsheet_cell(x) if isinstance(x, str) else x for x in row] for row in rows)
    return text.getvalue()
