"""Scores against those of the official evaluators."""

import json
import subprocess
import sys

import pytest

from prtt.evaluation import evaluate
from prtt.formats.coco import write_coco
from prtt.formats.datasets import read_dataset
from prtt.formats.predictions import read_predictions


@pytest.mark.parametrize(
    ("labels", "folder", "protocol", "key"),
    [
        ("labels/instances_test2015.json", "hico", None, "official_default"),
        ("labels/instances_test2015.json", "hico", "qpic", "qpic"),
        ("conformance/hico/mat_sample", "hico/mat_sample", None, "official_default"),
        ("conformance/hico/mat_sample", "hico/mat_sample", "known-object", "official_known_object"),
    ],
)
def test_hico(data, labels, folder, protocol, key):
    folder = data / "conformance" / folder
    expected = json.loads((folder / "expected.json").read_text())[key]
    result = evaluate(data / labels, folder / "predictions.jsonl.gz", protocol)
    assert list(result.per_class.values()) == pytest.approx(expected["per_class_ap"], abs=1e-4)
    assert result.metrics == pytest.approx({name: expected[name] for name in ("full", "rare", "non_rare")}, abs=1e-4)


@pytest.mark.parametrize("convert", [False, True])
def test_vcoco(data, tmp_path, convert):
    folder = labels = data / "conformance/vcoco"
    if convert:
        write_coco(read_dataset(folder), labels := tmp_path / "ours.json")
    expected = json.loads((folder / "expected.json").read_text())
    result = evaluate(labels, folder / "predictions.jsonl.gz")
    means = {"agent": expected["agent"]["mean_26"]}
    assert result.per_ranking["agent"] == pytest.approx(expected["agent"]["per_class_ap"], abs=1e-4)
    for number in (1, 2):
        scenario, name = expected[f"role_scenario_{number}"], f"role_s{number}"
        assert result.per_ranking[name] == pytest.approx(scenario["per_class_ap"], abs=1e-4)
        means |= {name: scenario["mean_24_without_point"], f"{name}_with_point": scenario["mean_25"]}
    assert result.metrics == pytest.approx(means, abs=1e-4)


def test_sample_equals_the_independent_scorer(data, tmp_path):
    scorer = data.parent / "tools/score.py"
    if not scorer.is_file():
        pytest.skip("the independent scorer is not beside the data")
    write_coco(read_dataset(data / "conformance/vcoco"), tmp_path / "labels.json")
    results = read_predictions(data / "conformance/vcoco/predictions.jsonl.gz")
    for result in results:
        for found in result.interactions:
            found.score = round(found.score, 1)  # many ties
    results[1].interactions *= 30  # past the top 100
    (tmp_path / "p.jsonl").write_text("\n".join(result.to_json() for result in results))
    command = [sys.executable, scorer, "sample", tmp_path / "labels.json", tmp_path / "p.jsonl"]
    _, *rows, mean = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    ours = evaluate(tmp_path / "labels.json", tmp_path / "p.jsonl", "sample")
    assert ours.per_class == pytest.approx({row.split()[0]: float(row.split()[1]) for row in rows}, abs=0.0501)
    assert f"{ours.headline:.2f}" == mean
