import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

import prtt
from prtt.cli.main import main
from prtt.core.interactions import Instance
from prtt.formats.coco import write_coco
from prtt.formats.datasets import read_dataset
from tests.evaluation.cases import ANN, BOB, CUP, NOWHERE, labelled, predicted
from tests.formats.samples import save_photo

HOLDS = (ANN, "hold_obj", CUP, "cup")
RESULTS = predicted([(*HOLDS, 0.9)], [(BOB, "hold_obj", CUP, "cup", 0.2)])


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    """Runs a command in a folder with `labels.json`, its two photos and `p.jsonl`, which finds one of two labels."""
    monkeypatch.chdir(tmp_path)
    write_coco(labelled([HOLDS], [HOLDS]), Path("labels.json"))
    Path("p.jsonl").write_text("\n".join(result.to_json() for result in RESULTS))
    Path("images").mkdir()
    for number, colour in enumerate(["red", "blue"]):
        Image.new("RGB", (640, 480), colour).save(f"images/{number}.jpg")

    def run(command):
        monkeypatch.setattr(sys, "argv", ["prtt", *command.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_evaluate_names_its_protocol_and_writes_every_output(run):
    options = "--interval --baseline p.jsonl --json s.json --report r.html --export d.pkl"
    code, out, _ = run(f"evaluate --data labels.json --predictions p.jsonl {options}")
    scores = json.loads(Path("s.json").read_text())
    assert code == 0 and out.startswith("protocol generic") and "50.00" in out
    assert (scores["metrics"], scores["difference"]) == ({"map": 50}, {"map": {"value": 0, "low": 0, "high": 0}})
    assert "holds cup" in Path("r.html").read_text() and Path("d.pkl").exists()


def test_evaluate_runs_a_model_and_goes_on_past_a_bad_photo(run, monkeypatch):
    calls = []

    def predict_many(paths, **options):
        calls.append(options)
        return iter([replace(RESULTS[0], image=str(paths[0])), prtt.PrttError(f"cannot read {paths[1].name}")])

    def load(model, **_):
        calls.append(model)
        return SimpleNamespace(vocabularies=("everyday", "hico", "vcoco"), predict_many=predict_many)

    monkeypatch.setitem(vars(prtt), "Detector", SimpleNamespace(from_pretrained=load))
    code, out, err = run("evaluate --data . --model default --jsonl kept.jsonl.gz")
    assert calls == [None, {"vocabulary": "vcoco", "threshold": 0, "top_k": 100}]
    assert code == 1 and "50.00" in out and "error: cannot read 1.jpg" in err
    assert run("evaluate --data labels.json --predictions kept.jsonl.gz")[:2] == (0, out)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("evaluate --data labels.json", "give either"),
        ("data check " + "n" * 300, "no such file"),
        ("data check \x1b[2J.json", r"\x1b[2J.json"),
        ("evaluate --data . --predictions p.jsonl --json labels.json", "would overwrite"),
        ("evaluate --data labels.json --predictions d.pkl", "must be JSON Lines"),
        ("evaluate --data labels.json --predictions gone.jsonl", "cannot read gone.jsonl"),
        ("evaluate --data labels.json --predictions p.jsonl --export d.txt", "should end in .mat"),
        ("data convert labels.json labels.json", "would overwrite"),
        ("data stats labels.json --sheet images/0.jpg", "would overwrite"),
        ("data split labels.json --val-share 20", "between 0 and 1"),
        ("data convert labels.json a.json --verbs weld", "go with --to label-studio"),
        ("data check gone", "no such file"),
    ],
)
def test_a_mistake_gets_one_line(run, command, cause):
    code, out, err = run(command)
    assert (code, out, err.count("\n")) == (1, "", 1) and cause in err


def test_check_passes_clean_labels(run):
    assert run("data check .") == (0, "labels.json: 2 photos, 2 interactions\nerrors: 0, warnings: 0\n", "")


