"""Boxes from elsewhere, typed words, and what a score may depend on."""

import json

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from prtt import Detections, Detector, PrttError
from prtt.cli.main import app
from prtt.core.boxes import iou
from prtt.inference.options import Requests
from prtt.model.folder import SHIPPED, Model
from prtt.training.data.features import FeatureStore
from prtt.training.validation import predictions

PERSON, TIE, CAP = (0, 20, 512, 600), (224, 413, 297, 532), (155, 20, 380, 170)


def scores(result):
    return {(x.verb, x.object, x.person_box, x.object_box): x.score for x in result.interactions}


def test_given_boxes_come_back_as_given_and_detr_does_not_run(detector, portrait, monkeypatch):
    monkeypatch.setitem(vars(detector.backbones), "detr", pytest.fail)
    given = Detections([(5, 5, 20, 20), TIE, PERSON], ["Gizmo", "Tie", "Person"], [0.5, 0.8, 0.9], [None, 8, 7])
    result = detector.predict(portrait, detections=given)
    assert [(x.name, x.score, x.id) for x in result.instances] == [
        ("Gizmo", 0.5, None),
        ("Tie", 0.8, 8),
        ("Person", 0.9, 7),
    ]
    best = result.interactions[0]
    assert (best.verb, best.object, best.object_box) == ("wear", "Tie", TIE)
    assert (best.person_index, best.object_index, best.person_id, best.object_id) == (2, 1, 7, 8)
    assert result.to_supervision().confidence.tolist() == pytest.approx([0.5, 0.8, 0.9])


def test_supervision_arrays_a_function_and_a_file_give_the_same(detector, portrait, tmp_path):
    import supervision

    boxes, names = np.array([PERSON, TIE], float), ["person", "tie"]
    expected = detector.predict(portrait, detections=(boxes, names))
    assert (
        detector.predict(portrait, detections=supervision.Detections(boxes, data={"class_name": np.array(names)}))
        == expected
    )
    assert (
        Detector.from_pretrained(detector=lambda image: (boxes, names)).predict(portrait).interactions[0].phrase
        == "wears tie"
    )

    portrait.save(tmp_path / "a.png")
    annotations = [
        {"id": n, "image_id": 1, "category_id": n, "bbox": [*x[:2], *(x[2:] - x[:2])]} for n, x in enumerate(boxes)
    ]
    categories = [{"id": n, "name": name} for n, name in enumerate(names)]
    content = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": annotations, "categories": categories}
    (tmp_path / "boxes.json").write_text(json.dumps(content))
    arguments = ["predict", str(tmp_path / "a.png"), "--detections", str(tmp_path / "boxes.json"), "--jsonl", "-"]
    line = json.loads(CliRunner().invoke(app, arguments).stdout)
    assert [x["score"] for x in line["interactions"]] == pytest.approx(
        [x.score for x in expected.interactions], rel=1e-4
    )


@pytest.mark.parametrize("given", [[0.3, 0.3], [0.95, 0.3]])
def test_a_faint_box_from_another_detector_can_make_a_sure_interaction(detector, portrait, given):
    found = detector.predict(portrait, detections=([PERSON, TIE], ["person", "tie"], given), only_objects=["tie"])
    assert found.interactions[0].score > 0.75


def test_a_class_that_coco_lacks_is_scored_by_its_name(detector, portrait):
    def best(name):
        found = detector.predict(
            portrait, detections=([PERSON, CAP], ["person", name]), threshold=0, only_objects=[name]
        )
        return found.interactions[0]

    cap, guitar = best("peaked cap"), best("guitar")
    assert cap.verb == "wear" != guitar.verb and cap.score > 0.8 > guitar.score


def test_given_keypoints_place_the_parts(detector, portrait):
    keypoints = np.zeros((2, 17, 3))
    keypoints[0, 10] = 260, 480, 1  # her right wrist, which the photo does not show
    given = Detections([PERSON, TIE], ["person", "cup"], keypoints=keypoints)
    (held,) = detector.predict(portrait, detections=given, threshold=0, only_verbs=["hold"]).interactions
    assert [(part.part, part.point) for part in held.parts] == [("right_hand", pytest.approx((260, 480)))]


