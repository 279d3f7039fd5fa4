"""The four recipes, on tiny photos and with two layers in each decoder."""

import json
import math
from pathlib import Path

import pytest
import torch

from prtt import Detector, PrttError
from prtt.cli.train import train
from prtt.core.boxes import iou
from prtt.core.classes import HICO_VERBS, VCOCO_VERBS
from prtt.model.detr import pretrained_state
from prtt.model.folder import Model
from prtt.training.engine.job import Job
from prtt.training.paper.pose_weights import PoseWeights
from prtt.training.recipes import RECIPES, load_recipe
from tests.training import portraits
from tests.training.paper.layouts import SMALL

CONVOLUTION = "encoder.resnet.layer4.0.conv1.weight"


def records(folder, stage):
    return [json.loads(line) for line in (folder / "logs" / f"{stage}.jsonl").read_text().splitlines()]


def run(recipe, data, out, base, *overrides, val=None):
    """The network as training leaves it, before a folder rounds it to 16 bits."""
    chosen = load_recipe(recipe, [*SMALL, f"base={base}", *overrides])
    job = Job(data, out, val, max_steps=2)
    model = chosen.run(job)
    job.finish()
    return model


@pytest.mark.parametrize("name", [name for name in RECIPES if name.startswith("paper")])
def test_the_settings_are_those_of_section_4_2(name):
    recipe = load_recipe(name)
    schedule, steps = recipe.schedule, recipe.schedule.steps(337)
    assert (steps, schedule.batch_size, schedule.weight_decay) == (33_700, 16, 1e-4)
    rates = [schedule.learning_rate * schedule.rate(step, steps) for step in (0, 60 * 337 - 1, 60 * 337, steps - 1)]
    assert rates == pytest.approx([1e-4, 1e-4, 1e-5, 1e-5])
    assert list(dict(recipe.losses).values()) == [2.5, 1, 1, 1, 1]
    assert recipe.model.frozen.detr.endswith(name.rpartition("-r")[2])


@pytest.mark.parametrize(("dataset", "depth"), [("vcoco", 50), ("hico", 50), ("vcoco", 101), ("hico", 101)])
def test_a_recipe_trains_from_the_benchmarks_folder_and_its_output_predicts(
    dataset, depth, base, vcoco, hico, portrait, tmp_path
):
    overrides = [*SMALL, f"base={base}", "schedule.batch_size=2"]
    if depth == 101:
        overrides.append("from_detr=false")
    else:
        overrides += [f"hake.labels={hico}/hake/hake.json", "hake.pretraining.batch_size=2"]
    train(
        f"paper-{dataset}-r{depth}",
        {"vcoco": vcoco, "hico": hico}[dataset],
        tmp_path,
        max_steps=2,
        overrides=overrides,
    )

    *_, losses, scored = records(tmp_path, "train")
    assert losses["step"] == 2 and 0 <= scored["validation"] <= 100
    assert all(0 < losses[name] < math.inf for name in ("box", "overlap", "object", "verb", "interaction", "auxiliary"))
    assert ("part_state" in losses) == ((dataset, depth) == ("hico", 50))  # V-COCO's pairs have no part states
    model = Model.load(tmp_path)
    assert model.network.config.parts.named == (depth == 50)
    if depth == 50:
        assert records(tmp_path, "hake")[-1]["part_state"] > 0
        start, trained = pretrained_state("facebook/detr-resnet-50"), model.network.detr.state_dict()
        assert not torch.equal(trained[CONVOLUTION], start[CONVOLUTION].half().float())
        stem = "encoder.resnet.conv1.weight"
        assert torch.equal(trained[stem], start[stem].half().float())
    assert not torch.equal(model.network.pose.positions, PoseWeights.load(base).estimator.positions)
    found = Detector(model).predict(portrait, threshold=0, top_k=5).interactions
    assert found
    assert {each.verb for each in found} <= set(VCOCO_VERBS if dataset == "vcoco" else HICO_VERBS)
    assert not (tmp_path / "work").exists()


def test_a_frozen_backbone_and_its_pose_estimator_stay_as_they_were(base, vcoco, tmp_path):
    overrides = ["frozen_backbone=true", "model.frozen.image_side=128", "model.pair_stage.max_pairs=4", "val_share=0"]
    network = run("paper-vcoco-r50", vcoco, tmp_path, base, *overrides, "schedule.precision=bf16").network.cpu()
    start, trained = pretrained_state("facebook/detr-resnet-50"), network.detr.state_dict()
    changed = {
        name.split(".")[0] for name in trained if not torch.equal(trained[name], start[name][: len(trained[name])])
    }
    assert changed == {"decoder"}
    torch.testing.assert_close(network.pose.state_dict(), PoseWeights.load(base).estimator.state_dict(), atol=0, rtol=0)
    assert network.config.test_size is None


def test_a_users_own_verbs_and_objects_are_learned_and_reported(base, portrait, tmp_path):
    labels = portraits.write_portraits(tmp_path, portrait, 2, ("fasten", "adjust"), "lanyard")
    overrides = "own_classes=true", "frozen_backbone=true", "model.frozen.image_side=128", "val_share=0"
    model = run("paper-vcoco-r50", labels, tmp_path, base, *overrides)
    assert model.network.config.objects[-1] == "lanyard"
    model.network.pair_stage.classes.bias.data[-2] += 100  # two steps cannot teach it
    model.save(tmp_path)
    found = Detector.from_pretrained(tmp_path).predict(portrait, threshold=0).interactions
    assert {(each.verb, each.object) for each in found} == {("fasten", "lanyard"), ("adjust", "lanyard")}


def test_the_person_pointer_leaves_detr_as_it_was_and_pairs_its_detections(base, vcoco, portrait, tmp_path):
    recipe = Path(__file__).parents[3] / "benchmarks/paper_generalise.toml"
    chosen = load_recipe(str(recipe), [f"base={base}", "model.frozen.image_side=320", "val_share=0"])
    model = chosen.run(Job(vcoco, tmp_path, max_steps=2))
    start, trained = pretrained_state("facebook/detr-resnet-50"), model.network.cpu().detr.state_dict()
    assert all(torch.equal(value, start[name]) for name, value in trained.items())
    best = Detector(model).predict(portrait, threshold=0, only_verbs=["hold_obj"]).interactions[0]
    assert best.object == "tie"
    assert iou(best.person_box, portraits.PERSON) > 0.8 and iou(best.object_box, portraits.TIE) > 0.5


@pytest.mark.parametrize(
    ("recipe", "overrides", "with_val", "cause"),
    [
        ("paper-hico-r50", [], True, "test set must not choose the checkpoint"),
        ("paper-vcoco-r50", [], False, "the verb 'wear', which this recipe's benchmark lacks"),
        ("paper-hico-r50", ["hake.labels={data}/anno_bbox.mat"], False, "has no part states"),
        ("paper-hico-r50", ["frozen_backbone=true", "from_detr=false"], False, "must come from DETR"),
        ("paper-hico-r50", ["model.pair_stage.person_pointer=true"], False, "keeps all of DETR"),
        ("paper-hico-r50", ["protocol=best"], False, "there is no protocol"),
    ],
)
def test_a_mistake_is_refused_in_one_line(recipe, overrides, with_val, cause, base, hico, tmp_path):
    with pytest.raises(PrttError, match=cause) as caught:
        run(recipe, hico, tmp_path, base, *(x.format(data=hico) for x in overrides), val=hico if with_val else None)
    assert "\n" not in str(caught.value)
