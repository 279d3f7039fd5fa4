"""Labelled photos as arrays in a model's own class numbering."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from prtt.core.annotations import Dataset, Photo
from prtt.core.body import KEYPOINT_COUNT, KEYPOINT_MIRROR, MAX_STATES, PART_STATES, PARTS
from prtt.model.config import ModelConfig
from prtt.model.network import Prtt

NO_OBJECT = -1
IDLE_STATES = np.array([len(states) - 1 for states in PART_STATES])


@dataclass(slots=True)
class Example:
    """G people and objects, and the P pairs of them that have a verb."""

    name: str
    size: np.ndarray  # width, height
    boxes: np.ndarray  # [G, 4]
    classes: np.ndarray  # [G]
    known: np.ndarray  # [G]: false for a person whose interactions were not labelled
    keypoints: np.ndarray  # [G, 17, 3]: x, y, and 1 where labelled
    pairs: np.ndarray  # [P, 2]: the person, and the object or NO_OBJECT
    verbs: np.ndarray  # [P, verbs], from 0 to 1
    states: np.ndarray  # [P, 10, 31], from 0 to 1; NaN for a pair without part-state labels
    path: Path | None = None

    @property
    def key(self) -> str:
        """A file name of its own, whatever the photo is called."""
        return hashlib.sha256(os.fsencode(self.path or self.name)).hexdigest()[:24]

    def mirrored(self) -> "Example":
        """As seen in a mirror, where left hands are right hands."""
        return replace(
            self,
            boxes=mirror_boxes(self.boxes, self.size[0]),
            keypoints=mirror_keypoints(self.keypoints, self.size[0]),
            states=self.states[:, [part.mirror for part in PARTS]],
        )


def mirror_boxes(boxes: np.ndarray, width: float) -> np.ndarray:
    return np.stack([width - boxes[:, 2], boxes[:, 1], width - boxes[:, 0], boxes[:, 3]], 1)


def mirror_keypoints(keypoints: np.ndarray, width: float) -> np.ndarray:
    mirrored = keypoints[:, KEYPOINT_MIRROR]
    mirrored[..., 0] = width - mirrored[..., 0]
    return mirrored


def with_idle_states(states: np.ndarray) -> np.ndarray:
    """HAKE never writes `no_interaction`: it is the state of a part that has no other."""
    parts = np.arange(len(PARTS))
    states[..., parts, IDLE_STATES] = 0
    states[..., parts, IDLE_STATES] = 1 - states.max(-1)
    return states


def to_examples(dataset: Dataset, verbs: Sequence[str], objects: Sequence[str | None]) -> list[Example]:
    """Crowd regions are dropped, and so are labels whose verb is not in `verbs`. Photos must have their sizes."""
    verb_index, class_index = {name: n for n, name in enumerate(verbs)}, {name: n for n, name in enumerate(objects)}
    return [_example(photo, dataset.path_of(photo), verb_index, class_index) for photo in dataset.photos]


def _example(
    photo: Photo, path: Path | None, verb_index: dict[str, int], class_index: dict[str | None, int]
) -> Example:
    kept = [index for index, instance in enumerate(photo.instances) if not instance.crowd]
    instances = [photo.instances[index] for index in kept]
    position: dict[int | None, int] = {None: NO_OBJECT, **{old: new for new, old in enumerate(kept)}}
    labels = [x for x in photo.labels if x.verb in verb_index and x.person in position and x.object in position]
    rows = {key: row for row, key in enumerate(dict.fromkeys((x.person, x.object) for x in labels))}

    verbs = np.zeros((len(rows), len(verb_index)), np.float16)
    states = np.zeros((len(rows), len(PARTS), MAX_STATES), np.float16)
    has_states = np.zeros(len(rows), bool)
    for label in labels:
        row = rows[label.person, label.object]
        verbs[row, verb_index[label.verb]] = 1
        has_states[row] |= label.part_states is not None
        for part, state in label.part_states or ():
            states[row, part, state] = 1
    with_idle_states(states)[~has_states] = np.nan

    keypoints = np.zeros((len(instances), KEYPOINT_COUNT, 3), np.float32)
    for row, instance in enumerate(instances):
        if instance.keypoints:
            keypoints[row] = np.reshape(instance.keypoints, (KEYPOINT_COUNT, 3))
    keypoints[..., 2] = keypoints[..., 2] > 0
    return Example(
        name=photo.file_name,
        size=np.array([photo.width, photo.height], np.float32),
        boxes=np.array([instance.box for instance in instances], np.float32).reshape(-1, 4),
        classes=np.array([class_index[instance.category] for instance in instances], np.int64),
        known=np.array([instance.interactions_labelled for instance in instances], bool),
        keypoints=keypoints,
        pairs=np.array([(position[person], position[thing]) for person, thing in rows], np.int64).reshape(-1, 2),
        verbs=verbs,
        states=states,
        path=path,
    )


@torch.no_grad()
def start_from_priors(network: Prtt, *label_sets: Sequence[Example]) -> None:
    """Before training, let how usual a verb is for an object, in any set of labels, outweigh the random verb head."""
    priors = torch.stack([verb_priors(examples, network.config) for examples in label_sets])
    network.verb_prior.weight.copy_(priors.amax(0))
    network.verb_head.weight.mul_(0.1)


def verb_priors(examples: Sequence[Example], config: ModelConfig) -> torch.Tensor:
    """Starting logits [objects + 1, verbs]: how often a labelled pair of that class has the verb, halved."""
    counts = np.zeros((len(config.objects) + 1, len(config.verbs)))
    pairs = np.zeros((len(config.objects) + 1, 1))
    for example in examples:
        classes = np.where(example.pairs[:, 1] == NO_OBJECT, len(config.objects), example.classes[example.pairs[:, 1]])
        np.add.at(counts, classes, example.verbs)
        np.add.at(pairs, classes, 1)
    overall = (counts.sum(0) + 0.5) / (pairs.sum() + 1)
    return torch.from_numpy(0.5 * (counts + 2 * overall) / (pairs + 2)).float().logit()
