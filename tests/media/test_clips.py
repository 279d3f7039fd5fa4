import time
from contextlib import closing

import numpy as np
import pytest
from PIL import Image, ImageOps

from prtt import PrttError
from prtt.media.cameras import Camera
from prtt.media.clips import Clip
from prtt.media.mp4 import write_mp4
from tests.scenes import box_of, scene, write_clip

av = pytest.importorskip("av")

WALK = [scene(2 * step) for step in range(40)]


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".avi", ".ts", ".flv"])
def test_sampling_gives_the_right_frames_with_their_times(tmp_path, suffix):
    clip = Clip(write_clip(tmp_path / f"walk{suffix}", WALK))
    frames = list(clip.frames(2))
    assert [frame.number for frame in frames] == list(range(0, 40, 5))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(8) / 2)
    assert [box_of(frame.image, 0)[0] for frame in frames] == list(range(0, 80, 10))
    assert clip.warning is None


def test_uneven_frame_times_are_kept(tmp_path):
    times = [0, 0.04, 0.5, 0.55, 2.25, 2.3]
    clip = Clip(write_clip(tmp_path / "uneven.mp4", WALK[:6], times))
    assert [frame.time for frame in clip.frames()] == pytest.approx(times)
    assert [frame.time for frame in clip.frames(2)] == pytest.approx([0, 0.5, 2.25])


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_turned_clip_reads_upright(tmp_path, degrees, mirrored):
    stored = (ImageOps.mirror(scene()) if mirrored else scene()).rotate(-degrees, expand=True)
    (frame,) = Clip(write_clip(tmp_path / "phone.mp4", [stored], turn=(degrees, mirrored))).frames()
    assert (frame.image.size, box_of(frame.image, 0)) == ((192, 96), (20, 10, 50, 80))


def test_wide_pixels_are_made_square(tmp_path):
    (frame,) = Clip(write_clip(tmp_path / "dv.mp4", [scene()], pixel_aspect=2)).frames()
    assert frame.image.size == (384, 96)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_a_truncated_clip_gives_what_it_has_and_says_so(tmp_path, suffix):
    noisy = [Image.effect_noise((64, 64), 40).convert("RGB") for _ in range(40)]
    path = write_clip(tmp_path / f"cut{suffix}", noisy)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    clip = Clip(path)
    assert 15 <= len(list(clip.frames())) <= 21
    assert "truncated" in clip.warning


def test_unreadable_files_get_one_line(tmp_path):
    whole = write_clip(tmp_path / "whole.mp4", WALK, index_first=False).read_bytes()
    for content, reason in [(b"", "empty"), (b"hello" * 99, "not an MP4"), (whole[:2000], "truncated")]:
        (tmp_path / "bad.mp4").write_bytes(content)
        with pytest.raises(PrttError, match=f"^cannot read upload: .*{reason}.*$"):
            Clip(tmp_path / "bad.mp4", name="upload")
    with pytest.raises(PrttError, match="no such file"):
        Clip(f"file:{tmp_path}/whole.mp4")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.mp4", "ffconcat version 1.0\nfile other.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nother.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_cannot_open_another_file(tmp_path, name, text):
    write_clip(tmp_path / "other.ts", WALK)
    (tmp_path / name).write_text(text)
    with av.open(str(tmp_path / name)) as unguarded:
        assert next(unguarded.decode(video=0)).width == 192
    with pytest.raises(PrttError, match="not an MP4"):
        Clip(tmp_path / name)


def test_written_video_suits_browsers_and_keeps_times_and_colours(tmp_path):
    path, times = tmp_path / "out.mp4", [0, 0.1, 0.75]
    with write_mp4(path, 10) as add:
        for seconds in times:
            add(Image.new("RGB", (65, 33), (40, 200, 90)), seconds)
    with av.open(str(path)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 66, 34)
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    frames = list(Clip(path).frames())
    assert [frame.time for frame in frames] == pytest.approx(times)
    assert frames[0].image.getpixel((9, 9)) == pytest.approx((40, 200, 90), abs=4)


def test_an_interrupted_video_leaves_the_earlier_one(tmp_path):
    (tmp_path / "out.mp4").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), write_mp4(tmp_path / "out.mp4", 10) as add:
        add(scene(), 0)
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_slow_reader_gets_a_cameras_newest_frame():
    with closing(Camera("testsrc=size=64x48:rate=50,realtime", driver="lavfi").frames()) as frames:
        first = next(frames)
        time.sleep(0.5)
        assert next(frames).time - first.time > 0.2


def test_a_missing_camera_gets_one_line(tmp_path):
    with pytest.raises(PrttError, match=r"cannot open camera:.*no such file"):
        Camera(str(tmp_path / "video0"), driver="v4l2")
