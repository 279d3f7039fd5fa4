import csv
import json
import signal
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

from prtt.core.files import atomic_path
from prtt.media.live import Camera
from tests.cli.predicting import files, lines, photos, python
from tests.scenes import scene, write_clip

pytest.importorskip("av")


def test_a_clip_gives_frames_events_a_video_and_a_timeline_even_across_a_rerun(run, fake):
    write_clip(Path("walk.mp4"), [scene(step, holding=step >= 10) for step in range(30)])
    assert run("walk.mp4")[1].splitlines()[2].split() == ["1", "holds", "cup", "1.0", "s", "3.0", "s", "0.85"]
    arguments = ["walk.mp4", *photos("z.png"), "--fps", "2", "--jsonl", "o.jsonl", "--draw", "o", "--events", "e.csv"]
    run(*arguments)
    fake.fail_after = len(fake.seen) - 1
    Path("e.csv").unlink()
    assert run(*arguments)[0] == 130
    fake.fail_after = None
    assert (run(*arguments)[0], fake.seen) == (0, ["z.png"])
    *frames, photo = lines("o.jsonl")
    assert [(line["frame"], line["time"]) for line in frames] == [(5 * step, step / 2) for step in range(6)]
    assert (frames[-1]["interactions"][0]["person_id"], photo["image"]) == (1, "z.png")
    (event,) = csv.DictReader(Path("e.csv").read_text().splitlines())
    assert (event["video"], event["verb"], event["start"], event["end"]) == ("walk.mp4", "hold", "1.0", "3.0")
    assert files("o") == ["walk.prtt.mp4", "walk.prtt.png", "z.prtt.jpg"]


def test_a_truncated_clip_is_written_and_reported(run):
    path = write_clip(Path("cut.mp4"), [Image.effect_noise((64, 64), 40).convert("RGB") for _ in range(40)])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    code, out, err = run("cut.mp4", "--jsonl", "-")
    assert (code, len(out.splitlines())) == (1, pytest.approx(10, abs=1))
    assert err.startswith("warning: cut.mp4 is truncated")


def test_ctrl_c_ends_a_cameras_run_with_its_files_written(run, fake, monkeypatch):
    monkeypatch.setattr("prtt.batch.sources.Camera", lambda device: Camera(device, driver="lavfi"))
    predict = fake.predict

    def interrupted(*arguments, **options):
        if not fake.seen:
            signal.raise_signal(signal.SIGINT)
        return predict(*arguments, **options)

    fake.predict = interrupted
    code, _, _ = run("camera:color=red:size=64x48,realtime", "--fps", "25", "--threshold", "0.1", "--events", "e.json")
    assert (code, [event["verb"] for event in json.loads(Path("e.json").read_text())]) == (0, ["stand"])


def test_the_summary_says_who_went_without_and_for_how_long(run):
    write_clip(Path("some.mp4"), [scene(step, holding=step >= 10) for step in range(30)])
    write_clip(Path("none.mp4"), [scene(holding=False)] * 20)
    run("some.mp4", "none.mp4", "--verbs", "wear", "--objects", "helmet", "--summary", "s.csv", "--summary", "s.json")
    assert Path("s.csv").read_text().split() == [
        "video,person_id,first_seen,last_seen,seconds_seen,verb,object,count,seconds,seconds_without",
        "some.mp4,1,0.0,3.0,3.0,wear,helmet,1,2.0,1.0",
        "none.mp4,1,0.0,2.0,2.0,wear,helmet,0,0.0,2.0",
    ]
    assert [row["seconds_without"] for row in json.loads(Path("s.json").read_text())] == [1, 2]


def test_a_run_killed_while_drawing_a_clip_leaves_nothing_hidden_once_resumed(run):
    write_clip(Path("walk.mp4"), [scene(step) for step in range(30)])
    arguments = ["walk.mp4", "--jsonl", "o.jsonl", "--draw", "o"]
    python(f"""
import os, prtt, prtt.cli.main, tests.scenes
class Doomed(tests.scenes.SceneDetector):
    from_pretrained = classmethod(lambda cls, *_, **__: cls())
    predict = lambda *_, **__: os.kill(os.getpid(), 9)
prtt.Detector = Doomed
prtt.cli.main.app(["predict", *{arguments}])
""")
    assert [name.endswith(".partial.mp4") for name in files("o")] == [True]
    with atomic_path(Path("o/another-run.mp4")) as theirs:
        theirs.touch()
        assert run(*arguments)[0] == 0
    assert files() == ["o.jsonl", "o/another-run.mp4", "o/walk.prtt.mp4", "o/walk.prtt.png", "walk.mp4"]


def test_a_recorders_folder_is_read_whatever_the_names_and_the_rest_is_counted(run):
    Path("in").mkdir()
    images = [scene(step) for step in range(10)]
    for name in ("a.ts", "b.asf", "c.h264", "d.mkv"):
        write_clip(Path("in", name), images)
    Path("in/d.mkv").rename("in/d.001")
    images[0].save("in/e.gif", save_all=True, append_images=images[1:], duration=100)
    images[0].save("in/still.gif")
    for name in ("app.ts", "notes.txt", "more.txt"):
        Path("in", name).write_text("export const a = 1;\n")
    code, out, err = run("in", "--jsonl", "-")
    counts = Counter(Path(json.loads(line)["image"]).name for line in out.splitlines())
    assert counts == {"a.ts": 5, "b.asf": 5, "c.h264": 5, "d.001": 5, "e.gif": 5, "still.gif": 1}
    assert (code, err) == (0, "Left out of in, as neither photo nor video: 3 other files (2 .txt, 1 .ts)\n")


def test_a_cameras_address_without_a_scheme_is_refused_without_its_password(run):
    code, out, err = run("camera:admin:hunter2@cam/1")
    assert code == 1
    assert "starts with rtsp://" in err
    assert "hunter2" not in out + err


def test_a_summary_that_cannot_be_written_is_refused_before_any_work(run, fake):
    code, _, err = run(*photos("a.png"), "--summary", "a.png/summary.csv")
    assert (code, fake.seen) == (1, [])
    assert "not a folder" in err
