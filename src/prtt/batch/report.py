"""What a person sees of a run: tables on stdout; progress and problems on stderr."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from prtt.batch.lines import write_stdout
from prtt.core.text import printable
from prtt.result import Result

if TYPE_CHECKING:
    from prtt.video import Event

_UNWRAPPED = 10_000  # columns, when stdout is a file or a pipe


class Report:
    def __init__(self, *, tables: bool, bar: bool = True) -> None:
        self.problems = 0
        self._tables, self._printed = tables, False
        self._out = Console(width=None if sys.stdout.isatty() else _UNWRAPPED)
        self._progress = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=sys.stdout.isatty(),  # else results meant for a pipe would land on the terminal
            disable=not (bar and sys.stderr.isatty()),
        )
        self._task = self._progress.add_task("")
        self._done = self._total = 0

    @contextmanager
    def progress(self, total: int) -> Iterator[None]:
        self._total = total
        self.within(0)
        if self._progress.disable:
            yield
        else:
            with self._progress:
                yield

    def within(self, share: float) -> None:
        """Show that `share` of the current source is done."""
        text = f"{self._done}/{self._total}"
        self._progress.update(self._task, total=self._total, completed=self._done + share, description=text)

    def advance(self) -> None:
        self._done += 1
        self.within(0)

    def note(self, text: str) -> None:
        print(printable(text), file=sys.stderr)

    def problem(self, text: str, label: str = "error") -> None:
        self.problems += 1
        self.note(f"{label}: {text}")

    def result(self, result: Result) -> None:
        if self._tables:
            self._table(result.image, ("person", "interaction", "score", "body parts"), result.table_rows())

    def changes(self, started: Iterable[Event], ended: Iterable[Event]) -> None:
        moments = [*((event.end, "ends  ", event) for event in ended), *((x.start, "starts", x) for x in started)]
        for time, change, event in moments if self._tables else ():
            self._print([f"{time:9.1f} s  {change}  Person {event.person_id} {printable(event.phrase)}"])

    def events(self, name: str, events: Iterable[Event]) -> None:
        if self._tables:
            rows = [(e.person_id, e.phrase, f"{e.start:.1f} s", f"{e.end:.1f} s", f"{e.score:.2f}") for e in events]
            self._table(name, ("person", "interaction", "start", "end", "score"), rows)

    def _table(self, title: str, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        table = Table(box=None, padding=(0, 0, 0, 2), header_style="dim")
        for header in headers:
            table.add_column(header, justify="left" if header in ("interaction", "body parts") else "right")
        for row in rows:
            table.add_row(*(Text(printable(str(cell))) for cell in row))
        with self._out.capture() as capture:
            self._out.print(Text(printable(title), "bold"), soft_wrap=True)
            self._out.print(table if rows else Text("  no interactions found"))
        self._print([""] * self._printed + [line.rstrip() for line in capture.get().splitlines()])

    def _print(self, lines: Sequence[str]) -> None:
        encoding = self._out.encoding
        write_stdout("".join(f"{line}\n" for line in lines).encode(encoding, "backslashreplace").decode(encoding))
        self._printed = True
