"""Observations and their labels as padded tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from prtt.core.body import MAX_STATES, PARTS
from prtt.core.boxes import area, iou_matrix
from prtt.model.crops import Crops
from prtt.model.detections import PERSON_CLASS, Detections
from prtt.model.pairs import Scene
from prtt.training.data.examples import NO_OBJECT, Example
from prtt.training.data.observations import Observation, match

UNKNOWN, NEGATIVE = 0, 1
"""The first two rows of a batch's label tables."""


class Batch(NamedTuple):
    names: tuple[str, ...]
    label_set: int
    scene: Scene
    people: Detections
    things: Detections
    rows: Tensor  # [B, P x (1 + N)]: each pair's row in the two tables below
    verbs: Tensor
    states: Tensor


def collate(
    samples: Sequence[tuple[Example, Observation]], label_set: int = 0, limits: tuple[int, int] = (100, 100)
) -> Batch:
    """`limits` caps the people and the objects of a photo; those nearest to a labelled person stay."""
    people, things, grids, first_row = [], [], [], NEGATIVE + 1
    for example, observation in samples:
        found, known = match(example, observation)
        subjects, objects = _choose(example, observation, found, known, limits)
        people.append(observation.rows(subjects))
        things.append(observation.rows(objects))
        # Strangers pasted in as clutter are unknown as objects too; an unlabelled person is still a known object.
        object_known = np.append(True, known[objects] | (observation.classes[objects] == PERSON_CLASS))
        grid = np.where(known[subjects, None] & object_known, NEGATIVE, UNKNOWN)
        columns = np.append(NO_OBJECT, np.where(found[objects] < 0, NO_OBJECT - 1, found[objects]))
        for row, (person, thing) in enumerate(example.pairs, first_row):
            grid[(found[subjects] == person)[:, None] & (columns == thing)] = row
        grids.append(grid)
        first_row += len(example.pairs)

    examples = [example for example, _ in samples]
    subjects_padded, objects_padded = _detections(people), _detections(things)
    rows = np.full((len(samples), subjects_padded.scores.shape[1], 1 + objects_padded.scores.shape[1]), UNKNOWN)
    for cells, grid in zip(rows, grids, strict=True):
        cells[: grid.shape[0], : grid.shape[1]] = grid
    verbs = np.concatenate([np.zeros((2, examples[0].verbs.shape[1])), *(x.verbs for x in examples)], dtype=np.float32)
    states = np.concatenate(
        [np.full((2, len(PARTS), MAX_STATES), np.nan), *(x.states for x in examples)], dtype=np.float32
    )
    return Batch(
        tuple(example.name for example in examples),
        label_set,
        _scene(examples, people),
        subjects_padded._replace(keypoints=padded([observation.keypoints for observation in people])),
        objects_padded,
        *map(torch.from_numpy, (rows.reshape(len(rows), -1), verbs, states)),
    )


def _choose(
    example: Example, observation: Observation, found: np.ndarray, known: np.ndarray, limits: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    subjects, objects = np.flatnonzero(observation.classes == PERSON_CLASS), np.arange(len(observation.classes))
    if len(subjects) <= limits[0] and len(objects) <= limits[1]:
        return subjects, objects
    labelled = example.boxes[example.known & (example.classes == PERSON_CLASS)]
    margin = np.sqrt(area(labelled))[:, None] * [-0.3, -0.3, 0.3, 0.3]
    near = (iou_matrix(observation.boxes, labelled + margin) > 0).any(1)
    priority = observation.scores + near + 4 * np.isin(found, example.pairs[example.pairs >= 0])
    subjects = subjects[np.argsort(-(priority + known)[subjects], kind="stable")[: limits[0]]]
    return subjects, np.argsort(-priority, kind="stable")[: limits[1]]


def padded(arrays: Sequence[np.ndarray]) -> Tensor:
    rows = np.zeros((len(arrays), max(1, *map(len, arrays)), *arrays[0].shape[1:]), arrays[0].dtype)
    for row, array in zip(rows, arrays, strict=True):
        row[: len(array)] = array
    return torch.from_numpy(rows)


def _detections(observations: Sequence[Observation]) -> Detections:
    features = [observation.features for observation in observations if observation.features is not None]
    fields = ([getattr(observation, name) for observation in observations] for name in ("boxes", "classes", "scores"))
    boxes, classes, scores = map(padded, fields)
    return Detections(boxes, classes, scores, padded(features) if features else None)


def _used_crops(each: Sequence[Crops]) -> Crops:
    """One batch, without the crops of people who were left out."""
    photos = []
    for windows, owners, tokens, *_ in each:
        used, owners = (owners[0] if owners.numel() else owners.new_zeros(1)).unique(return_inverse=True)
        photos.append((windows[0, used], owners, tokens[0, used]))
    windows, owners, tokens = (pad_sequence(list(field), batch_first=True) for field in zip(*photos, strict=True))
    return Crops(windows, owners, tokens.float())


def _scene(examples: Sequence[Example], people: Sequence[Observation]) -> Scene:
    extent = torch.from_numpy(np.stack([example.size for example in examples]))
    if crops := [each.crops for each in people if each.crops is not None]:
        return Scene(extent, crops=_used_crops(crops))
    maps = [each.maps for each in people if each.maps is not None]
    if not maps:
        return Scene(extent)
    # The network reads the maps by shares of the photo, so stretching them to one shape stands in for padding.
    shape = maps[0].memory.shape[-2:]
    projected, memory = (
        torch.cat([F.interpolate(entry[level].float(), shape, mode="bilinear") for entry in maps]) for level in (2, 3)
    )
    return Scene(extent, maps[0]._replace(projected=projected, memory=memory))
