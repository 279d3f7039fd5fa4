"""Model-labelled interactions, for photos whose boxes and keypoints are labelled but whose verbs are not.

Given true boxes the network is far more accurate than given detections, so it can teach itself what real
detections, real pose estimates and pixels look like.
"""

from dataclasses import replace

import numpy as np

from prtt.core.boxes import area
from prtt.model.detections import PERSON_CLASS
from prtt.model.network import Prtt
from prtt.training.data.examples import NO_OBJECT, Example
from prtt.training.data.simulation import PoseNoise, simulate
from prtt.training.validation import judge

_MIN_KEYPOINTS, _MIN_SHARE, _MIN_SCORE = 5, 0.02, 0.05


def model_labelled(network: Prtt, example: Example, pose: PoseNoise, rng: np.random.Generator) -> Example:
    """People who are small or mostly hidden stay unlabelled, as they do in V-COCO."""
    people = np.flatnonzero(example.classes == PERSON_CLASS)
    known = (example.keypoints[..., 2].sum(1) >= _MIN_KEYPOINTS) & (
        area(example.boxes) > _MIN_SHARE * example.size.prod()
    )
    judged = judge(network, (example, simulate(example, None, pose, rng)))
    assert judged.verdict.parts is not None
    scores, valid = judged.scores[0].cpu().numpy(), judged.pairs.valid[0].cpu().numpy()
    person, column = np.divmod(judged.chosen[0].cpu().numpy(), 1 + len(example.boxes))
    rows = np.flatnonzero(valid)
    rows = rows[known[people[person[rows]]] & (scores[rows].max(1) > _MIN_SCORE)]
    pairs = np.column_stack([people[person[rows]], np.where(column[rows] == 0, NO_OBJECT, column[rows] - 1)])
    states = judged.verdict.parts.state_logits[0].sigmoid().cpu().numpy()[rows]
    states[(pairs[:, 1] == NO_OBJECT) | (scores[rows].max(1) < 0.5)] = np.nan
    return replace(
        example, known=known | (example.classes != PERSON_CLASS), pairs=pairs, verbs=scores[rows], states=states
    )
