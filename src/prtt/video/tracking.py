"""Tracks of people and objects: matched to detections by position and colours, and followed by sight in between.

Trackers that use position alone, such as ByteTrack, need a detection in every frame, and swap people who meet.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from prtt.core.boxes import area, intersection, iou
from prtt.core.interactions import Instance
from prtt.video.appearance import Thumbnail, colour_distance, extent

MEMORY = 5.0  # seconds for which something unseen keeps its id
_MAX_COST = 2.0  # of a match; see `_cost`
_COASTING = 1.5  # seconds for which something unseen is expected to keep its speed


@dataclass(slots=True, eq=False)
class Track:
    detection: Instance  # the latest
    detected: float  # when that was
    box: np.ndarray  # where it is now, or is thought to be
    colours: np.ndarray
    template: np.ndarray
    id: int | None = None  # the caller's; ours is given when the track is first reported, so that few are skipped
    name: str | None = None  # under which an object was last reported, of the several that it may have
    visible: bool = True  # the detector found it when it last ran
    lost: bool = False  # it could not be followed into this frame
    doubtful: bool = False  # a person seen only across others so far: the box may span two people
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))  # pixels a second
    holder: Track | None = None  # for an object, the person who last did most with it
    interest: float = 0.0  # the score of that

    @property
    def is_person(self) -> bool:
        return self.detection.is_person

    @property
    def is_followed(self) -> bool:
        """Whether it is worth searching for between detections. Other objects just go with their holder."""
        return self.is_person or self.interest >= 0.1

    @property
    def reach(self) -> float:
        """How far it may be from where it is expected. A ball flies several times its own width."""
        return max(extent(self.box), 0.8 * extent((self.holder or self).box))

    @property
    def instance(self) -> Instance:
        return replace(self.detection, box=tuple(self.box.tolist()))


class Tracker:
    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._time = 0.0

    @property
    def visible(self) -> list[Track]:
        return [track for track in self.tracks if track.visible]

    def advance(self, frame: Thumbnail, time: float, *, search: bool) -> None:
        """Move every track to where it should be in a new frame and, with `search`, to where it is seen to be."""
        step, self._time = time - self._time, time
        self.tracks = [each for each in self.tracks if each.visible or time - each.detected <= max(MEMORY, 2.5 * step)]
        shifts: dict[Track | None, np.ndarray] = {}
        for track in sorted(self.tracks, key=lambda track: not track.is_person):  # objects go with their holders
            start = track.box
            coasting = track.velocity * min(step, max(_COASTING - (time - step - track.detected), 0))
            track.box = start + np.tile(shifts.get(track.holder, coasting), 2)
            track.lost = False
            if search and track.visible and track.is_followed:
                found = frame.locate(track.template, track.box, track.reach)
                track.box, track.lost = track.box if found is None else found, found is None
            track.box = kept_inside(track.box, frame.size)
            shifts[track] = (track.box - start)[:2]

    def match(self, frame: Thumbnail, detections: Sequence[Instance], *, among: Sequence[Track]) -> list[Track]:
        """A track for each detection: one of `among`, or a new one. The rest of `among` are no longer visible."""
        from scipy.optimize import linear_sum_assignment

        boxes = np.array([each.box for each in detections], float).reshape(-1, 4)
        colours = [frame.colours(box) for box in boxes]
        by_id = {(track.id, track.is_person): track for track in among if track.detection.id is not None}
        found = {row: by_id.get((each.id, each.is_person)) for row, each in enumerate(detections)}
        free = [track for track in among if track.detection.id is None]
        for people in (True, False):  # people first, since objects are expected where their holders went
            rows = [row for row, each in enumerate(detections) if each.id is None and each.is_person == people]
            tracks = [track for track in free if track.is_person == people]
            for track in tracks:
                if (row := next((n for n, its in found.items() if its and its is track.holder), None)) is not None:
                    assert track.holder is not None
                    track.box = track.box + np.tile(_centre(boxes[row]) - _centre(track.holder.box), 2)
            costs = np.array([[self._cost(each, detections[n], colours[n]) for each in tracks] for n in rows])
            costs = costs.reshape(len(rows), len(tracks)).clip(max=_MAX_COST)
            for row, column in zip(*linear_sum_assignment(costs), strict=True):
                if costs[row, column] < _MAX_COST:
                    found[rows[row]] = tracks[column]
        for track in among:
            track.visible = False
        people_boxes = boxes[[each.is_person for each in detections]]
        matched = []
        for row, (detection, box) in enumerate(zip(detections, boxes, strict=True)):
            crowded = detection.is_person and bool((intersection(box, people_boxes) > 0.15 * area(box)).sum() > 1)
            if (known := found[row]) is None or known.visible:  # the caller may give one id twice
                known = Track(detection, self._time, box, colours[row], frame.template(box), detection.id)
                known.doubtful = crowded
                self.tracks.append(known)
            else:
                # Someone who is partly hidden wears the other's colours.
                known.colours = known.colours if crowded else 0.7 * known.colours + 0.3 * colours[row]
                known.doubtful &= crowded
                self._confirm(known, detection, frame)
            matched.append(known)
        return matched

    def _confirm(self, track: Track, detection: Instance, frame: Thumbnail) -> None:
        box = np.array(detection.box, float)
        if (elapsed := self._time - track.detected) > 0:
            measured = (_centre(box) - _centre(np.array(track.detection.box))) / elapsed
            track.velocity += (measured - track.velocity) * (1 - math.exp(-elapsed / 0.4))
        track.detection, track.detected, track.box, track.template = detection, self._time, box, frame.template(box)
        track.visible, track.lost = True, False

    def _cost(self, track: Track, detection: Instance, colours: np.ndarray) -> float:
        """About 1 each for being as far off as is plausible, for other clothes, and for thrice the size."""
        box = np.array(detection.box, float)
        looks = colour_distance(colours, track.colours) / (0.35 if track.is_person else 0.8)
        growth = abs(math.log(extent(box) / extent(track.box))) / math.log(3)
        # A detector wavers between names, so another may be the same thing: in the same box, or of the same looks.
        renamed = track.detection.name != detection.name and not track.is_person
        if renamed and iou(box, track.box) < 0.3 and (looks > 0.4 or growth > 0.3):
            return math.inf
        size = max(extent(box), extent(track.box), 0.7 * extent((track.holder or track).box))
        plausible = size * (0.6 + 1.5 * min(self._time - track.detected, 2))
        distance = float(np.linalg.norm(_centre(box) - _centre(track.box))) / plausible
        # When both fit, what was there a moment ago is likelier than what has been gone, as is a surer detection.
        doubt = 0.15 * (not track.visible) + 0.2 * (1 - detection.score) + 0.4 * renamed + 0.6 * track.doubtful
        doubt += 0.5 * (track.id is None and not track.is_person)  # a faint track must not oust a reported one
        return distance + looks**2 / 2 + growth / 2 + doubt


def _centre(box: np.ndarray) -> np.ndarray:
    return (box[:2] + box[2:]) / 2


def kept_inside(box: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Moved, not cut, so that its template still fits it."""
    return box + np.tile(np.maximum(-box[:2], 0) - np.maximum(box[2:] - size, 0), 2)
