"""Clocks, and the rows of the report."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import psutil

PRTT = [sys.executable, "-m", "prtt"]


def row(name: str, figure: str, detail: str = "") -> None:
    print(f"{name:34}{figure:>10}   {detail}".rstrip(), flush=True)


def seconds(work: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def in_turns(
    contenders: Mapping[str, Callable[[Any], Any]], items: Sequence[Any], warm: bool = True
) -> dict[str, list[float]]:
    """Seconds for each item, less the first if it is to `warm` up. Taking turns spreads other load evenly."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for item in items:
        for name, work in contenders.items():
            times[name].append(seconds(work, item))
    return {name: each[warm:] for name, each in times.items()}


class Run(NamedTuple):
    peak: int  # resident bytes
    lines: list[float]  # when each line of stdout came

    @property
    def seconds_per_line(self) -> float:
        return (self.lines[-1] - self.lines[0]) / (len(self.lines) - 1)


def watched(command: Sequence[str | os.PathLike[str]]) -> Run:
    """Run a command that prints a line for each result."""
    peak, lines = 0, []
    with tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process:
            for _ in process.stdout:
                lines.append(time.perf_counter())
                peak = max(peak, _peak(process.pid))
        if process.returncode:
            errors.seek(0)
            sys.exit(errors.read())
    return Run(peak, lines)


def _peak(pid: int) -> int:
    """The kernel's own high-water mark where it keeps one, else the present size."""
    try:
        if not psutil.LINUX:
            return psutil.Process(pid).memory_info().rss
        with open(f"/proc/{pid}/status") as status:  # noqa: PTH123
            return next((1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM")), 0)
    except (OSError, psutil.Error):  # it has just ended
        return 0
