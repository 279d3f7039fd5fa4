"""What pose and part states are worth: python benchmarks/accuracy_parts.py DATA [--model DIR] [--features DIR]"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch

from prtt.core.body import GROUP_STATES, PARTS
from prtt.core.classes import OBJECTS
from prtt.evaluation import compare, evaluate
from prtt.evaluation.outcomes import average_precision
from prtt.inference.options import Requests
from prtt.model.classes import Classes
from prtt.model.folder import SHIPPED, Model
from prtt.model.network import Features, Prtt
from prtt.nn.boxes import sides, take
from prtt.runtime.backbones import Backbones
from prtt.training.data.batches import collate
from prtt.training.data.datasets import photo_path, read_labels, read_photos
from prtt.training.data.examples import Example, to_examples
from prtt.training.data.features import FeatureStore
from prtt.training.data.simulation import simulate
from prtt.training.engine.job import Job
from prtt.training.pose_loss import pck
from prtt.training.pretrain.pose import crop_people, estimate
from prtt.training.pretrain.recipe import DataFiles, split_held_out
from prtt.training.validation import predictions

WRISTS = (9, 10)


def with_other_poses(photos: list[tuple[str, Features]], rng: np.random.Generator) -> list[tuple[str, Features]]:
    """Each person gets the keypoints of another, stretched to their own box."""
    boxes, poses = (torch.cat([getattr(x.people, name)[0] for _, x in photos]) for name in ("boxes", "keypoints"))
    donors = rng.permutation(len(boxes))
    shares = (poses[donors, :, :2] - boxes[donors, None, :2]) / sides(boxes[donors, None])
    moved = torch.cat([boxes[:, None, :2] + shares * sides(boxes[:, None]), poses[donors, :, 2:]], -1)
    each = moved.split([x.people.scores.shape[1] for _, x in photos])
    return [
        (name, x._replace(people=x.people._replace(keypoints=its[None])))
        for (name, x), its in zip(photos, each, strict=True)
    ]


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


def part_states(network: Prtt, classes_by_name: Classes, hake: list[Example], rng: np.random.Generator) -> None:
    """On labelled boxes, with neither pixels nor keypoints, which HAKE's label files lack."""
    training, held_out = split_held_out(hake)
    rows = []
    for example in (example for example in held_out if len(example.pairs)):
        batch = collate([(example, simulate(example, None, None, rng))])
        scene = batch.scene._replace(classes=classes_by_name)
        labelled = (~batch.states[batch.rows[0], 0, 0].isnan()).nonzero().T
        if labelled.numel():
            pairs = network.pair_stage(scene, batch.people, batch.things)[0].take(labelled)
            parts = network.classify(scene, pairs, take(batch.people.keypoints, pairs.person_index)).parts
            rows.append([parts.state_logits[0], batch.states[batch.rows[0, labelled[0]]], pairs.object_classes[0]])
    logits, truth, classes = (torch.cat(column).numpy() for column in zip(*rows, strict=True))
    states = np.concatenate([example.states for example in training])
    kinds = np.concatenate([example.classes[example.pairs[:, 1]] for example in training])
    usual = np.stack([np.nanmean(states[kinds == kind], 0, np.float32) for kind in range(len(OBJECTS))])
    print(f"Part-state mAP on {len(truth)} held-out pairs: {state_map(logits, truth, rng):.1f}")
    print(f"  frequency alone: {state_map(np.zeros_like(logits), truth, rng):.1f}")
    print(f"  frequency by object class: {state_map(usual[classes], truth, rng):.1f}")


@torch.no_grad()
def measure(model: Model, job: Job, features: Path) -> None:
    network, config, rng = model.network, model.network.config, np.random.default_rng(0)
    torch.manual_seed(0)
    val = read_photos(job, job.data / "vcoco/val.json", validation=True)
    backbones = Backbones(config.frozen, model.ranges, torch.device("cpu"))
    people = crop_people(to_examples(val, config.verbs, OBJECTS), backbones, features / "people", views=1, min_side=64)
    estimated = estimate(network.pose, people)
    given = estimated, people.keypoints, sides(people.boxes)
    print(f"PCK {pck(*given):.1f} (wrists {pck(*given, WRISTS):.1f}), {len(estimated)} people")

    store, pipeline = (
        FeatureStore(features, network, backbones),
        Requests(model, backbones).make(vocabulary="vcoco").pipeline,
    )
    photos, pool = [(photo.file_name, store.read(photo_path(val, photo))) for photo in val.photos], []
    with network.part_states.register_forward_hook(lambda _, __, parts: pool.extend(parts.support.flatten(0, 1))):
        plain = evaluate(val, predictions(pipeline, photos), "sample")
    print(f"Sample mAP on stored features: {plain.headline:.1f}")
    others = torch.stack(pool)

    def swap(_module, _inputs, parts):
        """Each pair's part features are those of a pair drawn from all photos."""
        return parts._replace(support=others[torch.randint(len(others), parts.support.shape[:2])])

    shuffled = {"keypoints": predictions(pipeline, with_other_poses(photos, rng))}
    with network.part_states.register_forward_hook(swap):
        shuffled["part states"] = predictions(pipeline, photos)
    for name, results in shuffled.items():
        scored = evaluate(val, results, "sample")
        change = "{:+.1f} ({:+.1f} to {:+.1f})".format(*next(iter(compare(scored, plain).values())))
        print(f"  {name} shuffled: {scored.headline:.1f}, {change}")
    part_states(
        network,
        pipeline.table.classes,
        to_examples(read_labels(job, job.data / DataFiles().hake), config.verbs, config.objects),
        rng,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the default recipe, with vcoco/val.json")
    parser.add_argument("--model", type=Path, default=SHIPPED)
    parser.add_argument("--features", type=Path, help="where to keep the frozen features between runs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(Model.load(args.model), Job(args.data, Path(scratch)), args.features or Path(scratch))


if __name__ == "__main__":
    main()