def test_check_finds_missing_photos_bad_boxes_sizes_and_overlap(run):
    train = labelled([HOLDS, HOLDS], [(ANN, "Hold obj", (700, 0, 800, 9), "cup")], [(NOWHERE, "run", None, None)])
    train.photos[0].width = 600
    write_coco(train, Path("train.json"))
    Path("val.csv").write_text("image,verb,person_x1,person_y1,person_x2,person_y2\ncopy.jpg,run,1,2,30,40\n")
    Path("images/copy.jpg").write_bytes(Path("images/1.jpg").read_bytes())
    Path("test.csv").write_text("image,verb,person_x1,person_y1,person_x2,person_y2\na.jpg,run,1,2,x,4\nb.jpg,run\n")
    code, out, _ = run("data check train.json val.csv test.csv")
    assert code == 1 and out.endswith("errors: 6, warnings: 2\n")
    for finding in [
        "error: train.json: 0.jpg: width and height: labelled as 600 x 480, but the photo is 640 x 480",
        "error: train.json: 1.jpg: cup box (700, 0, 800, 9): lies outside",
        "error: train.json: 2.jpg: file name: cannot read",
        "error: train.json: 1.jpg: is also in val.csv, as copy.jpg",
        "error: test.csv: line 2, person_x2",
        "error: test.csv: line 3, verb",
        "warning: train.json: verb: 'Hold obj' and 'hold_obj'",
        "listed 2 times",
    ]:
        assert finding in out


def test_stats_counts_and_draws(run):
    write_coco(labelled([HOLDS, (BOB, "$a^$", None, None)], []), Path("labels.json"))
    assert run("data stats labels.json --json c.json --plot plot.png --sheet sheet.png")[0] == 0
    counts = json.loads(Path("c.json").read_text())
    assert (counts["objects"], counts["per_photo"]) == ({"cup": 1}, {"0": 1, "2": 1})
    with Image.open("sheet.png") as sheet, Image.open("plot.png") as plot:
        assert sheet.getpixel((400, 350))[0] > 240 and sheet.getpixel((850, 350))[2] > 240  # the red and blue photos
        assert plot.width > 1000


def test_predictions_convert_to_labels_to_correct(run):
    assert run("data convert p.jsonl draft.csv --threshold 0.5")[0] == 0
    draft = read_dataset("draft.csv")
    assert [len(photo.labels) for photo in draft.photos] == [1, 0] and draft.image_dir == Path("images").absolute()


def test_a_draft_keeps_idle_boxes_and_never_replaces_corrections_unasked(run):
    idle = [Instance("Person", BOB, 0.9), Instance("helmet", NOWHERE, 0.1, 7)]
    Path("p.jsonl").write_text(replace(RESULTS[0], image="elsewhere/images/0.jpg", instances=idle).to_json())
    assert run("data convert p.jsonl draft.csv --threshold 0.5")[0] == 0
    assert [x.category for x in read_dataset("draft.csv").photos[0].instances] == ["person", "cup", "person", "helmet"]
    Path("draft.csv").write_text("corrected")
    assert "--overwrite" in run("data convert p.jsonl draft.csv")[2] and Path("draft.csv").read_text() == "corrected"
    assert run("data convert p.jsonl draft.csv --overwrite")[0] == run("data check draft.csv")[0] == 0
    out = run("data convert p.jsonl tasks.json --to label-studio --verbs weld")[1]
    assert f"DOCUMENT_ROOT={Path.cwd()} " in out and '<Relation value="weld" />' in Path("tasks.xml").read_text()


def test_a_draft_has_one_box_for_an_object_that_was_typed_under_another_name(run):
    holds = replace(RESULTS[0].interactions[0], object="mug", person_index=0, object_index=1)
    boxes = [Instance("person", ANN, 0.9), Instance("cup", CUP, 0.9)]
    Path("p.jsonl").write_text(replace(RESULTS[0], interactions=[holds], instances=boxes).to_json())
    assert [x.category for x in read_dataset("p.jsonl").photos[0].instances] == ["person", "mug"]


@pytest.mark.parametrize(
    ("command", "out"), [("labels.json", "."), ("labels.json --out a/b", "a/b"), ("set", "set-split")]
)
def test_a_split_finds_its_photos_and_shares_none(run, command, out):
    write_coco(labelled(*[[HOLDS]] * 10), Path("labels.json"))
    for number in range(10):
        for folder in ("images", "set/weld"):
            save_photo(Path(folder, f"{number}.jpg"), number // 2)
    code, printed, notes = run(f"data split {command}")
    assert code == 0 and "val.json: 2 photos" in printed and "10 photos have copies" in notes
    assert run(f"data check {out}")[1].endswith("errors: 0, warnings: 0\n")
    assert "--overwrite" in run(f"data split {command}")[2]


def test_scoring_loads_no_torch(run):
    script = "import sys; from prtt.cli.main import app; app(standalone_mode=False); assert 'torch' not in sys.modules"
    arguments = ["evaluate", "--data", ".", "--predictions", "p.jsonl", "--report", "r.html"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True, capture_output=True)
