"""`evaluate` and `predict` under a launcher. Five photos do not divide by two."""

import json
import re

import pytest

from prtt.core.annotations import Dataset, Instance, Label, Photo
from prtt.formats.coco import write_coco
from prtt.runtime.processes import ProcessGroup
from tests.launching import launch
from tests.scenes import scene


@pytest.fixture
def photos(tmp_path):
    """Everyone is labelled as holding a cup, which only the first four photos show."""
    (tmp_path / "images").mkdir()
    labelled = []
    for number in range(5):
        scene(20, holding=number < 4).save(tmp_path / "images" / f"{number}.png")
        instances = [Instance((20, 10, 50, 80), "person"), Instance((54, 40, 66, 52), "cup")]
        labelled.append(Photo(f"{number}.png", 192, 96, instances, [Label(0, 1, "hold")]))
    write_coco(Dataset(labelled, ("hold",), ("person", "cup")), tmp_path / "labels.json")
    return tmp_path


def run(*arguments):
    ran = launch(2, "tests.cli.scene_command", *arguments)
    assert ran.returncode == 0, ran.stderr
    assert sorted(re.findall(r"photos seen: (\d)", ran.stderr)) == ["2", "3"]
    return ran.stdout


def images_in(path):
    return [json.loads(line)["image"] for line in path.read_text().splitlines()]


@pytest.mark.parametrize(("count", "size"), [(0, 2), (1, 3), (5, 2), (16, 3), (16, 16)])
def test_the_shares_are_the_items_in_order(count, size):
    assert [item for rank in range(size) for item in ProcessGroup(rank, size).share(range(count))] == list(range(count))


def test_scoring_counts_each_photo_once(photos):
    outputs = "--json", photos / "scores.json", "--jsonl", photos / "kept.jsonl"
    printed = run("evaluate", "--data", photos / "labels.json", "--model", "default", *outputs)
    assert printed.count("protocol generic") == 1
    assert images_in(photos / "kept.jsonl") == [f"{number}.png" for number in range(5)]
    assert json.loads((photos / "scores.json").read_text())["per_class"] == {"hold": pytest.approx(80)}


def test_bulk_prediction_writes_one_file_in_order(photos):
    tables = "--csv", photos / "found.csv", "--summary", photos / "summary.csv"
    run("predict", photos / "images", "--jsonl", photos / "out" / "found.jsonl", *tables)
    assert images_in(photos / "out" / "found.jsonl") == [str(photos / "images" / f"{n}.png") for n in range(5)]
    assert [path.name for path in (photos / "out").iterdir()] == ["found.jsonl"]
    assert [line.split(",")[2] for line in (photos / "found.csv").read_text().splitlines()] == [
        "phrase",
        *["holds cup"] * 4,
    ]
    assert (photos / "summary.csv").read_text().split()[1:] == ["hold,cup,4,4"]