def test_given_boxes_are_added_to_only_for_typed_objects(detector, portrait):
    alone = [PERSON], ["person"]
    assert len(detector.predict(portrait, detections=alone, threshold=0).instances) == 1
    result = detector.predict(
        portrait, detections=alone, verbs=["wear"], objects=["Glasses", "life jacket"], threshold=0
    )
    glasses, jacket = result.interactions
    assert (glasses.object, result.instances[glasses.object_index].box) == ("Glasses", glasses.object_box)
    assert iou(glasses.object_box, (180, 165, 345, 225)) > 0.2 and glasses.score > 2 * jacket.score


def test_no_boxes_give_nothing(detector, portrait):
    for given in (([], []), ([TIE], ["tie"])):
        result = detector.predict(portrait, detections=given, threshold=0)
        assert not result.interactions and len(result.instances) == len(given[1])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (([(900, 900, 990, 990)], ["person"]), "outside the photo of 512 x 600"),
        (([(0.1, 0.1, 0.9, 0.9)], ["person"]), "give pixels"),
        (([(100, 100, 50, 50)], ["person"]), "width, height"),
        (([PERSON], [0]), "not a class number"),
        (([PERSON, TIE], ["person"]), r"shape \(1, 4\)"),
        (([PERSON], ["person"], [90]), "from 0 to 1"),
        (([(0, 0, np.nan, 9)], ["person"]), "finite"),
        (7, "must be supervision.Detections"),
    ],
)
def test_bad_boxes_name_the_cause(detector, portrait, given, message):
    with pytest.raises(PrttError, match=message):
        detector.predict(portrait, detections=given)


def test_an_array_can_be_declared_bgr(detector, portrait):
    given = [PERSON, TIE], ["person", "tie"]
    assert detector.predict(np.array(portrait)[..., ::-1], detections=given, bgr=True) == detector.predict(
        portrait, detections=given
    )


def test_a_threshold_or_a_filter_only_removes_rows(detector, portrait):
    low, high, ties = (detector.predict(portrait, **x) for x in ({"threshold": 0.02}, {}, {"only_objects": ["tie"]}))
    assert 0 < len(high.interactions) < len(low.interactions)
    assert high.interactions == low.interactions[: len(high.interactions)]
    assert high.instances == low.instances[: len(high.instances)]
    assert scores(ties) and scores(ties).items() <= scores(low).items()


@pytest.mark.parametrize("objects", [None, ["tie", "hat"]])
def test_another_typed_phrase_changes_no_score(detector, portrait, objects):
    alone = scores(detector.predict(portrait, verbs=["wear"], objects=objects, threshold=0))
    more = {"verbs": ["adjust", "wear a cap", "wear", "dance"], "objects": objects and [*objects, "cap"]}
    beside = scores(detector.predict(portrait, **more, threshold=0, top_k=1000))
    best = [
        {key[:2]: max(x for other, x in its.items() if other[:2] == key[:2]) for key in its} for its in (alone, beside)
    ]
    assert len(best[0]) > 1 and best[0] == pytest.approx({key: best[1][key] for key in best[0]}, rel=1e-3)


def test_validation_scores_as_prediction_does(detector, portrait, tmp_path):
    portrait.save(path := tmp_path / "a.png")
    model = Model.load(SHIPPED)
    with torch.no_grad():
        features = FeatureStore(tmp_path, model.network, detector.backbones).read(path)
    (validated,) = predictions(Requests(model, detector.backbones).make().pipeline, [(str(path), features)])
    expected = detector.predict(path, threshold=0).interactions[:15]
    assert [x.phrase for x in validated.interactions[:15]] == [x.phrase for x in expected]
    assert [x.score for x in validated.interactions[:15]] == pytest.approx([x.score for x in expected], abs=0.003)


def test_detr_from_transformers_goes_through_the_generic_path(portrait):
    result = Detector.from_pretrained(detector="facebook/detr-resnet-50").predict(portrait)
    assert iou(next(each.object_box for each in result.interactions if each.phrase == "wears tie"), TIE) > 0.5
