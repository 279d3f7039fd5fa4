"""Write the label files of the two learning checks in docs/paper.md. File names are relative to DATA.

python benchmarks/paper_data.py twenty DATA OUT.json   20 photos of vcoco/train.json, drawn at random
python benchmarks/paper_data.py mixed DATA OUT.json    all of them, and pose/train.json labelled by the shipped model
"""

import argparse
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from prtt.core.annotations import Dataset, Label, Photo
from prtt.core.body import KEYPOINT_COUNT
from prtt.core.vocabulary import vcoco
from prtt.formats.coco import write_coco
from prtt.formats.datasets import read_dataset
from prtt.model.folder import SHIPPED, Model
from prtt.training.data.examples import IDLE_STATES, NO_OBJECT, to_examples
from prtt.training.data.simulation import PoseNoise
from prtt.training.pretrain.model_labels import model_labelled

SURE = 0.3


def read(data: Path, name: str) -> Dataset:
    dataset = read_dataset(data / name / "train.json")
    return replace(dataset, photos=[replace(x, file_name=f"{name}/images/{x.file_name}") for x in dataset.photos])


def labelled_by(model: Path, dataset: Dataset) -> list[Photo]:
    """The photos in which the model, given the true boxes and keypoints, finds a V-COCO verb with an object."""
    network, allowed, rng = Model.load(model).network, vcoco().entries, np.random.default_rng(0)
    config, exact = network.config, torch.full((1, KEYPOINT_COUNT, 3), 0.7)
    photos = []
    for photo, example in zip(dataset.photos, to_examples(dataset, config.verbs, config.objects), strict=True):
        taught = model_labelled(network, example, PoseNoise(exact, exact), rng)
        instances = [instance for instance in photo.instances if not instance.crowd]
        instances = [
            replace(x, interactions_labelled=bool(known)) for x, known in zip(instances, taught.known, strict=True)
        ]
        labels = []
        for (person, thing), scores, states in zip(taught.pairs.tolist(), taught.verbs, taught.states, strict=True):
            active = tuple((p, s) for p, s in np.argwhere(states > 0.5).tolist() if s < IDLE_STATES[p])
            thing, name = (None, None) if thing == NO_OBJECT else (thing, instances[thing].category)
            verbs = [config.verbs[column] for column in np.flatnonzero(scores >= SURE)]
            labels += [Label(person, thing, verb, active or None) for verb in verbs if (verb, name) in allowed]
        if any(label.object is not None for label in labels):
            photos.append(replace(photo, instances=instances, labels=labels))
    return photos


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["twenty", "mixed"])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", type=Path, default=SHIPPED)
    arguments = parser.parse_args()
    train = read(arguments.data, "vcoco")
    if arguments.kind == "twenty":
        with_objects = [photo for photo in train.photos if any(label.object is not None for label in photo.labels)]
        photos = random.Random(0).sample(with_objects, 20)
    else:
        photos = train.photos + labelled_by(arguments.model, read(arguments.data, "pose"))
    write_coco(replace(train, photos=photos), arguments.out)
    labels = [label for photo in photos for label in photo.labels]
    print(f"{len(photos)} photos, {len(labels)} labels, {sum(x.object is not None for x in labels)} with an object")


if __name__ == "__main__":
    main()
