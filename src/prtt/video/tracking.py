"""Ids that follow people and objects from frame to frame, by ByteTrack."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from prtt.core.boxes import iou
from prtt.core.classes import PERSON
from prtt.core.errors import PrttError, needs_extra
from prtt.core.instances import group_by_pair, instances_of
from prtt.core.interactions import Instance, Result

_MEMORY = 2.0  # seconds for which something unseen keeps its id
_START_SCORE = 0.2  # weaker observations only continue a track
# Boxes are grown by this share of their size before they are compared, because at a few frames a second a box
# need not overlap its last position. A thrown ball moves several times its own width.
_PERSON_REACH, _OBJECT_REACH = 0.3, 2.0


class Tracker:
    """People and objects share one series of ids, so a person who is the object of a verb has their usual id."""

    def __init__(self, fps: float, threshold: float) -> None:
        try:
            with needs_extra("video", "Tracking"):
                import supervision
                import trackers
        except ImportError as error:  # OpenCV's usual build wants a desktop's libraries
            raise PrttError(f"tracking cannot start ({error}): on Debian, install libgl1 and libglib2.0-0") from error
        self._trackers, self._detections = trackers, supervision.Detections
        self._fps, self._start_score = fps, min(threshold, _START_SCORE)
        self._by_class: dict[str, Any] = {}
        self._ids = count(1)

    def track(self, result: Result) -> Result:
        """The frame with ids on its interactions, less those too faint to start a track."""
        pairs = group_by_pair(result.interactions)
        observations = defaultdict(list)
        for instance in instances_of(pairs):
            observations[instance.name].append(instance)
        ids: dict[Instance, int] = {}
        for name in dict.fromkeys([*observations, *self._by_class]):
            ids |= self._update(name, observations[name], result.time)
        tracked = [
            replace(each, person_id=ids[person], object_id=None if target is None else ids[target])
            for (person, target), group in pairs.items()
            if person in ids and (target is None or target in ids)
            for each in group
        ]
        return replace(result, interactions=tracked)

    def _update(self, name: str, instances: list[Instance], time: float | None) -> dict[Instance, int]:
        if name not in self._by_class:
            self._by_class[name] = self._trackers.ByteTrackTracker(
                lost_track_buffer=round(30 * max(_MEMORY, 2.5 / self._fps)),  # in frames at 30 a second
                frame_rate=self._fps,
                track_activation_threshold=self._start_score,
                high_conf_det_threshold=self._start_score,
                iou=self._trackers.BIoU(_PERSON_REACH if name == PERSON else _OBJECT_REACH),
            )
        tracker = self._by_class[name]
        detections = self._detections(
            np.array([instance.box for instance in instances], float).reshape(-1, 4),
            confidence=np.array([instance.score for instance in instances], float),
            data={"row": np.arange(len(instances))},
        )
        found = tracker.update(detections, timestamp=time)
        rows = zip(found.data.get("row", ()), found.tracker_id, strict=True)
        ids = {instances[row]: int(track_id) for row, track_id in rows if track_id >= 0}
        # ByteTrack would name a track on its second frame, and count each class from 0. Name it now, in our series.
        for track in tracker.tracks:
            if track.tracker_id < 0:
                track.tracker_id = next(self._ids)
                if unnamed := [instance for instance in instances if instance not in ids]:
                    overlaps = iou(track.get_state_bbox(), [instance.box for instance in unnamed])
                    ids[unnamed[int(overlaps.argmax())]] = track.tracker_id
        if not tracker.tracks:
            del self._by_class[name]
        return ids


class Renumbering:
    """Numbers ids from 1 in the order in which they are reported, so that faint tracks leave no holes."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}

    def __call__(self, result: Result) -> Result:
        interactions = [
            replace(each, person_id=self._number(each.person_id), object_id=self._number(each.object_id))
            for each in result.interactions
        ]
        return replace(result, interactions=interactions)

    def _number(self, track_id: int | None) -> int | None:
        return None if track_id is None else self._numbers.setdefault(track_id, len(self._numbers) + 1)
