"""Field types and conventions that several formats share."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Annotated

from pydantic import Field, StringConstraints

from prtt.core.annotations import Dataset, Instance, Label, Photo
from prtt.core.boxes import Box
from prtt.core.classes import HICO_CLASSES, OBJECTS, PERSON

MAX_COORDINATE = 1_000_000

Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE, allow_inf_nan=False)]
FourNumbers = tuple[Coordinate, Coordinate, Coordinate, Coordinate]
Side = Annotated[int, Field(gt=0, le=MAX_COORDINATE)]
Index = Annotated[int, Field(ge=0)]
HoiId = Annotated[int, Field(ge=1, le=len(HICO_CLASSES))]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1024, pattern=r"^\P{Cc}*$")]

_COCO_OBJECTS = frozenset(OBJECTS)


def object_name(name: str) -> str:
    """COCO's spelling for a COCO object (`Cell_Phone` is `cell phone`). Other names stay as they are."""
    return name if name in _COCO_OBJECTS or spelling_key(name) not in _COCO_OBJECTS else spelling_key(name)


@lru_cache(4096)
def spelling_key(name: str) -> str:
    """Equal for names that a person would take for one: `Pick up`, `pick_up` and `pick up.`."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).rstrip(". ")


def spellings(names: Iterable[str], known: Sequence[str]) -> dict[str, str]:
    """Each of `names` as `known` spells it, or as it is if `known` lacks it."""
    by_key = {spelling_key(name): name for name in reversed(known)}
    return {name: name if name in known else by_key.get(spelling_key(name), name) for name in names}


def respelled(dataset: Dataset, verbs: Sequence[str], objects: Sequence[str]) -> Dataset:
    """A copy whose classes are spelled as these are."""
    verb, thing = spellings(dataset.verbs, verbs), spellings(dataset.objects, objects)
    photos = [
        replace(
            photo,
            instances=[replace(each, category=thing[each.category]) for each in photo.instances],
            labels=[replace(each, verb=verb[each.verb]) for each in photo.labels],
            actions=photo.actions and tuple(verb[each] for each in photo.actions),
        )
        for photo in dataset.photos
    ]
    verbs, objects = (tuple(dict.fromkeys(names.values())) for names in (verb, thing))
    return replace(dataset, photos=photos, verbs=verbs, objects=objects)


def from_one_based(box: Box) -> Box:
    """HICO's boxes count pixels from 1 and include both ends."""
    return box[0] - 1, box[1] - 1, box[2], box[3]


def dataset_of(photos: list[Photo]) -> Dataset:
    """The dataset of a format that lists no classes: it has those that occur."""
    verbs = {label.verb for photo in photos for label in photo.labels}
    objects = {instance.category for photo in photos for instance in photo.instances}
    return Dataset(photos, tuple(sorted(verbs)), (PERSON, *sorted(objects - {PERSON})))


class PairList:
    """Fills a photo from a format that repeats both boxes for each verb. Only equal boxes become one instance."""

    def __init__(self, photo: Photo) -> None:
        self.photo = photo
        self._positions: dict[tuple[Box, str, bool], int] = {}

    def instance(self, box: Box, category: str, twin: bool = False) -> int:
        position = self._positions.setdefault((box, category, twin), len(self.photo.instances))
        if position == len(self.photo.instances):
            self.photo.instances.append(Instance(box, category))
        return position

    def add(
        self,
        person_box: Box,
        verb: str,
        object_box: Box | None,
        category: str | None,
        part_states: tuple[tuple[int, int], ...] | None = None,
    ) -> None:
        person, target = self.instance(person_box, PERSON), None
        if object_box is not None and category is not None:
            # Two people who hug may have been given the same box. They are still two.
            target = self.instance(object_box, category, twin=category == PERSON and object_box == person_box)
        self.photo.labels.append(Label(person, target, verb, part_states))

    def add_hico(
        self, hoi: int, person_box: Box, object_box: Box, part_states: tuple[tuple[int, int], ...] | None = None
    ) -> None:
        """Add a pair of the class at position `hoi`, with HICO's 1-based boxes."""
        verb, category, _ = HICO_CLASSES[hoi]
        self.add(from_one_based(person_box), verb, from_one_based(object_box), category, part_states)
