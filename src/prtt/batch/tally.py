"""What a run keeps of its sources until it ends: the events, and the rows of the summary."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypedDict

from prtt.result import Result

if TYPE_CHECKING:
    from prtt.video import Event, VideoAnalysis


class Outcome(TypedDict, total=False):
    """Of one source, as the journal stores it."""

    events: list[dict[str, Any]]
    people: list[dict[str, Any]]
    interactions: list[tuple[str, str | None]]


def photo_outcome(result: Result) -> Outcome:
    return {"interactions": [(each.verb, each.object) for each in result.interactions]}


def video_outcome(analysis: VideoAnalysis) -> Outcome:
    people = [row for person in analysis.totals for row in person.rows()]
    return {"events": [event.to_dict() for event in analysis.events], "people": people}


@dataclass(slots=True)
class Tally:
    photos: int = 0
    videos: int = 0
    events: list[Event] = field(default_factory=list)
    people: list[dict[str, Any]] = field(default_factory=list)
    counts: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    photo_counts: Counter[tuple[str, str | None]] = field(default_factory=Counter)

    def add(self, outcome: Outcome) -> None:
        self.photos += "interactions" in outcome
        if "events" in outcome:
            from prtt.video import Event

            self.videos += 1
            self.events += [Event(**record) for record in outcome["events"]]
            self.people += outcome["people"]
        found = [(verb, name) for verb, name in outcome.get("interactions", ())]
        self.counts.update(found)
        self.photo_counts.update(set(found))

    def __add__(self, other: Tally) -> Tally:
        return Tally(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))

    def summary(self) -> tuple[list[str], list[dict[str, Any]]]:
        """The columns, and a row for each person and interaction of the videos, then for each interaction in photos."""
        from prtt.video.totals import COLUMNS

        of_photos = ["verb", "object", "count", "photos"]
        rows = [(*key, count, self.photo_counts[key]) for key, count in self.counts.most_common()]
        columns = dict.fromkeys([*COLUMNS] * bool(self.videos) + of_photos * bool(self.photos))
        return list(columns), self.people + [dict(zip(of_photos, row, strict=True)) for row in rows]
