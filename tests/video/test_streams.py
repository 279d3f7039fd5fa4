import csv
import io
import json
import os
import shutil
import signal
import ssl
import subprocess
import sys
import threading
import time
import traceback
from contextlib import closing
from itertools import islice, pairwise
from pathlib import Path

import pytest

from prtt import PrttError
from prtt.media.addresses import without_secrets
from prtt.video import Camera, Clip, Stream, VideoAnalysis
from tests.scenes import SceneDetector, box_of, scene, write_clip
from tests.video.servers import PASSWORD, RtspCamera, has_rtsp_server, web_server

av = pytest.importorskip("av")

ROOT = Path(__file__).parents[2]
SHIFT = [scene(holding=step < 20) for step in range(60)]  # two seconds with a cup, then four without


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def camera(tmp_path):
    if not has_rtsp_server():
        pytest.skip("needs Debian's python3-gi, gir1.2-gst-rtsp-server-1.0 and gstreamer1.0-plugins-good")
    with closing(RtspCamera(tmp_path / "packets", SHIFT, speed=8)) as camera:
        yield camera


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://admin:hunter2@cam:554/1?channel=2", "rtsp://cam:554/1?channel=2"),
        ("rtsp://admin:a@b/c#d?e@cam/1", "rtsp://cam/1"),
        ("http://cam/video.cgi?user=me&pwd=hunter2&rate=5", "http://cam/video.cgi?user=me&pwd=***&rate=5"),
        ("http://cam/v?loginPassword=hun@ter2&rate=5", "http://***&rate=5"),
        ("rtsp://cam/user=me_password=hunter2_channel=1", "rtsp://cam/user=me_password=***"),
        ("https://cdn/a.m3u8?X-Amz-Signature=abc&token=d", "https://cdn/a.m3u8?X-Amz-Signature=***&token=***"),
        ("rtsp:/admin:hunter2@cam/1", "rtsp:/cam/1"),
        ("rtsp-t://admin:hunter2@cam/1", "rtsp-t://cam/1"),
        ("admin:hunter2@cam:554/1", "cam:554/1"),
        ("C:/me@work/key=1.mp4", "C:/me@work/key=1.mp4"),
    ],
)
def test_a_url_is_shown_without_its_secrets(url, shown):
    assert without_secrets(url) == shown


def test_a_stream_goes_on_after_each_drop_with_times_that_follow_the_clock(camera):
    stream, times = Stream(camera.url), []
    with closing(stream.frames(5)) as frames:
        for drops in range(3):
            while stream.reconnections < drops:
                times.append(next(frames).time)
            times += [frame.time for frame in islice(frames, 3)]
            camera.close()
            time.sleep(0.3)
            camera.start()
    assert (stream.reconnections, stream.warning) == (2, None)
    assert times == sorted(set(times))
    assert sum(later - earlier > 0.3 for earlier, later in pairwise(times)) >= 2


def test_a_slow_reader_skips_frames(camera):
    with closing(Stream(camera.url).frames(5)) as frames:
        first = next(frames)
        time.sleep(1)
        assert next(frames).time - first.time > 3


def test_a_silent_stream_times_out_and_a_stopped_one_does_not_wait_for_that(camera):
    silent, stopped = (
        VideoAnalysis(SceneDetector(), Stream(camera.url, timeout=2)),
        VideoAnalysis(SceneDetector(), camera.url),
    )
    runs = [iter(silent), iter(stopped)]
    assert [next(run).image for run in runs] == [f"rtsp://127.0.0.1:{camera.port}/dock"] * 2
    camera.process.send_signal(signal.SIGSTOP)
    began = time.monotonic()
    threading.Timer(0.5, stopped.stop).start()
    for run in reversed(runs):
        list(run)
    assert time.monotonic() - began < 8
    assert (silent.warning, stopped.warning) == (f"{silent.source.name} sent no frame for 2 s", None)
    with pytest.raises(PrttError, match=r"no answer in 0\.5 s"):
        Stream(camera.url, timeout=0.5)


def test_no_error_or_traceback_shows_the_password(camera):
    wrong = camera.url.replace("admin", "guest")
    for opener, url, reason in [
        (Stream, wrong, "401"),
        (Stream, camera.url + "-none", "404"),
        (Stream, camera.url.replace("rtsp", "ftp"), "starts with"),
        (Clip, camera.url, "use Stream"),
        (Clip, Path(camera.url), "no such file"),
        (Camera, camera.url.removeprefix("rtsp://"), "not a camera"),
    ]:
        with pytest.raises(PrttError, match=reason) as caught:
            opener(url)
        assert PASSWORD not in "".join(traceback.format_exception(caught.value))


