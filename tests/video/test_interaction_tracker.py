import random
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from prtt import Detections, PrttError
from prtt.core.interactions import Interaction
from prtt.video import InteractionTracker, find_events, find_totals
from prtt.video.appearance import Thumbnail
from tests.video.stage import StageDetector, stage

HELD = (130, 100)  # a ball in the hand of someone at 100


def play(images, detector=None, times=None, boxes=None, **options):
    """Five frames a second. Returns the tracker, the settled frames and the updates."""
    tracker = InteractionTracker(detector or StageDetector(), **options)
    updates = [
        tracker.update(image, times[n] if times else n / 5, boxes[n] if boxes else None)
        for n, image in enumerate(images)
    ]
    updates.append(tracker.finish())
    return tracker, [frame for update in updates for frame in update.settled], updates


def holding(pattern):
    """One person, with the ball in hand (H), lying far off (-) or out of sight (.)."""
    return [stage({"H": HELD, "-": (400, 20), ".": None}[mark], red=100) for mark in pattern]


def spans(events):
    return [(event.person_id, event.verb, event.start, event.end) for event in events]


def people(frame):
    return {each.id: each.box[0] for each in frame.instances if each.is_person}


def test_each_frame_is_answered_at_once_and_events_are_told_as_they_start_and_end():
    tracker, frames, updates = play(holding("." * 10 + "H" * 15 + "." * 25), name="dock")
    assert [update.result.time for update in updates[:-1]] == [frame.time for frame in frames]
    assert [frame.time for frame in frames] == [n / 5 for n in range(50)]
    assert [each.phrase for each in updates[20].result.interactions] == ["holds cup"]
    ((started_at, started),) = [(n / 5, event) for n, update in enumerate(updates) for event in update.started]
    ((ended_at, ended),) = [(n / 5, event) for n, update in enumerate(updates) for event in update.ended]
    assert (started.start, started_at) == (2.0, 2.8)
    assert (ended.video, ended.start, ended.end, ended_at) == ("dock", 2.0, 5.0, 8.4)
    assert tracker.events == [ended] == find_events(frames, tracker.duration)


def test_smoothing_weighs_neighbours_by_their_distance_in_time():
    _, frames, _ = play(holding("HH.H."), times=[0, 0.5, 1, 1.5, 2], smoothing=1, every_frame=True, threshold=0.3)
    # Weights are 1/2, 1, 1/2, less those past either end. The gap is filled, and no end is invented.
    scores = [[each.score for each in frame.interactions] for frame in frames]
    assert scores == [pytest.approx(each) for each in ([0.9], [0.675], [0.45], [0.45], [])]
    assert frames[2].instances[frames[2].interactions[0].object_index].box == (130, 100, 146, 116)


def test_a_blip_is_no_event():
    assert play(holding("....H...."), every_frame=True)[0].events == []


def test_a_doubtful_last_look_is_no_event():
    images = [stage((130, 100) if n >= 12 else None, red=100 + n) for n in range(16)]
    detector = StageDetector()
    relate = detector.relate
    detector.relate = lambda *given: (replace(each, score=min(each.score, 0.37)) for each in relate(*given))
    assert play(images, detector)[0].events == []
    assert play(images)[0].events


def test_an_event_outlasts_a_loss_of_its_object_but_not_as_long_a_pause_in_its_sight():
    lost, _, _ = play(holding("H" * 10 + "." * 10 + "H" * 10))
    assert spans(lost.events) == [(1, "hold", 0, 6)]
    boxes = [([(100, 60, 140, 160), (x, 100, x + 16, 116)], ["person", "ball"], None, [1, 2]) for x in (130, 400)]
    paused, _, _ = play(holding("H" * 30), boxes=[boxes[10 <= n < 20] for n in range(30)], every_frame=True)
    assert spans(paused.events) == [(1, "hold", 0, 2), (1, "hold", 4, 6)]


def test_a_still_scene_is_looked_at_every_two_seconds_even_through_noise():
    noise, detector = np.random.default_rng(0), StageDetector()
    still = np.asarray(holding("H")[0])
    tracker, frames, _ = play(
        [(still + noise.integers(0, 12, still.shape)).astype(np.uint8) for _ in range(50)], detector
    )
    assert detector.calls == [None] * 5
    assert spans(tracker.events) == [(1, "hold", 0, 10)]
    assert all(frame.interactions for frame in frames)


def test_boxes_follow_people_between_key_frames():
    detector = StageDetector()
    _, frames, _ = play([stage((30 + 9 * n, 100), red=9 * n) for n in range(40)], detector)
    assert [people(frame) for frame in frames] == [{1: pytest.approx(9 * n, abs=4)} for n in range(40)]
    assert [frame.interactions[0].object_box[0] for frame in frames] == pytest.approx(range(30, 390, 9), abs=4)
    assert len(detector.calls) <= 40 / 3


