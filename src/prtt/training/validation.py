"""Predictions from cached observations, for choosing an epoch and thresholds without running DETR again."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from prtt.core.interactions import Result
from prtt.evaluation import Outcomes
from prtt.inference.outputs import gather_findings, to_interactions
from prtt.model.config import ModelConfig
from prtt.model.network import Prtt, VerbOutputs
from prtt.model.pairs import Pairs
from prtt.nn.boxes import take
from prtt.runtime.devices import to_device
from prtt.scoring.pair_nms import pair_nms
from prtt.scoring.verb_table import VerbTable
from prtt.training.data.batches import UNKNOWN, collate
from prtt.training.data.examples import Example
from prtt.training.data.observations import Sample


class Judged(NamedTuple):
    """The network's answer for one sample, as a batch of one."""

    example: Example
    pairs: Pairs
    verdict: VerbOutputs
    scores: Tensor  # [1, Q, the network's verbs]
    targets: Tensor  # the same shape; NaN where the labels do not say
    states: Tensor  # [1, Q, 10, 31]: the labelled part states, or NaN
    chosen: Tensor  # [1, Q]: each pair's place among all P x (1 + N)


@torch.no_grad()
def judge(network: Prtt, sample: Sample) -> Judged:
    batch = to_device(collate([sample]), network.verb_head.weight.device)
    stage = network.eval().pair_stage
    pairs, chosen = stage.likeliest(stage(batch.scene, batch.people, batch.things)[0])
    pairs = pairs.trimmed()
    chosen = chosen[:, : pairs.valid.shape[1]]
    verdict = network.classify(batch.scene, pairs, take(batch.keypoints, pairs.person_index))
    rows = take(batch.rows, chosen) * pairs.valid
    targets = batch.verbs[rows].masked_fill((rows == UNKNOWN)[..., None], torch.nan)
    scores = network.log_scores(pairs, verdict.verb_logits[-1]).exp()
    return Judged(sample[0], pairs, verdict, scores, targets, batch.states[rows], chosen)


def to_results(judged: Sequence[Judged], table: VerbTable, config: ModelConfig) -> list[Result]:
    results = []
    for example, pairs, verdict, scores, *_ in judged:
        scores = table.to(scores.device)(scores, pairs.object_classes)
        scores = pair_nms(scores, pairs, len(config.objects), config.scoring, table.vocabulary.benchmark)
        found = to_interactions(gather_findings(scores, pairs, verdict), 0, table.verbs, table.objects, 100)
        results.append(Result(example.name, int(example.size[0]), int(example.size[1]), found))
    return results


def best_threshold(scores: np.ndarray, hits: np.ndarray, positives: int) -> float:
    """The middle of the thresholds whose F1 is within 2% of the best, to 0.05: on few photos, more is luck."""
    candidates = np.arange(0.05, 0.91, 0.01)
    kept = scores >= candidates[:, None]
    f1 = 2 * (kept & hits).sum(1) / (kept.sum(1) + positives)
    return round(20 * float(np.median(candidates[f1 >= 0.98 * f1.max()]))) / 20


def choose_thresholds(outcomes: Outcomes, min_labels: int = 20) -> tuple[float, dict[str, float]]:
    """One threshold for all classes, and one for each class that has enough labels to choose its own."""
    positives = outcomes.positives
    own = {name: best_threshold(*outcomes.of(name), count) for name, count in positives.items() if count >= min_labels}
    return best_threshold(outcomes.score, outcomes.hit, sum(positives.values())), own
