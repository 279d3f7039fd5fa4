"""Decoded video as upright pictures with their times, at a chosen rate."""

import math
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    import av.filter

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
_HDR_TRANSFERS = (16, 18)  # FFmpeg's codes for PQ and HLG
_DIMMEST_WHITE = 255 * (100 / 203) ** (1 / 2.4)
_ROUNDING = 0.002  # seconds: some containers store times in whole milliseconds


@dataclass(frozen=True, slots=True)
class Frame:
    number: int  # counts every frame of the source from 0, sampled or not
    time: float  # seconds, as a player shows them
    image: Image.Image


TimedFrame = tuple[int, float, "av.VideoFrame"]


def displayed(frames: Iterable[TimedFrame], fps: float | None, pixel_aspect: float) -> Iterator[Frame]:
    """The first frame of each interval of 1 / `fps` seconds, or all of them for None, as a player shows them."""
    last, display = -math.inf, None
    for number, time, frame in frames:
        interval = number if fps is None else math.floor((time + _ROUNDING) * fps)
        if interval > last:
            last, display = interval, display or _Display(frame, pixel_aspect)
            yield Frame(number, time, display(frame))


def filter_chain(like: "av.VideoFrame", *filters: tuple[str, str]) -> "av.filter.Graph":
    """FFmpeg's filters in a row, by name and options, for frames of one size and format."""
    import av.filter

    graph = av.filter.Graph()
    source = f"video_size={like.width}x{like.height}:pix_fmt={like.format.name}:time_base=1/25:pixel_aspect=1"
    chain = [("buffer", f"{source}:colorspace={like.colorspace}:range={like.color_range}"), *filters]
    graph.link_nodes(*(graph.add(*each) for each in chain), graph.add("buffersink")).configure()
    return graph


class _Display:
    """Shows frames upright, with square pixels, in standard range, and at the size of the first if of its shape."""

    def __init__(self, first: "av.VideoFrame", pixel_aspect: float) -> None:
        from av.video.reformatter import VideoReformatter

        self._reformatter = VideoReformatter()
        stretch = pixel_aspect if 0.25 <= pixel_aspect <= 4 else 1.0
        self._shape = first.width / first.height
        self._size = max(1, round(first.width * stretch)), first.height
        self._tone_mapping: tuple[object, av.filter.Graph] | None = None
        self._white = _DIMMEST_WHITE
        self._turn = None
        if (matrix := first.side_data.get("DISPLAYMATRIX")) is not None:
            a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
            half = max(map(abs, (a, b, c, d))) / 2
            self._turn = _TURNS.get(tuple((value > half) - (value < -half) for value in (a, b, c, d)))

    def __call__(self, frame: "av.VideoFrame") -> Image.Image:
        same_shape = math.isclose(frame.width / frame.height, self._shape, rel_tol=0.02)
        size, is_hdr = self._size if same_shape else (frame.width, frame.height), frame.color_trc in _HDR_TRANSFERS
        frame = self._tone_mapped(frame) if is_hdr else frame
        image = Image.fromarray(self._reformatter.reformat(frame, *size, "rgb24", threads=1).to_ndarray())
        if is_hdr:
            # FFmpeg takes 203 nits for white, as broadcasters do, but much video is made with 100.
            self._white = max(self._white, float(np.percentile(np.asarray(image)[::8, ::8], 99.9)))
            image = image.point(lambda level: level * 255 / self._white + 0.5)
        return image if self._turn is None else image.transpose(self._turn)

    def _tone_mapped(self, frame: "av.VideoFrame") -> "av.VideoFrame":
        kind = frame.width, frame.height, frame.format.name
        if self._tone_mapping is None or self._tone_mapping[0] != kind:
            # The perceptual intent leaves room for highlights, and so turns white to grey.
            to_standard = "out_transfer=bt709:out_primaries=bt709:intent=relative_colorimetric"
            self._tone_mapping = kind, filter_chain(frame, ("scale", to_standard), ("format", "rgb24"))
        self._tone_mapping[1].vpush(frame)
        return self._tone_mapping[1].vpull()
