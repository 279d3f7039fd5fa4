"""Fine-tune on V-COCO photos under meaningless names, and score on others: python benchmarks/finetuning.py DATA"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from prtt import Detector
from prtt.evaluation import evaluate
from prtt.formats.datasets import read_dataset


def write_renamed(source: Path, target: Path, objects: list[str]) -> dict[str, str]:
    """Returns the real name of each made-up one. Keypoints are dropped, since users seldom have them."""
    labels = json.loads(source.read_text("utf-8"))
    names = {name: f"zork{number}" for number, name in enumerate([*labels["verbs"], *objects])}
    labels["verbs"] = [names[verb] for verb in labels["verbs"]]
    for interaction in labels["interactions"]:
        interaction["verb"] = names[interaction["verb"]]
    for category in labels["categories"]:
        category["name"] = names[category["name"]] if category["name"] in objects else category["name"]
    for annotation in labels["annotations"]:
        annotation.pop("keypoints", None)
    target.write_text(json.dumps(labels), "utf-8")
    return {made_up: name for name, made_up in names.items()}


def score(model: Path, labels: Path, real: dict[str, str], objects: list[str]) -> None:
    detector, dataset = Detector.from_pretrained(model), read_dataset(labels)
    results = [detector.predict(dataset.path_of(photo), threshold=0) for photo in dataset.photos]
    for one in (one for result in results for one in result.interactions):
        one.verb = real[one.verb]
        one.object = f"was {one.object}" if one.object in objects else real.get(one.object, one.object)
    scored = evaluate(dataset, results, "sample")
    print(f"Sample mAP {scored.headline:.1f}")
    print("  " + ", ".join(f"{name} {ap:.0f}" for name, ap in scored.per_class.items()))
    for name in objects:
        for photo in (kept := read_dataset(labels)).photos:
            photo.labels = [x for x in photo.labels if x.object is not None]
            photo.labels = [x for x in photo.labels if photo.instances[x.object].category == name]
        outcomes = evaluate(kept, results, "generic").outcomes
        print(f"  {name}: {outcomes.hit.sum()} of {sum(outcomes.positives.values())} interactions found by that name")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with vcoco/train.json and vcoco/val.json")
    parser.add_argument("--objects", nargs="*", default=[], help="object classes to rename too")
    parser.add_argument("--base", help="the model folder to start from")
    args = parser.parse_args()
    train = args.data / "vcoco/train.json"
    with tempfile.TemporaryDirectory() as scratch:
        labels, model = Path(scratch, "labels.json"), Path(scratch, "model")
        real = write_renamed(train, labels, args.objects)
        command = [Path(sys.executable).with_name("prtt"), "train", "--recipe", "finetune", "--data", labels]
        command += ["--images", read_dataset(train).image_dir, "--out", model]
        started = time.monotonic()
        subprocess.run([*command, *(["--set", f"base={args.base}"] if args.base else [])], check=True)
        print(f"Trained in {(time.monotonic() - started) / 60:.1f} min")
        score(model, args.data / "vcoco/val.json", real, args.objects)


if __name__ == "__main__":
    main()
