"""What the detector and the pose estimator report of a training photo, and how that matches its labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from prtt.core.boxes import iou_matrix
from prtt.model.crops import Crops
from prtt.model.detections import PERSON_CLASS
from prtt.model.encoder import Maps
from prtt.model.network import Features
from prtt.pretrained.siglip import GRID
from prtt.training.data.examples import Example, mirror_boxes, mirror_keypoints
from prtt.training.data.features import FeatureStore
from prtt.training.engine.job import with_progress

MATCH_OVERLAP = 0.5


@dataclass(slots=True)
class Observation:
    """N detections by falling score, real or simulated. One with pixels has `maps` or `crops`, as a batch of one."""

    boxes: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    keypoints: np.ndarray  # [N, 17, 3]: x, y, confidence; zero for objects
    features: np.ndarray | None = None  # DETR's decoder output, beside `maps`
    maps: Maps | None = None
    crops: Crops | None = None  # its `owners` are by detection, and 0 for objects

    @classmethod
    def of(cls, features: Features) -> "Observation":
        people, things, scene = features.people, features.things, features.scene
        assert people is not None and people.rows is not None and people.keypoints is not None
        assert things is not None and things.rows is not None
        is_person = (things.rows[0, :, None] == people.rows) & (people.scores > 0)
        person = is_person.int().argmax(1)
        keypoints = people.keypoints[0, person] * is_person.any(1)[:, None, None]
        crops = scene.crops if things.features is None else None
        unused = scene.extent.new_zeros(1, 0, 1, 1)  # only the pose estimator reads the two large maps
        found = cls(
            boxes=things.boxes[0].numpy(),
            classes=things.classes[0].numpy(),
            scores=things.scores[0].numpy(),
            keypoints=keypoints.numpy(),
            features=None if things.features is None else things.features[0].numpy(),
            maps=scene.maps and scene.maps._replace(fine=unused, middle=unused),
            crops=crops and Crops(crops.windows, crops.owners[:, person], crops.tokens),
        )
        return found.rows(np.flatnonzero(found.scores))

    def rows(self, index: np.ndarray) -> "Observation":
        features = None if self.features is None else self.features[index]
        boxes, classes, scores, keypoints = (x[index] for x in (self.boxes, self.classes, self.scores, self.keypoints))
        crops = self.crops and self.crops._replace(owners=self.crops.owners[:, index])
        return Observation(boxes, classes, scores, keypoints, features, self.maps, crops)

    def mirrored(self, width: float) -> "Observation":
        """The maps are flipped in place of a second pass through a backbone, which is close enough for augmentation."""
        maps, crops = self.maps and Maps(*(level.flip(-1) for level in self.maps)), self.crops
        if crops is not None:
            windows = crops.windows.new_tensor(mirror_boxes(crops.windows[0].numpy(), width))[None]
            crops = Crops(windows, crops.owners, crops.tokens.unflatten(2, (GRID, GRID)).flip(3).flatten(2, 3))
        boxes, keypoints = mirror_boxes(self.boxes, width), mirror_keypoints(self.keypoints, width)
        return replace(self, boxes=boxes, keypoints=keypoints, maps=maps, crops=crops)


Sample = tuple[Example, Observation]


def observe_all(store: FeatureStore, examples: Sequence[Example]) -> list[Sample]:
    return [(x, Observation.of(store.read(x.path))) for x in with_progress(examples, "Detecting") if x.path]


def match(example: Example, observation: Observation) -> tuple[np.ndarray, np.ndarray]:
    """For each detection, the labelled instance that it finds or -1, and whether its interactions are known.

    As in the benchmarks, an instance is found once, and a detected person belongs to whoever they overlap most.
    """
    found, known = np.full(len(observation.boxes), -1), np.ones(len(observation.boxes), bool)
    if not (len(example.boxes) and len(observation.boxes)):
        return found, known
    overlap = iou_matrix(example.boxes, observation.boxes)
    same = example.classes[:, None] == observation.classes
    alike = (example.classes == PERSON_CLASS)[:, None] == (observation.classes == PERSON_CLASS)
    nearest = (overlap * alike + 0.1 * same * (overlap > 0)).argmax(0)
    columns = np.arange(len(nearest))
    fit = overlap[nearest, columns] * alike[nearest, columns]
    known = example.known[nearest] | (fit == 0)
    claimed = set()
    for column in np.argsort(-(observation.scores + same[nearest, columns]), kind="stable"):
        if fit[column] >= MATCH_OVERLAP and nearest[column] not in claimed:
            claimed.add(nearest[column])
            found[column] = nearest[column]
    return found, known
