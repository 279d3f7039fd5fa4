import json

import pytest

from prtt import PrttError
from prtt.cli.ablate import ablate
from prtt.formats.coco import write_coco
from prtt.formats.datasets import read_dataset
from prtt.model.folder import Model
from prtt.model.paper import paper_config
from prtt.training.ablation import ROWS, Score, row_config, run_table
from tests.training.paper.layouts import SMALL


def test_the_rows_are_table_3():
    def switches(config):
        parts = config.parts
        used = (parts.refinement, parts.visual, parts.semantic) if parts else (0, 0, 0)
        return (config.category_layers, *used, config.scoring.interaction_power)

    assert [switches(row_config(paper_config("vcoco", 101), row)) for row in ROWS] == [
        # decoder layers, FR, PSFE_v, PSFE_s, IS
        (0, 0, 0, 0, 0),
        (6, 0, 0, 0, 0),
        (6, 0, 1, 0, 0),
        (6, 1, 1, 0, 0),
        (6, 1, 1, 0, 1),
        (6, 0, 0, 1, 1),
        (6, 1, 1, 1, 0),
        (6, 0, 1, 1, 1),
        (6, 1, 1, 1, 1),
    ]


def test_a_table_gives_the_spread_and_repeats_no_finished_trial(tmp_path):
    tried, path = [], tmp_path / "table.json"

    def trial(row, seed):
        tried.append((row, seed))
        return Score("sample", 10 * len(row) + 2 * seed)

    run_table(lambda: trial, ["base"], 2, path, "settings")
    table = run_table(lambda: trial, ["base", "s+is"], 3, path, "settings")
    assert tried == [("base", 0), ("base", 1), ("s+is", 0), ("s+is", 1), ("base", 2), ("s+is", 2)]
    assert table.markdown(["s+is"], 3).endswith("| Base + PSFE_s + IS | 42.0 | 2.0 | 40.0, 42.0, 44.0 |")
    with pytest.raises(PrttError, match="other settings"):
        run_table(lambda: trial, ["base"], 2, path, "changed")


def test_a_row_of_a_paper_recipe_is_scored_on_the_test_split(base, vcoco, tmp_path, capsys):
    overrides = [*SMALL, f"base={base}", "val_share=0"]
    ablate("paper-vcoco-r50", vcoco, tmp_path, rows=["qpic"], seeds=1, max_steps=1, overrides=overrides)
    assert "| QPIC |" in capsys.readouterr().out
    assert json.loads((tmp_path / "table.json").read_text())["protocol"] == "vcoco"
    assert Model.load(tmp_path / "qpic-seed0").network.category_decoder is None


def test_rows_run_on_the_shipped_pair_stage(vcoco, hico, tmp_path):
    labels = read_dataset(vcoco)
    for photo in labels.photos:
        photo.instances[0].keypoints = (60, 50, 2) * 17
    write_coco(labels, tmp_path / "labels.json")
    files = [f"files.{name}=labels.json" for name in ("vcoco", "vcoco_photos", "pose_photos")]
    overrides = [*files, f"files.hake={hico}/hake/hake.json", "schedule.batch_size=2"]
    given = {"test": tmp_path / "labels.json", "images": labels.image_dir, "max_steps": 2, "overrides": overrides}
    ablate("pairs", tmp_path, tmp_path / "out", rows=["base,fr+v+s+is"], seeds=1, **given)
    assert set(json.loads((tmp_path / "out/table.json").read_text())["scores"]) == {"base", "fr+v+s+is"}
    logs = {path.stem: path.read_text() for path in (tmp_path / "out/logs").glob("*.jsonl")}
    assert ("part_state" in logs["base-seed0"], "part_state" in logs["fr+v+s+is-seed0"]) == (False, True)


@pytest.mark.parametrize(
    ("recipe", "rows", "cause"), [("pairs", "best", "no row 'best'"), ("finetune", None, "nor one of paper-vcoco-r50")]
)
def test_a_wrong_row_or_recipe_is_refused(recipe, rows, cause, tmp_path):
    with pytest.raises(PrttError, match=cause):
        ablate(recipe, tmp_path, tmp_path, rows=rows and [rows])
