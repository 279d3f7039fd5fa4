"""Files that are written whole or not at all."""

import os
import secrets
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from prtt.core.errors import PrttError


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling of `path`, with the same suffix, that replaces `path` when the block succeeds."""
    temporary = path.with_name(f".{_tag(path)}{secrets.token_hex(6)}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise PrttError(f"cannot write {path}: {error.strerror or error}") from error


def remove_partials(folder: Path) -> None:
    """Delete what `atomic_path` left in `folder` when its process was killed. Nothing else may be writing there."""
    for leftover in folder.glob(".*.partial.*"):
        leftover.unlink(missing_ok=True)


def remove_partials_of(paths: Iterable[Path]) -> None:
    """As `remove_partials`, but only what was to become one of `paths`, so that others may share their folders."""
    tags = {(path.parent, _tag(path)) for path in paths}
    for folder in {folder for folder, _ in tags}:
        with suppress(OSError):  # the write that follows reports a folder that cannot be used
            for leftover in folder.glob(".*.partial.*"):
                if (folder, leftover.name[1:9]) in tags:
                    leftover.unlink(missing_ok=True)


def _tag(path: Path) -> str:
    return f"{zlib.crc32(os.fsencode(path.name)):08x}"


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def cache_dir() -> Path:
    """Where compiled models and frozen features are kept. Everything in it can be rebuilt."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("PRTT_CACHE") or user_cache_path("prtt"))


def sample_photo() -> Path:
    """A public-domain portrait that matplotlib ships."""
    from matplotlib import get_data_path

    return Path(get_data_path(), "sample_data", "grace_hopper.jpg")


def output_suffix(path: Path, known: Collection[str]) -> str:
    """The suffix, in lower case, that says in which format `path` is to be written."""
    if path.suffix.lower() not in known:
        raise PrttError(f"cannot write {path}: the name should end in {' or '.join(known)}")
    return path.suffix.lower()


def refuse_unwritable(path: Path) -> None:
    """Raise now if `atomic_path` is sure to fail at the end of a long run."""
    folder = next(each for each in path.absolute().parents if os.path.exists(each))  # noqa: PTH110 (never raises)
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise PrttError(f"cannot write {path}: {folder} is not a folder that you may write to")


def refuse_overwrite(inputs: Iterable[Path | None], outputs: Iterable[Path | None]) -> None:
    """Raise if an output would replace an input or another output, or is a folder. None stands for no file."""
    taken = {os.path.realpath(path) for path in inputs if path is not None}
    for path in filter(None, outputs):
        if (real := os.path.realpath(path)) in taken:
            raise PrttError(f"{path} would overwrite an input or another output; choose another name")
        if os.path.isdir(real):  # noqa: PTH112 (never raises)
            raise PrttError(f"cannot write {path}: it is a folder")
        taken.add(real)
