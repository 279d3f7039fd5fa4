"""The record that any detector hands to the rest of the pipeline. Coordinates are pixels of the upright photo."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from prtt.core.body import KEYPOINT_COUNT
from prtt.core.boxes import area
from prtt.core.errors import PrttError

MAX_DETECTIONS, MAX_NAME_LENGTH = 1000, 80
_FORMS = "supervision.Detections, prtt.Detections, or (boxes, names) with optional scores, ids and keypoints"


@dataclass(frozen=True, slots=True, eq=False, init=False)
class Detections:
    """The N people and objects of one photo. People are the rows named `person`, in any case."""

    boxes: np.ndarray  # [N, 4]: x1, y1, x2, y2
    names: tuple[str, ...]
    scores: np.ndarray  # [N]
    ids: tuple[int | None, ...]
    keypoints: np.ndarray  # [N, 17, 3]: COCO's, as x, y and confidence; all zero where none were given

    def __init__(
        self,
        boxes: ArrayLike,
        names: Sequence[str] | np.ndarray,
        scores: ArrayLike | None = None,
        ids: Sequence[int | None] | np.ndarray | None = None,
        keypoints: ArrayLike | None = None,
    ) -> None:
        if isinstance(names, str) or not all(isinstance(name, str) and name.strip() for name in names):
            raise PrttError('detections: each box needs a name as text, such as "person", not a class number')
        count = len(names)
        if count > MAX_DETECTIONS or any(len(name) > MAX_NAME_LENGTH for name in names):
            raise PrttError(f"detections: the limit is {MAX_DETECTIONS} boxes, and {MAX_NAME_LENGTH} characters a name")
        boxes = _numbers("boxes", boxes, (count, 4))
        scores = np.ones(count) if scores is None else _numbers("scores", scores, (count,))
        if (backwards := np.flatnonzero((boxes[:, 2:] < boxes[:, :2]).any(1))).size:
            raise PrttError(
                f"detections: box {backwards[0]} ends before it starts: give x1, y1, x2, y2, not x, y, width, height"
            )
        if ((scores < 0) | (scores > 1)).any():
            raise PrttError("detections: scores must be from 0 to 1")
        fields = boxes, tuple(map(str, names)), scores, _ids(ids, count), _keypoints(keypoints, count)
        for name, value in zip(self.__slots__, fields, strict=True):
            object.__setattr__(self, name, value)

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def of(cls, given: Any) -> Self:
        """From `supervision.Detections`, or from the constructor's arguments as a tuple or a dictionary."""
        if isinstance(given, cls):
            return given
        if hasattr(given, "xyxy") and hasattr(given, "tracker_id"):
            if len(given.xyxy) and "class_name" not in given.data:
                raise PrttError('detections: the classes have no names: set detections.data["class_name"]')
            # Trackers give -1 to a box that has no track yet.
            ids = None if given.tracker_id is None else [n if n >= 0 else None for n in given.tracker_id]
            return cls(given.xyxy, given.data.get("class_name", ()), given.confidence, ids, given.data.get("keypoints"))
        try:
            return cls(**given) if isinstance(given, Mapping) else cls(*given)
        except TypeError as error:
            raise PrttError(f"detections must be {_FORMS}") from error

    def inside(self, width: int, height: int) -> Self:
        """Cut at the photo's edges. A box that is mostly outside was made for another photo, size or unit."""
        if len(self) and self.boxes.max() <= 1.01 and min(width, height) > 16:
            raise PrttError("detections: every box lies between 0 and 1: give pixels, not shares of the photo")
        cut = np.clip(self.boxes, 0, [width, height, width, height])
        if (outside := np.flatnonzero(area(cut) < 0.25 * area(self.boxes))).size:
            box = ", ".join(f"{value:g}" for value in self.boxes[outside[0]])
            raise PrttError(
                f"detections: the {self.names[outside[0]]} at ({box}) is outside the photo of {width} x {height}: "
                "give x1, y1, x2, y2 in pixels of the upright photo, at its full size"
            )
        return replace(self, boxes=cut)


def _numbers(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.array(values.tolist() if hasattr(values, "cpu") else values, np.float64)  # a tensor, on any device
    except (TypeError, ValueError, OverflowError) as error:
        raise PrttError(f"detections: {name} must be an array of numbers") from error
    if array.shape != shape and (array.size or shape[0]):
        raise PrttError(f"detections: for {shape[0]} names, {name} must have the shape {shape}, not {array.shape}")
    if not np.isfinite(array).all():
        raise PrttError(f"detections: {name} must be finite numbers")
    return array.reshape(shape)


def _ids(ids: Any, count: int) -> tuple[int | None, ...]:
    try:
        whole = (None,) * count if ids is None else tuple(None if each is None else int(each) for each in ids)
    except (TypeError, ValueError, OverflowError) as error:
        raise PrttError("detections: ids must be whole numbers") from error
    if len(whole) != count:
        raise PrttError(f"detections: there are {count} names and {len(whole)} ids")
    return whole


def _keypoints(keypoints: Any, count: int) -> np.ndarray:
    if keypoints is None:
        return np.zeros((count, KEYPOINT_COUNT, 3))
    points = _numbers("keypoints", keypoints, (count, KEYPOINT_COUNT, 3))
    points[..., 2] = points[..., 2].clip(0, 1)  # COCO's files have a visibility of 0, 1 or 2 here
    return points
