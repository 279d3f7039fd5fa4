import pytest

from prtt import Detector, PrttError
from prtt.training.data.mixture import Mixture
from prtt.training.engine.job import Job
from prtt.training.pretrain import recipe as default
from prtt.training.pretrain.part_labels import derive_states
from prtt.training.recipes import load_recipe
from tests.training.portraits import write_portraits


def test_it_resumes_and_its_model_predicts(portrait, tmp_path, monkeypatch):
    write_portraits(tmp_path, portrait, 3)
    (tmp_path / "said.csv").write_text(
        "photo,x1,y1,x2,y2,true,unsure,false\nimages/0.jpg,130,10,420,340,wear:tie,stand:,swim:\n"
    )
    files = [f"files.{name}=labels.json" for name in ("vcoco", "hake", "vrd", "vcoco_photos", "pose_photos")]
    recipe = load_recipe(
        "default", [*files, "files.statements=said.csv", "model.frozen.image_side=320", "pose_views=2"]
    )

    def run():
        return recipe.run(Job(tmp_path, tmp_path / "out", max_steps=2))

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Mixture, "fit", interrupt)
        run()
    monkeypatch.setattr(default, "train_pose", interrupt)  # a finished stage must not run again
    run().save(tmp_path / "out")

    found = Detector.from_pretrained(tmp_path / "out", int8=False).predict(portrait, vocabulary="vcoco", threshold=0)
    assert ("hold_obj", "tie") in {(one.verb, one.object) for one in found.interactions}


@pytest.mark.parametrize(
    ("override", "val", "message"),
    [("model.pose_model=a/b", None, "built-in pose"), ("pose_views=1", "v.json", "--val")],
)
def test_what_it_would_ignore_is_refused(tmp_path, override, val, message):
    with pytest.raises(PrttError, match=message):
        load_recipe("default", [override]).run(Job(tmp_path, tmp_path / "out", val))


def test_hake_labels_without_part_states_are_refused():
    with pytest.raises(PrttError, match="has no part states"):
        derive_states([], [], ["hold"])
