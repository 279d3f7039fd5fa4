"""Where a run writes, checked before any work is done."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from prtt.batch.lines import STDOUT, is_plain_file
from prtt.batch.sources import MEDIA_SUFFIXES, Source
from prtt.core import table
from prtt.core.errors import PrttError
from prtt.core.files import output_suffix, refuse_overwrite, refuse_unwritable
from prtt.core.text import csv_text
from prtt.result import Result
from prtt.runtime.processes import ProcessGroup


class LineOutput(NamedTuple):
    """A file, a pipe or stdout that gets lines for each result as it comes."""

    option: str
    target: str
    header: str
    text: Callable[[Result], str]

    @property
    def file(self) -> Path | None:
        return Path(self.target) if is_plain_file(self.target) else None

    def part(self, rank: int) -> Path:
        """Where one of several processes writes its lines, until the first joins them."""
        file = Path(self.target).resolve()
        return file.with_name(f".{file.name}.part{rank}")


@dataclass(frozen=True, slots=True)
class Outputs:
    jsonl: str | None = None
    csv: str | None = None
    draw: Path | None = None
    events: Sequence[Path] = ()
    summary: Sequence[Path] = ()

    @property
    def lines(self) -> list[LineOutput]:
        kinds = [
            ("jsonl", self.jsonl, "", lambda result: result.to_json() + "\n"),
            ("csv", self.csv, _csv_lines([table.COLUMNS]), lambda result: _csv_lines(table.rows(result))),
        ]
        return [LineOutput(option, target, *rest) for option, target, *rest in kinds if target is not None]  # type: ignore[arg-type]

    @property
    def files(self) -> list[Path]:
        """All but the drawings."""
        return [*(each.file for each in self.lines if each.file), *self.events, *self.summary]

    def drawings(self, source: Source) -> list[Path]:
        return [] if self.draw is None else source.drawings(self.draw)

    def check(self, sources: Sequence[Source], group: ProcessGroup, detections: Path | None) -> None:
        """Refuse outputs that would replace an input or each other, or that could only fail at the end."""
        for each in self.lines:
            if group.size > 1 and each.file is None:
                raise PrttError(f"several processes cannot share a pipe: give --{each.option} a shared file")
            if Path(each.target).suffix.lower() in MEDIA_SUFFIXES:
                advice = f"give a name such as results.{each.option}"
                raise PrttError(f"--{each.option} would overwrite {each.target} with text; {advice}")
        if self.jsonl == self.csv == STDOUT:
            raise PrttError("--jsonl and --csv cannot both go to stdout; give one of them a file")
        for path in (*self.events, *self.summary):
            from prtt.video.event_files import SUFFIXES

            output_suffix(path, SUFFIXES)
            refuse_unwritable(path)
        if self.events and all(source.kind == "photo" for source in sources):
            raise PrttError("--events needs a video or a camera; for photos, use --jsonl, --csv or --summary")
        if self.events and group.size > 1 and any(source.kind == "stream" for source in sources):
            raise PrttError("several processes cannot share the events of streams: run a command for each stream")
        if self.draw is not None and os.path.isfile(self.draw):  # noqa: PTH113 (never raises)
            raise PrttError(f"--draw needs a folder, and {self.draw} is a file")
        lines = [Path(each.target) for each in self.lines if each.target != STDOUT]
        drawings = (path for source in sources for path in self.drawings(source))
        inputs = [detections, *(Path(source.name) for source in sources)]
        refuse_overwrite(inputs, [*self.events, *self.summary, *lines, *drawings])


def _csv_lines(rows: Sequence[Sequence[str | float | None]]) -> str:
    return csv_text(rows).replace("\r\n", "\n")  # stdout adds its own carriage returns on Windows
