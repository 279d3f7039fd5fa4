import time
from contextlib import closing

import numpy as np
import pytest
from PIL import Image, ImageOps

from prtt import PrttError
from prtt.media.clips import Clip
from prtt.media.frames import filter_chain
from prtt.media.live import Camera
from prtt.media.mp4 import write_mp4
from tests.scenes import box_of, scene, write_clip

av = pytest.importorskip("av")

WALK = [scene(2 * step) for step in range(40)]


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".avi", ".ts", ".flv", ".asf", ".h264"])
def test_sampling_gives_the_right_frames_with_their_times(tmp_path, suffix):
    clip = Clip(write_clip(tmp_path / f"walk{suffix}", WALK))
    frames = list(clip.frames(2))
    assert [frame.number for frame in frames] == list(range(0, 40, 5))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(8) / 2)
    assert [box_of(frame.image, 0)[0] for frame in frames] == list(range(0, 80, 10))
    assert clip.warning is None


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_tags_that_are_not_utf8_do_not_matter(tmp_path, suffix):
    path = write_clip(tmp_path / f"walk{suffix}", WALK)
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Café".encode("latin-1")))
    assert len(list(Clip(path).frames())) == len(WALK)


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


def test_the_fields_of_an_interlaced_frame_are_not_shown_as_a_comb(tmp_path):
    with av.open(str(tmp_path / "tv.mpg"), "w") as container:
        stream = container.add_stream("mpeg2video", 25, {"flags": "+ilme+ildct", "b": "4M"})
        stream.codec_context.width, stream.codec_context.height = 192, 96
        for step in range(6):
            woven = np.array(scene(24 * step, holding=False))
            woven[1::2] = np.asarray(scene(24 * step + 12, holding=False))[1::2]
            frame = av.VideoFrame.from_ndarray(woven).reformat(format="yuv420p")
            graph = filter_chain(frame, ("setfield", "tff"))
            graph.vpush(frame)
            container.mux(stream.encode(graph.vpull()))
        container.mux(stream.encode())
    frames = list(Clip(tmp_path / "tv.mpg").frames())
    assert [(frame.number, frame.time) for frame in frames] == [(n, pytest.approx(n / 25)) for n in range(6)]
    for frame in frames:
        rows = np.asarray(frame.image.convert("L"), float)[20:70]
        assert np.abs(np.diff(rows, axis=0)).mean() < 1, "the comb has 9.5"


def test_an_hdr_copy_shows_the_colours_of_the_original(tmp_path):
    colours = np.array([[[255, 255, 255], [200, 60, 40], [40, 120, 200], [110, 110, 110]]]).repeat(32, 0).repeat(16, 1)
    # BT.1886 to light with white at 100 nits, BT.2087 to wide primaries, and SMPTE ST 2084.
    to_wide = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    light = ((colours / 255) ** 2.4 @ to_wide.T / 100) ** 0.1593
    signal = ((0.8359 + 18.8516 * light) / (1 + 18.6875 * light)) ** 78.8438
    with av.open(str(tmp_path / "hdr.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 10, width=64, height=32, pix_fmt="gbrp16le")
        stream.codec_context.color_trc, stream.codec_context.color_primaries = 16, 9
        frame = av.VideoFrame.from_ndarray((65535 * signal).astype(np.uint16), "rgb48le")
        container.mux([*stream.encode(frame), *stream.encode()])
    (frame,) = Clip(tmp_path / "hdr.mkv").frames()
    assert np.abs(np.asarray(frame.image) - colours).max() < 16 < np.abs(255 * signal - colours).mean()


def joined(folder, *pieces):
    path = folder / "joined.ts"
    path.write_bytes(b"".join(write_clip(folder / "piece.ts", *piece).read_bytes() for piece in pieces))
    return Clip(path)


def test_recordings_joined_end_to_end_are_read_whole_though_their_clock_and_size_change(tmp_path):
    wide, tall = [each.resize((384, 192)) for each in WALK[:7]], [scene(size=(96, 192))] * 7
    clip = joined(tmp_path, [WALK[:27]], [wide], [tall])
    frames = list(clip.frames())
    assert [frame.time for frame in frames] == pytest.approx(np.arange(41) / 10)
    assert [frame.image.size for frame in frames] == [(192, 96)] * 34 + [(96, 192)] * 7
    assert clip.warning is None


def test_a_clock_that_jumps_is_no_damage_but_a_hole_is(tmp_path):
    clip = joined(tmp_path, [WALK[:7]], [WALK[:7], [3600 + step / 10 for step in range(7)]])
    assert [frame.time for frame in clip.frames(1)] == [0, 3600]
    assert clip.warning is None
    noisy = [Image.effect_noise((64, 64), 40).convert("RGB") for _ in range(10)]
    whole = write_clip(tmp_path / "hole.ts", noisy).read_bytes()
    (tmp_path / "hole.ts").write_bytes(whole[: 188 * 12] + whole[188 * 15 :])
    list((clip := Clip(tmp_path / "hole.ts")).frames())
    assert "damaged" in clip.warning


def test_a_frame_past_the_limit_is_refused_by_name(tmp_path):
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W8400 H8400 F25:1 Ip C420jpeg\nFRAME\n")
    with pytest.raises(PrttError, match="8400 x 8400 are over the limit of 8192 x 8192"):
        Clip(tmp_path / "huge.y4m")
