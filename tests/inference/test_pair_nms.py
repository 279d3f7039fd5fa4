import pytest
import torch

from prtt.model.pairs import Pairs
from prtt.model.scoring import ScoringConfig
from prtt.scoring.pair_nms import pair_nms

NO_OBJECT = 9


def survivors(object_boxes, scores, classes=(1, 1), benchmark=False, **settings):
    """Of two pairs of one person."""
    ones = torch.ones(1, 2)
    person = torch.tensor([[[0.0, 0, 50, 100]] * 2])
    boxes = torch.tensor([object_boxes], dtype=torch.float32)
    pairs = Pairs(person, boxes, torch.tensor([classes]), ones, ones, ones, ones.bool(), ones.long())
    return (
        pair_nms(torch.tensor([scores]), pairs, NO_OBJECT, ScoringConfig(**settings), benchmark)[0].flatten().tolist()
    )


def test_each_verb_keeps_its_own_best_duplicate():
    assert survivors([[0, 0, 10, 10], [0, 0, 10, 9]], [[0.75, 0.25], [0.5, 0.5]]) == [0.75, 0, 0, 0.5]


def test_the_object_overlap_counts_by_its_root():
    assert survivors([[0, 0, 10, 10], [0, 0, 10, 5]], [[1.0], [0.5]]) == [1, 0]  # sqrt(0.5) is above 0.7
    assert survivors([[0, 0, 10, 10], [0, 0, 10, 4]], [[1.0], [0.5]]) == [1, 0.5]


def test_classes_are_compared_only_on_request_and_never_with_no_object():
    same = [[0, 0, 10, 10]] * 2
    assert survivors(same, [[1.0], [0.5]], (1, 2)) == [1, 0]
    assert survivors(same, [[1.0], [0.5]], (1, 2), nms_across_classes=False) == [1, 0.5]
    assert survivors(same, [[1.0], [0.5]], (1, NO_OBJECT)) == [1, 0.5]


def test_a_near_duplicate_is_marked_down():
    assert survivors([[0, 0, 10, 10], [0, 0, 10, 4]], [[1.0], [0.5]], soft_overlap=0.4) == pytest.approx([1, 0.15])
    assert survivors([[0, 0, 10, 10], [0, 0, 10, 4]], [[1.0], [0.5]], benchmark=True, soft_overlap=0.4) == [1, 0.5]


def test_rival_objects_share_a_verb():
    found = survivors([[0, 0, 10, 10], [20, 20, 30, 30]], [[0.6, 0.0], [0.2, 0.0]], rivalry=1)
    assert found == pytest.approx([0.6 * 0.75, 0, 0.2 * 0.25, 0])
