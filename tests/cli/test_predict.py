import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

import prtt
from prtt.batch.journal import open_journal
from prtt.cli.main import main
from prtt.media.cameras import Camera
from tests.media.test_images import png_header
from tests.scenes import SceneDetector, scene, write_clip

ROOT = Path(__file__).parents[2]


@pytest.fixture
def fake(monkeypatch, tmp_path):
    detector = SceneDetector()
    monkeypatch.setitem(vars(prtt), "Detector", SimpleNamespace(from_pretrained=lambda *_, **__: detector))
    monkeypatch.chdir(tmp_path)
    return detector


@pytest.fixture
def run(fake, monkeypatch, capsys):
    def run(*arguments):
        fake.seen.clear()
        monkeypatch.setattr(sys, "argv", ["prtt", "predict", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def photos(*names):
    for number, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        scene(10 * number).save(name, "PNG")
    return list(names)


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def files(folder="."):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def test_a_photo_gets_a_readable_table(run):
    assert run(*photos("a.png"), "--threshold", "0.1") == (
        0,
        "a.png\n"
        "  person  interaction  score  body parts\n"
        "       1  holds cup     0.90  right hand: hold\n"
        "       1  stands        0.20\n",
        "",
    )


def test_no_source_means_the_sample_photo(run):
    code, out, _ = run("--jsonl", "-")
    assert (code, json.loads(out)["width"]) == (0, 512)


def test_names_and_typed_verbs_stay_text(run, fake):
    _, out, _ = run(
        *photos("[red]\x1b[2J:smile:.png"), "--verbs", "[/b]\x07 洗う", "--only-objects", "cup, cell phone,"
    )
    assert r"[red]\x1b[2J:smile:.png" in out
    assert r"[/b]\x07 洗う cup" in out
    assert fake.options["only_objects"] == ["cup", "cell phone"]


def test_a_messy_folder_gives_each_photo_its_own_line_and_picture(run):
    wanted = photos("in/A.JPG", "in/a.png", "in/写真 1.webp", "in/sub/a.png", "in/sub/" + "n" * 251 + ".png")
    photos("in/.hidden.png", "in/.cache/b.png", "in/notes.txt")
    os.mkfifo("in/pipe.jpg")
    assert run("in", "--jsonl", "out.jsonl", "--draw", "out")[:2] == (0, "")
    assert [line["image"] for line in lines("out.jsonl")] == wanted
    stems = ["A", "a-2", "sub/a", "sub/" + "n" * 230, "写真 1"]
    assert files("out") == [f"{stem}.prtt.jpg" for stem in stems]


def test_drawing_beside_the_photos_changes_none_and_never_draws_on_a_drawing(run):
    original = Path(*photos("in/a.jpg")).read_bytes()
    assert [run("in", "--draw", "in")[0] for _ in range(2)] == [0, 0]
    assert files("in") == ["a.jpg", "a.prtt.jpg"]
    drawing = Path("in/a.prtt.jpg").read_bytes()
    assert run("in/a.jpg", "in/a.prtt.jpg", "--draw", "in")[0] == 0
    assert (Path("in/a.jpg").read_bytes(), Path("in/a.prtt.jpg").read_bytes()) == (original, drawing)


def test_bad_files_are_reported_and_the_rest_written(run):
    photos("a.png", "z.png")
    Path("empty.jpg").touch()
    code, out, err = run("a.png", "empty.jpg", "missing.jpg", "z.png", "--jsonl", "-")
    assert code == 1
    assert [json.loads(line)["image"] for line in out.splitlines()] == ["a.png", "z.png"]
    assert [line.split(":")[1] for line in err.splitlines()] == [" cannot read missing.jpg", " cannot read empty.jpg"]


def test_no_model_is_loaded_to_refuse_an_image_past_the_limit(run, monkeypatch):
    monkeypatch.setitem(vars(prtt), "Detector", None)
    Path("huge.png").write_bytes(png_header(20_000, 13_000))
    code, _, err = run("huge.png")
    assert code == 1 and "250 megapixels" in err


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["--jsonl", "a.png", "photo"], "overwrite"),
        (["photo", "--jsonl", "./photo"], "overwrite"),
        (["a.png", "--jsonl", "folder"], "is a folder"),
        (["a.png", "--jsonl", "photo/out.jsonl"], "cannot write"),
        (["a.png", "--draw", "photo"], "needs a folder"),
        (["a.png", "--events", "e.csv"], "needs a video"),
        (["a.png", "--verbs", " ,"], "empty"),
        (["a.png", "--vocabulary", "unknown", "--jsonl", "old.jsonl"], "no vocabulary"),
        (["folder", "--jsonl", "old.jsonl"], "no photos"),
        (["n" * 300], "no such file"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(run, arguments, reason):
    photos("a.png", "photo", "old.jsonl")
    Path("folder").mkdir()
    before = {name: Path(name).read_bytes() for name in files()}
    code, out, err = run(*arguments)
    assert (code, out, len(err.splitlines())) == (1, "", 1)
    assert reason in err
    assert {name: Path(name).read_bytes() for name in files()} == before


ARGUMENTS = ("in", "--jsonl", "out.jsonl", "--draw", "out")


@pytest.fixture
def stopped(run, fake):
    """A run over four photos that was interrupted after three."""
    names = photos(*(f"in/{number}.png" for number in range(4)))
    fake.fail_after = 3
    assert run(*ARGUMENTS)[0] == 130
    fake.fail_after = None
    assert len(lines("out.jsonl")) == 3
    return names


def test_a_rerun_continues_and_leaves_only_its_output(run, fake, stopped):
    assert run(*ARGUMENTS)[0] == 0
    assert fake.seen == stopped[3:]
    continued = lines("out.jsonl")
    assert [name for name in files() if "/" not in name] == ["out.jsonl"]
    run(*ARGUMENTS)
    assert (fake.seen, lines("out.jsonl")) == (stopped, continued)


def test_a_rerun_redoes_a_changed_photo_and_a_lost_picture(run, fake, stopped):
    status = Path(stopped[0]).stat()
    scene(100).save(stopped[0])
    os.utime(stopped[0], ns=(status.st_atime_ns, status.st_mtime_ns))
    Path("out/2.prtt.jpg").unlink()
    run(*ARGUMENTS)
    assert fake.seen == [stopped[0], *stopped[2:]]
    assert [line["interactions"][0]["person_box"][0] for line in lines("out.jsonl")] == [100, 10, 20, 30]


@pytest.mark.parametrize("change", ["model", "option", "journal"])
def test_a_rerun_starts_again_after_a_change(run, fake, stopped, change):
    if change == "model":
        fake.fingerprint = "retrained"
    if change == "journal":
        Path(".out.jsonl.progress").write_text("damaged" * 99)
    assert run(*ARGUMENTS, *["--top-k", "5"] * (change == "option"))[0] == 0
    assert fake.seen == stopped


def test_ctrl_c_leaves_an_earlier_runs_file(run, fake):
    names = photos("a.png", "b.png")
    Path("out.jsonl").write_text("earlier\n")
    fake.fail_after = 1
    run(*names, "--jsonl", "out.jsonl")
    assert Path("out.jsonl").read_text() == "earlier\n"
    assert len(lines("out.jsonl.partial")) == 1


def test_two_runs_cannot_write_one_file(run):
    with open_journal(Path("out.jsonl"), None):
        assert "another run is writing it" in run(*photos("a.png"), "--jsonl", "out.jsonl")[2]


def python(code):
    return subprocess.run(
        [sys.executable, "-B", "-c", code], env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )


def test_a_killed_process_continues(run, fake):
    names = photos("a.png", "b.png", "c.png")
    killed = python(f"""
import os, prtt, prtt.cli.main, tests.scenes
class Doomed(tests.scenes.SceneDetector):
    from_pretrained = classmethod(lambda cls, *_, **__: cls())
    def predict(self, source, **options):
        return os.kill(os.getpid(), 9) if self.seen[1:] else super().predict(source, **options)
prtt.Detector = Doomed
prtt.cli.main.app(["predict", *{names}, "--jsonl", "out.jsonl"])
""")
    assert killed.returncode == -signal.SIGKILL
    run(*names, "--jsonl", "out.jsonl")
    assert (fake.seen, [line["image"] for line in lines("out.jsonl")]) == (["c.png"], names)


def test_a_full_disk_leaves_whole_lines(fake):
    full = python("""
import resource
from prtt.batch.jsonl import write_lines
resource.setrlimit(resource.RLIMIT_FSIZE, (25, 25))
with write_lines("out.jsonl") as write:
    for _ in range(3):
        write("123456789")
""")
    assert "PrttError: cannot write out.jsonl" in full.stderr
    assert lines("out.jsonl") == [123456789] * 2


def test_a_clip_gives_frames_events_a_video_and_a_timeline_even_across_a_rerun(run, fake):
    pytest.importorskip("trackers")
    write_clip(Path("walk.mp4"), [scene(step, holding=step >= 10) for step in range(30)])
    assert run("walk.mp4")[1].splitlines()[2].split() == ["1", "holds", "cup", "1.0", "s", "3.0", "s", "0.85"]
    arguments = ["walk.mp4", *photos("z.png"), "--fps", "2", "--jsonl", "o.jsonl", "--draw", "o", "--events", "e.csv"]
    fake.fail_after = 6
    assert run(*arguments)[0] == 130
    assert (run(*arguments)[0], fake.seen) == (0, ["z.png"])
    *frames, photo = lines("o.jsonl")
    assert [(line["frame"], line["time"]) for line in frames] == [(5 * step, step / 2) for step in range(6)]
    assert (frames[-1]["interactions"][0]["person_id"], photo["image"]) == (1, "z.png")
    (event,) = csv.DictReader(Path("e.csv").read_text().splitlines())
    assert (event["video"], event["verb"], event["start"], event["end"]) == ("walk.mp4", "hold", "1.0", "3.0")
    assert files("o") == ["walk.prtt.mp4", "walk.prtt.png", "z.prtt.jpg"]


def test_a_truncated_clip_is_written_and_reported(run):
    pytest.importorskip("trackers")
    path = write_clip(Path("cut.mp4"), [Image.effect_noise((64, 64), 40).convert("RGB") for _ in range(40)])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    code, out, err = run("cut.mp4", "--jsonl", "-")
    assert (code, len(out.splitlines())) == (1, pytest.approx(10, abs=1))
    assert err.startswith("warning: cut.mp4 is truncated")


def test_ctrl_c_ends_a_cameras_run_with_its_files_written(run, fake, monkeypatch):
    pytest.importorskip("trackers")
    monkeypatch.setattr("prtt.batch.run.Camera", lambda device: Camera(device, driver="lavfi"))
    predict = fake.predict

    def interrupted(*arguments, **options):
        if len(fake.seen) == 2:
            signal.raise_signal(signal.SIGINT)
        return predict(*arguments, **options)

    fake.predict = interrupted
    code, _, _ = run("camera:color=red:size=64x48,realtime", "--fps", "25", "--threshold", "0.1", "--events", "e.json")
    assert (code, [event["verb"] for event in json.loads(Path("e.json").read_text())]) == (0, ["stand"])
