"""The model card's figures that go through `Detector`: python benchmarks/accuracy.py DATA [--model DIR] [--fast]"""

import argparse
import csv
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from prtt import Detections, Detector
from prtt.core.annotations import Photo
from prtt.core.wording import words
from prtt.evaluation import evaluate, intervals
from prtt.evaluation.outcomes import average_precision
from prtt.formats.datasets import read_dataset
from prtt.media.images import read_image

Action = tuple[str, str]
CONTRASTS = ((("ride", "horse"), ("feed", "horse")), (("ride", "bicycle"), ("repair", "bicycle")))


def labelled_boxes(photo: Photo) -> Detections:
    kept = [one for one in photo.instances if not one.crowd]
    return Detections([one.box for one in kept], [one.category for one in kept])


def sample(detector: Detector, labels: Path) -> None:
    dataset = read_dataset(labels)
    paths = [dataset.path_of(photo) for photo in dataset.photos]
    predict = partial(detector.predict_many, paths, vocabulary="vcoco", threshold=0)
    results = list(predict())
    returned = ([[getattr(one, name) for one in x.instances] for name in ("box", "name", "score")] for x in results)
    for name, boxes in (
        ("the labelled boxes", map(labelled_boxes, dataset.photos)),
        ("its own boxes given back", returned),
    ):
        print(f"Sample mAP with {name}: {evaluate(dataset, predict(detections=boxes), 'sample').headline:.1f}")
    scored = evaluate(dataset, results, "sample")
    print("Sample mAP {:.1f} ({:.1f} to {:.1f})".format(*next(iter(intervals(scored).values()))))
    print("  " + ", ".join(f"{name} {ap:.0f}" for name, ap in sorted(scored.per_class.items(), key=lambda x: x[1])))
    hits = scored.outcomes.hit[scored.outcomes.score >= detector.threshold]
    recall = hits.sum() / sum(scored.outcomes.positives.values())
    print(f"At the threshold {detector.threshold}: precision {hits.mean():.3f}, recall {recall:.3f}")
    for low in np.arange(0, 1, 0.2):
        band = scored.outcomes.hit[(scored.outcomes.score >= low) & (scored.outcomes.score < low + 0.2)]
        print(f"  scores from {low:.1f} to {low + 0.2:.1f}: precision {band.mean():.2f} of {len(band)}")


def read_actions(labels: Path) -> dict[Action, list[Path]]:
    photos = defaultdict(list)
    with labels.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            photos[row["verb"], row["object"]].append(labels.parent / "images" / row["image"])
    return photos


def action_map(detector: Detector, photos: dict[Action, list[Path]], typed: bool) -> float:
    """For each action, all photos are ranked by their best score for its verb and object."""
    ids = {verb: words(verb, name) if typed else verb for verb, name in photos}
    options = {"verbs": list(ids.values())} if typed else {"vocabulary": "hico"}
    rankings = defaultdict(list)
    for truth, paths in photos.items():
        for path in paths:
            found = detector.predict(path, threshold=0, **options).interactions
            for verb, name in photos:
                if scores := [one.score for one in found if (one.verb, one.object) == (ids[verb], name)]:
                    rankings[verb, name].append((-max(scores), truth == (verb, name)))
    aps = []
    for action, paths in photos.items():
        hits = np.array([hit for _, hit in sorted(rankings[action])], bool)
        aps.append(average_precision(hits, np.ones((1, len(hits))), np.array([len(paths)]), None)[0])
    return 100 * float(np.mean(aps))


def joined(paths: list[Path]) -> tuple[Image.Image, int]:
    """Two photos at one height, and where they meet."""
    left, right = (image.resize((round(image.width * 400 / image.height), 400)) for image in map(read_image, paths))
    both = Image.new("RGB", (left.width + right.width, 400))
    both.paste(left)
    both.paste(right, (left.width, 0))
    return both, left.width


def side_by_side(detector: Detector, photos: dict[Action, list[Path]], typed: bool) -> float:
    """The share of halves in which the photo's own verb outscores the other photo's."""
    right = []
    for contrast in CONTRASTS:
        options = {"verbs": [verb for verb, _ in contrast]} if typed else {"vocabulary": "hico"}
        for number in range(len(photos[contrast[0]])):
            actions = contrast[:: 1 if number % 2 else -1]
            image, seam = joined([photos[action][number] for action in actions])
            best = defaultdict(float)
            for one in detector.predict(image, threshold=0, **options).interactions:
                key = one.person_box[0] + one.person_box[2] > 2 * seam, (one.verb, one.object)
                best[key] = max(best[key], one.score)
            right += [best[side, actions[side]] > best[side, actions[not side]] for side in (False, True)]
    return 100 * float(np.mean(right))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with vcoco/val.json and actions/labels.csv")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--fast", action="store_true")
    args = parser.parse_args()
    detector = Detector.from_pretrained(args.model, fast=args.fast)
    sample(detector, args.data / "vcoco/val.json")
    photos = read_actions(args.data / "actions/labels.csv")
    for name, typed in (("hico", False), ("typed", True)):
        print(f"Action mAP, {name}: {action_map(detector, photos, typed):.1f}")
        print(f"Side by side, {name}: {side_by_side(detector, photos, typed):.1f}%")


if __name__ == "__main__":
    main()
