"""Detections for samples without pixels, with the mistakes that the real detector and pose estimator make.

Nothing is modelled by formula. Each labelled box borrows what DETR reported around a real box of the same class and
size: a shifted box, a duplicate, a wrong class, or nothing. Each keypoint borrows a real error and confidence.
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from prtt.core.body import KEYPOINT_COUNT
from prtt.core.boxes import area, iou_matrix
from prtt.model.config import PairedDetectionsConfig
from prtt.model.detections import PERSON_CLASS
from prtt.training.data.examples import Example
from prtt.training.data.observations import Observation

_NEIGHBOURS = 10
_CLEARER = 0.9


def _frames(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Origins and scales [N, 4] that turn other boxes into offsets from these."""
    return np.tile(boxes[:, :2], 2), np.tile(np.maximum(boxes[:, 2:] - boxes[:, :2], 1), 2)


def _relative_sizes(example: Example) -> np.ndarray:
    return area(example.boxes) / example.size.prod()


class DetectorNoise:
    def __init__(self, seen: Sequence[tuple[Example, Observation]], config: PairedDetectionsConfig) -> None:
        self._config = config
        donors: dict[int, list[tuple[float, np.ndarray]]] = {}
        for example, observation in seen:
            if not len(example.boxes):
                continue
            overlap = iou_matrix(example.boxes, observation.boxes)
            same = example.classes[:, None] == observation.classes
            affinity = np.where(same, overlap + 0.3, overlap) * (overlap > np.where(same, 0.05, 0.5))
            # A box that belongs to nothing travels with the nearest person, or failing that the nearest object.
            centres = [(boxes[:, :2] + boxes[:, 2:]) / 2 for boxes in (example.boxes, observation.boxes)]
            distance = (
                np.linalg.norm(centres[0][:, None] - centres[1], axis=-1) / np.sqrt(area(example.boxes) + 1)[:, None]
            )
            distance += 1e3 * (example.classes != PERSON_CLASS)[:, None]
            owner = np.where(affinity.max(0) > 0, affinity.argmax(0), distance.argmin(0))
            origin, scale = _frames(example.boxes)
            offsets = (observation.boxes - origin[owner]) / scale[owner]
            rows = np.column_stack([offsets, observation.classes, observation.scores]).astype(np.float32)
            for index, (kind, size) in enumerate(zip(example.classes, _relative_sizes(example), strict=True)):
                donors.setdefault(kind, []).append((size, rows[owner == index]))
        for entries in donors.values():
            entries.sort(key=lambda entry: entry[0])
        self._sizes = {kind: np.array([size for size, _ in entries]) for kind, entries in donors.items()}
        self._rows = {kind: [rows for _, rows in entries] for kind, entries in donors.items()}

    def detect(self, example: Example, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Boxes, classes and scores, by falling score."""
        in_use = np.isin(np.arange(len(example.boxes)), example.pairs)
        facts = zip(example.classes, _relative_sizes(example), in_use, strict=True)
        borrowed = [self._borrow(kind, size, used, rng) for kind, size, used in facts]
        owner = np.repeat(np.arange(len(borrowed)), [len(rows) for rows in borrowed])
        rows = np.concatenate([np.zeros((0, 6), np.float32), *borrowed])
        flipped = (rng.random(len(borrowed)) < 0.5)[owner]
        rows[flipped, 0], rows[flipped, 2] = 1 - rows[flipped, 2], 1 - rows[flipped, 0]
        origin, scale = _frames(example.boxes)
        # A little jitter, or the network would learn the few donors of a rare class by heart.
        offsets = rows[:, :4] + 0.015 * rng.standard_normal((len(rows), 4)) * np.tile(rows[:, 2:4] - rows[:, :2], 2)
        boxes = np.clip(origin[owner] + offsets * scale[owner], 0, np.tile(example.size, 2)).astype(np.float32)
        odds = rows[:, 5] / (1.0001 - rows[:, 5]) * np.exp(0.4 * rng.standard_normal(len(rows)))
        classes, scores = rows[:, 4].astype(np.int64), (odds / (1 + odds)).astype(np.float32)

        order = np.argsort(-scores)
        order = order[area(boxes[order]) > 1]
        boxes, classes, scores = boxes[order], classes[order], scores[order]
        rivals = (iou_matrix(boxes, boxes) > self._config.duplicate_overlap) & (classes[:, None] == classes)
        kept = ~np.triu(rivals, 1).any(0)
        return boxes[kept], classes[kept], scores[kept]

    def _borrow(self, kind: int, size: float, in_use: bool, rng: np.random.Generator) -> np.ndarray:
        """Rows of offsets, class and score. What is in use is seldom hidden, so it takes the clearer of two donors."""
        if kind not in self._sizes:
            # DETR does not know the class, so the box stands for another detector's, or for one located by name.
            return np.array([[*(rng.normal([0, 0, 1, 1], 0.08)), kind, rng.uniform(0.5, 0.98)]], np.float32)
        sizes = self._sizes[kind]
        middle, reach = int(sizes.searchsorted(size)), max(_NEIGHBOURS, len(sizes) // 12)
        drawn = rng.integers(max(0, middle - reach), min(len(sizes), middle + reach), 2)
        donors = [self._rows[kind][index] for index in drawn[: 1 + (in_use and rng.random() < _CLEARER)]]
        return max(donors, key=lambda rows: rows[rows[:, 4] == kind, 5].max(initial=0))


class PoseNoise:
    def __init__(self, estimated: Tensor, labelled: Tensor) -> None:
        """Keypoints [N, 17, 3] of people whom the estimator was not trained on, as shares of their boxes."""
        seen, unseen = [], []
        for joint in range(KEYPOINT_COUNT):
            found, truth = estimated[:, joint].numpy(), labelled[:, joint].numpy()
            there = truth[:, 2] > 0
            errors = np.column_stack([found[:, :2] - truth[:, :2], found[:, 2]])
            # Repeated to one length, so that a draw is one indexing step. A joint with no donor gets zeros.
            seen.append(np.resize(errors[there], (2048, 3)))
            unseen.append(np.resize(found[~there], (2048, 3)))
        self._pools = np.array([unseen, seen], np.float32)

    def estimate(self, keypoints: np.ndarray, boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What the estimator might report for people [N, 4] whose labelled keypoints are [N, 17, 3]."""
        there = keypoints[..., 2] > 0
        drawn = self._pools[there.astype(int), np.arange(KEYPOINT_COUNT), rng.integers(2048, size=there.shape)]
        base = np.where(there[..., None], keypoints[..., :2], boxes[:, None, :2])
        drawn[..., :2] = base + drawn[..., :2] * (boxes[:, None, 2:] - boxes[:, None, :2])
        return drawn


def simulate(
    example: Example, detector: DetectorNoise | None, pose: PoseNoise | None, rng: np.random.Generator
) -> Observation:
    """Without `detector`, the labelled boxes are reported as they are. Without `pose`, no keypoint is."""
    if detector is None:
        boxes, classes, scores = example.boxes, example.classes, np.ones(len(example.boxes), np.float32)
    else:
        boxes, classes, scores = detector.detect(example, rng)
    keypoints = np.zeros((len(boxes), KEYPOINT_COUNT, 3), np.float32)
    people, real = classes == PERSON_CLASS, example.classes == PERSON_CLASS
    if pose is not None and people.any() and real.any():
        overlap = iou_matrix(boxes[people], example.boxes[real])
        labelled = example.keypoints[real][overlap.argmax(1)] * (overlap.max(1) > 0.2)[:, None, None]
        keypoints[people] = pose.estimate(labelled, boxes[people], rng)
    return Observation(boxes, classes, scores, keypoints)
