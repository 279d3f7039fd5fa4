"""Video frame by frame. Files, cameras, streams and the page all go through `InteractionTracker`."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from itertools import count, islice
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from prtt.core.detections import Detections
from prtt.core.errors import PrttError
from prtt.core.interactions import Instance
from prtt.media.images import ImageSource, read_image
from prtt.result import Result
from prtt.video.appearance import Thumbnail
from prtt.video.events import Clock, Event, EventFinder, in_order
from prtt.video.keyframes import Observation, Observer
from prtt.video.motion import moved
from prtt.video.smoothing import Smoothed, Smoother
from prtt.video.totals import Attendance, PersonTotals, topics_of
from prtt.video.tracking import Track

if TYPE_CHECKING:
    from prtt.inference.detector import Detector

_FAINT = 0.02  # scores down to this count in the average
_BESIDE_GIVEN_IDS = 1_000_000_000  # our first id, when the caller has ids too


@dataclass(slots=True)
class Update:
    """What one more frame has made known."""

    result: Result  # this frame, with scores smoothed over the past alone
    started: list[Event] = field(default_factory=list)  # as they stand at their first frame
    ended: list[Event] = field(default_factory=list)
    settled: list[Result] = field(default_factory=list)  # earlier frames, now smoothed from both sides; each comes once


class InteractionTracker:
    """Give it the frames of one video in order, and call `finish` after the last.

    Args:
        name: stands for the video in results and events.
        fps: about how many frames a second it will get.
        threshold: the least smoothed score to report; by default the model's, which may differ by verb.
        smoothing: seconds before and after a frame over which scores are averaged.
        every_frame: run the whole network on every frame, not only where something has changed.
        options: as for `Detector.predict`.
    """

    def __init__(
        self,
        detector: Detector,
        *,
        name: str = "",
        fps: float = 5.0,
        threshold: float | None = None,
        top_k: int = 100,
        smoothing: float = 0.75,
        every_frame: bool = False,
        **options: Any,
    ) -> None:
        self._threshold = detector.threshold if threshold is None else threshold
        for rule, holds in {
            "fps must be above 0": 0 < fps < math.inf,
            "the threshold must be between 0 and 1": 0 <= self._threshold <= 1,
            "top_k must be at least 1": top_k >= 1,
            "smoothing must be 0 or more seconds": 0 <= smoothing < math.inf,
            "detections and bgr belong to a frame: give them to update": options.keys().isdisjoint(
                {"detections", "bgr"}
            ),
        }.items():
            if not holds:
                raise PrttError(rule)
        self._verb_thresholds = detector.verb_thresholds(**options) if threshold is None else {}
        faint = min(_FAINT, self._threshold, *self._verb_thresholds.values())
        self._options = options | {"threshold": faint, "top_k": max(top_k, 300)}
        self._detector, self._name, self._top_k = detector, name, top_k
        self._smoothing, self._every_frame = smoothing, every_frame
        self._clock, self._finder, self._attendance = Clock(1 / fps), EventFinder(), Attendance()
        self._ended: list[Event] = []
        self._ids, self._tracked, self._frames = count(1), False, 0
        self._previous: Thumbnail | None = None
        self._latest = Result(name, 0, 0, [])
        self._new_shot()
        self.duration = 0.0
        """Seconds of video that the settled frames cover."""

    @property
    def events(self) -> list[Event]:
        """All so far, in order of their start. Those that still last end at `duration`."""
        return in_order(self._ended + self._finder.ongoing(self.duration))

    @property
    def totals(self) -> list[PersonTotals]:
        """For each person so far, the time seen, and the seconds and count of each interaction."""
        return self._attendance.totals(self.events, self.duration, topics_of(self._options))

    def update(
        self, frame: ImageSource, time: float, detections: Any = None, *, bgr: bool = False, number: int | None = None
    ) -> Update:
        """Take the next frame.

        Args:
            frame: a PIL image or an RGB array. It is not kept, so a buffer may be reused.
            time: seconds, from any origin. They must not go back.
            detections: your own boxes, as for `Detector.predict`. Their ids are kept; without any, they are tracked.
            bgr: the array is in OpenCV's order of colours.
            number: the result's `frame`; by default the frames given are counted.
        """
        if not (isinstance(time, Real) and (self._clock.time or 0) - 1e-6 <= float(time) < math.inf):
            raise PrttError(
                f"a frame's time must be seconds that never go back, not {time!r} after {self._clock.time or 0}"
            )
        time = round(float(time), 6)
        is_colour_array = isinstance(frame, np.ndarray) and frame.ndim == 3 and frame.shape[2] >= 3
        image = read_image(frame[..., 2::-1] if bgr and is_colour_array else frame)
        given = None if detections is None else Detections.of(detections).inside(*image.size)
        thumbnail, update = Thumbnail(image), Update(self._latest)
        has_ids = getattr(detections, "tracker_id", None) is not None or any(
            n is not None for n in (given.ids if given else ())
        )
        first_ids = has_ids and not self._tracked
        if self._clock.skips_to(time):
            self._end_shot(update, self._clock.end)
        elif self._previous is not None and (
            first_ids or thumbnail.is_cut_from(self._previous, time - (self._clock.time or 0))
        ):
            self._end_shot(update, time)
        if first_ids:
            self._ids, self._tracked = count(_BESIDE_GIVEN_IDS), True
        number = self._frames if number is None else number
        observation = self._observer.observe(image, thumbnail, number, time, given, self._tracked)
        self._clock.time, self._previous, self._frames = time, thumbnail, self._frames + 1
        self._smoother.add(observation)
        self._settle(update)
        update.result = self._latest = self._result(observation, self._smoother.smoothed(observation))
        return update

    def finish(self, time: float | None = None) -> Update:
        """Settle the last frames and end every event, at `time` if that comes before the next frame would have."""
        update = Update(self._latest)
        end = self._clock.end if time is None else min(max(time, self._clock.time or 0), self._clock.end)
        self._end_shot(update, end)
        return update

    def _new_shot(self) -> None:
        self._observer = Observer(self._detector, self._options, every_frame=self._every_frame)
        self._smoother = Smoother(self._smoothing)

    def _end_shot(self, update: Update, time: float) -> None:
        self._settle(update, ended=True)
        ended = self._finder.close(time)
        update.ended += ended
        self._ended += ended
        self._attendance.close(time)
        self.duration = time
        self._new_shot()

    def _settle(self, update: Update, *, ended: bool = False) -> None:
        for observation, smoothed in self._smoother.settled(ended=ended):
            result = self._result(observation, smoothed)
            started, over = self._finder.add(result)
            self._attendance.add(result)
            update.settled.append(result)
            update.started += started
            update.ended += over
            self._ended += over
            self.duration = observation.time + self._clock.interval

    def _result(self, observation: Observation, smoothed: Smoothed) -> Result:
        """Its instances are the caller's boxes, every person, and the objects that are or have been reported."""
        seen = dict(observation.instances)
        sure = (
            key for key, (score, _) in smoothed.items() if score >= self._verb_thresholds.get(key[1], self._threshold)
        )
        shown = {}
        for key in islice(sure, self._top_k):
            (person, _, target), (score, look) = key, smoothed[key]
            each = shown[key] = moved(
                replace(look, score=score), seen[person].box, seen[target].box if target in seen else None
            )
            if target is not None and each.object_box is not None and target not in seen:
                seen[target] = replace(target.detection, box=each.object_box)
        named = {target: each.object for (_, _, target), each in reversed(shown.items())}
        for track in (each for each in seen if not each.is_person and each not in observation.given):
            track.name = named.get(track, track.name)
            seen[track] = replace(seen[track], name=track.name or seen[track].name)
        ours = [track for track in seen if track.is_person or track.id is not None or track in named]
        rest = sorted((each for each in ours if each not in observation.given), key=lambda each: not each.is_person)
        listed = [*observation.given, *rest]
        instances = [each if isinstance(each, Instance) else replace(seen[each], id=self._id(each)) for each in listed]
        place: dict[object, int] = {each: index for index, each in enumerate(listed)}
        interactions = [
            replace(
                each,
                person_id=person.id,
                person_index=place[person],
                object_id=None if target is None else target.id,
                object_index=place.get(target),
            )
            for (person, _, target), each in shown.items()
        ]
        return Result(self._name, *observation.size, interactions, observation.number, observation.time, instances)

    def _id(self, track: Track) -> int:
        """People and objects share one series, so a person who is the object of a verb has their usual id."""
        if track.id is None:
            track.id = next(self._ids)
        return track.id
