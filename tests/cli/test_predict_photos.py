import json
import os
from pathlib import Path

import pytest

import prtt
from prtt.core.interactions import Instance, Interaction
from tests.cli.predicting import files, lines, photos, python, write_boxes
from tests.media.test_images import png_header


def test_a_photo_gets_a_readable_table(run):
    assert run(*photos("a.png"), "--threshold", "0.1") == (
        0,
        "a.png\n"
        "  person  interaction  score  body parts\n"
        "       1  holds cup     0.90  right hand: hold\n"
        "       1  stands        0.20\n",
        "",
    )


def test_a_photo_waits_for_no_import_that_it_does_not_need(fake):
    process = python(f"""
import sys, prtt, prtt.cli.main, tests.scenes
class Fake(tests.scenes.SceneDetector):
    from_pretrained = classmethod(lambda cls, *_, **__: cls())
prtt.Detector = Fake
prtt.cli.main.app(["predict", *{photos("a.png")}], standalone_mode=False)
print(*sys.modules)
""")
    assert "holds cup" in process.stdout
    needless = {
        "av",
        "matplotlib",
        "pandas",
        "scipy",
        "supervision",
        "prtt.drawing.labels",
        "prtt.formats",
        "prtt.video",
    }
    assert not needless & set(process.stdout.split())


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
        (["a.png", "--detections", "n" * 300], "no such file"),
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
