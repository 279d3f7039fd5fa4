import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageOps

from prtt import Detector, PrttError
from prtt.core.boxes import iou, iou_matrix
from prtt.core.classes import VCOCO_VERBS
from prtt.evaluation import evaluate
from prtt.formats.datasets import read_dataset


def run(*arguments, **environment):
    command = [sys.executable, "-c", "from prtt.cli.main import main; main()", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def phrases(result):
    return [interaction.phrase for interaction in result.interactions]


def test_the_portrait_wears_a_tie(detector, portrait):
    result = detector.predict(portrait)
    assert "wears tie" in phrases(result)
    tie = next(one for one in result.interactions if one.object == "tie")
    assert iou_matrix(np.array([tie.person_box]), np.array([[0, 20, 512, 600]]))[0, 0] > 0.7
    assert 200 < tie.object_box[0] < tie.object_box[2] < 340 and tie.object_box[1] > 330


def test_every_kind_of_source_gives_the_same(detector, portrait, tmp_path):
    portrait.save(path := tmp_path / "a.png")
    expected = detector.predict(path).interactions
    assert expected
    for source in (str(path), portrait, np.array(portrait), io.BytesIO(path.read_bytes())):
        assert detector.predict(source).interactions == expected


def test_a_batch_of_other_sizes_changes_nothing(detector, portrait):
    alone = detector.predict(portrait, threshold=0)
    batch = [portrait.resize((900, 300)), portrait, "missing.jpg", portrait.resize((90, 200))]
    results = list(detector.predict_many(batch, threshold=0))
    assert results[1] == alone and len(alone.interactions) > 5
    assert isinstance(results[2], PrttError) and (results[3].width, results[3].height) == (90, 200)


def test_threads_share_one_detector(detector, portrait):
    photos = [portrait, ImageOps.mirror(portrait)] * 2
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(detector.predict, photos)) == [detector.predict(photo) for photo in photos[:2]] * 2


@pytest.mark.parametrize("size", [(640, 480), (1, 1), (2000, 100)])
def test_no_person_gives_nothing(detector, size):
    assert detector.predict(Image.linear_gradient("L").resize(size)).interactions == []


def test_vocabularies_and_filters(detector, portrait):
    vcoco = detector.predict(portrait, vocabulary="vcoco", threshold=0, top_k=7).interactions
    assert len(vcoco) == 7 and {one.verb for one in vcoco} <= set(VCOCO_VERBS)
    assert [one.score for one in vcoco] == sorted((one.score for one in vcoco), reverse=True)
    ties = detector.predict(portrait, vocabulary="hico", threshold=0, only_objects=["Tie"]).interactions
    assert {one.object for one in ties} == {"tie"} and ties[0].verb == "wear"
    assert {one.verb for one in detector.predict(portrait, only_verbs=["wear"]).interactions} == {"wear"}


def test_typed_verbs_are_ranked_by_the_picture(detector, portrait):
    found = detector.predict(portrait, verbs=["set fire to", "dress in"], objects=["tie"], threshold=0)
    assert found.interactions[0].verb == "dress in"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vocabulary": "coco"}, "choose from everyday, vcoco, hico"),
        ({"vocabulary": "hico", "verbs": ["wash"]}, "not both"),
        ({"threshold": 50}, "from 0 to 1"),
        ({"only_objects": ["celphone"]}, "cell phone"),
        ({"verbs": [" "]}, "needs a word"),
    ],
)
def test_bad_options_name_the_cause(detector, portrait, options, message):
    with pytest.raises(PrttError, match=message):
        detector.predict(portrait, **options)


def test_a_wrong_model_path_says_what_to_give(tmp_path):
    with pytest.raises(PrttError, match="not a model folder"):
        Detector.from_pretrained(tmp_path / "typo")


def test_offline_works_once_downloaded(detector):
    detector.warm_up()
    done = run("predict", HF_HUB_OFFLINE="1")
    assert done.returncode == 0 and "wears tie" in done.stdout


def test_no_hub_and_no_download_is_one_line(tmp_path):
    folders = dict.fromkeys(("HF_HOME", "HF_HUB_CACHE", "PRTT_CACHE"), str(tmp_path))
    done = run("predict", HF_HUB_OFFLINE="1", **folders)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "cannot download google/siglip" in done.stderr.splitlines()[-1]


def test_real_photos_score_far_above_verb_frequency(detector, data):
    dataset = read_dataset(data / "vcoco/val.json")
    dataset.photos = dataset.photos[:40]
    results = [detector.predict(dataset.path_of(photo), vocabulary="vcoco", threshold=0) for photo in dataset.photos]
    outcomes = evaluate(dataset, results, "sample").outcomes
    hits = outcomes.hit[outcomes.score >= detector.threshold]
    assert hits.mean() > 0.6 and hits.sum() > 0.4 * sum(outcomes.positives.values())


def test_a_mirror_swaps_left_and_right(detector, data):
    def hands(image):
        """The hand that holds, for the surest `hold` that has just one."""
        for one in detector.predict(image, vocabulary="vcoco", only_verbs=["hold_obj"]).interactions[:1]:
            if len(found := [part for part in one.parts if part.part.endswith("hand")]) == 1:
                return found[0]
        return None

    swapped = []
    dataset = read_dataset(data / "vcoco/val.json")
    for photo in [x for x in dataset.photos if any(label.verb == "hit_instr" for label in x.labels)][:24]:
        image = Image.open(dataset.path_of(photo))
        if (plain := hands(image)) and (mirrored := hands(ImageOps.mirror(image))):
            same_place = abs(image.width - mirrored.point[0] - plain.point[0]) < 0.1 * image.width
            swapped.append(same_place and plain.part != mirrored.part)
    assert len(swapped) >= 4 and np.mean(swapped) >= 0.75


@pytest.mark.parametrize(
    ("name", "mode", "turn"),
    [
        ("a.jpg", "CMYK", None),
        ("a.webp", "RGBA", None),
        ("a.avif", "RGB", None),
        ("a.png", "P", None),
        ("a.bmp", "L", None),
        ("a.tiff", "RGB", (Image.Transpose.ROTATE_90, 6)),
        ("a.jpg", "RGB", (Image.Transpose.TRANSVERSE, 7)),
    ],
)
def test_how_a_photo_is_stored_does_not_change_what_is_found(detector, portrait, tmp_path, name, mode, turn):
    image, exif = portrait.convert(mode), Image.Exif()
    if turn:
        image, exif[0x0112] = image.transpose(turn[0]), turn[1]
    image.save(tmp_path / name, exif=exif)
    found, expected = (detector.predict(x, only_objects=["tie"]).interactions[0] for x in (tmp_path / name, portrait))
    assert found.phrase == expected.phrase and found.person_box == pytest.approx(expected.person_box, abs=12)
    assert iou(found.object_box, expected.object_box) > 0.6  # with or without the knot
