"""Model-labelled interactions, for photos whose boxes and keypoints are labelled but whose verbs are not.

Given true boxes the network is far more accurate than given detections, so it can teach itself what real
detections, real pose estimates and pixels look like.
"""

from dataclasses import replace

import numpy as np
import torch

from prtt.core.boxes import area
from prtt.model.classes import Classes
from prtt.model.detections import PERSON_CLASS
from prtt.model.network import Features, Prtt
from prtt.runtime.devices import to_device
from prtt.training.data.batches import collate
from prtt.training.data.examples import NO_OBJECT, Example
from prtt.training.data.simulation import PoseNoise, simulate

_MIN_KEYPOINTS, _MIN_SHARE, _MIN_SCORE = 5, 0.02, 0.05


@torch.no_grad()
def model_labelled(
    network: Prtt, classes: Classes, example: Example, pose: PoseNoise, rng: np.random.Generator
) -> Example:
    """People who are small or mostly hidden stay unlabelled, as they do in V-COCO."""
    people = np.flatnonzero(example.classes == PERSON_CLASS)
    known = (example.keypoints[..., 2].sum(1) >= _MIN_KEYPOINTS) & (
        area(example.boxes) > _MIN_SHARE * example.size.prod()
    )
    batch = collate([(example, simulate(example, None, pose, rng))])
    features = Features(batch.scene._replace(classes=classes), None, batch.people, batch.things)
    found = to_device(network.eval()(to_device(features, network.verb_head.weight.device)), torch.device("cpu"))
    scores, valid, person, thing = (x[0].numpy() for x in (found.scores, found.pairs.valid, *found.pairs[-2:]))
    rows = np.flatnonzero(valid)
    rows = rows[known[people[person[rows]]] & (scores[rows].max(1) > _MIN_SCORE)]
    pairs = np.column_stack([people[person[rows]], thing[rows]])
    states = found.parts.state_logits[0].sigmoid().numpy()[rows]
    states[(pairs[:, 1] == NO_OBJECT) | (scores[rows].max(1) < 0.5)] = np.nan
    return replace(
        example, known=known | (example.classes != PERSON_CLASS), pairs=pairs, verbs=scores[rows], states=states
    )
