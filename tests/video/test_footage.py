"""The shipped model on real clips."""

from itertools import islice

import pytest
from PIL import Image, ImageFilter, ImageOps

from prtt.video import Clip, InteractionTracker, VideoAnalysis

pytest.importorskip("av")


def lasting(analysis, seconds):
    list(analysis)
    return [event for event in analysis.events if event.end - event.start >= seconds]


def test_a_skateboarder_has_one_ride_though_the_board_leaves_the_frame(detector, data):
    events = lasting(VideoAnalysis(detector, data / "videos" / "skateboarder.mp4"), 0)
    (ride,) = [event for event in events if event.verb == "ride"]
    assert (ride.object, ride.end - ride.start) == ("skateboard", pytest.approx(8, abs=0.7))


def test_a_juggler_is_one_person_with_one_ball(detector, data):
    analysis = VideoAnalysis(detector, data / "videos" / "juggler.mp4")
    assert lasting(analysis, 8)
    assert [person.person_id for person in analysis.totals] == [1]
    assert len({event.object_id for event in analysis.events if "ball" in (event.object or "")}) == 1


def crossing(videos, turn_back):
    """The juggler from the left and the skateboarder from the right, cut out and slid over the juggler's lawn."""
    frames = [frame.image for frame in islice(Clip(videos / "juggler.mp4").frames(5), 25)]
    skater = next(islice(Clip(videos / "skateboarder.mp4").frames(5), 30, None)).image.crop((280, 110, 490, 600))
    lawn = frames[0].crop((0, 0, 560, 720)).resize((1280, 720))
    for step, frame in enumerate(frames):
        offset, picture = 36 * (abs(12 - step) if turn_back else 12 - step), lawn.copy()
        for person, middle in (
            (frame.crop((560, 20, 850, 700)), 640 - offset),
            (skater.resize((270, 630)), 640 + offset),
        ):
            soft = ImageOps.expand(Image.new("L", (person.width - 24, person.height - 24), 255), 12)
            picture.paste(person, (middle - person.width // 2, 30), soft.filter(ImageFilter.GaussianBlur(6)))
        yield picture


@pytest.mark.parametrize("turn_back", [False, True])
def test_two_people_who_cross_keep_their_ids(detector, data, turn_back):
    tracker = InteractionTracker(detector)
    frames = [tracker.update(image, n / 5).result for n, image in enumerate(crossing(data / "videos", turn_back))]
    first, last = (
        [each.id for each in sorted(frame.instances, key=lambda each: each.box) if each.is_person and each.score > 0.5]
        for frame in (frames[0], frames[-1])
    )
    assert len(first) == 2
    assert last == (first if turn_back else first[::-1])
