"""Who did what to which object, and from when to when."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from statistics import median_low
from typing import Any

from prtt.core.interactions import Interaction
from prtt.core.wording import phrase
from prtt.result import Result

# Seconds that do not end an event: without the interaction, and without a sight of its person or object.
_MAX_PAUSE, MAX_LOSS = 1.0, 2.5
_MAX_SILENCE = 3.0  # seconds without a frame, after which nothing is assumed to go on

_Key = tuple[int | None, str, int | None]


@dataclass(frozen=True, slots=True)
class Event:
    video: str
    person_id: int
    verb: str
    object: str | None
    object_id: int | None
    start: float  # seconds
    end: float  # when it was first seen to be over, or the end of the video
    score: float  # the mean over its frames

    @property
    def phrase(self) -> str:
        return phrase(self.verb, self.object)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class Clock:
    """Tells a gap in a recording from the usual `interval` between its frames."""

    def __init__(self, interval: float) -> None:
        self.interval = interval
        self.time: float | None = None

    @property
    def end(self) -> float:
        """Until when the latest frame speaks, if no other follows it."""
        return 0.0 if self.time is None else self.time + self.interval

    def skips_to(self, time: float) -> bool:
        return self.time is not None and time - self.time > max(_MAX_SILENCE, 3 * self.interval)


@dataclass(slots=True)
class _Run:
    video: str
    first: Interaction
    start: float
    end: float | None = None  # None while it lasts
    paused: float = 0.0  # seconds since `end` in which person and object were both in sight
    total: float = 0.0
    frames: int = 0
    names: Counter[str] = field(default_factory=Counter)  # a detector may waver between names for one object

    def event(self, now: float) -> Event:
        each, end = self.first, now if self.end is None else self.end
        times, score = (round(self.start, 3), round(end, 3)), round(self.total / self.frames, 4)
        name = self.names.most_common(1)[0][0] if self.names else None
        return Event(self.video, each.person_id or 0, each.verb, name, each.object_id, *times, score)


class EventFinder:
    """Joins tracked frames into events as they come, and keeps neither the frames nor the events that have ended."""

    def __init__(self, threshold: float = 0.0) -> None:
        self._threshold = threshold
        self._open: dict[_Key, _Run] = {}
        self._time = 0.0
        self._in_sight: set[int | None] | None = None

    def add(self, result: Result) -> tuple[list[Event], list[Event]]:
        """The events that start in this frame, and those that are now known to have ended."""
        time = result.time or 0.0
        ended = []
        for key, run in list(self._open.items()):
            if run.end is not None:
                run.paused += (time - self._time) * (self._in_sight is None or self._in_sight >= {key[0], key[2]})
                if run.paused > _MAX_PAUSE + 1e-6 or time - run.end > MAX_LOSS:
                    ended.append(self._open.pop(key).event(time))
        self._time = time
        self._in_sight = {None, *(each.id for each in result.instances)} if result.instances else None
        present = self._present(result.interactions)
        for key, run in self._open.items():
            if run.end is None and key not in present:
                run.end, run.paused = time, 0.0
        started = [key for key in present if key not in self._open]
        for key, each in present.items():
            run = self._open.setdefault(key, _Run(result.image, each, time))
            run.end, run.total, run.frames = None, run.total + each.score, run.frames + 1
            run.names.update([] if each.object is None else [each.object])
        return [self._open[key].event(time) for key in started], ended

    def ongoing(self, now: float) -> list[Event]:
        """Those not known to have ended, as if the video ended at `now`."""
        return [run.event(now) for run in self._open.values()]

    def close(self, now: float) -> list[Event]:
        events = self.ongoing(now)
        self._open.clear()
        return events

    def _present(self, interactions: Iterable[Interaction]) -> dict[_Key, Interaction]:
        """A verb whose object cannot be placed, as when a skateboard leaves the frame, goes on with the one it had."""
        sure = {(x.person_id, x.verb, x.object_id): x for x in interactions if x.score >= self._threshold}
        with_object = {key[:2]: key for key in [*self._open, *sure] if key[2] is not None}
        present: dict[_Key, Interaction] = {}
        for key in sorted(sure, key=lambda key: key[2] is None):
            present.setdefault(with_object.get(key[:2], key) if key[2] is None else key, sure[key])
        return present


def in_order(events: Iterable[Event]) -> list[Event]:
    return sorted(events, key=lambda event: (event.start, event.person_id, -event.score))


def find_events(frames: Iterable[Result], duration: float, threshold: float = 0.0) -> list[Event]:
    """The events in the frames of an analysis, for trying a higher threshold without running the model again."""
    frames = list(frames)
    clock, finder, events = Clock(usual_interval(frames)), EventFinder(threshold), []
    for result in frames:
        if clock.skips_to(result.time or 0.0):
            events += finder.close(clock.end)
        clock.time = result.time or 0.0
        events += finder.add(result)[1]
    return in_order(events + finder.close(duration))


def usual_interval(frames: Iterable[Result]) -> float:
    return median_low([(b.time or 0.0) - (a.time or 0.0) for a, b in pairwise(frames)] or [0.0])
