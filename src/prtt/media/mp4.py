"""MP4 files that browsers play: H.264 in 4:2:0, with the index at the front."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

from PIL import Image, ImageOps

from prtt.core.errors import PrttError, needs_extra
from prtt.core.files import atomic_path

_TICK = Fraction(1, 90_000)
_BT709 = 1  # FFmpeg's code for these primaries, this transfer curve and this matrix alike


@contextmanager
def write_mp4(path: Path, rate: float) -> Iterator[Callable[[Image.Image, float], None]]:
    """Yield `add(image, seconds)`. The file appears when the block succeeds. `rate` only times the last frame."""
    with needs_extra("video", "Video"):
        import av
        from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

    reformatter, last_tick = VideoReformatter(), -1

    def add(image: Image.Image, time: float) -> None:
        nonlocal last_tick
        if last_tick < 0:
            codec.width, codec.height = (side + side % 2 for side in image.size)  # 4:2:0 needs even sides
        elif abs(image.width / image.height - codec.width / codec.height) > 0.05:  # the source changed its shape
            image = ImageOps.pad(image, (codec.width, codec.height))
        frame = reformatter.reformat(
            av.VideoFrame.from_image(image),
            codec.width,
            codec.height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        last_tick = max(round(time / _TICK), last_tick + 1)
        frame.pts, frame.time_base = last_tick, _TICK
        container.mux(stream.encode(frame))

    with atomic_path(path) as temporary:
        temporary.touch()  # FFmpeg would find out only at the first packet that it cannot write here
        container = av.open(str(temporary.absolute()), "w", "mp4", container_options={"movflags": "+faststart"})
        try:
            # No B-frames: with uneven frame times, they make the stated length wrong.
            options = {"crf": "21", "preset": "veryfast", "bf": "0"}
            stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
            codec = stream.codec_context
            codec.pix_fmt = "yuv420p"
            stream.time_base = codec.time_base = _TICK
            codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
            yield add
            if last_tick < 0:
                raise PrttError(f"cannot write {path}: there were no frames")
            container.mux(stream.encode())
            container.close()
        except av.FFmpegError as error:
            raise PrttError(f"cannot write {path}: {error.strerror}") from error
        finally:
            with suppress(av.FFmpegError):
                container.close()
