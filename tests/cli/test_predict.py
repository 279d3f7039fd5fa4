import csv
import json
import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

import prtt
from prtt.batch.journal import open_journal
from prtt.cli.main import main
from prtt.core.files import atomic_path
from prtt.core.interactions import Instance, Interaction
from prtt.media.live import Camera
from tests.media.test_images import png_header
from tests.scenes import SceneDetector, scene, write_clip

PATHS = os.pathsep.join(str(Path(__file__).parents[2] / folder) for folder in ("", "src"))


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
        (["a.png", "--objects", " ,"], "empty"),
        (["a.png", "--csv", "-", "--jsonl", "-"], "stdout"),
        (["a.png", "--csv", "e.csv", "--summary", "e.csv"], "overwrite"),
        (["a.png", "--summary", "s.txt"], ".json or .csv"),
        (["a.png", "--detections", "old.jsonl", "--jsonl", "old.jsonl"], "overwrite"),
        (["a.png", "--detections", "none.json"], "no such file"),
        (["camera:0", "--detections", "old.jsonl"], "for photos"),
        (["a.png", "--detections", "old.jsonl", "--detector", "x"], "not both"),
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


def table(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def test_the_flat_table_and_the_counts_are_whole_after_a_rerun(run, fake):
    names = photos("a.png", "=b.png", "c.png")
    scene(holding=False).save("c.png")
    arguments = [*names, "--csv", "out.csv", "--summary", "sum.csv", "--threshold", "0.1"]
    fake.fail_after = 2
    assert run(*arguments)[0] == 130
    fake.fail_after = None
    assert (run(*arguments)[:2], fake.seen) == ((0, ""), ["c.png"])
    assert [(row["image"], row["phrase"], row["person_x1"]) for row in table("out.csv")] == [
        ("a.png", "holds cup", "0.0"),
        ("a.png", "stands", "0.0"),
        ("'=b.png", "holds cup", "10.0"),
        ("'=b.png", "stands", "10.0"),
        ("c.png", "stands", "20.0"),
    ]
    assert Path("sum.csv").read_text().split() == ["verb,object,count,photos", "stand,,3,3", "hold,cup,2,2"]
    assert run("c.png", "--csv", "-")[1].splitlines() == Path("out.csv").read_text().splitlines()[:1]


def test_an_output_that_is_added_on_the_rerun_gets_every_photo(run, stopped):
    run(*ARGUMENTS, "--csv", "out.csv")
    assert [row["image"] for row in table("out.csv")] == stopped


def write_boxes(*lefts):
    """A COCO file with an idle person and one who has a mug, for each of the photos 0.png, 1.png, ..."""
    images = [{"id": n, "file_name": f"{n}.png"} for n in range(len(lefts))]
    boxes = [
        {"image_id": n, "category_id": kind, "bbox": [left + offset, 5, 20, 20]}
        for n, left in enumerate(lefts)
        for kind, offset in ((2, 30), (1, 0))
    ]
    categories = [{"id": 1, "name": "person"}, {"id": 2, "name": "mug"}]
    Path("boxes.json").write_text(json.dumps({"images": images, "annotations": boxes, "categories": categories}))


def test_given_boxes_go_to_their_photos_and_a_photo_without_usable_ones_is_skipped(run):
    write_boxes(7, 900, 9)
    names = photos("0.png", "other.png", "1.png", "2.png")
    code, out, err = run(*names, "--detections", "boxes.json", "--jsonl", "-")
    found = [(line["image"], line["interactions"][0]) for line in map(json.loads, out.splitlines())]
    assert [(name, each["person_box"][0], each["object"]) for name, each in found] == [
        ("0.png", 7, "mug"),
        ("2.png", 9, "mug"),
    ]
    assert (code, len(err.splitlines())) == (1, 2)
    assert "does not list the photo other.png" in err
    assert "1.png: detections: the mug at (930" in err


def test_a_rerun_redoes_the_photos_whose_boxes_have_changed(run, fake):
    arguments = [*photos("0.png", "1.png", "2.png"), "--detections", "boxes.json", "--jsonl", "out.jsonl"]
    write_boxes(1, 2, 3)
    fake.fail_after = 2
    run(*arguments)
    fake.fail_after = None
    write_boxes(1, 50, 3)
    run(*arguments)
    assert fake.seen == ["1.png", "2.png"]
    assert [line["interactions"][0]["person_box"][0] for line in lines("out.jsonl")] == [1, 50, 3]


def test_typed_objects_and_another_detector_are_passed_on(run, fake, monkeypatch):
    asked = {}
    monkeypatch.setattr(prtt.Detector, "from_pretrained", lambda *_, **options: asked.update(options) or fake)
    assert "holds safety vest" in run(*photos("a.png"), "--objects", "safety vest,helmet", "--detector", "a/b")[1]
    assert (fake.options["objects"], asked["detector"]) == (["safety vest", "helmet"], "a/b")


def test_the_table_folds_verbs_and_counts_idle_people(run, fake):
    idle, person, cup = (0, 0, 9, 9), (20, 0, 29, 9), (30, 0, 35, 5)
    instances = [Instance("cup", cup, 0.9), Instance("person", idle, 0.9), Instance("person", person, 0.9)]
    found = [Interaction(person, cup, "cup", verb, 0.8, person_index=2, object_index=0) for verb in ("hold", "wash")]
    fake.predict = lambda source, **_: prtt.Result(source, 192, 96, found, instances=instances)
    assert [line.split() for line in run(*photos("a.png"))[1].splitlines()[2:]] == [["2", "washes", "cup", "0.80"]]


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
        [sys.executable, "-B", "-c", code], env=os.environ | {"PYTHONPATH": PATHS}, capture_output=True, text=True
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
from prtt.batch.lines import write_lines
resource.setrlimit(resource.RLIMIT_FSIZE, (25, 25))
with write_lines("out.jsonl") as write:
    for _ in range(3):
        write("123456789\\n")
""")
    assert "PrttError: cannot write out.jsonl" in full.stderr
    assert lines("out.jsonl") == [123456789] * 2


def test_a_clip_gives_frames_events_a_video_and_a_timeline_even_across_a_rerun(run, fake):
    pytest.importorskip("av")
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
    pytest.importorskip("av")
    path = write_clip(Path("cut.mp4"), [Image.effect_noise((64, 64), 40).convert("RGB") for _ in range(40)])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    code, out, err = run("cut.mp4", "--jsonl", "-")
    assert (code, len(out.splitlines())) == (1, pytest.approx(10, abs=1))
    assert err.startswith("warning: cut.mp4 is truncated")


def test_ctrl_c_ends_a_cameras_run_with_its_files_written(run, fake, monkeypatch):
    pytest.importorskip("av")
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
    pytest.importorskip("av")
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
    pytest.importorskip("av")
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
    pytest.importorskip("av")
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
