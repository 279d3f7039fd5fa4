"""V-COCO's protocols, in which the person box alone chooses the person: the official one, and `sample`."""

from typing import Literal

import numpy as np

from prtt.core.boxes import iou
from prtt.core.classes import VCOCO_CLASSES
from prtt.core.errors import PrttError
from prtt.evaluation.arrays import NONE, Detections, Labels, Scene
from prtt.evaluation.matching import MIN_IOU, best_overlap, best_per_group, key, with_whole_pixels
from prtt.evaluation.outcomes import Mean, Outcomes, Scoring

_ROLES = tuple(role.verb for role in VCOCO_CLASSES if role.role)
_ACTIONS = tuple(dict.fromkeys(role.action for role in VCOCO_CLASSES))
_SAMPLE_TOP_K = 100
_Unfilled = Literal["needs no box", "takes any box"]


def score_official(scene: Scene) -> Scoring:
    role = _lookup(scene, {verb: at for at, verb in enumerate(_ROLES)})
    action = _lookup(scene, {hoi.verb: _ACTIONS.index(hoi.action) for hoi in VCOCO_CLASSES})
    if (action[scene.labels.verb] == NONE).all():
        raise PrttError("these labels have none of V-COCO's verbs: use --protocol generic")
    # The evaluator clips labelled boxes to the photo, and drops those that are then under two pixels a side.
    sizes = np.array([(photo.width or np.inf, photo.height or np.inf) for photo in scene.dataset.photos])
    pixels = np.clip(_last_pixels(scene.instances.box), 0, np.tile(sizes[scene.instances.photo], 2) - 1)
    kept = (pixels[:, 2:] > pixels[:, :2]).all(1)
    labels = scene.labels[kept[scene.labels.ends[:, 0]]]
    if not len(labels):
        raise PrttError("every labelled person lies outside the photo or is under two pixels wide")
    people = _People(scene, scene.detections, with_whole_pixels(pixels), kept)
    rankings = {
        "role_s1": people.rank(_ROLES, role, labels, unfilled="needs no box"),
        "role_s2": people.rank(_ROLES, role, labels, unfilled="takes any box"),
        "agent": people.rank(_ACTIONS, action, labels, unfilled=None),
    }
    every, published = np.ones(len(_ROLES), bool), np.array(_ROLES) != "point_instr"
    means = {name: Mean(name, published) for name in ("role_s1", "role_s2")}
    means |= {f"{name}_with_point": Mean(name, every) for name in ("role_s1", "role_s2")}
    means["agent"] = Mean("agent", np.ones(len(_ACTIONS), bool))
    notes: tuple[str, ...] = ()
    if (labels.object != NONE).all():
        notes = ("These labels have no unfilled role, so the figures cannot be compared with published ones.",)
    return Scoring(rankings, means, notes, checks_object=False)


def score_sample(scene: Scene) -> Scoring:
    labels = scene.labels[scene.labels.object != NONE]
    verbs = tuple(sorted(scene.verbs[verb] for verb in np.unique(labels.verb)))
    if not verbs:
        raise PrttError("these labels have no interaction with an object: use --protocol generic")
    classes = _lookup(scene, {verb: at for at, verb in enumerate(verbs)})
    found = scene.detections[(scene.detections.object != NONE) & (classes[scene.detections.verb] != NONE)]
    found = found[best_per_group(found.photo, found.score, _SAMPLE_TOP_K)]
    boxes = with_whole_pixels(_last_pixels(scene.instances.box))
    outcomes = _People(scene, found, boxes, np.ones(len(boxes), bool)).rank(verbs, classes, labels, "needs no box")
    return Scoring({"roles": outcomes}, {"map": Mean("roles", np.ones(len(verbs), bool))}, checks_object=False)


class _People:
    """Gives each detection to the person it overlaps most, however little, and drops it if that one is unlabelled."""

    def __init__(self, scene: Scene, found: Detections, instance_boxes: np.ndarray, kept: np.ndarray) -> None:
        instances = scene.instances
        rows = np.flatnonzero(kept & scene.people)
        boxes = with_whole_pixels(found.boxes)
        best, overlap = best_overlap(found.photo, boxes[:, :1], instances.photo[rows], instance_boxes[rows, None])
        person = np.append(rows, NONE)[best]
        counted = (person == NONE) | instances.labelled[person]
        self._found, self._object_boxes = found[counted], boxes[counted, 1]
        self._person = np.where(overlap >= MIN_IOU, person, NONE)[counted]
        self._instance_boxes = instance_boxes

    def rank(
        self, classes: tuple[str, ...], class_of_verb: np.ndarray, labels: Labels, unfilled: _Unfilled | None
    ) -> Outcomes:
        """`unfilled` is the rule for a label without an object. With None, objects play no part at all."""
        # A person has at most one label of a class. Of several, the last stands.
        label_keys, last = np.unique(key(labels.ends[:, 0], class_of_verb[labels.verb])[::-1], return_index=True)
        labels = labels[len(labels) - 1 - last]
        found_class = class_of_verb[self._found.verb]
        found_keys = key(self._person, found_class)
        target = np.minimum(np.searchsorted(label_keys, found_keys), len(labels) - 1)
        fits = label_keys[target] == found_keys
        if unfilled is not None:
            filler, has_box = labels.ends[target, 1], self._found.boxes[:, 1].any(1)
            close = has_box & (iou(self._object_boxes, self._instance_boxes[filler]) >= MIN_IOU)
            fits &= np.where(filler == NONE, ~has_box | (unfilled == "takes any box"), close)
        counted = labels.photo, class_of_verb[labels.verb]
        return Outcomes.rank(classes, self._found, found_class, np.where(fits, target, NONE), counted)


def _last_pixels(boxes: np.ndarray) -> np.ndarray:
    """The evaluator's reading of a COCO box: from its first pixel to its last."""
    return np.concatenate([boxes[:, :2], np.maximum(boxes[:, 2:] - 1, boxes[:, :2])], 1)


def _lookup(scene: Scene, positions: dict[str, int]) -> np.ndarray:
    """The class of each verb of the scene."""
    return np.array([positions.get(verb, NONE) for verb in scene.verbs], int)
