"""HICO-DET's protocols: the official MATLAB evaluator, its zero-shot splits, and QPIC's Python variant."""

from collections.abc import Collection

import numpy as np

from prtt.core.classes import HICO_CLASSES, HICO_POSITIONS, HICO_UNSEEN
from prtt.core.errors import PrttError
from prtt.evaluation.arrays import NONE, Pairs, Scene
from prtt.evaluation.matching import best_per_group, key, matches
from prtt.evaluation.outcomes import Mean, Outcomes, Scoring

_CLASSES = tuple(f"{hoi.verb} {hoi.object}" for hoi in HICO_CLASSES)
_LEVELS = np.arange(11) / 10
_QPIC_LEVELS = np.arange(11) * 0.1  # three of these lie just above their tenth
_QPIC_TOP_K = 100


def score_default(scene: Scene) -> Scoring:
    return _by_rarity(scene, _official(scene))


def score_known_object(scene: Scene) -> Scoring:
    photos, labels, found = scene.dataset.photos, scene.labels, scene.detections
    present = np.zeros((len(photos), len(scene.objects) + 1), bool)
    notes: tuple[str, ...] = ()
    if any(photo.present_objects is None for photo in photos):
        present[labels.photo, labels.object] = True
        notes = ("Approximate: without anno.mat, the objects of a photo are taken from its boxes.",)
    else:
        for at, photo in enumerate(photos):
            present[at, [scene.objects.index(n) for n in photo.present_objects or () if n in scene.objects]] = True
    return _by_rarity(scene, _official(scene, present[found.photo, found.object]), notes=notes)


def score_zero_shot(split: str, scene: Scene) -> Scoring:
    unseen = _mask(HICO_UNSEEN[split])
    means = {"unseen": unseen, "seen": ~unseen, "full": unseen | ~unseen}
    return Scoring({"pairs": _official(scene)}, {name: Mean("pairs", mask) for name, mask in means.items()})


def score_qpic(scene: Scene) -> Scoring:
    found, labels = scene.detections, scene.labels
    found = found[best_per_group(found.photo, found.score, _QPIC_TOP_K) & np.isin(found.photo, scene.instances.photo)]
    found_class, label_class = class_positions(scene, found), _label_classes(scene)
    # QPIC compares 0-based predictions with the 1-based labels as they are, counting the pixels at both ends.
    boxes = found.boxes - np.array([1, 1, 0, 0])
    target = matches(key(found.photo, found_class), boxes, key(labels.photo, label_class), labels.boxes)
    other = labels.boxes[target]
    shared = np.minimum(boxes[..., 2:], other[..., 2:]) - np.maximum(boxes[..., :2], other[..., :2])
    target[(shared <= 1).any((1, 2))] = NONE  # it takes an intersection one pixel thick for none
    outcomes = Outcomes.rank(_CLASSES, found, found_class, target, (labels.photo, label_class), _QPIC_LEVELS)
    return _by_rarity(scene, outcomes, among=_mask(outcomes.label_class.tolist()))


def class_positions(scene: Scene, pairs: Pairs) -> np.ndarray:
    """The position in HICO_CLASSES of each pair, or NONE."""
    combinations, inverse = np.unique(pairs.verb * (len(scene.objects) + 1) + pairs.object + 1, return_inverse=True)
    names = (None, *scene.objects)
    parts = (divmod(combination, len(names)) for combination in combinations.tolist())
    return np.array([HICO_POSITIONS.get((scene.verbs[v], names[o] or ""), NONE) for v, o in parts], int)[inverse]


def _label_classes(scene: Scene) -> np.ndarray:
    positions = class_positions(scene, scene.labels)
    if (positions == NONE).all():
        raise PrttError("these labels have none of HICO-DET's classes: use --protocol generic")
    return positions


def _official(scene: Scene, counted: np.ndarray | None = None) -> Outcomes:
    found, labels = scene.detections if counted is None else scene.detections[counted], scene.labels
    found_class, label_class = class_positions(scene, found), _label_classes(scene)
    target = matches(key(found.photo, found_class), found.boxes, key(labels.photo, label_class), labels.boxes)
    return Outcomes.rank(_CLASSES, found, found_class, target, (labels.photo, label_class), _LEVELS)


def _by_rarity(
    scene: Scene, outcomes: Outcomes, among: np.ndarray | None = None, notes: tuple[str, ...] = ()
) -> Scoring:
    counted = scene.dataset.rare_classes
    rare = np.array([hoi.rare for hoi in HICO_CLASSES]) if counted is None else _mask(counted)
    among = np.ones_like(rare) if among is None else among
    means = {"full": among, "rare": among & rare, "non_rare": among & ~rare}
    return Scoring({"pairs": outcomes}, {name: Mean("pairs", mask) for name, mask in means.items()}, notes)


def _mask(positions: Collection[int]) -> np.ndarray:
    return np.isin(np.arange(len(HICO_CLASSES)), list(positions))
