import pytest

from prtt.core.instances import group_by_pair
from prtt.core.interactions import Interaction
from prtt.result import Result

ANN, BOB, CUP = (0, 0, 100, 200), (300, 0, 400, 200), (90, 90, 110, 110)


def test_near_equal_boxes_are_one_person_unless_their_track_ids_differ():
    shifted = (2, 0, 102, 200)
    same = [Interaction(ANN, CUP, "cup", "hold", 0.5), Interaction(shifted, CUP, "cup", "wash", 0.9)]
    assert [[each.verb for each in group] for group in group_by_pair(same).values()] == [["wash", "hold"]]
    same[0].person_id, same[1].person_id = 1, 2
    assert len(group_by_pair(same)) == 2


def test_supervision_gets_each_person_and_object_once():
    pytest.importorskip("supervision")
    interactions = [
        Interaction(ANN, CUP, "cup", "hold", 0.75, person_id=1, object_id=3),
        Interaction(ANN, BOB, "person", "hug", 0.5, person_id=1, object_id=2),
        Interaction(BOB, None, None, "smile", 0.25, person_id=2),
    ]
    detections = Result("", 400, 200, interactions).to_supervision()
    assert detections.xyxy.tolist() == [list(ANN), list(CUP), list(BOB)]
    assert detections.class_id.tolist() == [1, 47, 1]
    assert detections.tracker_id.tolist() == [1, 3, 2]
    assert detections.confidence.tolist() == [0.75, 0.75, 0.5]
    assert detections["phrases"].tolist() == ["holds cup, hugs person", "", "smiles"]
    people = detections[detections.class_id == 1]
    assert people["interactions"] == [[("hold", 1, 0.75), ("hug", 2, 0.5)], [("smile", None, 0.25)]]
    assert len(Result("", 1, 1, []).to_supervision()) == 0
