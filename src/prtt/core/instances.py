"""The distinct people and objects that a list of interactions speaks of."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from prtt.core.boxes import Box, iou
from prtt.core.classes import COCO_NAMES, PERSON
from prtt.core.errors import needs_extra

if TYPE_CHECKING:
    import supervision

    from prtt.core.interactions import Interaction

_COCO_IDS = {name: coco_id for coco_id, name in COCO_NAMES.items()}
_SAME_BOX_IOU = 0.7  # learned queries each give their own box for one person


@dataclass(frozen=True, slots=True, eq=False)
class Instance:
    name: str
    box: Box
    score: float  # of its best interaction
    track_id: int | None


class Pair(NamedTuple):
    person: Instance
    object: Instance | None


def group_by_pair(interactions: Iterable[Interaction]) -> dict[Pair, list[Interaction]]:
    """The interactions of each pair. Pairs, and interactions within a pair, come best first."""
    known: dict[tuple[str, int | None], list[Instance]] = {}

    def find(name: str, box: Box, track_id: int | None, score: float, unlike: Instance | None = None) -> Instance:
        peers = known.setdefault((name, track_id), [])
        if others := [peer for peer in peers if peer is not unlike]:
            overlaps = [1.0 if peer.box == box else 0.0 for peer in others]
            if not any(overlaps):
                overlaps = iou(box, [peer.box for peer in others]).tolist()
            if track_id is not None or max(overlaps) >= _SAME_BOX_IOU:
                return others[overlaps.index(max(overlaps))]
        peers.append(Instance(name, box, score, track_id))
        return peers[-1]

    pairs: dict[Pair, list[Interaction]] = {}
    for each in sorted(interactions, key=lambda interaction: -interaction.score):
        person, target = find(PERSON, each.person_box, each.person_id, each.score), None
        if each.object is not None and each.object_box is not None:
            target = find(each.object, each.object_box, each.object_id, each.score, unlike=person)
        pairs.setdefault(Pair(person, target), []).append(each)
    return pairs


def instances_of(pairs: Iterable[Pair]) -> list[Instance]:
    return list(dict.fromkeys(instance for pair in pairs for instance in pair if instance is not None))


def to_detections(interactions: Iterable[Interaction]) -> supervision.Detections:
    """See `Result.to_supervision`."""
    with needs_extra("video", "Conversion to supervision"):
        import supervision

    pairs = group_by_pair(interactions)
    instances = instances_of(pairs)
    rows = {instance: row for row, instance in enumerate(instances)}
    phrases: list[list[str]] = [[] for _ in instances]
    links: list[list[tuple[str, int | None, float]]] = [[] for _ in instances]
    for (person, target), group in pairs.items():
        phrases[rows[person]] += [each.phrase for each in group]
        links[rows[person]] += [(each.verb, None if target is None else rows[target], each.score) for each in group]
    ids = [instance.track_id for instance in instances]
    return supervision.Detections(
        xyxy=np.array([instance.box for instance in instances], np.float32).reshape(-1, 4),
        confidence=np.array([instance.score for instance in instances], np.float32),
        class_id=np.array([_COCO_IDS.get(instance.name, 0) for instance in instances], int),
        tracker_id=np.array(ids, int) if ids and None not in ids else None,
        data={
            "class_name": np.array([instance.name for instance in instances], str),
            "phrases": np.array([", ".join(dict.fromkeys(each)) for each in phrases], str),
            "interactions": links,
        },
    )
