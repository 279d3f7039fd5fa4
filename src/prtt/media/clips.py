"""Video files, streamed frame by frame."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from prtt.core.errors import PrttError, needs_extra
from prtt.media.frames import USUAL_RATE, Display, Frame, TimedFrame, sampled

if TYPE_CHECKING:
    import av

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mts", ".m2ts", ".wmv", ".flv", ".3gp", ".ogv"}
    | {".ts"}
)
_MAX_FRAME_PIXELS = 8192 * 8192
# FFmpeg picks a reader by content, and its playlist readers open whatever a file names. So it gets an open file,
# readers of self-contained formats only, and no protocol with which to open anything else.
_SELF_CONTAINED = {
    "format_whitelist": "mov,matroska,avi,mpeg,mpegts,asf,flv,ogg,gif",
    "protocol_whitelist": "none",
}
_DECODING = {"max_pixels": str(_MAX_FRAME_PIXELS)}
_SLACK = 0.5  # seconds by which a whole file may fall short of the length it states


class Clip:
    """A video file. One without a readable frame raises PrttError; later damage is described in `warning`."""

    def __init__(self, path: str | os.PathLike[str], *, name: str | None = None) -> None:
        """`name` stands for the path in results and messages."""
        self.path = Path(path)
        self.name = os.fspath(path) if name is None else name
        self.warning: str | None = None
        self.end: float | None = None
        """When the last readable frame ends, once the file has been read that far."""
        with self._open() as (container, stream):
            self.rate = float(stream.guessed_rate or USUAL_RATE)
            self.duration = container.duration / 1e6 if container.duration else None
            """Seconds, as the file states them."""
            with closing(self._decode(container, stream)) as frames:
                first = next(frames, None)
            if first is None:
                raise PrttError(f"cannot read {self.name}: it is damaged, and no frame could be decoded")

    def frames(self, fps: float | None = None) -> Generator[Frame, None, None]:
        """The frames at about `fps` a second, or all of them. Each call reads the file anew."""
        with self._open() as (container, stream):
            display = None
            for timed in sampled(self._decode(container, stream), fps):
                display = display or Display(timed[2], float(stream.sample_aspect_ratio or 1))
                yield display(timed)

    @contextmanager
    def _open(self) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
        with needs_extra("video", "Video"):
            import av
        try:
            with self.path.open("rb") as file:
                if not file.peek(1):
                    raise PrttError(f"cannot read {self.name}: the file is empty")
                with av.open(
                    file, "r", options=_DECODING, container_options=_SELF_CONTAINED, metadata_errors="replace"
                ) as container:
                    stream = container.streams.best("video")
                    if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                        raise PrttError(f"cannot read {self.name}: it has no video that can be decoded")
                    stream.codec_context.options = dict(_DECODING)
                    yield container, stream
        except av.FFmpegError as error:
            raise PrttError(
                f"cannot read {self.name}: it is truncated, damaged, or not an MP4, MOV, MKV, WebM or AVI video"
            ) from error
        except OSError as error:
            raise PrttError(f"cannot read {self.name}: {(error.strerror or str(error)).lower()}") from error

    def _decode(
        self, container: av.container.InputContainer, stream: av.VideoStream
    ) -> Generator[TimedFrame, None, None]:
        origin = (container.start_time or 0) / 1e6
        time = -1 / self.rate
        damage = _Damage()
        has_times = container.format.name != "avi"  # AVI only counts frames, and FFmpeg's guesses run late
        for number, frame in enumerate(_surviving_frames(container, stream, damage)):
            ticks = frame.pts if has_times else frame.dts
            stamped = None if ticks is None else float(ticks * (stream.time_base or 0)) - origin
            if number == 0 and not has_times:
                origin, stamped = origin + (stamped or 0.0), 0.0
            if stamped is not None and stamped > time:
                time = max(stamped, 0.0)
            else:  # no time, or a clock that starts again, as in recordings joined end to end
                time += 1 / self.rate
            yield number, time, frame
        read = self.end = time + 1 / self.rate
        # Matroska counts its length from 0 and MPEG streams from their first packet; the shorter reading is safe.
        if self.duration and damage.reached - min(origin, 0) < self.duration - _SLACK:
            self.warning = f"{self.name} is truncated: {read:.1f} s of {self.duration:.1f} s could be read"
        elif damage.found:
            self.warning = f"{self.name} is truncated or damaged: the readable frames, up to {read:.1f} s, were used"


class _Damage:
    found = False
    reached = 0.0  # the end of the last packet of any stream: sound may outlast the picture


def _surviving_frames(
    container: av.container.InputContainer, stream: av.VideoStream, damage: _Damage
) -> Iterator[av.VideoFrame]:
    import av

    def decode(packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            frames = stream.decode(packet)
        except av.FFmpegError:
            damage.found = True
            return []
        damage.found |= any(frame.is_corrupt for frame in frames)
        return frames

    try:
        for packet in container.demux():
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                damage.reached = max(damage.reached, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index == stream.index and packet.size:
                damage.found |= packet.is_corrupt
                yield from decode(packet)
    except (av.FFmpegError, OSError):
        damage.found = True
    yield from decode(None)
