import pytest

from prtt import Instance, PrttError, Result
from prtt.video import Camera, Clip, Event, VideoAnalysis, find_events, find_totals
from tests.scenes import SceneDetector, box_of, scene, write_clip

pytest.importorskip("av")


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """Six seconds of walking, with a cup from second 2 to second 5 that is hidden in the frame at 3.4."""
    images = [scene(2 * step, holding=20 <= step < 50 and step != 34) for step in range(60)]
    return write_clip(tmp_path_factory.mktemp("clips") / "walk.mp4", images)


def test_a_clip_becomes_frames_and_one_event_with_true_times(walk):
    analysis = VideoAnalysis(SceneDetector(), walk)
    frames = list(analysis)
    assert [(frame.frame, frame.time) for frame in frames] == [(step, step / 10) for step in range(0, 60, 2)]
    (event,) = analysis.events
    assert (event.video, event.person_id, event.phrase, event.object_id) == (str(walk), 1, "holds cup", 2)
    assert (event.start, event.end) == (2.0, 5.0)
    assert (analysis.duration, analysis.warning) == (pytest.approx(6.0), None)
    (bridged,) = frames[17].interactions
    assert bridged.object_box == pytest.approx((102, 40, 114, 52), abs=1)
    assert bridged.parts[0].point == pytest.approx((98, 40), abs=1)
    with pytest.raises(PrttError, match="once"):
        list(analysis)


def test_a_higher_threshold_needs_no_second_run(walk):
    analysis = VideoAnalysis(SceneDetector(), walk, threshold=0.1)
    frames = list(analysis)
    assert [(event.verb, event.start, event.end) for event in analysis.events] == [("stand", 0, 6), ("hold", 2, 5)]
    assert [event.verb for event in find_events(frames, analysis.duration, 0.35)] == ["hold"]


def test_the_annotated_video_has_every_frame_and_boxes_that_follow(walk, tmp_path):
    list(VideoAnalysis(SceneDetector(), walk, fps=2, annotate=tmp_path / "out.mp4"))
    frames = list(Clip(tmp_path / "out.mp4").frames())
    assert [frame.time for frame in frames] == pytest.approx([step / 10 for step in range(60)])
    assert box_of(frames[5].image, 0) == (10, 10, 40, 80)
    green = [frames[43].image.getpixel((x, 20))[1] for x in range(70, 100)]
    assert 70 + green.index(max(green)) == pytest.approx(86, abs=1), "the outline, between two analysed frames"


def test_frames_come_before_the_clip_has_been_read_and_leaving_early_writes_nothing(walk, tmp_path):
    detector = SceneDetector()
    frames = iter(VideoAnalysis(detector, walk, annotate=tmp_path / "out.mp4"))
    next(frames)
    frames.close()
    assert len(detector.seen) <= 5
    assert not list(tmp_path.iterdir())


def test_until_cuts_frames_events_and_video(walk, tmp_path):
    analysis = VideoAnalysis(SceneDetector(), walk, until=3, annotate=tmp_path / "out.mp4")
    assert len(list(analysis)) == 15
    assert analysis.events[0].end == 3
    assert len(list(Clip(tmp_path / "out.mp4").frames())) == 30


def test_a_stopped_camera_leaves_whole_output(tmp_path):
    camera = Camera("color=red:size=64x48:rate=50,realtime", driver="lavfi")
    analysis = VideoAnalysis(SceneDetector(), camera, fps=25, threshold=0.1, smoothing=0.1, annotate=tmp_path / "a.mp4")
    times = []
    for frame in analysis:
        times.append(frame.time)
        if len(times) == 4:
            analysis.stop()
    assert [(event.person_id, event.verb) for event in analysis.events] == [(1, "stand")]
    assert len(list(Clip(tmp_path / "a.mp4").frames())) == len(times)
    assert analysis.warning is None


@pytest.mark.parametrize("option", [{"fps": 0}, {"fps": float("nan")}, {"threshold": 2}, {"until": 0}, {"top_k": 0}])
def test_senseless_options_are_refused(walk, option):
    with pytest.raises(PrttError, match=next(iter(option))):
        VideoAnalysis(SceneDetector(), walk, **option)


def test_the_annotated_video_cannot_replace_its_source(walk):
    with pytest.raises(PrttError, match="overwrite"):
        VideoAnalysis(SceneDetector(), walk, annotate=walk)


@pytest.mark.parametrize(
    "asked", [{"only_objects": ["bike"]}, {"only_objects": "Bicycles"}, {"only_verbs": ["sit on"]}]
)
def test_nobody_goes_without_what_they_did_under_another_spelling(asked):
    frames = [Result("a.mp4", 9, 9, [], n, n, [Instance("person", (0, 0, 9, 9), 0.9, 1)]) for n in range(2)]
    (person,) = find_totals(frames, [Event("a.mp4", 1, "sit_instr", "bicycle", 2, 0, 2, 0.9)], 2, **asked)
    assert [(each.seconds, each.seconds_without) for each in person.interactions] == [(2, 0)]
