"""CSV as people and spreadsheets save it: any usual delimiter, titles above the header, decimal commas."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from prtt.core.errors import PrttError
from prtt.core.files import write_text
from prtt.core.text import csv_text, spreadsheet_cell
from prtt.formats.sources import read_text

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # rows
_GROUPING = {".": ", '", ",": ". '"}  # for each decimal mark, what may stand between thousands
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d?\d?([{gaps}]\d\d\d)+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d\d?\d?)?", re.ASCII
    )
    for mark, gaps in _GROUPING.items()
}
_TO_PYTHON = {mark: str.maketrans(mark, ".", gaps) for mark, gaps in _GROUPING.items()}


@dataclass(slots=True)
class Sheet:
    columns: list[str]  # in lower case, with underscores
    rows: list[tuple[int, list[str]]]  # the line number and cells of each row that holds something
    delimiter: str


def read_sheet(path: Path, known_columns: Collection[str]) -> Sheet:
    """The header is the early row, under any delimiter, that names the most of `known_columns`."""
    text = read_text(path, '"CSV UTF-8"')
    headers = [
        (sum(_column(cell) in known_columns for cell in cells), -number, delimiter)
        for delimiter in _DELIMITERS
        for number, line in enumerate(islice(io.StringIO(text, newline=""), _HEADER_WITHIN))
        for cells in [line.split(delimiter)]
    ]
    known, skipped, delimiter = max(headers, default=(0, 0, ","))
    if not known:
        raise PrttError(f"{path}: no header row with the columns {', '.join(islice(known_columns, 3))}, ...")
    reader = csv.reader(
        islice(io.StringIO(text, newline=""), -skipped, None), delimiter=delimiter, skipinitialspace=True
    )
    rows, line = [], 1 - skipped
    try:
        for cells in reader:
            rows.append((line, [_text(cell) for cell in cells]))
            line = reader.line_num + 1 - skipped
    except csv.Error as error:
        raise PrttError(f"{path}: line {line}: not valid CSV, perhaps a quote is not closed: {error}") from error
    header = rows[0][1]
    body = [(line, cells) for line, cells in rows if any(cells) and cells != header]  # joined files repeat the header
    return Sheet([_column(cell) for cell in header], body, delimiter)


def write_sheet(path: Path, rows: Iterable[Sequence[str | float | None]]) -> None:
    """The byte order mark tells Excel the encoding."""
    write_text(path, "\N{BYTE ORDER MARK}" + csv_text(rows))


class Numbers:
    """Reads the numbers of one sheet. Whether 1,234 is near one or over a thousand depends on the other cells."""

    def __init__(self, cells: Iterable[str], delimiter: str) -> None:
        readings = [_readings(cell) for cell in set(cells) if not cell.isdigit()]
        marks = {mark for reading in readings if len(reading) == 1 for mark in reading}
        # Without evidence, trust a point only outside the countries that put semicolons between cells.
        self._trust_point = not marks and delimiter != ";"
        self._decimal_mark = marks.pop() if len(marks) == 1 else None

    def parse(self, cell: str) -> float:
        """Raises ValueError with the cause."""
        if cell.isdecimal():  # most cells
            return float(cell)
        readings = _readings(cell)
        if len(values := set(readings.values())) == 1:
            return values.pop()
        if not readings:
            raise ValueError(f"{cell[:40]!r} is not a number" if cell else "has no value")
        if self._decimal_mark or (self._trust_point and "." in cell):
            return readings[self._decimal_mark or "."]
        raise ValueError(f"{cell!r} may have decimals or thousands: drop the separator, or add a fourth decimal")


def _readings(cell: str) -> dict[str, float]:
    """The value of a cell under each decimal mark that it fits."""
    text = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    return {
        mark: float(text.translate(_TO_PYTHON[mark])) for mark, pattern in _NUMBERS.items() if pattern.fullmatch(text)
    }


def _column(cell: str) -> str:
    return re.sub(r"[\W_]+", "_", cell.lower()).strip("_")


def _text(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and spreadsheet_cell(cell[1:]) == cell else cell
