import json

import pytest
from typer.testing import CliRunner

from prtt import Detector, PrttError
from prtt.cli.main import app
from prtt.formats.datasets import read_dataset
from prtt.model.folder import SHIPPED, Model
from prtt.training.data.examples import to_examples
from prtt.training.finetune.transfer import config_for, transferred
from tests.training.portraits import write_portraits


def train(labels, out, *more):
    arguments = ["train", "--recipe", "finetune", "--data", str(labels), "--out", str(out), *more]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_new_verbs_and_a_new_object_are_learned_from_a_csv(portrait, tmp_path):
    """The two verbs differ only in how the photo looks, and no class is called "cravat"."""
    labels = write_portraits(tmp_path / "own", portrait, 16, ("flaunt", "recall"), "cravat")
    CliRunner().invoke(app, ["data", "convert", str(labels), str(csv := labels.with_suffix(".csv"))])
    assert train(csv, tmp_path / "model", "--max-steps", "80", "--set", "val_share=0.25").exit_code == 0
    assert not (tmp_path / "model/work").exists()

    detector = Detector.from_pretrained(tmp_path / "model")
    unseen = write_portraits(tmp_path / "more", portrait, 18).parent / "images"
    best = [detector.predict(unseen / name).interactions[0] for name in ("16.jpg", "17.jpg")]
    assert [(one.verb, one.object) for one in best] == [("flaunt", "cravat"), ("recall", "cravat")]
    with pytest.raises(PrttError, match="already holds a model"):
        train(csv, tmp_path / "model")


def test_a_known_verb_keeps_its_weights(portrait, tmp_path):
    dataset = read_dataset(write_portraits(tmp_path, portrait, 2, ("flaunt", "wear")))
    base = Model.load(SHIPPED).network
    config = config_for(base.config, dataset, dataset)
    network = transferred(base, config, to_examples(dataset, config.verbs, config.objects), [])
    assert config.verbs == ("flaunt", "wear")
    assert not network.verb_head.weight[0].any()
    assert network.verb_head.weight[1].equal(base.verb_head.weight[base.config.verbs.index("wear")])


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
