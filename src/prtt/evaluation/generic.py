"""The protocols for a user's own labels: AP per verb, of pairs where there are boxes, and else of photos."""

import numpy as np

from prtt.evaluation.arrays import NONE, Pairs, Scene
from prtt.evaluation.matching import best_per_group, key, matches
from prtt.evaluation.outcomes import Mean, Outcomes, Scoring


def score_generic(scene: Scene) -> Scoring:
    found, labels, people = scene.detections, scene.labels, scene.instances[scene.people]
    keys = key(found.photo, found.verb, found.object)
    target = matches(keys, comparable(found), key(labels.photo, labels.verb, labels.object), comparable(labels))
    person = matches(found.photo, found.boxes[:, :1], people.photo, people.box[:, None])
    unknown = (target == NONE) & (person != NONE) & ~people.labelled[person]
    verbs = scene.dataset.verbs
    found_class = np.where(unknown | (found.verb >= len(verbs)), NONE, found.verb)
    outcomes = Outcomes.rank(verbs, found, found_class, target, (labels.photo, labels.verb))
    return Scoring({"verbs": outcomes}, {"map": Mean("verbs", np.isin(np.arange(len(verbs)), labels.verb))})


def score_photos(scene: Scene) -> Scoring:
    """Each photo is ranked by its best score for the verb, whoever does it and with whatever."""
    verbs, found = scene.dataset.verbs, scene.detections
    shown = np.array([[verb in its for verb in verbs] for its in (photo.verbs for photo in scene.dataset.photos)])
    found = found[found.verb < len(verbs)]
    found = found[best_per_group(found.photo * len(verbs) + found.verb, found.score, 1)]
    target = np.where(shown[found.photo, found.verb], np.arange(len(found)), NONE)
    photos, classes = np.nonzero(shown)
    outcomes = Outcomes.rank(verbs, found, found.verb, target, (photos, classes))
    return Scoring({"verbs": outcomes}, {"map": Mean("verbs", shown.sum(0) > 0)})


def comparable(pairs: Pairs) -> np.ndarray:
    """The boxes of pairs, with the person's standing in where there is no object."""
    return np.where(pairs.object[:, None, None] == NONE, pairs.boxes[:, :1], pairs.boxes)
