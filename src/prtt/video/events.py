"""Who did what to which object, and from when to when."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from prtt.core.interactions import Interaction, Result
from prtt.core.wording import phrase
from prtt.video.smoothing import Key, key_of

_MAX_GAP = 1.0  # seconds: a shorter pause does not end an event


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


@dataclass(slots=True)
class _Run:
    video: str
    first: Interaction
    start: float
    end: float | None = None  # None while it lasts
    total: float = 0.0
    frames: int = 0

    def event(self, now: float) -> Event:
        each, end = self.first, now if self.end is None else self.end
        times, score = (round(self.start, 3), round(end, 3)), round(self.total / self.frames, 4)
        return Event(self.video, each.person_id or 0, each.verb, each.object, each.object_id, *times, score)


class EventFinder:
    """Joins tracked frames into events as they come, and keeps none of the frames."""

    def __init__(self, threshold: float = 0.0) -> None:
        self._threshold = threshold
        self._open: dict[Key, _Run] = {}
        self._closed: list[Event] = []

    def add(self, result: Result) -> None:
        time = result.time or 0.0
        present = {key_of(each): each for each in result.interactions if each.score >= self._threshold}
        for key, run in list(self._open.items()):
            if run.end is not None and time - run.end > _MAX_GAP:
                self._closed.append(self._open.pop(key).event(time))
            elif run.end is None and key not in present:
                run.end = time
        for key, each in present.items():
            run = self._open.setdefault(key, _Run(result.image, each, time))
            run.end, run.total, run.frames = None, run.total + each.score, run.frames + 1

    def events(self, now: float) -> list[Event]:
        """In order of their start. Those that still last end at `now`."""
        events = self._closed + [run.event(now) for run in self._open.values()]
        return sorted(events, key=lambda event: (event.start, event.person_id, -event.score))


def find_events(frames: Iterable[Result], duration: float, threshold: float = 0.0) -> list[Event]:
    """The events in the frames of an analysis, for trying a higher threshold without running the model again."""
    finder = EventFinder(threshold)
    for result in frames:
        finder.add(result)
    return finder.events(duration)