def test_only_the_person_who_changes_is_looked_at_again():
    detector, boxes = StageDetector(), ([(100, 60, 140, 160), (300, 60, 340, 160)], ["person"] * 2, None, [4, 9])
    play([stage((130, 70 + 6 * n), red=100, green=300) for n in range(9)], detector, boxes=[boxes] * 9)
    assert [given.boxes[:, 0].tolist() for given in detector.calls] == [[100, 300], *[[100]] * 4]


def test_someone_who_walks_in_is_found_at_once():
    _, frames, _ = play([stage(red=100)] * 6 + [stage(red=100, green=400)] * 3)
    assert [len(people(frame)) for frame in frames] == [1] * 6 + [2] * 3


@pytest.mark.parametrize("every_frame", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_two_people_keep_their_ids_whether_they_pass_each_other_or_meet_and_turn_back(seed, every_frame):
    speed = random.Random(seed).randint(6, 13)
    offsets = [speed * (abs(n) if seed % 2 else -n) for n in range(-15, 16)]
    _, frames, _ = play([stage(red=220 - each, green=220 + each) for each in offsets], every_frame=every_frame)
    assert people(frames[0]) == {1: 220 - offsets[0], 2: 220 + offsets[0]}
    assert people(frames[-1]) == pytest.approx({1: 220 - offsets[-1], 2: 220 + offsets[-1]}, abs=5)


@pytest.mark.parametrize(("seconds", "clothes", "last_id"), [(3, "red", 1), (3, "green", 2), (9, "red", 2)])
def test_an_id_outlasts_a_short_absence_and_goes_to_no_one_else(seconds, clothes, last_id):
    _, frames, _ = play([stage(red=100)] * 5 + [stage()] * (5 * seconds) + [stage(**{clothes: 160})] * 5)
    assert people(frames[-1]) == {last_id: pytest.approx(160, abs=2)}


def test_a_bouncing_ball_keeps_its_id():
    tracker, _, _ = play([stage((145, y), red=100) for y in [160, 90, 40, 90] * 6])
    assert [(event.object_id, event.start, event.end) for event in tracker.events] == [(2, 0, 4.8)]


def test_one_thing_under_several_names_is_one_object_unless_the_names_were_typed():
    detector = StageDetector()
    detect = detector.detect

    def wavering(image, noun):
        person, ball = detect(image, noun)
        names = ["ball", "football"] if len(detector.calls) % 3 else ["frisbee", "ball"]
        return [person, replace(ball, name=names[0]), replace(ball, name=names[1], score=0.3)]

    def relate(image, found, verb):
        for row, each in enumerate(found[1:], 1):
            yield Interaction(found[0].box, each.box, each.name, verb, 1 - row / 5, person_index=0, object_index=row)

    detector.detect, detector.relate = wavering, relate
    tracker, _, _ = play(holding("H" * 9), detector, every_frame=True)
    assert [(event.object, event.start, event.end) for event in tracker.events] == [("ball", 0, 1.8)]
    assert len(play(holding("H"), detector, objects=["ball", "football"])[0].events) == 2


def test_our_own_boxes_are_never_given_back_to_the_model():
    play([stage((110, 70 + 6 * n), red=100) for n in range(12)], detector := StageDetector())
    assert detector.calls == [None] * 3


def test_a_change_of_light_is_no_cut():
    lit = stage(HELD, red=100)
    dim = lit.point(lambda level: level // 3)
    assert not Thumbnail(dim).is_cut_from(Thumbnail(lit), 0.2)
    assert Thumbnail(stage(floor=(20, 20, 20), white=300)).is_cut_from(Thumbnail(lit), 0.2)


@pytest.mark.parametrize("seed", range(10))
def test_a_textured_thing_is_found_where_it_went_and_not_once_it_has_gone(seed):
    draws = np.random.default_rng(seed)
    size, start, shift = draws.integers(30, 120, 2), draws.integers(150, 300, 2), draws.integers(-30, 30, 2)
    thing = Image.fromarray(draws.integers(0, 256, (4, 4, 3), np.uint8)).resize(tuple(size))
    empty, before, after = (Image.new("RGB", (1280, 720), "grey") for _ in range(3))
    before.paste(thing, tuple(start))
    after.paste(thing, tuple(start + shift))
    box = np.r_[start, start + size].astype(float)
    template = Thumbnail(before).template(box)
    assert Thumbnail(after).locate(template, box, 45) == pytest.approx(box + np.tile(shift, 2), abs=2)
    assert Thumbnail(empty).locate(template, box, 45) is None


def test_a_cut_ends_tracks_and_events_though_the_next_shot_has_someone_alike_in_that_place():
    tracker, _, _ = play(holding("H" * 7) + [stage(HELD, floor=(200, 200, 120), red=100)] * 8)
    assert spans(tracker.events) == [(1, "hold", 0, 1.4), (3, "hold", 1.4, 3)]


def test_nothing_spans_a_gap_in_the_recording_even_with_the_callers_ids():
    boxes = [([(100, 60, 140, 160), (130, 100, 146, 116)], ["person", "ball"], None, [7, 8])] * 10
    times = [n / 5 + 3600 * (n >= 5) for n in range(10)]
    tracker, frames, _ = play(holding("H" * 10), times=times, boxes=boxes)
    assert spans(tracker.events) == [(7, "hold", 0, 1), (7, "hold", 3601, 3602)]
    assert find_events(frames, tracker.duration) == tracker.events
    assert find_totals(frames, tracker.events, tracker.duration) == tracker.totals
    assert [(each.seconds_seen, each.interactions[0].count) for each in tracker.totals] == [(2, 2)]


def test_given_boxes_come_back_as_given_and_our_ids_cannot_be_mistaken_for_the_callers():
    supervision = pytest.importorskip("supervision")
    boxes = [(130, 100, 146, 116), (100, 60, 140, 160), (300, 60, 340, 160)]
    given = supervision.Detections(
        np.array(boxes, float),
        confidence=np.array([0.25, 0.5, 0.75]),
        tracker_id=np.array([-1, 0, -1]),
        data={"class_name": np.array(["Mug", "person", "person"])},
    )
    tracker, frames, _ = play(holding("HHH"), boxes=[given] * 3)
    expected = zip(["Mug", "person", "person"], boxes, [0.25, 0.5, 0.75], [10**9, 0, None], strict=True)
    assert [(each.name, each.box, each.score, each.id) for each in frames[-1].instances] == list(expected)
    assert [(event.person_id, event.object, event.object_id) for event in tracker.events] == [(0, "Mug", 10**9)]


def test_boxes_without_ids_are_tracked_and_their_keypoints_reach_the_model():
    detector, points = StageDetector(), np.full((1, 17, 3), 0.5)
    boxes = [Detections([(9 * n, 60, 9 * n + 40, 160)], ["person"], keypoints=points) for n in range(12)]
    _, frames, _ = play([stage(red=9 * n) for n in range(12)], detector, boxes=boxes)
    assert [people(frame) for frame in frames] == [{1: 9 * n} for n in range(12)]
    assert all((given.keypoints == points).all() for given in detector.calls)


def test_the_callers_boxes_are_carried_over_the_frames_that_their_detector_skips():
    detector = StageDetector()
    boxes = [None if n % 4 else ([(9 * n, 60, 9 * n + 40, 160)], ["person"], None, [7]) for n in range(12)]
    _, frames, _ = play([stage(red=9 * n) for n in range(12)], detector, boxes=boxes)
    assert [people(frame) for frame in frames] == [{7: pytest.approx(9 * n, abs=4)} for n in range(12)]
    assert None not in detector.calls


def test_a_person_has_one_id_as_subject_and_as_object():
    detector = StageDetector()
    detector.relate = lambda image, found, verb: [
        Interaction(found[0].box, found[1].box, "person", "hug", 0.9, person_index=0, object_index=1)
    ]
    tracker, frames, _ = play([stage(red=100, green=140)] * 3, detector)
    assert people(frames[0]) == {1: 100, 2: 140}
    assert [(event.person_id, event.object_id) for event in tracker.events] == [(1, 2)]


def test_a_bgr_frame_in_a_reused_buffer_gives_the_answer_of_its_rgb_copy():
    tracker, buffer, images = (
        InteractionTracker(StageDetector()),
        np.zeros((200, 480, 3), np.uint8),
        holding("..HHHHHH"),
    )
    for number, image in enumerate(images):
        buffer[:] = np.asarray(image)[..., ::-1]
        tracker.update(buffer, number / 5, bgr=True)
    tracker.finish()
    assert tracker.events == play(images)[0].events != []


def test_a_models_threshold_for_each_verb_applies_unless_one_is_given():
    detector = StageDetector()
    detector.config.scoring.verb_thresholds = {"hold": 0.95, "stand": 0.1}
    assert [event.verb for event in play(holding("HHH"), detector)[0].events] == ["stand"]
    assert [event.verb for event in play(holding("HHH"), detector, threshold=0.5)[0].events] == ["hold"]


def test_totals_list_idle_people_and_what_was_asked_for():
    images = [
        stage(HELD if 5 <= n < 15 or n >= 35 else None, red=100, **({"green": 300} if n < 20 else {}))
        for n in range(40)
    ]
    red, green = play(images, verbs=["wear"], objects=["helmet"], every_frame=True)[0].totals
    assert [(each.first_seen, each.last_seen, each.seconds_seen) for each in (red, green)] == [(0, 8, 8), (0, 4, 4)]
    listed = [(x.phrase, x.count, x.seconds, x.seconds_without) for each in (red, green) for x in each.interactions]
    assert listed == [("wears helmet", 2, 3, 5), ("wears helmet", 0, 0, 4)]
    assert play(images)[0].totals[1].rows()[0]["verb"] is None


@pytest.mark.parametrize("time", [0.5, float("nan"), None, "2"])
def test_a_senseless_time_is_refused_and_the_tracker_goes_on(time):
    tracker = InteractionTracker(StageDetector())
    tracker.update(stage(red=100), 1)
    with pytest.raises(PrttError, match="time"):
        tracker.update(stage(red=100), time)
    assert people(tracker.update(stage(red=100), 1.2).result) == {1: pytest.approx(100, abs=1)}
