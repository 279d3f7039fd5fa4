"""When to run the network. Most frames are much like the one before, and what was found there is carried along.

A key frame gets a whole prediction. With the caller's boxes there are no key frames: only people whose surroundings
have changed are looked at again. Our own carried boxes get no such look, since its scores would differ from a key
frame's, which also has faint detections and located objects.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from prtt.core.boxes import Box, area, intersection, iou
from prtt.core.detections import Detections
from prtt.core.instances import with_instances
from prtt.core.interactions import Instance, Interaction
from prtt.result import Result
from prtt.video.appearance import Thumbnail, changed, extent
from prtt.video.motion import between
from prtt.video.tracking import Track, Tracker, kept_inside

if TYPE_CHECKING:
    from prtt.inference.detector import Detector

# Seconds since the last key frame before there is another: for a lost track, for any change, and in a still scene.
# A look at given boxes costs a third as much, so it may come sooner.
_IF_LOST, _IF_CHANGED, _LATEST = 0.49, 0.7, 1.99
_SOONEST_LOOK = 0.39
_HINDSIGHT = 0.75  # seconds back in which a key frame corrects carried boxes
_CHANGED_SHARE = 0.012  # of a person's surroundings
_CHANGED_CELLS = 3  # of the frame's 2,304
_SAME_THING_IOU, _NESTED = 0.4, 0.7
_MARGIN = 0.35  # of a person's size: their surroundings, with what they hold

Key = tuple[Track, str, Track | None]
"""What makes two frames show the same interaction: the person, the verb and the object."""


@dataclass(slots=True)
class Observation:
    """One frame before smoothing."""

    number: int
    time: float
    size: tuple[int, int]
    instances: dict[Track, Instance]
    interactions: dict[Track, dict[Key, Interaction]]  # by person, as of their latest look, with the boxes of then
    looked_at: set[Track]  # in this very frame
    motion: dict[Track, float]  # how much of each person's surroundings differs from the frame before
    given: list[Track | Instance] = field(default_factory=list)  # the caller's boxes, in order


@dataclass(slots=True)
class _Look:
    time: float
    surroundings: np.ndarray
    neighbours: set[Track]
    interactions: dict[Key, Interaction]


class Observer:
    """Observes the frames of one shot."""

    def __init__(self, detector: Detector, options: dict[str, Any], *, every_frame: bool) -> None:
        self._detector, self._options, self._every_frame = detector, options, every_frame
        self._tracker = Tracker()
        self._looks: dict[Track, _Look] = {}
        self._surroundings: dict[Track, np.ndarray] = {}  # in the frame before
        self._key_time = self._given_time = -math.inf
        self._key_frame: Thumbnail | None = None
        self._carried: list[tuple[Observation, Thumbnail]] = []  # the latest frames since then
        self._located: set[Track] = set()  # objects that the model added to the caller's boxes

    def observe(
        self, image: Image.Image, frame: Thumbnail, number: int, time: float, given: Detections | None, tracked: bool
    ) -> Observation:
        """`tracked` says that the caller has a tracker, which has yet to confirm any person without an id."""
        search = given is None and (not self._every_frame or time - self._given_time < _LATEST)
        self._tracker.advance(frame, time, search=search)
        order: list[Track | Instance] = []
        if given is not None:
            self._given_time, self._key_frame = time, None
            order, keypoints = self._take(given, frame, tracked)
            people = self._look(image, frame, time, self._due(frame, time), keypoints)
        elif time - self._given_time < _LATEST:  # the caller's detector skips frames too
            people = self._look(image, frame, time, self._due(frame, time), {})
        elif self._needs_key_frame(frame, time):
            people = self._key(image, frame, time)
        else:
            people = []
        instances = {track: track.instance for track in self._tracker.visible}
        before = self._surroundings
        self._surroundings = {track: _surroundings(frame, track) for track in instances if track.is_person}
        motion = {each: float(changed(now, before.get(each, now)).mean()) for each, now in self._surroundings.items()}
        self._looks = {track: look for track, look in self._looks.items() if track in instances}
        interactions = {person: look.interactions for person, look in self._looks.items()}
        observation = Observation(number, time, frame.size, instances, interactions, set(people), motion, order)
        if self._key_frame is not None and time > self._key_time:
            self._carried = [each for each in self._carried if time - each[0].time < _HINDSIGHT]
            self._carried.append((observation, frame))
        return observation

    @property
    def _lost(self) -> bool:
        """Whether a person, or an object that has been reported, could not be followed into this frame."""
        return any(each.lost and (each.is_person or each.id is not None) for each in self._tracker.visible)

    def _needs_key_frame(self, frame: Thumbnail, time: float) -> bool:
        age = time - self._key_time
        if self._every_frame or self._key_frame is None or age > _LATEST:
            return True
        if self._lost:
            return age > _IF_LOST
        return age > _IF_CHANGED and bool(changed(frame.grid, self._key_frame.grid).sum() >= _CHANGED_CELLS)

    def _due(self, frame: Thumbnail, time: float) -> list[Track]:
        """The people who need a new look."""

        def due(person: Track) -> bool:
            if self._every_frame or (look := self._looks.get(person)) is None or time - look.time > _LATEST:
                return True
            return time - look.time > _SOONEST_LOOK and (
                self._neighbours(person) - self._located != look.neighbours - self._located
                or changed(_surroundings(frame, person), look.surroundings).mean() > _CHANGED_SHARE
            )

        return [track for track in self._tracker.visible if track.is_person and due(track)]

    def _neighbours(self, person: Track) -> set[Track]:
        tracks = self._tracker.visible
        touching = intersection(_grown(person.box), np.array([track.box for track in tracks])) > 0
        return {track for track, touches in zip(tracks, touching, strict=True) if touches}

    def _take(
        self, given: Detections, frame: Thumbnail, tracked: bool
    ) -> tuple[list[Track | Instance], dict[Track, np.ndarray]]:
        """Track the caller's boxes. Returns them in order, and their keypoints."""
        instances = list(map(Instance, given.names, map(tuple, given.boxes.tolist()), given.scores.tolist(), given.ids))
        order: list[Track | Instance] = list(instances)
        rows = [row for row, each in enumerate(instances) if not (tracked and each.is_person and each.id is None)]
        among = [track for track in self._tracker.tracks if track not in self._located]
        tracks = self._tracker.match(frame, [instances[row] for row in rows], among=among)
        for row, track in zip(rows, tracks, strict=True):
            order[row] = track
        return order, dict(zip(tracks, given.keypoints[rows], strict=True))

    def _key(self, image: Image.Image, frame: Thumbnail, time: float) -> list[Track]:
        result = with_instances(self._detector.predict(image, **self._options))
        before = {track: replace(track) for track in self._tracker.visible}
        tracks = self._match(frame, result.instances, self._tracker.tracks)
        for observation, earlier in self._carried:
            for track in before.keys() & tracks & observation.instances.keys():
                box = _in_hindsight(before[track], track, earlier, observation.time)
                observation.instances[track] = replace(observation.instances[track], box=box)
        self._carried.clear()
        self._key_time, self._key_frame, self._located = time, frame, set()
        return self._remember(result, tracks, frame, time)

    def _look(
        self, image: Image.Image, frame: Thumbnail, time: float, due: list[Track], keypoints: dict[Track, np.ndarray]
    ) -> list[Track]:
        """Predict for the people who are `due`, and for those beside them, who may be what they act on."""
        if not due:
            return []
        people = {each for person in due for each in self._neighbours(person) | {person} if each.is_person}
        visible = self._tracker.visible
        tracks = [each for each in visible if each in people or not (each.is_person or each in self._located)]
        detections = Detections(
            [track.box for track in tracks],
            [track.detection.name for track in tracks],
            [track.detection.score for track in tracks],
            keypoints=[keypoints[track] for track in tracks] if keypoints else None,
        )
        result = self._detector.predict(image, detections=detections, **self._options)
        theirs = [each for each in self._tracker.tracks if each in self._located and each.holder in people]
        located = self._match(frame, result.instances[len(tracks) :], theirs, beside=tracks)
        self._located = self._located.intersection(self._tracker.tracks).union(located).difference(tracks)
        return self._remember(result, [*tracks, *located], frame, time)

    def _match(
        self, frame: Thumbnail, found: Sequence[Instance], among: Sequence[Track], beside: Sequence[Track] = ()
    ) -> list[Track]:
        """A track for each of `found`. The model may offer one ball under three names, and those share a track.

        They may also be one of `beside`, whose boxes it was given. Objects that the caller typed are kept apart.
        """
        everything = [*(track.instance for track in beside), *found]
        same = list(range(len(everything)))
        if not self._options.get("objects"):
            things = [row for row, each in enumerate(everything) if not each.is_person]
            things.sort(key=lambda row: (row >= len(beside), -everything[row].score))
            for place, row in enumerate(things):
                twins = (n for n in things[:place] if same[n] == n and _one_thing(everything[n], everything[row]))
                same[row] = next(twins, row) if row >= len(beside) else row
        rows = [row for row in range(len(beside), len(everything)) if same[row] == row]
        matched = self._tracker.match(frame, [everything[row] for row in rows], among=among)
        tracks = dict(enumerate(beside)) | dict(zip(rows, matched, strict=True))
        return [tracks[row] for row in same[len(beside) :]]

    def _remember(self, result: Result, tracks: Sequence[Track], frame: Thumbnail, time: float) -> list[Track]:
        """Keep what `result`, whose instances are `tracks`, says of each of its people. Returns those."""
        people = [track for track in tracks if track.is_person]
        for person in people:
            self._looks[person] = _Look(time, _surroundings(frame, person), self._neighbours(person), {})
        for each in sorted(result.interactions, key=lambda each: each.score):  # the best comes last, and stays
            assert each.person_index is not None
            person, target = tracks[each.person_index], None if each.object_index is None else tracks[each.object_index]
            self._looks[person].interactions[person, each.verb, target] = each
            if target is not None and not target.is_person:
                target.holder, target.interest = person, each.score
        return people


def _one_thing(first: Instance, second: Instance) -> bool:
    """One box under two names, or one name on a box and on a part of it."""
    a, b = np.array(first.box), np.array(second.box)
    if first.name != second.name:
        return bool(iou(a, b) >= _SAME_THING_IOU)
    return bool(intersection(a, b) > _NESTED * min(area(a), area(b)))


def _in_hindsight(before: Track, after: Track, frame: Thumbnail, time: float) -> Box:
    """A track's box in a frame between two of its detections, which tell its size and about where to look."""
    share = (time - before.detected) / max(after.detected - before.detected, 1e-6)
    guess = between(before.detection.box, after.detection.box, share)
    if before.is_followed:
        for track in (before, after) if share < 0.5 else (after, before):
            if (found := frame.locate(track.template, np.array(guess), 0.7 * before.reach)) is not None:
                return tuple(kept_inside(found, frame.size).tolist())
    return guess


def _grown(box: np.ndarray) -> np.ndarray:
    return box + _MARGIN * extent(box) * np.array([-1, -1, 1, 1])


def _surroundings(frame: Thumbnail, person: Track) -> np.ndarray:
    return frame.patch(_grown(person.box), (20, 20))
