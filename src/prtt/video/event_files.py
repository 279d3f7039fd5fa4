"""Events as JSON and CSV."""

import csv
import io
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path

from prtt.core.errors import PrttError
from prtt.core.files import write_text
from prtt.core.text import spreadsheet_cell
from prtt.video.events import Event


def events_json(events: Iterable[Event]) -> str:
    return json.dumps([event.to_dict() for event in events], indent=2) + "\n"


def events_csv(events: Iterable[Event]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(field.name for field in fields(Event))
    for event in events:
        writer.writerow(spreadsheet_cell(cell) if isinstance(cell, str) else cell for cell in event.to_dict().values())
    return text.getvalue()


def events_format(path: Path) -> Callable[[Iterable[Event]], str]:
    formats = {".json": events_json, ".csv": events_csv}
    if path.suffix.lower() not in formats:
        raise PrttError(f"cannot write events to {path}: its name must end in .json or .csv")
    return formats[path.suffix.lower()]


def write_events(path: str | os.PathLike[str], events: Iterable[Event]) -> None:
    """Write JSON or CSV, by the suffix of `path`."""
    write_text(Path(path), events_format(Path(path))(events))
