"""Fine-tune with `prtt train`, and score on other photos: python benchmarks/finetuning.py DATA [TRIAL...]"""

import argparse
import csv
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from prtt import Detector, Result
from prtt.core.boxes import iou_matrix
from prtt.evaluation import evaluate
from prtt.formats.datasets import read_dataset

_SAME_PERSON = 0.4  # IoU with the labelled one


def train(labels: Path, *options: object) -> Path:
    """The model's folder, beside `labels`."""
    model, started = labels.with_name(f"{labels.stem}-model"), time.monotonic()
    command = ["-m", "prtt", "train", "--recipe", "finetune", "--data", labels, "--out", model, *options]
    subprocess.run([sys.executable, *map(str, command)], check=True)
    print(f"Trained in {(time.monotonic() - started) / 60:.1f} min")
    return model


def predict(model: Path | None, labels: Path, **options: Any) -> list[Result]:
    detector, dataset = Detector.from_pretrained(model), read_dataset(labels)
    return [detector.predict(dataset.path_of(photo), threshold=0, **options) for photo in dataset.photos]


def worn(data: Path, scratch: Path, photos: int | None = None) -> None:
    """Helmets and vests, from all the training photos or from some that are spread evenly over them."""
    source, val = data / "safety/train.json", data / "safety/val.json"
    labels = json.loads(source.read_text("utf-8"))
    images = labels["images"] if photos is None else labels["images"][:: len(labels["images"]) // photos][:photos]
    boxes = [box for box in labels["annotations"] if box["image_id"] in {image["id"] for image in images}]
    kept = {box["id"] for box in boxes}
    links = [link for link in labels["interactions"] if link["person_id"] in kept]
    path = scratch / "labels.json"
    path.write_text(json.dumps(labels | {"images": images, "annotations": boxes, "interactions": links}), "utf-8")
    results, scores = predict(train(path, "--images", read_dataset(source).image_dir), val), {}
    for name in ("helmet", "vest"):
        dataset, found = read_dataset(val), deepcopy(results)
        for photo, result in zip(dataset.photos, found, strict=True):
            photo.labels = [x for x in photo.labels if photo.instances[x.object].category == name]
            result.interactions = [x for x in result.interactions if x.object == name]
        scores[name] = evaluate(dataset, found, "generic").headline
    print(f"Worn AP {np.mean(list(scores.values())):.1f}: " + ", ".join(f"{x} {ap:.1f}" for x, ap in scores.items()))


def phrases_map(val: Path, results: Sequence[Result], real: dict[str, str]) -> float:
    """The `photo` protocol, on what is said of each photo's labelled person."""
    with val.with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        people = {x["image"]: [float(x[key]) for key in ("x1", "y1", "x2", "y2")] for x in csv.DictReader(file)}
    for result in results:
        person = np.array([people[Path(result.image).name]])
        said = (x for x in result.interactions if iou_matrix(person, np.array([x.person_box])) >= _SAME_PERSON)
        result.interactions = [replace(x, verb=real.get(x.verb, x.verb)) for x in said]
    return evaluate(val, results).headline


def taught_folders(data: Path, scratch: Path, real: dict[str, str]) -> Path:
    """A model of the actions `real`, each under the name that is its key."""
    for name, action in real.items():
        shutil.copytree(data / "everyday/train" / action, scratch / "photos" / name)
    return train(scratch / "photos")


def actions(data: Path) -> list[str]:
    return sorted(folder.name for folder in (data / "everyday/train").iterdir())


def folders(data: Path, scratch: Path, renamed: bool = False) -> None:
    real, val = {f"zork{n}" if renamed else name: name for n, name in enumerate(actions(data))}, data / "everyday/val"
    print(f"Phrases mAP {phrases_map(val, predict(taught_folders(data, scratch, real), val), real):.1f}")


def typed(data: Path, scratch: Path) -> None:
    val = data / "everyday/val"
    print(f"Phrases mAP {phrases_map(val, predict(None, val, verbs=actions(data)), {}):.1f}")


def half(data: Path, scratch: Path) -> None:
    """Every second action is taught, with no negatives."""
    taught, val = actions(data)[::2], data / "everyday/val"
    model = taught_folders(data, scratch, {name: name for name in taught})
    threshold, alarms, named = Detector.from_pretrained(model).threshold, [], []
    for photo, result in zip(read_dataset(val).photos, predict(model, val), strict=True):
        said = {x.verb for x in result.interactions if x.score >= threshold}
        if photo.verbs.isdisjoint(taught):
            alarms.append(bool(said))
        else:
            named.append(photo.verbs <= said)
    print(f"Alarms on {np.mean(alarms):.1%} of the other actions' photos; {np.mean(named):.1%} of the taught are named")


def vcoco(data: Path, scratch: Path) -> None:
    """With meaningless verbs, and without keypoints, which users seldom have."""
    source, val, path = data / "vcoco/train.json", data / "vcoco/val.json", scratch / "labels.json"
    labels = json.loads(source.read_text("utf-8"))
    names = {name: f"zork{number}" for number, name in enumerate(labels["verbs"])}
    for interaction in labels["interactions"]:
        interaction["verb"] = names[interaction["verb"]]
    for annotation in labels["annotations"]:
        annotation.pop("keypoints", None)
    path.write_text(json.dumps(labels | {"verbs": list(names.values())}), "utf-8")
    results = predict(train(path, "--images", read_dataset(source).image_dir), val)
    real = {made_up: name for name, made_up in names.items()}
    for one in (one for result in results for one in result.interactions):
        one.verb = real[one.verb]
    print(f"Sample mAP {evaluate(val, results, 'sample').headline:.1f}")


TRIALS: dict[str, Callable[[Path, Path], None]] = {
    "worn": worn,
    "worn-30": lambda data, scratch: worn(data, scratch, 30),
    "typed": typed,
    "folders": folders,
    "renamed": lambda data, scratch: folders(data, scratch, renamed=True),
    "half": half,
    "vcoco": vcoco,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with safety/, everyday/ and vcoco/")
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=f"of {', '.join(TRIALS)}; by default all")
    args = parser.parse_args()
    if unknown := set(args.trials) - set(TRIALS):
        parser.error(f"there is no trial {min(unknown)!r}")
    for name in args.trials or TRIALS:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            TRIALS[name](args.data, Path(scratch))


if __name__ == "__main__":
    main()
