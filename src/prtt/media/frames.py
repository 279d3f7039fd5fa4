"""Decoded video as upright pictures with their times, at a chosen rate."""

import math
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from PIL import Image

if TYPE_CHECKING:
    import av

USUAL_RATE = 25.0  # what FFmpeg assumes for a stream that states none

# By the signs of the display matrix's a, b, c, d. The angle alone would lose mirroring.
_TURNS = {
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}
_ROUNDING = 0.002  # seconds: some containers store times in whole milliseconds


@dataclass(frozen=True, slots=True)
class Frame:
    number: int  # counts every frame of the source from 0, sampled or not
    time: float  # seconds, as a player shows them
    image: Image.Image


TimedFrame = tuple[int, float, "av.VideoFrame"]


def sampled(frames: Iterable[TimedFrame], fps: float | None) -> Iterator[TimedFrame]:
    """The first frame of each interval of 1 / `fps` seconds; all of them for None."""
    last = -math.inf
    for frame in frames:
        interval = frame[0] if fps is None else math.floor((frame[1] + _ROUNDING) * fps)
        if interval > last:
            last = interval
            yield frame


class Display:
    """Shows frames as a player does: upright, with square pixels, and all at the size of the first."""

    def __init__(self, first: "av.VideoFrame", pixel_aspect: float = 1.0) -> None:
        from av.video.reformatter import VideoReformatter

        self._reformatter = VideoReformatter()
        stretch = pixel_aspect if 0.25 <= pixel_aspect <= 4 else 1.0
        self._stored_size = max(1, round(first.width * stretch)), first.height
        self._turn = None
        if (matrix := first.side_data.get("DISPLAYMATRIX")) is not None:
            a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
            half = max(map(abs, (a, b, c, d))) / 2
            self._turn = _TURNS.get(tuple((value > half) - (value < -half) for value in (a, b, c, d)))

    def __call__(self, timed: TimedFrame) -> Frame:
        number, time, frame = timed
        image = Image.fromarray(self._reformatter.reformat(frame, *self._stored_size, "rgb24", threads=1).to_ndarray())
        return Frame(number, time, image if self._turn is None else image.transpose(self._turn))
