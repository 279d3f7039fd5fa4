import numpy as np

from prtt.training.paper.hake import join_states, pretraining_examples
from tests.training.paper.examples import example

HEAD, RIGHT_HAND = 5, 6
BOXES = [("person", (0, 0, 50, 100)), ("cup", (50, 40, 70, 60)), ("person", (120, 0, 170, 100))]


def test_states_go_to_the_pair_with_nearly_the_same_boxes_and_a_shared_verb():
    shifted = [(name, tuple(value + 1 for value in box)) for name, box in BOXES]
    hake = example(shifted, [(2, 1, "look", ((HEAD, 1),)), (0, 1, "hold", ((RIGHT_HAND, 0),))], "train2015/a.jpg")
    ours = example(BOXES, [(0, 1, "hold"), (2, 1, "hold")])
    join_states([ours], [hake])
    assert (ours.states[0, RIGHT_HAND, 0], ours.states[0, HEAD, 1]) == (1, 0)
    assert np.isnan(ours.states[1]).all()


def test_no_test_or_validation_photo_is_pretrained_on():
    names = ["vcoco/COCO_val2014_000000000294.jpg", "HICO_test2015_00000001.jpg", "train2015/held.jpg", "fine.jpg"]
    hake = [example(BOXES, [(0, 1, "hold", ((RIGHT_HAND, 0),))], name) for name in names]
    hake.append(example(BOXES, [(0, 1, "hold")], "no states.jpg"))
    assert [x.name for x in pretraining_examples(hake, ["held.jpg"])] == ["fine.jpg"]
