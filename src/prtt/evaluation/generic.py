"""The protocol for a user's own labels: AP per verb, where a hit needs both boxes and the object's name."""

import numpy as np

from prtt.evaluation.arrays import NONE, Pairs, Scene
from prtt.evaluation.matching import key, matches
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


def comparable(pairs: Pairs) -> np.ndarray:
    """The boxes of pairs, with the person's standing in where there is no object."""
    return np.where(pairs.object[:, None, None] == NONE, pairs.boxes[:, :1], pairs.boxes)
