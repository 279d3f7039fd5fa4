"""Why each false detection is false."""

import numpy as np

from prtt.evaluation.arrays import NONE
from prtt.evaluation.generic import comparable
from prtt.evaluation.matching import best_per_group, key, matches
from prtt.evaluation.scores import Evaluation

KINDS = {
    "duplicate": "A better detection already took the label.",
    "wrong person": "The person box fits nobody.",
    "wrong verb": "The person and object are a labelled pair, but with another verb.",
    "wrong object": "The person fits, but the object's box or name fits nothing in the labels.",
    "wrong pairing": "The person and the object are both labelled, but not as a pair.",
}
"""Each kind of error and its meaning. A detection gets the first that applies."""


def diagnose(evaluation: Evaluation) -> dict[str, np.ndarray]:
    """For each kind, its rows of `evaluation.outcomes`, the most confident first.

    Only the N best detections of a class with N labels are judged: the long tail below them hardly moves AP, and
    would drown the errors that do.
    """
    scene, outcomes = evaluation.scene, evaluation.outcomes
    positives = np.array(list(outcomes.positives.values()))[outcomes.class_index]
    rows = np.flatnonzero(best_per_group(outcomes.class_index, outcomes.score, positives) & ~outcomes.hit)
    rows = rows[np.argsort(-outcomes.score[rows], kind="stable")]
    found, labels, instances = outcomes.detections[rows], scene.labels, scene.instances
    if evaluation.protocol == "photo":  # boxes play no part
        return {name: rows if name == "wrong verb" else rows[:0] for name in KINDS}
    people = instances[scene.people]

    def names(objects: np.ndarray) -> np.ndarray:
        return objects if evaluation.scoring.checks_object else np.minimum(objects, 0)

    person_box, object_box = found.boxes[:, :1], found.boxes[:, 1:]
    no_person = matches(found.photo, person_box, people.photo, people.box[:, None]) == NONE
    keys = key(found.photo, names(found.object))
    paired = matches(keys, comparable(found), key(labels.photo, names(labels.object)), comparable(labels)) != NONE
    no_object = matches(keys, object_box, key(instances.photo, names(instances.object)), instances.box[:, None]) == NONE
    acts = (
        matches(key(found.photo, found.verb), person_box, key(labels.photo, labels.verb), labels.boxes[:, :1]) != NONE
    )
    # Without an object there is no pair to look for: either the person does not do this, or the object was left out.
    wrong_verb = np.where(found.object == NONE, ~acts, paired)
    kind = np.select([outcomes.duplicate[rows], no_person, wrong_verb, no_object], range(4), 4)
    return {name: rows[kind == number] for number, name in enumerate(KINDS)}
