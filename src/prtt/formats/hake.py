"""HAKE's instance-level labels: HICO-DET's pairs, each with the states of the body parts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from prtt.core.annotations import Dataset, Photo
from prtt.core.body import PART_STATES, PARTS
from prtt.core.classes import HICO_CLASSES, HICO_VERBS, NO_INTERACTION, OBJECTS
from prtt.formats.fields import FourNumbers, HoiId, Index, Name, PairList, Side
from prtt.formats.problems import Problems, validated


@dataclass(slots=True)
class _State:
    human_part: Annotated[int, Field(ge=0, lt=len(PARTS))]
    partstate: Index


@dataclass(slots=True)
class _Label:
    hoi_id: HoiId
    human_bbox: FourNumbers
    object_bbox: FourNumbers
    width: Side | None = None
    height: Side | None = None
    action_labels: list[_State] | None = None


@dataclass(slots=True)
class _Image:
    labels: list[_Label]
    path_prefix: Name | None = None


def read_hake(content: object, path: Path) -> Dataset:
    images = validated(dict[Name, _Image], content, path)
    several_folders = len({image.path_prefix for image in images.values()}) > 1
    photos = []
    with Problems(path) as problems:
        for name, image in images.items():
            photo = Photo(f"{image.path_prefix}/{name}" if several_folders and image.path_prefix else name)
            pairs = PairList(photo)
            for number, label in enumerate(image.labels):
                photo.width, photo.height = label.width, label.height
                states = _part_states(label)
                for part, state in states or ():
                    if state >= len(PART_STATES[part]):
                        cause = f"{PARTS[part].name} has no state {state} in HAKE's list of 76"
                        problems.add(f"{name}.labels[{number}].action_labels", cause)
                pairs.add_hico(label.hoi_id - 1, label.human_bbox, label.object_bbox, states)
            photos.append(photo)
    return Dataset(photos, HICO_VERBS, OBJECTS, benchmark="hico")


def _part_states(label: _Label) -> tuple[tuple[int, int], ...] | None:
    if label.action_labels is None:
        # HAKE omits the key where every part is idle.
        return () if HICO_CLASSES[label.hoi_id - 1].verb == NO_INTERACTION else None
    return tuple(sorted({(state.human_part, state.partstate) for state in label.action_labels}))
