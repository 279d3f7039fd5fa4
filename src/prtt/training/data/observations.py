"""What the frozen detector and the pose estimator report of a training photo."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from prtt.core.body import KEYPOINT_COUNT
from prtt.core.boxes import iou_matrix
from prtt.model.detections import PERSON_CLASS
from prtt.model.encoder import Maps
from prtt.model.network import Prtt
from prtt.runtime.devices import to_device
from prtt.training.data.examples import NO_OBJECT, Example, mirror_boxes, mirror_keypoints
from prtt.training.data.feature_cache import FeatureCache
from prtt.training.engine.job import Job, with_progress

MATCH_OVERLAP = 0.5


@dataclass(slots=True)
class Observation:
    """N detections by falling score, real or simulated."""

    boxes: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    keypoints: np.ndarray  # [N, 17, 3]: x, y, confidence; zero for objects
    features: np.ndarray | None = None  # DETR's decoder output, in a observation with pixels
    maps: Maps | None = None  # only the two at stride 32 are kept

    def rows(self, index: np.ndarray) -> "Observation":
        features = None if self.features is None else self.features[index]
        boxes, classes, scores, keypoints = (x[index] for x in (self.boxes, self.classes, self.scores, self.keypoints))
        return Observation(boxes, classes, scores, keypoints, features, self.maps)

    def mirrored(self, width: float) -> "Observation":
        """The maps are flipped in place of a second pass through DETR, which is close enough for augmentation."""
        maps = None if self.maps is None else Maps(*(level.flip(-1) for level in self.maps))
        boxes, keypoints = mirror_boxes(self.boxes, width), mirror_keypoints(self.keypoints, width)
        return replace(self, boxes=boxes, keypoints=keypoints, maps=maps)


Sample = tuple[Example, Observation]


def observe_all(network: Prtt, cache: FeatureCache, examples: Sequence[Example], job: Job) -> list[Sample]:
    """Each photo's observation is kept in the job's folder, at 0.6 MB, so that a stopped run loses none."""
    samples = []
    for example in with_progress(examples, "Detecting"):
        stored = job.kept(f"observations/{example.key}", partial(_observe, network, cache, example))
        unused = torch.zeros(1, 0, 1, 1)
        maps = Maps(unused, unused, stored["projected"], stored["memory"])
        arrays = (stored[name].numpy() for name in ("boxes", "classes", "scores", "keypoints", "features"))
        samples.append((example, replace(Observation(*arrays), maps=maps)))  # type: ignore[arg-type]
    return samples


@torch.no_grad()
def _observe(network: Prtt, cache: FeatureCache, example: Example) -> dict[str, Tensor]:
    assert example.path is not None
    given = (*cache.read(example.path), torch.from_numpy(example.size)[None])
    maps, queries, extent = to_device(given, network.verb_head.weight.device)
    found = network.eval().detect(queries, extent)[1]
    found = found.take((found.scores[0] > 0).nonzero().T)
    keypoints = extent.new_zeros(found.scores.shape[1], KEYPOINT_COUNT, 3)
    people = found.classes[0] == PERSON_CLASS
    if people.any():
        keypoints[people] = network.pose(maps, found.boxes[:, people], extent)[0]
    stored = {name: field[0] for name, field in found._asdict().items()}
    return stored | {"keypoints": keypoints, "projected": maps.projected.half(), "memory": maps.memory.half()}


def share_found(samples: Sequence[Sample]) -> float:
    """Of the labelled pairs, those whose person and object are both detected. No verb can be right for the others."""
    found = [np.isin(x.pairs, [NO_OBJECT, *match(x, observation)[0]]).all(1) for x, observation in samples]
    return float(np.concatenate(found).mean())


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
