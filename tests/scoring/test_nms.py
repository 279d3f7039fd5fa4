import pytest
import torch

from prtt.model.pairs import Pairs
from prtt.model.scoring import ScoringConfig
from prtt.scoring.nms import Overlaps

NO_OBJECT = 9


def overlaps(object_boxes, classes=(1, 1), people=(0, 0), across_classes=True):
    """Of two pairs. People stand side by side."""
    ones, person = torch.ones(1, 2), torch.tensor([[[60.0 * n, 0, 60 * n + 50, 100] for n in people]])
    boxes = torch.tensor([object_boxes], dtype=torch.float32)
    pairs = Pairs(person, boxes, torch.tensor([classes]), ones, ones, ones, ones.bool(), torch.tensor([people]), ones)
    return Overlaps.of(pairs, NO_OBJECT, across_classes)


def survivors(object_boxes, scores, classes=(1, 1), benchmark=False, **settings):
    config = ScoringConfig(**settings)
    both = overlaps(object_boxes, classes, across_classes=config.nms_across_classes)
    return (
        both.marked_down(both.suppressed(torch.tensor(scores), config.nms_overlap), config, benchmark)
        .flatten()
        .tolist()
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


FIRST_VERB = torch.tensor([0, 1]), torch.tensor([0, 0])


def test_only_the_lesser_of_two_statements_is_repeated_or_claimed():
    scores, boxes = torch.tensor([[0.8], [0.2]]), [[0, 0, 10, 10], [0, 0, 10, 2.5]]  # IoU 0.25
    one = overlaps(boxes).rivalry(scores, *FIRST_VERB, typed=False)
    assert one["repeated"].tolist() == pytest.approx([0, 0.5 * 0.8])
    assert one["share_of_verb"].exp().flatten().tolist() == pytest.approx([0.8, 0.2], abs=0.002)
    assert not one["claimed"].any()
    two = overlaps(boxes, people=(0, 1)).rivalry(scores, *FIRST_VERB, typed=False)
    assert two["claimed"].flatten().tolist() == pytest.approx([0, 0.25 * 0.8])
    assert not two["repeated"].any()


def test_a_better_name_for_the_same_box_counts_against_a_statement_unless_both_were_typed():
    both, scores = overlaps([[0, 0, 10, 10]] * 2, classes=(1, 2)), torch.tensor([[0.9, 0.0], [0.0, 0.3]])
    cells = torch.tensor([0, 1]), torch.tensor([0, 1])
    assert both.rivalry(scores, *cells, typed=False)["renamed"].tolist() == pytest.approx([0, 0.6])
    assert not both.rivalry(scores, *cells, typed=True)["renamed"].any()


def test_a_verb_alone_gives_way_to_the_same_verb_with_an_object_that_is_about_as_sure():
    both = overlaps([[0, 0, 50, 100], [0, 0, 10, 10]], classes=(NO_OBJECT, 1))
    found = both.without_vaguer(torch.tensor([[0.75, 0.75, 0.25], [0.5, 0.25, 0.75]]))
    assert found.tolist() == [[0, 0.75, 0], [0.75, 0.25, 0.75]]
