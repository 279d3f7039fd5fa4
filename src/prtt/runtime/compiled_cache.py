"""Compiled networks on disk. An entry is made by one process at a time, and is used only if it is whole."""

import logging
import mmap
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from prtt.core.errors import PrttError
from prtt.core.files import atomic_path, cache_dir, remove_partials

log = logging.getLogger(__name__)

KEPT = 12
"""Entries, by last use. Each checkpoint of a model with learned queries makes one of its own."""
_BLOB, _WORD = "model.blob", 8


def cached(key: str, make: Callable[[], bytes]) -> np.ndarray:
    """The bytes stored under `key`, mapped into memory. `make` runs only if they are missing or damaged."""
    folder = cache_dir() / "compiled" / key
    if (stored := _read(folder)) is not None:
        return stored

    from filelock import FileLock

    made = None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):  # the system releases it if its holder is killed
            if (stored := _read(folder)) is not None:
                return stored
            remove_partials(folder)
            made = make()
            with atomic_path(folder / _BLOB) as temporary, temporary.open("wb") as file:
                file.writelines([made, _checksum(np.frombuffer(made, np.uint8))])
        _prune(folder.parent)
        if (stored := _read(folder)) is not None:
            return stored
    except (OSError, PrttError) as error:
        if made is None and isinstance(error, PrttError):  # from `make`
            raise
        log.warning("warning: cannot write to %s, so every run compiles anew; set PRTT_CACHE", cache_dir())
    return np.frombuffer(bytearray(make() if made is None else made), np.uint8)


def has_entries(prefix: str) -> bool:
    try:
        return any((cache_dir() / "compiled").glob(f"{prefix}*/{_BLOB}"))
    except OSError:
        return False


def _read(folder: Path) -> np.ndarray | None:
    try:
        with (folder / _BLOB).open("rb") as file:
            content = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)
    except (OSError, ValueError):  # absent or empty
        return None
    if _checksum(content[:-_WORD]) != content[-_WORD:].tobytes():
        return None
    with suppress(OSError):
        os.utime(folder)
    return content[:-_WORD]


def _checksum(content: np.ndarray) -> bytes:
    """A plain sum finds what a crash or a full disk does to a file, in a tenth of the time of a hash."""
    whole = len(content) // _WORD * _WORD
    total = int(content[:whole].view(np.uint64).sum()) + int(content[whole:].sum()) + len(content) + 1
    return (total % 256**_WORD).to_bytes(_WORD, "little")


def _prune(parent: Path) -> None:
    with suppress(OSError):  # another process may be pruning too
        for old in sorted(parent.iterdir(), key=lambda entry: -entry.stat().st_mtime)[KEPT:]:
            shutil.rmtree(old, ignore_errors=True)
