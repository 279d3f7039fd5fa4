"""What users stored with release 0.2.0 still opens, and means the same."""

import json
from pathlib import Path

import pytest
import torch
from matplotlib import get_data_path
from safetensors.torch import load_file

from prtt import Detector
from prtt.formats.predictions import read_predictions
from prtt.model.folder import Model
from tests.released.folders import HERE, write_folder

PHOTO = Path(get_data_path(), "sample_data", "grace_hopper.jpg")


def recorded(name):
    return json.loads((HERE / name / "predictions.jsonl").read_text())


def opened_whole(name, tmp_path):
    """Stored captions and INT8 ranges are a cache for one SigLIP, and give way to the shipped ones with it."""
    folder = write_folder(name, tmp_path / name)
    model = Model.load(folder)
    loaded = {"network": model.network.state_dict(), "ranges": model.ranges}
    for key, tensor in load_file(folder / "model.safetensors").items():
        part, _, inner = key.partition(".")
        replaced = part == "captions" or (name == "shipped" and key.startswith("ranges.siglip."))
        assert replaced or torch.equal(loaded[part][inner].float(), tensor.float()), key
    return Detector(model, device="cpu", int8=False)


def is_same_pair(found, wanted, pixels):
    boxes = [*found.person_box, *(found.object_box or ())], [*wanted["person_box"], *(wanted["object_box"] or ())]
    names = (found.verb, found.object), (wanted["verb"], wanted["object"])
    return names[0] == names[1] and boxes[0] == pytest.approx(boxes[1], abs=pixels)


@pytest.mark.parametrize("name", ["shipped", "finetuned"])
def test_a_paired_detections_model_keeps_its_best_interaction(name, tmp_path):
    best = opened_whole(name, tmp_path).predict(PHOTO).interactions[0]
    assert is_same_pair(best, recorded(name)["interactions"][0], pixels=1), best


def test_a_paper_model_gives_what_it_gave(tmp_path):
    found = opened_whole("paper", tmp_path).predict(PHOTO, threshold=0, top_k=30).interactions
    wanted = recorded("paper")["interactions"]
    assert [x.score for x in found] == pytest.approx([x["score"] for x in wanted], rel=2e-3)
    for each in wanted:  # near ties may change places
        scores = [x.score for x in found if is_same_pair(x, each, pixels=0.2)]
        assert pytest.approx(each["score"], rel=2e-3) in scores, each


@pytest.mark.parametrize("name", ["shipped", "paper"])
def test_a_line_of_predictions_opens_whole(name):
    [result] = read_predictions(HERE / name / "predictions.jsonl")
    again, line = result.to_dict(), recorded(name)
    for found, wanted in zip(again["interactions"], line.pop("interactions"), strict=True):
        assert wanted.items() <= found.items()
    assert line.items() <= again.items()
