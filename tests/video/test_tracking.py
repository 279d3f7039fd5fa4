import pytest

from prtt.core.interactions import Interaction, Result
from prtt.video.tracking import Tracker

pytest.importorskip("trackers")


def person(x):
    return (x, 100, x + 80, 300)


def tracked(frames):
    tracker = Tracker(fps=5, threshold=0.35)
    return [
        tracker.track(Result("", 1280, 720, interactions, step, step / 5)).interactions
        for step, interactions in enumerate(frames)
    ]


def test_two_people_keep_their_ids_from_the_first_frame_though_their_ranks_swap():
    frames = tracked(
        [
            Interaction(person(40 * step), None, None, "run", 0.5 + 0.3 * (step % 2)),
            Interaction(person(1100 - 20 * step), None, None, "walk", 0.6),
        ]
        for step in range(12)
    )
    assert all(len(frame) == 2 for frame in frames)
    assert {(each.verb, each.person_id) for frame in frames for each in frame} == {("walk", 1), ("run", 2)}


def test_a_person_has_one_id_as_subject_and_as_object():
    hug = Interaction(person(0), person(70), "person", "hug", 0.9)
    smile = Interaction(person(70), None, None, "smile", 0.8)
    ((hug, smile),) = tracked([[hug, smile]])
    assert hug.person_id != hug.object_id == smile.person_id


def test_a_bouncing_ball_keeps_its_id():
    heights = [280, 200, 170, 200] * 4
    frames = tracked([Interaction(person(0), (90, y, 130, y + 40), "sports ball", "kick", 0.7)] for y in heights)
    assert [frame[0].object_id for frame in frames] == [2] * 16


@pytest.mark.parametrize(("unseen", "last_id"), [(5, 1), (30, 2)])
def test_an_id_outlasts_a_short_absence_only(unseen, last_id):
    seen = [Interaction(person(0), None, None, "stand", 0.9)]
    assert tracked([seen, *[[]] * unseen, seen])[-1][0].person_id == last_id


def test_a_faint_sighting_continues_a_track_but_starts_none():
    frames = tracked([Interaction(person(0), None, None, "stand", score)] for score in (0.05, 0.9, 0.05))
    assert [len(frame) for frame in frames] == [0, 1, 1]
