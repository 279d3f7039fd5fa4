"""From the command line's sources to the files, cameras and streams they mean, each with a name for its pictures."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from prtt.core.errors import PrttError
from prtt.media.addresses import is_url, without_secrets
from prtt.media.clips import VIDEO_SUFFIXES, Clip, is_clip
from prtt.media.images import IMAGE_SUFFIXES, image_size
from prtt.media.live import Camera, LiveSource, Stream

Kind = Literal["photo", "clip", "camera", "stream"]

CAMERA_PREFIX = "camera:"
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
_UNAMBIGUOUS = MEDIA_SUFFIXES - {".ts", ".mts", ".gif"}  # TypeScript has the first two, and a GIF may move
_MARK = ".prtt"  # in the name of every drawing, so that none can replace an original or be taken for one
_MAX_STEM_BYTES = 230  # file systems allow 255 for the whole name


@dataclass(frozen=True, slots=True)
class Source:
    name: str  # the path, camera:N, or a URL without its secrets
    kind: Kind
    stem: str  # of its drawings, relative to their folder
    url: str | None = field(default=None, repr=False)

    def drawings(self, folder: Path) -> list[Path]:
        """The annotated photo; or the annotated video and its timeline."""
        suffixes = (".jpg",) if self.kind == "photo" else (".mp4", ".png")
        return [folder / f"{self.stem}{_MARK}{suffix}" for suffix in suffixes]

    def open(self, timeout: float) -> Clip | LiveSource:
        if self.url is not None:
            return Stream(self.url, timeout=timeout)
        return Camera(self.name.removeprefix(CAMERA_PREFIX)) if self.kind == "camera" else Clip(self.name)


def find_sources(arguments: Sequence[str], problem: Callable[[str], None], note: Callable[[str], None]) -> list[Source]:
    """In the order given, folders sorted by name, and a path that is given twice once."""
    found: dict[Path, tuple[str, Kind, Path]] = {}
    for argument in arguments:
        for name, kind, stem in _expand(argument, len(arguments) > 1, problem, note):
            found.setdefault(Path(name).absolute(), (name, kind, stem))
    # A drawing that is itself given as a source must not be replaced in this run.
    taken = {_folded(stem.name.removesuffix(_MARK)) for _, _, stem in found.values() if stem.name.endswith(_MARK)}
    repeats: dict[str, int] = {}
    sources = []
    for name, kind, stem in found.values():
        short = os.fsencode(stem.name)[:_MAX_STEM_BYTES].decode(errors="ignore")
        unique = base = os.fspath(stem.parent / (short or "_"))
        while _folded(unique) in taken:
            repeats[base] = repeats.get(base, 1) + 1
            unique = f"{base}-{repeats[base]}"
        taken.add(_folded(unique))
        sources.append(
            Source(without_secrets(name), kind, unique, name) if kind == "stream" else Source(name, kind, unique)
        )
    return sources


def header_errors(sources: Sequence[Source]) -> list[str]:
    """Why each source is refused, if their headers show that all are. No model need then be loaded."""
    errors = []
    for source in sources:
        if source.kind != "photo" or not Path(source.name).is_file():  # a pipe can be read only once
            return []
        try:
            image_size(source.name)
            return []
        except PrttError as error:
            errors.append(str(error))
    return errors


def _expand(
    argument: str, among_others: bool, problem: Callable[[str], None], note: Callable[[str], None]
) -> Iterator[tuple[str, Kind, Path]]:
    path = Path(argument)
    if is_url(address := argument.removeprefix(CAMERA_PREFIX)):
        yield address, "stream", Path(re.sub(r"\W+", "-", without_secrets(address)).strip("-"))
    elif argument.startswith(CAMERA_PREFIX) and (shown := without_secrets(address)) != address:
        problem(f"cannot open {shown}: a network camera's URL starts with rtsp://, http:// or https://")
    elif argument.startswith(CAMERA_PREFIX):
        yield argument, "camera", Path(re.sub(r"\W+", "-", argument))
    elif not os.path.exists(argument):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        problem(f"cannot read {without_secrets(argument)}: there is no such file or folder; check the path")
    elif path.is_dir():
        prefix = Path(path.resolve().name if among_others else "")
        left_out: Counter[str] = Counter()
        taken = 0
        for file in _walk(path, problem):
            if kind := _kind(file):
                taken += 1
                yield os.fspath(file), kind, prefix / file.relative_to(path).with_suffix("")
            else:
                left_out[file.suffix.lower() or "no suffix"] += 1
        commonest = ", ".join(f"{count} {suffix}" for suffix, count in left_out.most_common(5))
        others = f"{left_out.total()} other file{'s' * (left_out.total() != 1)} ({commonest})"
        if not taken:
            problem(f"there are no photos or videos in {argument}" + (f", only {others}" if left_out else ""))
        elif left_out:
            note(f"Left out of {argument}, as neither photo nor video: {others}")
    else:
        named: Kind = "clip" if path.suffix.lower() in VIDEO_SUFFIXES else "photo"
        yield argument, _kind(path) or named, Path(path.stem)


def _walk(folder: Path, problem: Callable[[str], None]) -> Iterator[Path]:
    """All but hidden files and earlier drawings."""

    def unreadable(error: OSError) -> None:
        problem(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=unreadable):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from (path for path in paths if not path.stem.endswith(_MARK))


def _kind(path: Path) -> Kind | None:
    """A name that makes a promise is taken at its word, so that damage is reported. FFmpeg judges the rest."""
    suffix = path.suffix.lower()
    is_file = os.path.isfile(path)  # noqa: PTH113
    if not is_file and os.path.exists(path):  # noqa: PTH110 (a pipe can be read only once, and may block for ever)
        return None
    if suffix in _UNAMBIGUOUS:
        return "clip" if suffix in VIDEO_SUFFIXES else "photo"
    return "clip" if is_file and is_clip(path) else "photo" if suffix in IMAGE_SUFFIXES else None


def _folded(name: str) -> str:
    """Names that macOS or Windows would take for the same are the same."""
    return unicodedata.normalize("NFC", name).casefold()
