"""What pose and part states are worth: python benchmarks/accuracy_parts.py DATA [--model DIR] [--features DIR]"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from prtt.core.body import GROUP_STATES, PARTS
from prtt.core.classes import OBJECTS
from prtt.evaluation import compare, evaluate
from prtt.evaluation.outcomes import average_precision
from prtt.model.detections import PERSON_CLASS
from prtt.model.folder import SHIPPED, Model
from prtt.model.network import Prtt
from prtt.nn.boxes import sides
from prtt.runtime.backbones import Backbones
from prtt.scoring.verb_table import VerbTable, vocabulary_of
from prtt.training.data.datasets import photo_path, read_labels, read_photos
from prtt.training.data.examples import Example, to_examples
from prtt.training.data.feature_cache import FeatureCache
from prtt.training.data.observations import Sample, observe_all
from prtt.training.data.simulation import simulate
from prtt.training.engine.job import Job
from prtt.training.paper.pose import estimate, gather_people
from prtt.training.pose_loss import pck
from prtt.training.pretrain.recipe import DataFiles, split_held_out
from prtt.training.validation import Judged, judge, to_results

WRISTS = (9, 10)


def with_other_poses(samples: list[Sample], rng: np.random.Generator) -> list[Sample]:
    """Each person gets the keypoints of another, stretched to their own box."""
    people = [(n, row) for n, (_, seen) in enumerate(samples) for row in np.flatnonzero(seen.classes == PERSON_CLASS)]
    changed = [(example, replace(seen, keypoints=seen.keypoints.copy())) for example, seen in samples]
    for (photo, row), (donor, donor_row) in zip(people, rng.permutation(people), strict=True):
        target, source = changed[photo][1], samples[donor][1]
        box, its_box, pose = target.boxes[row], source.boxes[donor_row], source.keypoints[donor_row].copy()
        pose[:, :2] = box[:2] + (pose[:, :2] - its_box[:2]) * (box[2:] - box[:2]) / (its_box[2:] - its_box[:2] + 1e-3)
        target.keypoints[row] = pose
    return changed


def with_other_states(network: Prtt, samples: list[Sample], judged: list[Judged]) -> list[Judged]:
    """Each pair's part features are those of a pair drawn from all photos."""
    pool = torch.cat([one.verdict.parts.support[0] for one in judged])

    def swap(_module, _inputs, parts):
        return parts._replace(support=pool[torch.randint(len(pool), parts.support.shape[:2])])

    with network.part_states.register_forward_hook(swap):
        return [judge(network, sample) for sample in samples]


def state_map(scores: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> float:
    """The mean AP over HAKE's states that occur, `no_interaction` aside. Left and right are pooled."""
    aps = []
    for group, states in GROUP_STATES.items():
        members = [number for number, part in enumerate(PARTS) if part.group == group]
        for state in range(len(states) - 1):
            hits, ranked = truth[:, members, state].ravel() > 0.5, scores[:, members, state].ravel()
            if hits.any():
                hits = hits[np.lexsort((rng.random(len(hits)), -ranked))]
                aps.append(average_precision(hits, np.ones((1, len(hits))), np.array([hits.sum()]), None)[0])
    return 100 * float(np.mean(aps))


def part_states(network: Prtt, hake: list[Example], rng: np.random.Generator) -> None:
    """On labelled boxes, with neither pixels nor keypoints, which HAKE's label files lack."""
    training, held_out = split_held_out(hake)
    network.pair_stage.config = network.config.detections.model_copy(
        update={"max_pairs": 10_000, "min_interaction_score": 0}
    )
    rows = []
    for example in (example for example in held_out if len(example.pairs)):
        one = judge(network, (example, simulate(example, None, None, rng)))
        labelled = ~one.states[..., 0, 0].isnan()
        rows.append([x[labelled] for x in (one.verdict.parts.state_logits, one.states, one.pairs.object_classes)])
    logits, truth, classes = (torch.cat(column).numpy() for column in zip(*rows, strict=True))
    states = np.concatenate([example.states for example in training])
    kinds = np.concatenate([example.classes[example.pairs[:, 1]] for example in training])
    usual = np.stack([np.nanmean(states[kinds == kind], 0, np.float32) for kind in range(len(OBJECTS))])
    print(f"Part-state mAP on {len(truth)} held-out pairs: {state_map(logits, truth, rng):.1f}")
    print(f"  frequency alone: {state_map(np.zeros_like(logits), truth, rng):.1f}")
    print(f"  frequency by object class: {state_map(usual[classes], truth, rng):.1f}")


def measure(model: Model, job: Job, features: Path) -> None:
    network, config, rng = model.network, model.network.config, np.random.default_rng(0)
    torch.manual_seed(0)
    val = read_photos(job, job.data / "vcoco/val.json", validation=True)
    cache = FeatureCache(features, Backbones(config.frozen, model.ranges, torch.device("cpu")))
    people = gather_people([(photo, photo_path(val, photo)) for photo in val.photos], cache, min_side=64)
    estimated = estimate(network.pose, people)
    given = estimated, people.keypoints, sides(people.boxes)
    print(f"PCK {pck(*given):.1f} (wrists {pck(*given, WRISTS):.1f}), {len(estimated)} people")

    samples = observe_all(network, cache, to_examples(val, config.verbs, config.objects), job)
    judged, table = [judge(network, sample) for sample in samples], VerbTable(config, vocabulary_of(config, "vcoco"))
    plain = evaluate(val, to_results(judged, table, config), "sample")
    print(f"Sample mAP without SigLIP: {plain.headline:.1f}")
    for name, changed in (
        ("keypoints", [judge(network, sample) for sample in with_other_poses(samples, rng)]),
        ("part states", with_other_states(network, samples, judged)),
    ):
        scored = evaluate(val, to_results(changed, table, config), "sample")
        change = "{:+.1f} ({:+.1f} to {:+.1f})".format(*next(iter(compare(scored, plain).values())))
        print(f"  {name} shuffled: {scored.headline:.1f}, {change}")
    part_states(network, to_examples(read_labels(job, job.data / DataFiles().hake), config.verbs, config.objects), rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the default recipe, with vcoco/val.json")
    parser.add_argument("--model", type=Path, default=SHIPPED)
    parser.add_argument("--features", type=Path, help="where to keep DETR's features between runs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(Model.load(args.model), Job(args.data, Path(scratch)), args.features or Path(scratch))


if __name__ == "__main__":
    main()
