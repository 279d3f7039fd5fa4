import csv
import json

import pytest

from prtt import PrttError
from prtt.core.interactions import Interaction
from prtt.drawing.style import INK, person_colour
from prtt.result import Result
from prtt.video import Event, draw_timeline, find_events, write_events


def frames(scores):
    """Two frames a second of one interaction, absent where its score is None."""
    for step, score in enumerate(scores):
        found = [] if score is None else [Interaction((0, 0, 9, 9), None, None, "run", score, person_id=1)]
        yield Result("a.mp4", 9, 9, found, step, step / 2)


def test_a_short_pause_stays_inside_an_event_and_a_long_one_ends_it():
    events = find_events(frames([0.8, None, None, 0.6, None, None, None, 0.5]), duration=4.0)
    assert [(event.start, event.end, event.score) for event in events] == [(0, 2, 0.7), (3.5, 4, 0.5)]


def test_files_keep_typed_verbs_as_text(tmp_path):
    event = Event("a,b.mp4", 1, '=SUM("洗")', None, None, 0.5, 2.0, 0.75)
    write_events(tmp_path / "events.CSV", [event])
    write_events(tmp_path / "events.json", [event])
    assert list(csv.reader((tmp_path / "events.CSV").read_text("utf-8").splitlines())) == [
        ["video", "person_id", "verb", "object", "object_id", "start", "end", "score"],
        ["a,b.mp4", "1", '\'=SUM("洗")', "", "", "0.5", "2.0", "0.75"],
    ]
    assert [Event(**record) for record in json.loads((tmp_path / "events.json").read_text())] == [event]
    with pytest.raises(PrttError, match=r"\.json or \.csv"):
        write_events(tmp_path / "events.txt", [event])


def test_a_bar_spans_its_time_in_its_persons_colour():
    picture = draw_timeline([Event("", 2, "hold", "cup", 3, 6.0, 8.0, 0.9)], duration=10)
    assert [picture.getpixel((x, 47)) for x in (900, 1100, 1250)] == [INK, person_colour(2), INK]


def test_a_timeline_of_thousands_of_people_stays_a_picture():
    crowd = [Event("", number, "a\n$x$" * 50, None, None, number, number + 1, 0.5) for number in range(1, 3000)]
    assert draw_timeline([], 0).height < draw_timeline(crowd, 1e6).height < 2000
