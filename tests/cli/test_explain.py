"""Both pair stages, with DETR's weights and untrained verbs."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from prtt import PrttError
from prtt.cli.explain import explain
from prtt.core.classes import OBJECTS, VCOCO_VERBS
from prtt.core.interactions import Interaction
from prtt.inference.explanation import Explainer, counterpart
from prtt.model.config import FrozenConfig, ModelConfig
from prtt.model.detr import pretrained_state, substate
from prtt.model.folder import Model
from prtt.model.network import Prtt
from prtt.model.paper import start_from_detr
from prtt.training.ablation import row_config
from prtt.training.recipes import load_recipe


@pytest.fixture(scope="module")
def models():
    torch.manual_seed(0)
    frozen = FrozenConfig(image_side=256)
    paired = Prtt(
        ModelConfig(objects=OBJECTS, verbs=VCOCO_VERBS, vocabularies=("vcoco",), frozen=frozen, appearance=None)
    )
    paired.detection_heads.load_state_dict(substate(pretrained_state(frozen.detr), "heads."))
    paired.pose.refined_head[1].weight.data.mul_(1000)  # sharp peaks, and so confident keypoints
    config = load_recipe("paper-vcoco-r50", ["model.pair_stage.test_size=[192, 400]"]).model
    qpic = Prtt(row_config(config, "qpic"))
    start_from_detr(qpic)
    return {"paired": Model(paired), "qpic": Model(qpic)}


@pytest.fixture(scope="module")
def photo(portrait):
    """The portrait fills the right half."""
    wide = Image.new("RGB", (1024, 600), "grey")
    wide.paste(portrait, (512, 0))
    return wide


@pytest.mark.parametrize("stage", ["paired", "qpic"])
def test_the_instance_decoder_looks_at_the_person(stage, models, photo):
    explainer = Explainer(models[stage], photo)
    explanation = explainer.explain(explainer.interactions()[0])
    attention = explanation.instance_attention
    assert attention.sum() == pytest.approx(1, abs=1e-4)
    assert attention[:, attention.shape[1] // 2 - 1 :].sum() > 0.9
    if stage == "qpic":
        assert (explanation.category_attention, explanation.parts) == (None, ())
        return
    assert explanation.category_attention.shape == attention.shape
    x1, y1, x2, y2 = explanation.interaction.person_box
    sides = [part.region[2] - part.region[0] for part in explanation.parts if part.region]
    assert sides and sides == pytest.approx([round(0.1 * np.sqrt((x2 - x1) * (y2 - y1)))] * len(sides), abs=0.01)
    assert all(0 < part.weight < 1 and part.state for part in explanation.parts)


def test_another_models_pair_needs_the_same_verb_and_boxes():
    ours = Interaction((0, 0, 10, 20), (10, 0, 14, 4), "cup", "hold", 0.9)
    near = replace(ours, person_box=(1, 0, 11, 20), score=0.2)
    others = [replace(ours, verb="look"), replace(ours, object_box=None), replace(ours, object_box=(13, 0, 17, 4))]
    assert counterpart(ours, others) is None
    assert counterpart(ours, [*others, replace(near, score=0.1), near]) is near


def test_two_models_are_drawn_side_by_side(models, photo, tmp_path, capsys):
    photo.save(tmp_path / "photo.jpg")
    for name, model in models.items():
        model.save(tmp_path / name)
    folders, widths = [str(tmp_path / name) for name in models], []
    for count in (1, 2):
        explain(tmp_path / "photo.jpg", tmp_path / f"{count}.png", folders[:count], top_k=1)
        with Image.open(tmp_path / f"{count}.png") as figure:
            widths.append(figure.width)
    assert widths[1] == 2 * widths[0]
    assert f"{folders[1]}: " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("out", "names", "cause"),
    [("a.gif", None, "should end in"), ("photo.jpg", None, "would overwrite"), ("a.png", list("abc"), "or two")],
)
def test_a_mistake_is_refused_before_any_model_loads(out, names, cause, tmp_path):
    with pytest.raises(PrttError, match=cause):
        explain(tmp_path / "photo.jpg", tmp_path / out, names)
