"""Matching and Eq. 12, against values worked out by hand."""

import math

import pytest
import torch
from torchvision.ops import box_convert, generalized_box_iou

from prtt.core.classes import OBJECTS
from prtt.model.learned_queries import InstanceOutputs
from prtt.model.person_pointer import Pointers, nearness
from prtt.training.paper.losses import matched_targets, pointer_loss, set_losses, without_misses
from prtt.training.paper.matcher import UNMATCHED, Weights, box_errors, costs, match
from prtt.training.paper.targets import targets_of, totals_of
from tests.training.paper.examples import example

PERSON, CUP, FAR = [0.25, 0.5, 0.5, 1.0], [0.75, 0.5, 0.1, 0.2], [0.9, 0.1, 0.1, 0.1]  # as the heads give them
SCENE = example([("person", (0, 0, 100, 100)), ("cup", (140, 40, 160, 60))], [(0, 1, "hold"), (0, None, "stand")])
TARGETS = targets_of([SCENE], len(OBJECTS))


def guesses(*pairs):
    """One layer's queries for one photo, with every logit zero."""
    people, things = (torch.tensor(boxes)[None, None] for boxes in zip(*pairs, strict=True))
    return InstanceOutputs(people, things, torch.zeros(1, 1, len(pairs), 82), torch.zeros(1, 1, len(pairs)))


def test_giou_is_torchvisions():
    torch.manual_seed(0)
    found, labelled = torch.rand(5, 4) + 0.01, box_convert(torch.rand(7, 4) + 0.01, "cxcywh", "xyxy")
    expected = 1 - generalized_box_iou(box_convert(found, "cxcywh", "xyxy"), labelled)
    torch.testing.assert_close(box_errors(found[:, None], labelled)[1], expected)


def test_a_pair_needs_both_boxes_and_a_verb_without_an_object_only_one():
    found = guesses((FAR, CUP), (PERSON, FAR), (PERSON, CUP))
    assert match(found, None, TARGETS, Weights()).tolist() == [[[UNMATCHED, 1, 0]]]


def test_the_cost_takes_the_worse_box():
    # The person is 0.1 to the right: L1 0.1, GIoU 0.4 / 0.6. The cup is twice as wide: L1 0.1, GIoU 1 / 2.
    found = guesses(([0.35, 0.5, 0.5, 1.0], [0.75, 0.5, 0.2, 0.2]))
    rest = 2.5 * 0.1 - 1 / 82 - 0.5 - 0.5  # then the class, the interaction score and the verbs
    table = costs(found, torch.zeros(1, 1, 1, 3), TARGETS, Weights())
    assert table.flatten().tolist() == pytest.approx([rest + 1 / 2, rest + 1 / 3], abs=1e-4)


def test_verbs_decide_between_equal_boxes():
    verbs = torch.tensor([[[[-5.0, -5, 5], [5, -5, -5]]]])
    assert match(guesses((PERSON, CUP), (PERSON, CUP)), verbs, TARGETS, Weights()).tolist() == [[[1, 0]]]


def test_frozen_boxes_that_miss_their_pair_stay_unmatched():
    found = guesses((PERSON, FAR), (PERSON, PERSON))
    rows = match(found, None, TARGETS, Weights())
    assert (rows.tolist(), without_misses(rows, found, TARGETS).tolist()) == ([[[0, 1]]], [[[UNMATCHED, 1]]])


def test_only_a_query_on_a_pairs_object_learns_to_point_at_its_person():
    found = guesses((FAR, CUP), (FAR, PERSON), (FAR, FAR)).at(0)
    pointers = Pointers(torch.tensor([[2, 1]]), torch.tensor([3.0, 1]).log().expand(1, 3, 2), None, None)
    loss = pointer_loss(found, pointers, TARGETS, totals_of([SCENE]))
    assert loss.item() == pytest.approx(math.log(4) / 82)  # weighted by the query's class probability


def test_the_pointer_starts_at_the_nearest_likely_person_but_never_at_the_object_itself():
    people = torch.tensor([[[0.0, 0, 50, 100], [200, 0, 250, 100], [215, 30, 255, 70]]])
    things = torch.tensor([[[45.0, 40, 55, 50], [235, 45, 245, 55], [0, 0, 50, 100]]])
    assert nearness(things, people, torch.tensor([[0.9, 0.9, 0.05]])).argmax(-1).tolist() == [[0, 1, 1]]


@pytest.mark.parametrize("counted", [3, 2])
def test_each_term_of_equation_12(counted):
    found = guesses(([0.35, 0.5, 0.5, 1.0], [0.75, 0.5, 0.2, 0.2]), (PERSON, FAR), (FAR, FAR))
    own, mask = matched_targets(TARGETS, torch.tensor([[[0, 1, UNMATCHED]]])), torch.arange(3) < counted
    terms = set_losses(found, torch.zeros(1, 1, 3, 3), own, mask, totals_of([SCENE]), Weights())
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(
        {
            "box": 2.5 * (0.1 / 2 + 0.1 / 1),  # two people and one object
            "overlap": (1 / 3) / 2 + (1 / 2) / 1,
            "object": math.log(82) * (2 + 0.1 * (counted - 2)) / 2.1,
            "verb": 3 * counted * 0.25 * math.log(2) / 2,  # over two positive labels
            "interaction": math.log(2) * counted / 3,
        },
        abs=1e-5,
    )
