import json
import re
import shutil

import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from typer.testing import CliRunner

from prtt import Detector, PrttError
from prtt.cli.main import app
from prtt.core.boxes import iou_matrix
from prtt.inference.features import extract_features
from prtt.inference.options import Requests
from prtt.model.folder import Model
from prtt.model.taught import Classifier, bank_fit
from prtt.training.finetune.classifiers import Bank, Prior, Rows, Start, fit_classifier
from tests.training.portraits import write_portraits


def train(labels, out, *more):
    arguments = ["train", "--recipe", "finetune", "--data", str(labels), "--out", str(out), *map(str, more)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def said(result):
    return {(x.verb, x.object, x.object_box and round(x.object_box[0])): x.score for x in result.interactions}


@pytest.fixture(scope="module")
def unseen(portrait, tmp_path_factory):
    """Photos 0 to 11 are those that the tests train on."""
    return write_portraits(tmp_path_factory.mktemp("more"), portrait, 16).parent / "images"


@pytest.fixture(scope="module")
def folder(portrait, tmp_path_factory):
    """From a CSV of ten photos. Two verbs differ only in how the photo looks, and no class is called "Cravat"."""
    root = tmp_path_factory.mktemp("taught")
    labels = write_portraits(root, portrait, 10, ("flaunt", "recall"), "Cravat")
    content = json.loads(labels.read_text())
    content["categories"].append({"id": 3, "name": "service cap"})
    x, _, width, height = content["annotations"][0]["bbox"]
    cap = [x + 0.3 * width, 0.04 * height, 0.42 * width, 0.24 * height]
    content["annotations"].append({"id": 99, "image_id": 0, "category_id": 3, "bbox": cap})
    content["interactions"].append({"person_id": 0, "object_id": 99, "verb": "flaunt"})
    labels.write_text(json.dumps(content))
    CliRunner().invoke(app, ["data", "convert", str(labels), str(csv := labels.with_suffix(".csv"))])
    assert train(csv, root / "model", "--max-steps", 100, "--set", "schedule.batch_size=4").exit_code == 0
    return root / "model"


@pytest.fixture(scope="module")
def taught(folder):
    return Detector.from_pretrained(folder)


def test_new_verbs_and_a_new_object_are_learned(taught, folder, unseen):
    boxes = json.loads((unseen.parent / "labels.json").read_text())["annotations"]
    for number, verb in ((12, "flaunt"), (13, "recall")):
        best = taught.predict(unseen / f"{number}.jpg", only_objects=["cravat"]).interactions[0]
        x, y, width, height = boxes[2 * number + 1]["bbox"]
        assert (best.verb, best.object) == (verb, "Cravat")
        assert iou_matrix(*(torch.tensor([b]).numpy() for b in (best.object_box, (x, y, x + width, y + height)))) > 0.5
    assert not (folder / "work").exists()
    with pytest.raises(PrttError, match="already holds a model"):
        train(folder.parent / "labels.csv", folder)


def test_an_object_that_occurs_once_is_learned(taught, folder):
    found = taught.predict(folder.parent / "images/0.jpg", threshold=0.2).interactions
    assert ("flaunt", "service cap") in {(x.verb, x.object) for x in found}


def test_something_else_in_the_objects_place_is_not_taken_for_it(taught, unseen):
    """Everyone in the labels has a cravat, and always in the same place."""
    photo = Image.open(unseen / "12.jpg")
    x1, y1, x2, y2 = map(round, taught.predict(photo, only_objects=["cravat"]).interactions[0].object_box)
    photo.paste("orange", (x1 - 25, y1 - 20, x2 + 25, y2 + 20))
    assert not taught.predict(photo, only_objects=["cravat"]).interactions


def test_ten_photos_give_a_wide_interval_and_no_threshold(taught):
    held_out = taught.config.provenance["held_out"]
    assert "on 3 photos with 3 labels" in held_out
    assert int(re.search(r"\((\d+) to \d+\) trained", held_out)[1]) < 50
    assert not taught.config.scoring.verb_thresholds


def test_the_shipped_vocabulary_and_typed_verbs_are_kept_in_the_same_pass(taught, detector, unseen):
    photo, everything = unseen / "12.jpg", {"threshold": 0.02, "top_k": 1000}
    own, shipped = said(taught.predict(photo, **everything)), said(detector.predict(photo, **everything))
    assert own and shipped
    assert said(taught.predict(photo, vocabulary="everyday", **everything)) == pytest.approx(shipped, rel=1e-4)
    assert said(taught.predict(photo, vocabulary="own+everyday", **everything)) == pytest.approx(
        shipped | own, abs=1e-3
    )
    typed = said(detector.predict(photo, verbs=["wear"], **everything))
    typed |= {("Flaunt", *key[1:]): score for key, score in own.items() if key[0] == "flaunt"}
    assert said(taught.predict(photo, verbs=["Flaunt", "wear"], **everything)) == pytest.approx(typed, abs=1e-3)


def test_a_taught_verbs_threshold_follows_it_when_typed_and_leaves_other_verbs_alone(folder):
    model = Model.load(folder)
    scoring = model.network.config.scoring.model_copy(update={"verb_thresholds": {"flaunt": 0.9}})
    model.network.config = model.network.config.model_copy(update={"scoring": scoring})
    thresholds = Detector(model).verb_thresholds
    assert thresholds() == {"flaunt": 0.9}
    assert thresholds(verbs=["Flaunt", "wear"]) == {"Flaunt": 0.9}
    assert thresholds(vocabulary="everyday") == {}


def test_given_boxes_are_added_to_only_when_the_object_is_typed(taught, unseen):
    photo = unseen / "12.jpg"
    found = taught.predict(photo, only_objects=["cravat"]).interactions[0]
    person = [found.person_box], ["person"]
    assert not taught.predict(photo, detections=person).interactions
    assert taught.predict(photo, detections=person, objects=["cravat"], attention=True).interactions[0].verb == "flaunt"
    given = taught.predict(photo, detections=([found.person_box, found.object_box], ["person", "cravat"]))
    assert (given.interactions[0].verb, given.interactions[0].object_index) == ("flaunt", 1)


@torch.no_grad()
def test_the_fixed_shapes_of_an_export_give_the_same_scores(taught, folder, unseen):
    model, backbones, best = Model.load(folder), taught.backbones, []
    pipeline, (pixels, size) = Requests(model, backbones).make().pipeline, backbones.read(unseen / "12.jpg")
    for pipeline.trim in (True, False):
        features = extract_features(
            model.network, backbones, pixels[None], torch.tensor([size]).float(), trim=pipeline.trim
        )
        best.append(pipeline(features)[0].scores.amax(0).tolist())
    assert max(best[0]) > 0.5 and best[1] == pytest.approx(best[0], abs=0.02)


def sorted_into(folder, photos, numbers, names):
    for number in numbers:
        (folder / names[number % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(photos / f"{number}.jpg", folder / names[number % 2])
    return folder


def test_an_action_is_learned_from_a_folder_and_its_negatives(unseen, tmp_path):
    train(sorted_into(tmp_path / "photos", unseen, range(12), ("negatives", "zork")), tmp_path / "model")
    detector = Detector.from_pretrained(tmp_path / "model")
    found = [[(x.verb, x.object) for x in detector.predict(unseen / f"{n}.jpg").interactions] for n in (12, 13)]
    assert found == [[], [("zork", None)]]


def test_training_that_scores_worse_than_the_names_is_not_shipped(detector, unseen, tmp_path):
    """The training photos are in the wrong folders."""
    names = "pose in colour", "pose in black and white"
    wrong = sorted_into(tmp_path / "wrong", unseen, range(4), names[::-1])
    train(wrong, tmp_path / "model", "--val", sorted_into(tmp_path / "right", unseen, range(12, 16), names))
    shipped, photo = Detector.from_pretrained(tmp_path / "model"), unseen / "5.jpg"
    assert not shipped.config.taught.trained
    typed = said(detector.predict(photo, verbs=names, threshold=0))
    assert typed and said(shipped.predict(photo, threshold=0)) == pytest.approx(typed)


def test_the_acting_person_is_found_by_what_the_photos_share():
    """Each photo has a larger bystander, who does something else each time. There are no negative photos."""
    torch.manual_seed(0)
    bank = Bank(F.normalize(torch.randn(60, 768), dim=1), torch.zeros(60))

    def doing(phrases):
        return F.normalize(0.3 * bank.texts[phrases] + torch.randn(len(phrases), 768) / 200 + 768**-0.5, dim=1)

    people = torch.cat([doing([0] * 10), doing(list(range(1, 11)))])
    rows = Rows(people, torch.arange(10).repeat(2), torch.tensor([0.6] * 10 + [1.0] * 10), torch.ones(10, 1))
    classifier, nothing, name = Classifier(1), torch.zeros(1, 0), F.normalize(torch.randn(1, 768), dim=1)
    prior = Prior(gain=0.6, embedding=4.5, bank_negatives=0.5)
    fit_classifier(classifier, rows, name, bank, prior, Start(nothing, nothing), seed=0)
    others = doing([0, 1, 2, 30])
    assert (classifier(others, bank_fit(others, *bank))[:, 0] > 0).tolist() == [True, False, False, False]


def test_a_missing_photo_stops_the_run_before_any_work(portrait, tmp_path):
    labels = write_portraits(tmp_path, portrait, 4)
    (tmp_path / "images/2.jpg").unlink()
    with pytest.raises(PrttError, match=r"2\.jpg"):
        train(labels, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_boxes_that_miss_their_objects_stop_the_run(portrait, tmp_path):
    labels = write_portraits(tmp_path, portrait, 4)
    content = json.loads(labels.read_text())
    for annotation in content["annotations"][1::2]:
        annotation["bbox"][:2] = 5, 5
    labels.write_text(json.dumps(content))
    with pytest.raises(PrttError, match="finds only 0% of the labelled pairs"):
        train(labels, tmp_path / "model")


def test_one_photo_is_too_few(portrait, tmp_path):
    with pytest.raises(PrttError, match="too few different labelled photos"):
        train(write_portraits(tmp_path, portrait, 1), tmp_path / "model")
