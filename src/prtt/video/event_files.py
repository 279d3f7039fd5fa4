"""Events as JSON and CSV."""

import json
import os
from collections.abc import Callable, Iterable
from dataclasses import astuple, fields
from pathlib import Path

from prtt.core.files import output_suffix, write_text
from prtt.core.text import csv_text
from prtt.video.events import Event


def events_json(events: Iterable[Event]) -> str:
    return json.dumps([event.to_dict() for event in events], indent=2) + "\n"


def events_csv(events: Iterable[Event]) -> str:
    return csv_text([[field.name for field in fields(Event)], *map(astuple, events)])


def events_format(path: Path) -> Callable[[Iterable[Event]], str]:
    formats = {".json": events_json, ".csv": events_csv}
    return formats[output_suffix(path, formats)]


def write_events(path: str | os.PathLike[str], events: Iterable[Event]) -> None:
    """Write JSON or CSV, by the suffix of `path`."""
    write_text(Path(path), events_format(Path(path))(events))
