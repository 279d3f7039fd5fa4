"""Where a run writes, checked before any work is done."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from prtt.batch.jsonl import is_plain_file
from prtt.batch.sources import MEDIA_SUFFIXES, Source
from prtt.core.errors import PrttError
from prtt.core.files import atomic_path, refuse_overwrite
from prtt.runtime.processes import ProcessGroup
from prtt.video.event_files import events_format

_JPEG_MAX_SIDE = 65_500


@dataclass(frozen=True, slots=True)
class Outputs:
    jsonl: str | None
    draw: Path | None
    events: Sequence[Path]

    @property
    def jsonl_file(self) -> Path | None:
        return Path(self.jsonl) if self.jsonl is not None and is_plain_file(self.jsonl) else None

    def part(self, rank: int) -> Path | None:
        """Where one of several processes writes its lines, until the first joins them."""
        file = self.jsonl_file and self.jsonl_file.resolve()
        return file and file.with_name(f".{file.name}.part{rank}")

    def drawings(self, source: Source) -> list[Path]:
        return [] if self.draw is None else source.drawings(self.draw)

    def check(self, sources: Sequence[Source], group: ProcessGroup) -> None:
        """Refuse outputs that would replace a source or each other, or that could only fail at the end."""
        if group.size > 1 and self.jsonl is not None and self.jsonl_file is None:
            raise PrttError("several processes cannot share a pipe: give --jsonl a file that all of them can reach")
        for path in self.events:
            events_format(path)
        if self.events and all(source.kind == "photo" for source in sources):
            raise PrttError("--events needs a video or a camera; for photos, use --jsonl")
        if self.jsonl is not None and Path(self.jsonl).suffix.lower() in MEDIA_SUFFIXES:
            raise PrttError(f"--jsonl would overwrite {self.jsonl} with text; give a name such as results.jsonl")
        if self.draw is not None and os.path.isfile(self.draw):  # noqa: PTH113 (never raises)
            raise PrttError(f"--draw needs a folder, and {self.draw} is a file")
        files = [*self.events, *([Path(self.jsonl)] if self.jsonl not in (None, "-") else [])]
        drawings = (path for source in sources for path in self.drawings(source))
        refuse_overwrite((Path(source.name) for source in sources), [*files, *drawings])


def save_picture(picture: Image.Image, path: Path) -> None:
    picture.thumbnail((_JPEG_MAX_SIDE, _JPEG_MAX_SIDE))
    with atomic_path(path) as temporary:
        picture.save(temporary, quality=92, subsampling=0)  # full colour resolution keeps thin lines crisp
