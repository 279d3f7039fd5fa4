"""Photos found by the end of their path, since label files carry the paths of other machines and tools."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from unicodedata import normalize

from prtt.core.errors import PrttError
from prtt.media.images import IMAGE_SUFFIXES

MAX_FILES = 2_000_000  # in one dataset's folder; Open Images has fewer photos with boxes


def steps(path: str) -> list[str]:
    """The folders and the name, with either slash. macOS stores accents apart from their letters, and others do not."""
    return [step for step in normalize("NFC", path).replace("\\", "/").split("/") if step not in ("", ".", "..")]


class PathIndex:
    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = list(paths)
        self._ending_in: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for position, path in enumerate(self.paths):
            parts = tuple(steps(path))
            for start in range(len(parts)):
                self._ending_in[parts[start:]].append(position)

    def matches(self, path: str) -> list[int]:
        """The positions of the paths that share the longest end with `path`. One that is nothing but that end wins."""
        parts = tuple(steps(path))
        for start in range(len(parts)):
            if found := self._ending_in.get(parts[start:]):
                return [at for at in found if len(steps(self.paths[at])) == len(parts) - start] or found
        return []


def files_under(folder: Path, depth: int = 100) -> Iterator[Path]:
    """The visible files up to `depth` folders below `folder`, in order. A linked folder is entered once."""
    seen, count = {os.path.realpath(folder)}, 0
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = {name: os.path.realpath(Path(parent, name)) for name in sorted(folders) if is_visible(name)}
        folders[:] = [name for name in real if real[name] not in seen]
        if len(Path(parent).parts) >= len(folder.parts) + depth:
            folders.clear()
        seen.update(real.values())
        if (count := count + len(names)) > MAX_FILES:
            raise PrttError(
                f"{folder}: holds more than the limit of {MAX_FILES:,} files: give the dataset's own folder"
            )
        yield from (Path(parent, name) for name in sorted(names) if is_visible(name))


def subfolders(folder: Path) -> list[Path]:
    names = next(os.walk(folder), ("", [], []))[1]
    return [folder / name for name in sorted(names) if is_visible(name)]


def is_photo(file: Path) -> bool:
    return file.suffix.lower() in IMAGE_SUFFIXES


def is_foreign(path: str) -> bool:
    """Whether a path starts outside the dataset, so that its first folders may be another machine's."""
    return re.match(r"[/\\~]|\.\.|\w+:", path) is not None


def is_visible(name: str) -> bool:
    """False for what systems and archivers add to a folder."""
    return not name.startswith(".") and name not in ("__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")
