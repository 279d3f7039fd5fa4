"""A clip's events and totals so far, at every step of the page's slider.

They go out with each frame, so the page has them whenever it is stopped or loses the server.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from prtt.core.instances import naming_person
from prtt.core.text import csv_text, printable
from prtt.result import Result
from prtt.video import Event, InteractionTotal, PersonTotals, events_csv
from prtt.video.events import Clock, EventFinder, in_order
from prtt.video.totals import COLUMNS, Attendance, topics_of
from prtt.web.views import Slider, person_view, row_key

_HEADERS = {"events": events_csv([]), "totals": csv_text([COLUMNS])}


class ClipSummary:
    def __init__(self, slider: Slider, interval: float, options: Mapping[str, Any]) -> None:
        """`interval` is the seconds between analysed frames, and `options` are the analysis's."""
        self._slider, self._topics = slider, topics_of(options)
        self._clock, self._attendance = Clock(interval), Attendance()
        self._finders = {step: EventFinder() for step in slider.steps}
        self._ended: dict[int | str, list[Event]] = {step: [] for step in slider.steps}
        self._people: set[int | None] = set()

    def add(self, result: Result) -> None:
        if gap := self._clock.skips_to(result.time or 0.0):
            self._attendance.close(self._clock.end)
        for step, finder in self._finders.items():
            self._ended[step] += finder.close(self._clock.end) if gap else []
            reaching = self._slider.reaching(result.interactions, step)
            self._ended[step] += finder.add(replace(result, interactions=reaching))[1]
        self._clock.time = result.time or 0.0
        self._attendance.add(result)
        self._people |= {each.id for each in result.instances if each.is_person}

    def view(self, duration: float | None = None) -> dict[str, Any]:
        """As if the clip ended at `duration`, or after the latest frame. Steps share their events and totals."""
        duration = self._clock.end if duration is None else duration
        events: dict[Event, int] = {}
        totals: dict[PersonTotals, int] = {}
        steps = {}
        for step, finder in self._finders.items():
            found = in_order(self._ended[step] + finder.ongoing(duration))
            people = self._attendance.totals(found, duration, self._topics)
            steps[step] = {"events": _places(found, events), "totals": _places(people, totals)}
        return {
            "duration": round(duration, 3),
            "events": list(map(self._event_view, events)),
            "totals": list(map(_totals_view, totals)),
            "headers": _HEADERS,
            "steps": steps,
        }

    def _event_view(self, event: Event) -> dict[str, Any]:
        row, other = row_key(event.verb, event.object_id), event.object_id
        phrase = naming_person(event.phrase, other) if other is not None and other in self._people else event.phrase
        return {
            "key": f"{event.person_id} {row} {event.start}",
            "row": row,
            "person": person_view(event.person_id),
            "phrase": printable(phrase),
            "record": event.to_dict(),
            "csv": events_csv([event]).removeprefix(_HEADERS["events"]),
        }


def _places(records: Iterable[Any], pool: dict[Any, int]) -> list[int]:
    return [pool.setdefault(each, len(pool)) for each in records]


def _totals_view(totals: PersonTotals) -> dict[str, Any]:
    def line(each: InteractionTotal) -> dict[str, Any]:
        return {"phrase": printable(each.phrase), "seconds": each.seconds, "count": each.count}

    return {
        "person": person_view(totals.person_id),
        "seen": totals.seconds_seen,
        "lines": list(map(line, totals.interactions)),
        "record": totals.to_dict(),
        "csv": csv_text(map(row.get, COLUMNS) for row in totals.rows()),
    }