def started(folder, *arguments):
    paths = {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "src")])}
    command = [sys.executable, "-m", "tests.cli.scene_command", "predict", *arguments]
    return subprocess.Popen(
        command, cwd=folder, env=os.environ | paths, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def until_two_events_end(process):
    printed = ""
    while printed.count(" ends ") < 2:
        printed += (line := process.stdout.readline())
        assert line, printed
    return printed


def test_a_kill_loses_no_ended_event_nor_does_the_next_run_and_nothing_holds_the_password(camera, tmp_path):
    (out := tmp_path / "out").mkdir()
    arguments = [camera.url, "--events", "e.csv", "--events", "e.json", "--summary", "s.csv", "--draw", "."]
    with started(out, *arguments) as process:
        printed = until_two_events_end(process)
        process.kill()
    killed = json.loads((out / "e.json").read_text())
    assert [event["verb"] for event in killed[:2]] == ["hold"] * 2
    rows = list(csv.DictReader((out / "e.csv").read_text().splitlines()))
    assert [float(row["end"]) for row in rows[:2]] == [event["end"] for event in killed[:2]]

    with started(out, *arguments) as process:
        printed += until_two_events_end(process)
        process.terminate()
        printed += process.stdout.read()
    assert process.returncode == 0
    assert json.loads((out / "e.1.json").read_text()) == killed
    drawings = [f"rtsp-127-0-0-1-{camera.port}-dock.prtt.{suffix}" for suffix in ("mp4", "png")]
    assert sorted(path.name for path in out.iterdir()) == ["e.1.csv", "e.1.json", "e.csv", "e.json", *drawings, "s.csv"]
    assert "starts  Person 1 holds cup" in printed
    assert PASSWORD.encode() not in b"".join([printed.encode(), *(path.read_bytes() for path in out.iterdir())])


@pytest.mark.parametrize("name", ["shift.mp4", "shift.ts"])
def test_a_file_on_the_web_is_read_whole_and_once(tmp_path, name):
    write_clip(tmp_path / name, SHIFT)
    with web_server(tmp_path) as site:
        analysis = VideoAnalysis(SceneDetector(), f"{site}/{name}")
        assert len(list(analysis)) == 30
    assert ([(event.start, event.end) for event in analysis.events], analysis.warning) == ([(0, 2)], None)


def test_motion_jpeg_is_timed_by_the_clock_and_connected_again(tmp_path):
    def camera(request):
        request.send_response(200)
        request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        request.end_headers()
        for _ in range(4):
            scene().save(jpeg := io.BytesIO(), "JPEG")
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
            request.wfile.write(head.encode() + jpeg.getvalue() + b"\r\n")
            time.sleep(0.25)

    with (
        web_server(tmp_path, {"/video": camera}) as site,
        closing((stream := Stream(f"{site}/video")).frames()) as frames,
    ):
        first, began = next(frames), time.monotonic()
        while stream.reconnections < 1:
            last = next(frames)
    assert box_of(first.image, 0) == pytest.approx((20, 10, 50, 80), abs=1)
    assert last.time - first.time == pytest.approx(time.monotonic() - began, abs=0.5)


def test_a_playlist_is_followed_but_cannot_name_a_local_file(tmp_path):
    write_clip(tmp_path / "piece.ts", SHIFT[:10])
    head = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n"
    (tmp_path / "live.m3u8").write_text(f"{head}piece.ts\n")
    (tmp_path / "local.m3u8").write_text(f"{head}file:{tmp_path}/piece.ts\n#EXT-X-ENDLIST\n")
    scene().save(tmp_path / "photo.jpg")
    with web_server(tmp_path) as site:
        with closing(Stream(f"{site}/live.m3u8", timeout=3).frames(5)) as frames:
            assert len(list(islice(frames, 3))) == 3, "a piece arrives at once, and must not be dropped"
        for name, reason in [("local.m3u8", "not a video"), ("photo.jpg", "download a photo"), ("none.mp4", "404")]:
            with pytest.raises(PrttError, match=reason):
                Stream(f"{site}/{name}")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https_needs_a_trusted_certificate(tmp_path, monkeypatch):
    write_clip(tmp_path / "a.mp4", SHIFT[:3])
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=127.0.0.1"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split()], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with web_server(tmp_path, tls=tls) as site:
        with pytest.raises(PrttError, match="certificate"):
            Stream(f"{site}/a.mp4")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert len(list(Stream(f"{site}/a.mp4").frames())) == 3
