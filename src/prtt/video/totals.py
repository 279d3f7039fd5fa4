"""For each person of a video: how long they were seen, and how long and how often they did each thing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

from prtt.core.phrases import noun, plain
from prtt.core.text import comma_separated
from prtt.core.wording import phrase, spellings
from prtt.result import Result
from prtt.video.events import MAX_LOSS, Clock, Event, usual_interval

Topic = tuple[str | None, str | None]
"""A verb and an object that were asked for. None stands for any."""

COLUMNS = (
    *("video", "person_id", "first_seen", "last_seen", "seconds_seen"),
    *("verb", "object", "count", "seconds", "seconds_without"),
)
"""The keys of `PersonTotals.rows`."""

_MAX_TOPICS = 100  # more are a search, not a checklist


@dataclass(frozen=True, slots=True)
class InteractionTotal:
    verb: str | None  # None only where an object was asked for, and nothing was done with it
    object: str | None
    count: int  # events
    seconds: float  # two at once, as with a cup in each hand, count once
    seconds_without: float  # the rest of the time in which the person was seen

    @property
    def phrase(self) -> str:
        return self.object or "" if self.verb is None else phrase(self.verb, self.object)


@dataclass(frozen=True, slots=True)
class PersonTotals:
    video: str
    person_id: int
    first_seen: float
    last_seen: float
    seconds_seen: float
    interactions: tuple[InteractionTotal, ...]  # the longest first

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"interactions": list(map(asdict, self.interactions))}

    def rows(self) -> list[dict[str, Any]]:
        """A flat record for each interaction; someone who did nothing still has one."""
        person = self.to_dict()
        idle = asdict(InteractionTotal(None, None, 0, 0.0, self.seconds_seen))
        return [person | each for each in person.pop("interactions") or [idle]]


@dataclass(slots=True)
class _Presence:
    video: str
    first: float
    last: float  # when they were first missed; while in sight, the time of the latest frame
    seconds: float = 0.0  # up to `last`


class Attendance:
    """When each person was seen. An absence too short to end their events counts as seen."""

    def __init__(self) -> None:
        self._people: dict[int, _Presence] = {}
        self._in_sight: set[int] = set()
        self._closed_at = -1.0

    def add(self, result: Result) -> None:
        time = result.time or 0.0
        people = {each.id for each in result.instances if each.is_person and each.id is not None}
        for person in people | self._in_sight:
            presence = self._people.setdefault(person, _Presence(result.image, time, time))
            if person in self._in_sight or (time - presence.last <= MAX_LOSS and presence.last > self._closed_at):
                presence.seconds += time - presence.last
            presence.last = time
        self._in_sight = people

    def close(self, now: float) -> None:
        self.add(Result("", 0, 0, [], time=now))
        self._closed_at = now

    def totals(self, events: Iterable[Event], now: float, topics: Sequence[Topic] = ()) -> list[PersonTotals]:
        """Everyone gets an entry for each of `topics`, if only of 0 seconds."""
        done: dict[int, dict[Topic, list[Event]]] = defaultdict(lambda: defaultdict(list))
        for event in events:
            done[event.person_id][event.verb, event.object].append(event)
        totals = []
        for person, presence in sorted(self._people.items()):
            last = now if person in self._in_sight else presence.last
            seen, theirs = presence.seconds + last - presence.last, done[person]
            theirs |= {topic: [] for topic in topics if not any(_answers(each, topic) for each in theirs)}
            entries = sorted((_total(*each, seen) for each in theirs.items()), key=lambda each: -each.seconds)
            first, last, seen = (round(time, 3) for time in (presence.first, last, seen))
            totals.append(PersonTotals(presence.video, person, first, last, seen, tuple(entries)))
        return totals


def find_totals(
    frames: Iterable[Result], events: Iterable[Event], duration: float, **options: Any
) -> list[PersonTotals]:
    """The totals for the frames of an analysis and the result of `find_events`. `options` are the analysis's."""
    frames = list(frames)
    clock, attendance = Clock(usual_interval(frames)), Attendance()
    for result in frames:
        if clock.skips_to(result.time or 0.0):
            attendance.close(clock.end)
        clock.time = result.time or 0.0
        attendance.add(result)
    return attendance.totals(events, duration, topics_of(options))


def topics_of(options: Mapping[str, Any]) -> list[Topic]:
    """What the options of `Detector.predict` ask for by name."""

    def asked(kind: str) -> Sequence[str | None]:
        names = options.get(f"only_{kind}") or options.get(kind) or [None]
        return comma_separated([names]) if isinstance(names, str) else names

    verbs, objects = asked("verbs"), asked("objects")
    return [] if len(verbs) * len(objects) > _MAX_TOPICS else [each for each in product(verbs, objects) if any(each)]


def _answers(done: Topic, topic: Topic) -> bool:
    """By the spellings that `only_verbs` and `only_objects` take: "sit on" for `sit_instr`, "bike" for `bicycle`."""
    (verb, name), (asked_verb, asked_name) = (done[0] or "", done[1] or ""), topic
    same_verb = asked_verb is None or plain(asked_verb) in map(plain, spellings(verb))
    return same_verb and (asked_name is None or noun(asked_name) == noun(name))


def _total(topic: Topic, events: list[Event], seen: float) -> InteractionTotal:
    seconds = reached = 0.0
    for event in sorted(events, key=lambda event: event.start):
        seconds += max(event.end - max(event.start, reached), 0)
        reached = max(reached, event.end)
    return InteractionTotal(*topic, len(events), round(seconds, 3), round(max(seen - seconds, 0), 3))
