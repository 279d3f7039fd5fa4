"""The training pass of a small model with random weights, on frozen maps of noise."""

import math
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from prtt import PrttError
from prtt.core.annotations import Instance
from prtt.core.classes import VCOCO_VERBS
from prtt.model.network import Prtt
from prtt.model.part_states import PartStates
from prtt.runtime.processes import ProcessGroup
from prtt.training.ablation import row_config
from prtt.training.engine.schedule import Schedule
from prtt.training.paper.augmentation import Transform
from prtt.training.paper.hake import PartObjective
from prtt.training.paper.matcher import Weights
from prtt.training.paper.micro_batches import Loader
from prtt.training.paper.objective import SetObjective, share_of_part_losses
from prtt.training.paper.start import choose_trained
from prtt.training.paper.targets import people_of
from prtt.training.recipes import load_recipe
from tests.training.paper.examples import example, with_keypoint
from tests.training.paper.layouts import SMALL

PERSON = with_keypoint((10, 10, 90, 90), 10, 80, 50)
CUPS = [("cup", (100 + n, 40, 120 + n, 60)) for n in range(20)]


def photo(name, instances, labels, size=(200, 100)):
    return example(instances, labels, name, size, Path(), VCOCO_VERBS)


EMPTY, IDLE = photo("empty", [], []), photo("idle", [PERSON], [])
HOLDING = photo("holding", [PERSON, CUPS[0]], [(0, 1, "hold_obj", ((6, 0),)), (0, None, "stand")])
CROWDED = photo("crowded", [PERSON, *CUPS], [(0, n + 1, "look_obj") for n in range(20)])


class Noise:
    padding_step = 1

    def draw(self, example, rng):
        width, height = map(int, example.size)
        return Transform(False, (0, 0, width, height), (width, height))

    def inputs(self, example, view):
        shape = (4, 6) if view.size[0] > view.size[1] else (6, 4)
        return torch.randn(512, *shape, generator=torch.Generator().manual_seed(len(example.name)))


def loader(examples, at_once):
    return Loader(examples, Schedule(epochs=1, learning_rate=1), Noise(), at_once, 12, 80, ProcessGroup())


def summed(objective, examples, at_once):
    batches = [objective(batch) for batch in loader(examples, at_once)(0).batches.values()]
    return {name: sum(losses[name] for losses in batches) for name in batches[0]}


@pytest.fixture(scope="module")
def objective():
    torch.manual_seed(0)
    network = Prtt(load_recipe("paper-vcoco-r50", [*SMALL, "model.dropout=0"]).model)
    choose_trained(network, backbone=False, pose=False)
    return SetObjective(network, Weights(), Weights(), "labelled").train()


@pytest.mark.parametrize("alone", [EMPTY, IDLE, HOLDING, CROWDED], ids=lambda x: x.name)
def test_a_batch_of_one_gives_finite_losses_and_gradients(alone, objective):
    losses = summed(objective, [alone], 1)
    objective.zero_grad()
    sum(losses.values()).backward()
    assert all(loss.isfinite() for loss in losses.values())
    assert all(x.grad.isfinite().all() for x in objective.parameters() if x.grad is not None)
    assert losses["object"] > 0
    assert (losses["box"] > 0) == bool(len(alone.pairs))


@pytest.mark.parametrize("stage", ["pairs", "hake"])
def test_the_loss_is_the_same_however_a_batch_is_split(stage, objective):
    chosen = objective if stage == "pairs" else PartObjective(objective.network)
    whole, *split = (summed(chosen, [EMPTY, HOLDING, CROWDED, IDLE], at_once) for at_once in (4, 3, 1))
    assert whole["part_state"] > 0
    for losses in split:
        torch.testing.assert_close(losses, whole, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("row", ["qpic", "base", "s+is"])
def test_a_row_of_table_3_trains_every_layer_that_it_has(row, objective):
    network = Prtt(row_config(objective.network.config, row))
    choose_trained(network, backbone=False, pose=False)
    losses = summed(SetObjective(network, Weights(), Weights(), "labelled"), [HOLDING], 1)
    sum(losses.values()).backward()
    trained = {name: value.grad for name, value in network.named_parameters() if value.requires_grad}
    assert [name for name, gradient in trained.items() if gradient is None] == []
    assert (losses["interaction"] > 0) == (row == "s+is")
    assert losses["verb"] > 0


def test_padding_is_hidden_from_both_decoders(objective):
    tall = photo("tall", [], [], size=(100, 200))
    mixed = loader([tall, IDLE], 2)
    (both,), alone = mixed(0).batches.values(), replace(mixed, photos_at_once=1)(0).batches.values()
    assert both.extent.tolist() == [[150, 200], [200, 150]]
    torch.testing.assert_close(objective(both)["object"], sum(objective(batch)["object"] for batch in alone))


def test_a_query_on_an_unlabelled_person_has_no_loss(objective):
    middle = (50, 25, 150, 75)  # where random box heads put every box
    idle, unknown = (photo("a", [Instance(middle, "person", interactions_labelled=x)], []) for x in (True, False))
    assert summed(objective, [idle], 1)["interaction"] > 0.1
    assert summed(objective, [unknown], 1)["interaction"] == 0


def test_a_box_takes_its_persons_keypoints_and_any_other_a_pose_that_fits_it():
    # The wrist is 7/8 across the person, and half way down.
    boxes = torch.tensor([[[12.0, 8, 85, 95], [120, 0, 200, 40]]])
    crowd = photo("a", [("person", (120, 0, 200, 40)), PERSON], [])
    assert people_of([crowd]).keypoints_in(boxes)[0, :, 10].tolist() == [[80, 50, 1], [190, 20, 1]]


def test_equation_11_sums_over_the_parts():
    (batch,) = loader([HOLDING], 1)(0).batches.values()
    parts = PartStates(None, torch.zeros(1, 2, 10), torch.zeros(1, 2, 10, 31), None)
    losses = share_of_part_losses(parts, batch.targets.states, batch.totals)
    assert losses["part_weight"] == pytest.approx(10 * math.log(2))


def test_more_processes_than_photos_are_refused():
    with pytest.raises(PrttError, match="2 photos cannot be shared by 3 processes"):
        replace(loader([EMPTY, IDLE], 1), group=ProcessGroup(0, 3))
