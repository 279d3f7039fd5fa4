"""From the command line's sources to the files and cameras they mean, each with a name for its pictures."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from prtt.core.errors import PrttError
from prtt.media.cameras import Camera
from prtt.media.clips import VIDEO_SUFFIXES, Clip
from prtt.media.images import IMAGE_SUFFIXES, image_size

Kind = Literal["photo", "clip", "camera", "stream"]

CAMERA_PREFIX = "camera:"
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
_SEARCHED = MEDIA_SUFFIXES - {".ts"}  # in a folder, that is more often TypeScript
_MARK = ".prtt"  # in the name of every drawing, so that none can replace an original or be taken for one
_DRAWINGS: dict[Kind, tuple[str, ...]] = {"photo": (".jpg",), "clip": (".mp4", ".png"), "camera": (".mp4", ".png")}
_MAX_STEM_BYTES = 230  # file systems allow 255 for the whole name


@dataclass(frozen=True, slots=True)
class Source:
    name: str  # the path, or camera:N
    kind: Kind
    stem: str  # of its drawings, relative to their folder

    def drawings(self, folder: Path) -> list[Path]:
        """The annotated photo; or the annotated video and its timeline."""
        return [folder / f"{self.stem}{_MARK}{suffix}" for suffix in _DRAWINGS[self.kind]]

    def open(self) -> Clip | Camera:
        return Camera(self.name.removeprefix(CAMERA_PREFIX)) if self.kind == "camera" else Clip(self.name)


def find_sources(arguments: Sequence[str], problem: Callable[[str], None]) -> list[Source]:
    """In the order given, folders sorted by name, and a path that is given twice once."""
    found: dict[Path, tuple[str, Kind, Path]] = {}
    for argument in arguments:
        for name, kind, stem in _expand(argument, len(arguments) > 1, problem):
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
        sources.append(Source(name, kind, unique))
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


def _expand(argument: str, among_others: bool, problem: Callable[[str], None]) -> Iterator[tuple[str, Kind, Path]]:
    path = Path(argument)
    if argument.startswith(CAMERA_PREFIX):
        yield argument, "camera", Path(re.sub(r"\W+", "-", argument))
    elif not os.path.exists(argument):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        advice = "download it first" if "://" in argument else "check the path"
        problem(f"cannot read {argument}: there is no such file or folder; {advice}")
    elif path.is_dir():
        prefix = Path(path.resolve().name if among_others else "")
        file = None
        for file in _walk(path, problem):
            yield os.fspath(file), _kind(file), prefix / file.relative_to(path).with_suffix("")
        if file is None:
            problem(f"there are no photos or videos in {argument}")
    else:
        yield argument, _kind(path), Path(path.stem)


def _walk(folder: Path, problem: Callable[[str], None]) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        problem(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=unreadable):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = Path(parent, name)
            wanted = path.suffix.lower() in _SEARCHED and not (name.startswith(".") or path.stem.endswith(_MARK))
            # A broken link is kept, to be reported. A pipe would block for ever.
            if wanted and (os.path.isfile(path) or not os.path.exists(path)):  # noqa: PTH110, PTH113
                yield path


def _kind(path: Path) -> Kind:
    return "clip" if path.suffix.lower() in VIDEO_SUFFIXES else "photo"


def _folded(name: str) -> str:
    """Names that macOS or Windows would take for the same are the same."""
    return unicodedata.normalize("NFC", name).casefold()
