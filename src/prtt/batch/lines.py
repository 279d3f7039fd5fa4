"""A file of JSON Lines or CSV that grows as results come, and only ever holds whole lines."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from prtt.core.errors import PrttError
from prtt.core.files import atomic_path

STDOUT = "-"


def is_plain_file(target: str) -> bool:
    """Whether `target` is or will be a file, and not stdout, a pipe or a device."""
    if target == STDOUT or target.startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/")):
        return False
    return os.path.isfile(target) or not os.path.exists(target)  # noqa: PTH110, PTH113 (these never raise)


@contextmanager
def write_lines(target: str, header: str = "") -> Iterator[Callable[[str], None]]:
    """Yield `write(lines)`. An earlier file stays until the block succeeds; meanwhile lines go to FILE.partial."""

    def write(lines: str) -> None:
        nonlocal header
        (write_stdout if writer is None else writer.write)(header + lines)
        header = ""

    with ExitStack() as stack:
        writer = None if target == STDOUT else _Writer(target, stack)
        yield write
    if writer is not None:
        writer.publish()


def join_lines(parts: Iterable[Path], target: str, header: str) -> None:
    """The parts in order, which are then removed. If none exists, nothing was read, and `target` stays as it is."""
    if written := [part for part in parts if part.exists()]:
        with atomic_path(Path(target).resolve()) as temporary, temporary.open("wb") as joined:
            joined.write(header.encode())
            for part in written:
                with part.open("rb") as lines:
                    shutil.copyfileobj(lines, joined)
        for part in written:
            part.unlink()


def write_stdout(text: str) -> None:
    with _writing("to stdout"):
        sys.stdout.write(text)
        sys.stdout.flush()


class _Writer:
    def __init__(self, target: str, stack: ExitStack) -> None:
        self._plain = is_plain_file(target)
        self._target, self._stack = target, stack
        self._final = self._working = Path(target).resolve() if self._plain else Path(target)
        if self._plain and self._final.exists():
            self._working = self._final.with_name(f"{self._final.name}.partial")
        self._file: BinaryIO | None = None  # opened at the first line: a run without results changes nothing
        self._whole = 0

    def write(self, lines: str) -> None:
        with _writing(self._target):
            if self._file is None:
                self._working.parent.mkdir(parents=True, exist_ok=True)
                self._file = self._stack.enter_context(self._working.open("wb" if self._plain else "ab", buffering=0))
            rest = data = lines.encode()
            try:
                while rest:
                    rest = rest[self._file.write(rest) :]
            except BaseException:
                if self._plain:
                    with suppress(OSError):
                        self._file.truncate(self._whole)
                raise
            self._whole += len(data)

    def publish(self) -> None:
        if self._file is not None and self._working != self._final:
            with _writing(self._target):
                self._working.replace(self._final)


@contextmanager
def _writing(name: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # the reader has had enough, as `head` does; Typer exits quietly
        raise
    except OSError as error:
        raise PrttError(f"cannot write {name}: {error.strerror or error}") from error
