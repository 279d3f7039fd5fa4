"""Video files, streamed frame by frame."""

from __future__ import annotations

import io
import os
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

from prtt.core.errors import PrttError, needs_extra
from prtt.media.addresses import is_url, without_secrets
from prtt.media.decoding import DECODER_OPTIONS, SELF_CONTAINED, Decoding
from prtt.media.frames import Frame, displayed

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mts", ".m2ts", ".wmv", ".flv", ".3gp", ".ogv"}
    | {".ts", ".asf", ".h264", ".264", ".h265", ".265", ".hevc", ".dav", ".mxf", ".dv", ".vob", ".mjpeg", ".y4m"}
)
"""Names that promise a video. A file of any other name may be one too: see `is_clip`."""

# FFmpeg gets an open file, and no protocol with which to open anything else.
_CONFINED = {"format_whitelist": SELF_CONTAINED, "protocol_whitelist": "none"}


class Clip:
    """A video file. One without a readable frame raises PrttError; later damage is described in `warning`."""

    def __init__(self, path: str | os.PathLike[str], *, name: str | None = None) -> None:
        """`name` stands for the path in results and messages."""
        self.path = Path(path)
        shown = os.fspath(path) if os.path.exists(path) else without_secrets(os.fspath(path))  # noqa: PTH110
        if is_url(path):
            raise PrttError(f"cannot read {shown}: a Clip is a file; for a URL, use Stream")
        self.name = shown if name is None else name
        self.warning: str | None = None
        self.end: float | None = None
        """When the last readable frame ends, once the file has been read that far."""
        with self._open() as decoding, closing(decoding.frames()) as frames:
            self.rate = decoding.rate
            self.duration = decoding.duration
            """Seconds, as the file states them."""
            if next(frames, None) is None:
                reason = decoding.refusal or "it is damaged, and no frame could be decoded"
                raise PrttError(f"cannot read {self.name}: {reason}")
            if decoding.format == "jpeg_pipe" and next(frames, None) is None:  # several are Motion JPEG
                raise PrttError(f"cannot read {self.name}: it is a JPEG photo, not a video")

    def frames(self, fps: float | None = None) -> Generator[Frame, None, None]:
        """The frames at about `fps` a second, or all of them. Each call reads the file anew."""
        with self._open() as decoding:
            yield from displayed(decoding.frames(), fps, decoding.pixel_aspect)
            self.end, self.warning = decoding.end, decoding.warning

    def open_file(self) -> io.BufferedReader:
        """A new reader at the first byte. The server's uploads, which have no path, give their own."""
        return self.path.open("rb")

    @contextmanager
    def _open(self) -> Iterator[Decoding]:
        with needs_extra("video", "Video"):
            import av
        try:
            with self.open_file() as file:
                if not file.peek(1):
                    raise PrttError(f"cannot read {self.name}: the file is empty")
                with av.open(file, "r", options=DECODER_OPTIONS, container_options=_CONFINED) as container:
                    yield Decoding(container, self.name)
        except av.FFmpegError as error:
            raise PrttError(
                f"cannot read {self.name}: it is truncated, damaged, or not an MP4 or another video that FFmpeg reads"
            ) from error
        except OSError as error:
            raise PrttError(f"cannot read {self.name}: {(error.strerror or str(error)).lower()}") from None


def is_clip(path: Path) -> bool:
    """Whether FFmpeg finds moving pictures in a file, whatever its name. A still GIF or an album's cover has none."""
    try:
        with Clip(path)._open() as decoding, closing(decoding.frames()) as frames:
            return len(list(islice(frames, 2))) == 2
    except PrttError as error:
        return "over the limit" in str(error)
