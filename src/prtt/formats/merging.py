"""One instance for each person or object that was drawn again for every verb. For training, never for scoring."""

from dataclasses import replace

import numpy as np

from prtt.core.annotations import Dataset, Instance, Label, Photo
from prtt.core.boxes import iou_matrix
from prtt.formats.sources import collector_paused

SAME_IOU = 0.7
HICO_SAME_IOU = 0.5
"""HICO-DET draws each thing once per class, so two boxes of one class are two things, and the bar can be lower."""


def merge_redrawn(dataset: Dataset) -> Dataset:
    """A dataset in which near-equal boxes of a category are one instance, with their mean box.

    Formats that give instances an id (`dataset.distinct`) come back as they are. The argument is not changed.
    """
    if dataset.distinct:
        return dataset
    with collector_paused():
        photos = [_merged(photo, hico=dataset.benchmark == "hico") for photo in dataset.photos]
    return replace(dataset, photos=photos, distinct=True)


def _merged(photo: Photo, hico: bool) -> Photo:
    groups = _groups(photo, hico)
    position = {member: number for number, group in enumerate(groups) for member in group}
    labels: dict[tuple[int, int | None, str], Label] = {}
    for label in photo.labels:
        key = position[label.person], None if label.object is None else position[label.object], label.verb
        merged = labels.setdefault(key, Label(*key, label.part_states))
        if label.part_states not in (None, merged.part_states):
            merged.part_states = tuple(sorted({*(merged.part_states or ()), *(label.part_states or ())}))
    instances = [_mean([photo.instances[member] for member in group]) for group in groups]
    return replace(photo, instances=instances, labels=list(labels.values()))


def _groups(photo: Photo, hico: bool) -> list[list[int]]:
    """Join the closest boxes first, but never two groups that share a mark."""
    groups = [[position] for position in range(len(photo.instances))]
    categories = [instance.category for instance in photo.instances]
    if len(set(categories)) == len(categories):
        return groups
    boxes = np.array([instance.box for instance in photo.instances])
    overlap = iou_matrix(boxes, boxes)
    rows, columns = np.nonzero(overlap >= (HICO_SAME_IOU if hico else SAME_IOU))
    edges = zip((-overlap[rows, columns]).tolist(), rows.tolist(), columns.tolist(), strict=True)
    marks = _marks(photo, hico)
    leader = list(range(len(groups)))
    for _, a, b in sorted(edge for edge in edges if edge[1] < edge[2] and categories[edge[1]] == categories[edge[2]]):
        keep, drop = sorted((leader[a], leader[b]))
        if keep != drop and marks[keep].isdisjoint(marks[drop]):
            for member in groups[drop]:
                leader[member] = keep
            groups[keep], groups[drop] = groups[keep] + groups[drop], []
            marks[keep] |= marks[drop]
    return [group for group in groups if group]


def _marks(photo: Photo, hico: bool) -> list[set[object]]:
    """Instances with a mark in common are known to differ: the two ends of a label, or two boxes of a HICO class."""
    marks: list[set[object]] = [set() for _ in photo.instances]
    for number, label in enumerate(photo.labels):
        if label.object is not None:
            for end, position in enumerate((label.person, label.object)):
                marks[position].add(number)
                if hico:
                    marks[position].add((end, label.verb, photo.instances[label.object].category))
    return marks


def _mean(instances: list[Instance]) -> Instance:
    if len(instances) == 1:
        return instances[0]
    x1, y1, x2, y2 = (sum(sides) / len(instances) for sides in zip(*(i.box for i in instances), strict=True))
    return Instance(
        (x1, y1, x2, y2),
        instances[0].category,
        all(instance.crowd for instance in instances),
        any(instance.interactions_labelled for instance in instances),
        next((instance.keypoints for instance in instances if instance.keypoints), None),
    )
