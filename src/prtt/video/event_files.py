"""Events and totals as JSON and CSV."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from itertools import count
from pathlib import Path
from typing import Any

from prtt.core.errors import PrttError
from prtt.core.files import output_suffix, write_text
from prtt.core.text import csv_text
from prtt.video.events import Event

SUFFIXES = (".json", ".csv")
_COLUMNS = [field.name for field in fields(Event)]


def events_json(events: Iterable[Event]) -> str:
    return _text(".json", _COLUMNS, [event.to_dict() for event in events])


def events_csv(events: Iterable[Event]) -> str:
    return _text(".csv", _COLUMNS, [event.to_dict() for event in events])


def write_events(path: str | os.PathLike[str], events: Iterable[Event]) -> None:
    """Write JSON or CSV, by the suffix of `path`."""
    write_records(Path(path), _COLUMNS, [event.to_dict() for event in events])


def write_records(path: Path, columns: Sequence[str], records: Sequence[Mapping[str, Any]]) -> None:
    write_text(path, _text(output_suffix(path, SUFFIXES), columns, records))


class EventLog:
    """A JSON or CSV file of events that is whole after each `add`, so that a kill loses none."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """An earlier file is renamed, to `kept`: a service that is started again must not erase its last run."""
        self.path = Path(path)
        self.kept: Path | None = None
        self._is_json, self._empty = output_suffix(self.path, SUFFIXES) == ".json", True
        if self.path.is_file():
            numbered = (self.path.with_suffix(f".{number}{self.path.suffix}") for number in count(1))
            try:
                self.kept = self.path.rename(next(each for each in numbered if not os.path.lexists(each)))
            except OSError as error:
                raise PrttError(f"cannot write {path}: {error.strerror}") from error
        write_events(path, [])

    def add(self, events: Sequence[Event]) -> None:
        if not events:
            return
        if self._is_json:  # the new records replace the closing bracket
            text, tail = "," * (not self._empty) + events_json(events)[1:], b"]\n" if self._empty else b"\n]\n"
        else:
            text, tail = events_csv(events).partition("\n")[2], b""
        try:
            with self.path.open("r+b", buffering=0) as file:
                start = file.seek(-len(tail), os.SEEK_END)
                try:
                    rest = text.encode()
                    while rest:
                        rest = rest[file.write(rest) :]
                except OSError:  # a full disk
                    file.truncate(file.seek(start) + file.write(tail))
                    raise
                os.fsync(file.fileno())
        except OSError as error:
            raise PrttError(f"cannot write {self.path}: {error.strerror}") from error
        self._empty = False


def _text(suffix: str, columns: Sequence[str], records: Sequence[Mapping[str, Any]]) -> str:
    if suffix == ".json":
        return json.dumps(records, indent=2) + "\n"
    return csv_text([columns, *(map(record.get, columns) for record in records)])
