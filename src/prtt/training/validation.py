"""Predictions from cached sightings, for choosing an epoch and thresholds without running DETR again."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from accelerate.utils import send_to_device

from prtt.core.interactions import Result
from prtt.evaluation import Outcomes
from prtt.inference.findings import gather_findings, to_interactions
from prtt.inference.pair_nms import pair_nms
from prtt.inference.verb_table import VerbTable
from prtt.model.network import Prtt, Verdict
from prtt.model.pairs import Pairs
from prtt.model.regions import take
from prtt.training.batches import Batch, collate
from prtt.training.examples import Example
from prtt.training.sightings import Sighting

Sample = tuple[Example, Sighting]


@torch.no_grad()
def judge(network: Prtt, samples: Sequence[Sample]) -> Iterator[tuple[Batch, Pairs, Verdict]]:
    """Photo by photo, since their maps differ in shape."""
    for sample in samples:
        batch = send_to_device(collate([sample]), network.verb_head.weight.device)
        pairs = network.pair_stage.likeliest(network.pair_stage(batch.scene, batch.people, batch.things)[0]).trimmed()
        yield batch, pairs, network.classify(batch.scene, pairs, take(batch.keypoints, pairs.person_index))


@torch.no_grad()
def predict(network: Prtt, table: VerbTable, samples: Sequence[Sample]) -> list[Result]:
    results, table = [], table.to(network.verb_head.weight.device)
    for (example, _), (_, pairs, verdict) in zip(samples, judge(network.eval(), samples), strict=True):
        scores = table(network.log_scores(pairs, verdict.verb_logits[-1]).exp(), pairs.object_classes)
        scores = pair_nms(scores, pairs, len(network.config.objects), network.config.scoring)
        found = to_interactions(gather_findings(scores, pairs, verdict), 0, table.verbs, table.objects, 100)
        results.append(Result(example.name, int(example.size[0]), int(example.size[1]), found))
    return results


def best_threshold(scores: np.ndarray, hits: np.ndarray, positives: int) -> float:
    """The middle of the thresholds whose F1 is within 2% of the best: on few photos, the best itself is luck."""
    candidates = np.arange(0.05, 0.91, 0.01)
    kept = scores >= candidates[:, None]
    f1 = 2 * (kept & hits).sum(1) / (kept.sum(1) + positives)
    return round(float(np.median(candidates[f1 >= 0.98 * f1.max()])), 2)


def choose_thresholds(outcomes: Outcomes, min_labels: int = 20) -> tuple[float, dict[str, float]]:
    """One threshold for all classes, and one for each class that has enough labels to choose its own."""
    positives = outcomes.positives
    own = {name: best_threshold(*outcomes.of(name), count) for name, count in positives.items() if count >= min_labels}
    return best_threshold(outcomes.score, outcomes.hit, sum(positives.values())), own
