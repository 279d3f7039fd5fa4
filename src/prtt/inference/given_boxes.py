"""Another detector's boxes, as the network takes them and as a result gives them back."""

import numpy as np
import torch

from prtt.core.boxes import area
from prtt.core.detections import Detections
from prtt.core.interactions import Instance
from prtt.model import detections as tensors
from prtt.scoring.phrase_table import PhraseTable

_ODDS = 6.0
"""DETR gives most real objects more than 0.9, where others give 0.3 to 0.9. Their odds are raised this much."""
_LEAST = 0.01


def as_tensors(found: Detections, table: PhraseTable, device: torch.device) -> tensors.Detections:
    """Row for row, and one row of padding, since there may be no other.

    Only the scores' proportions count: the photo's best box is taken as sure.
    """
    scores = found.scores.clip(_LEAST, None)
    scores = scores / scores.max(initial=_LEAST) if scores.max(initial=0) < 0.9 else scores
    scores = _ODDS * scores / (_ODDS * scores + 1 - scores) * (area(found.boxes) > 0)
    boxes, raised, keypoints = (
        torch.tensor(np.concatenate([x, np.zeros((1, *x.shape[1:]))]), dtype=torch.float32, device=device)[None]
        for x in (found.boxes, scores, found.keypoints)
    )
    classes = torch.tensor([[*map(table.number_of, found.names), 0]], device=device)
    return tensors.Detections(boxes, classes, raised, keypoints=keypoints)


def as_instances(found: Detections) -> list[Instance]:
    rows = zip(found.names, found.boxes.tolist(), found.scores.tolist(), found.ids, strict=True)
    return [Instance(name, tuple(box), score, track) for name, box, score, track in rows]
