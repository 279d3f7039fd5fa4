"""The people and objects of a result: their indices, their numbers, and their interactions by pair."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from prtt.core.boxes import Box, iou
from prtt.core.classes import COCO_NAMES, PERSON
from prtt.core.errors import needs_extra
from prtt.core.interactions import Instance, Interaction

if TYPE_CHECKING:
    import supervision

    from prtt.result import Result

_COCO_IDS = {name: coco_id for coco_id, name in COCO_NAMES.items()}
_SAME_BOX_IOU = 0.7  # learned queries each give their own box for one person


class Pair(NamedTuple):
    person: Instance
    object: Instance | None


class Statement(NamedTuple):
    """An interaction as every table, picture and page words it."""

    person: int  # see `person_numbers`
    phrase: str  # "hugs Person 2", where the object is a person
    interaction: Interaction


def indexed(interactions: Iterable[Interaction]) -> tuple[list[Instance], list[Interaction]]:
    """Instances for interactions that have only boxes, and those interactions, best first, with indices into them.

    Learned queries detect pairs, not things, and predictions of release 0.2.0 have no instances. An instance's score
    is then that of its best interaction.
    """
    instances: list[Instance] = []
    known: dict[tuple[str, int | None], list[int]] = {}

    def find(name: str, box: Box, track: int | None, score: float, unlike: int | None = None) -> int:
        peers = known.setdefault((name, track), [])
        if others := [peer for peer in peers if peer != unlike]:
            overlaps = [1.0 if instances[peer].box == box else 0.0 for peer in others]
            if not any(overlaps):
                overlaps = iou(box, [instances[peer].box for peer in others]).tolist()
            if track is not None or max(overlaps) >= _SAME_BOX_IOU:
                return others[overlaps.index(max(overlaps))]
        peers.append(len(instances))
        instances.append(Instance(name, box, score, track))
        return peers[-1]

    rows = []
    for each in sorted(interactions, key=lambda interaction: -interaction.score):
        person, target = find(PERSON, each.person_box, each.person_id, each.score), None
        if each.object is not None and each.object_box is not None:
            target = find(each.object, each.object_box, each.object_id, each.score, unlike=person)
        rows.append(replace(each, person_index=person, object_index=target))
    return instances, rows


def with_instances(result: Result) -> Result:
    """`result` itself if its interactions index its instances; see `indexed` for one that has only boxes."""
    if all(each.person_index is not None for each in result.interactions):
        return result
    instances, interactions = indexed(result.interactions)
    return replace(result, interactions=interactions, instances=instances)


def person_numbers(instances: Sequence[Instance]) -> dict[int, int]:
    """The number of each person, by index: their id if they have one, or else their place among the people, from 1."""
    people = {index: each for index, each in enumerate(instances) if each.is_person}
    ids = {each.id for each in people.values()}
    spare = (number for number in count(len(people) + 1) if number not in ids)  # for a place that is another's id
    return {
        index: each.id if each.id is not None else next(spare) if place in ids else place
        for place, (index, each) in enumerate(people.items(), 1)
    }


def naming_person(phrase: str, number: int) -> str:
    """A phrase whose object is a person, with that person's number: "hugs Person 2"."""
    return f"{re.sub(r'(?i)( a| another| the)? (person|someone)$', '', phrase)} Person {number}"


def statements(interactions: Iterable[Interaction], instances: Sequence[Instance] = ()) -> list[Statement]:
    """The interactions in words, best first. Without their result's `instances`, those are worked out."""
    instances, rows = resolved(interactions, instances)
    numbers = person_numbers(instances)
    said = []
    for each in rows:
        assert each.person_index is not None
        other = None if each.object_index is None else numbers.get(each.object_index)
        phrase = each.phrase if other is None else naming_person(each.phrase, other)
        said.append(Statement(numbers[each.person_index], phrase, each))
    return said


def resolved(
    interactions: Iterable[Interaction], instances: Sequence[Instance] = ()
) -> tuple[Sequence[Instance], list[Interaction]]:
    """Instances, and the interactions, best first, with indices into them, whatever of that was missing."""
    rows = sorted(interactions, key=lambda interaction: -interaction.score)
    if any(each.person_index is None for each in rows):
        return indexed(rows)
    return instances or _implied(rows), rows


def _implied(interactions: Sequence[Interaction]) -> list[Instance]:
    """The instances that indices point to. Any that no interaction names is taken for an idle person."""
    named = {}
    for each in interactions:
        named[each.person_index] = Instance(PERSON, each.person_box, each.score, each.person_id)
        if each.object is not None and each.object_box is not None:
            named[each.object_index] = Instance(each.object, each.object_box, each.score, each.object_id)
    last = max((index for index in named if index is not None), default=-1)
    return [named.get(index, Instance(PERSON, (0, 0, 0, 0), 0.0)) for index in range(last + 1)]


def group_by_pair(interactions: Iterable[Interaction]) -> dict[Pair, list[Interaction]]:
    """The interactions of each pair. Pairs, and interactions within a pair, come best first."""
    rows = sorted(interactions, key=lambda interaction: -interaction.score)
    if any(each.person_index is None for each in rows):
        rows = indexed(rows)[1]
    seen: dict[int | None, Instance] = {}
    pairs: dict[Pair, list[Interaction]] = {}
    for each in rows:
        person, target = (
            seen.setdefault(each.person_index, Instance(PERSON, each.person_box, each.score, each.person_id)),
            None,
        )
        if each.object is not None and each.object_box is not None:
            target = seen.setdefault(
                each.object_index, Instance(each.object, each.object_box, each.score, each.object_id)
            )
        pairs.setdefault(Pair(person, target), []).append(each)
    return pairs


def to_supervision(result: Result) -> supervision.Detections:
    """See `Result.to_supervision`."""
    with needs_extra("video", "Conversion to supervision"):
        import supervision

    result = with_instances(result)
    instances = result.instances
    phrases: list[list[str]] = [[] for _ in instances]
    links: list[list[tuple[str, int | None, float]]] = [[] for _ in instances]
    for each in result.interactions:
        assert each.person_index is not None
        phrases[each.person_index].append(each.phrase)
        links[each.person_index].append((each.verb, each.object_index, each.score))
    ids = [-1 if instance.id is None else instance.id for instance in instances]
    return supervision.Detections(
        xyxy=np.array([instance.box for instance in instances], np.float32).reshape(-1, 4),
        confidence=np.array([instance.score for instance in instances], np.float32),
        class_id=np.array([_COCO_IDS.get(instance.name, 0) for instance in instances], int),
        tracker_id=np.array(ids, int) if any(instance.id is not None for instance in instances) else None,
        data={
            "class_name": np.array([instance.name for instance in instances], str),
            "phrases": np.array([", ".join(dict.fromkeys(each)) for each in phrases], str),
            "interactions": links,
        },
    )
