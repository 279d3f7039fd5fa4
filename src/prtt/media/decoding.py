"""From an open FFmpeg container to progressive frames, with times that only go forward."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterator
from fractions import Fraction
from typing import TYPE_CHECKING

from prtt.core.errors import PrttError
from prtt.media.frames import USUAL_RATE, TimedFrame, filter_chain

if TYPE_CHECKING:
    import av

SELF_CONTAINED = (
    "mov,matroska,avi,mpeg,mpegts,asf,flv,live_flv,ogg,gif,mxf,dv,nut,rm,wtv,ivf,yuv4mpegpipe,dhav,ifv,hxvs,mpjpeg,"
    "h264,hevc,vvc,av1,obu,m4v,mpegvideo,mjpeg,jpeg_pipe,h263,vc1"
)
"""FFmpeg's readers of video that open nothing else. It picks one by content, and a playlist may name any file."""

_MAX_SIDE = 8192
DECODER_OPTIONS = {"max_pixels": str(_MAX_SIDE * (_MAX_SIDE + 64))}  # decoders pad a frame
_STATE_THEIR_LENGTH = ("mov", "matroska", "avi", "asf", "flv", "mxf", "hls")  # for the rest, FFmpeg guesses
_JOIN_PACKETS = 2
_SLACK = 0.5  # seconds by which a whole file may fall short of the length it states


class Decoding:
    """One pass over the video of a container. What went wrong on the way is known afterwards."""

    def __init__(self, container: av.container.InputContainer, name: str) -> None:
        import av

        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise PrttError(f"cannot read {name}: it has no video that can be decoded")
        stream.codec_context.options = dict(DECODER_OPTIONS)
        self.container, self._stream, self._name = container, stream, name
        self.format = container.format.name.partition(",")[0]
        self.rate = float(stream.guessed_rate or USUAL_RATE)
        self.pixel_aspect = float(stream.sample_aspect_ratio or 1)
        self.duration = container.duration / 1e6 if container.duration and container.duration > 0 else None
        self.end = 0.0
        """When the latest frame ends."""
        self._origin = (container.start_time or 0) / 1e6
        self._reached = 0.0  # the end of the last packet of any stream: sound may outlast the picture
        self._damaged = False
        if self.refusal:
            raise PrttError(f"cannot read {name}: {self.refusal}")

    @property
    def refusal(self) -> str | None:
        width, height = self._stream.codec_context.width, self._stream.codec_context.height
        limit = f"its frames of {width} x {height} are over the limit of {_MAX_SIDE} x {_MAX_SIDE}; scale it down first"
        return limit if width * height > _MAX_SIDE**2 else None

    @property
    def complete(self) -> bool:
        """Whether a length is stated, and has been read."""
        # Matroska counts its length from 0 and MPEG streams from their first packet; the shorter reading is safe.
        return self.duration is not None and self._reached - min(self._origin, 0) >= self.duration - _SLACK

    @property
    def warning(self) -> str | None:
        if self.duration and self.format in _STATE_THEIR_LENGTH and not self.complete:
            return f"{self._name} is truncated: {self.end:.1f} s of {self.duration:.1f} s could be read"
        if self._damaged:
            return f"{self._name} is truncated or damaged: the readable frames, up to {self.end:.1f} s, were used"
        return None

    def frames(self) -> Generator[TimedFrame, None, None]:
        yield from _deinterlaced(self._timed())

    def _timed(self) -> Iterator[TimedFrame]:
        origin, time = self._origin, -1 / self.rate
        has_times = self.format not in ("avi", "asf")  # these only order frames for decoding; FFmpeg's guesses run late
        for number, frame in enumerate(self._surviving()):
            ticks = frame.pts if has_times else frame.dts
            stamped = None if ticks is None else float(ticks * (self._stream.time_base or 0)) - origin
            following = time + 1 / self.rate
            if stamped is not None and (stamped < time - 1 or (number == 0 and not has_times)):
                origin, stamped = origin + stamped - following, following  # as in recordings joined end to end
            time = max(stamped, 0.0) if stamped is not None and stamped > time else following
            self.end = time + 1 / self.rate
            yield number, time, frame

    def _surviving(self) -> Iterator[av.VideoFrame]:
        import av

        def decode(packet: av.Packet | None) -> list[av.VideoFrame]:
            try:
                frames = self._stream.decode(packet)
            except av.FFmpegError:
                self._damaged = True
                return []
            self._damaged |= any(frame.is_corrupt for frame in frames)
            return frames

        # Where two whole transport streams are joined, the packets just before the second's key frame look broken.
        broken: deque[bool] = deque(maxlen=_JOIN_PACKETS)
        try:
            for packet in self.container.demux():
                if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                    self._reached = max(self._reached, float((stamp + (packet.duration or 0)) * packet.time_base))
                if packet.stream_index == self._stream.index and packet.size:
                    if packet.is_keyframe and self.format == "mpegts":
                        broken.clear()
                    self._damaged |= len(broken) == _JOIN_PACKETS and broken[0]
                    broken.append(packet.is_corrupt)
                    yield from decode(packet)
        except IndexError:  # PyAV, past the last packet, if a stream began midway, as sound may in joined files
            pass
        except (av.FFmpegError, OSError):
            self._damaged = True
        self._damaged |= any(broken)
        yield from decode(None)


def _deinterlaced(frames: Iterator[TimedFrame]) -> Iterator[TimedFrame]:
    """From the first frame that is marked as interlaced. The filter needs the next frame, so it lags by one."""
    import av

    stamps: deque[tuple[int, float]] = deque()
    graph, shape = None, None

    def filtered(frame: av.VideoFrame | None) -> Iterator[TimedFrame]:
        if graph is not None:
            graph.vpush(frame)
            try:
                while True:
                    done = graph.vpull()
                    yield *stamps.popleft(), done
            except (av.BlockingIOError, av.EOFError):
                return

    for number, time, frame in frames:
        if shape != (shape := (frame.width, frame.height, frame.format.name)):
            yield from filtered(None)
            graph = None
        if graph is None and frame.interlaced_frame and min(frame.width, frame.height) >= 8:
            graph = filter_chain(frame, ("bwdif", "mode=send_frame:deint=interlaced"))
        if graph is None:
            yield number, time, frame
        else:
            stamps.append((number, time))
            frame.pts, frame.time_base = number, Fraction(1, 25)
            yield from filtered(frame)
    yield from filtered(None)
