"""What the detector finds. Coordinates are pixels of the upright original."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from prtt.core.classes import PERSON
from prtt.core.wording import phrase

if TYPE_CHECKING:
    import numpy as np

    from prtt.core.boxes import Box


@dataclass(slots=True)
class PartState:
    """What one body part does in an interaction, such as `right_hand`: `hold`."""

    part: str
    state: str
    score: float
    point: tuple[float, float]

    def to_dict(self) -> dict[str, Any]:
        return {"part": self.part, "state": self.state, "score": _score(self.score), "point": _pixels(self.point)}


@dataclass(frozen=True, slots=True)
class Instance:
    """A person or an object."""

    name: str
    box: Box
    score: float  # the detector's; for an object that was located by its name, that of its best interaction
    id: int | None = None  # as given with the detections, or of its track in a video

    @property
    def is_person(self) -> bool:
        return self.name.strip().casefold() == PERSON

    def to_dict(self) -> dict[str, Any]:
        record = {"box": _pixels(self.box), "name": self.name, "score": _score(self.score)}
        return record if self.id is None else record | {"id": self.id}


@dataclass(slots=True)
class Interaction:
    person_box: Box
    object_box: Box | None  # None, like `object`, for a verb without an object
    object: str | None
    verb: str
    score: float
    parts: tuple[PartState, ...] = ()
    person_id: int | None = None  # given with the detections, or track ids in video
    object_id: int | None = None
    attention: np.ndarray | None = field(default=None, compare=False, repr=False)
    """On request: where the category decoder looked, as a grid that spans the photo and sums to 1."""
    person_index: int | None = None  # positions in the result's instances
    object_index: int | None = None

    @property
    def phrase(self) -> str:
        """The interaction as people read it: "talks on cell phone"."""
        return phrase(self.verb, self.object)

    def to_dict(self) -> dict[str, Any]:
        record = {
            "person_box": _pixels(self.person_box),
            "object_box": None if self.object_box is None else _pixels(self.object_box),
            "object": self.object,
            "verb": self.verb,
            "score": _score(self.score),
            "parts": [part.to_dict() for part in self.parts],
        }
        if self.person_index is not None:
            record |= {"person_index": self.person_index, "object_index": self.object_index}
        if self.person_id is not None or self.object_id is not None:
            record |= {"person_id": self.person_id, "object_id": self.object_id}
        return record


def _pixels(values: Sequence[float]) -> list[float]:
    return [round(float(value), 2) for value in values]


def _score(value: float) -> float:
    # Significant digits, not decimals: the order of tiny scores matters to average precision.
    return float(f"{value:.6g}")
