"""Write the label files of the two learning checks in docs/paper.md. File names are relative to DATA.

python benchmarks/paper_data.py twenty DATA OUT.json   20 photos of vcoco/train.json, drawn at random
python benchmarks/paper_data.py mixed DATA OUT.json    all of them, and pose/train.json labelled by the shipped model
"""

import argparse
import random
from dataclasses import replace
from pathlib import Path

from prtt import Detections, Detector
from prtt.core.annotations import Dataset, Instance, Label, Photo
from prtt.core.body import PART_STATES, PARTS
from prtt.core.interactions import Interaction
from prtt.formats.coco import write_coco
from prtt.formats.datasets import read_dataset

SURE, SURE_OF_PARTS = 0.3, 0.5
MIN_KEYPOINTS, MIN_SHARE = 5, 0.02
PART_NUMBERS = {part.name: number for number, part in enumerate(PARTS)}


def read(data: Path, name: str) -> Dataset:
    dataset = read_dataset(data / name / "train.json")
    return replace(dataset, photos=[replace(x, file_name=f"{name}/images/{x.file_name}") for x in dataset.photos])


def is_clear(person: Instance, photo: Photo) -> bool:
    """People who are small or mostly hidden stay unlabelled, as they do in V-COCO."""
    left, top, right, bottom = person.box
    seen = sum(visibility > 0 for visibility in (person.keypoints or ())[2::3])
    return seen >= MIN_KEYPOINTS and (right - left) * (bottom - top) > MIN_SHARE * photo.width * photo.height


def as_label(found: Interaction) -> Label:
    parts = [(PART_NUMBERS[part.part], part.state) for part in found.parts if found.score >= SURE_OF_PARTS]
    states = tuple((number, PART_STATES[number].index(state)) for number, state in parts)
    return Label(found.person_index, found.object_index, found.verb, states or None)


def labelled_by(detector: Detector, dataset: Dataset, data: Path) -> list[Photo]:
    """The photos in which the model, given the true boxes, finds a V-COCO verb with an object."""
    photos = []
    for photo in dataset.photos:
        instances = [
            replace(x, interactions_labelled=x.category != "person" or is_clear(x, photo))
            for x in photo.instances
            if not x.crowd
        ]
        if not any(x.category == "person" and x.interactions_labelled for x in instances):
            continue
        given = Detections([x.box for x in instances], [x.category for x in instances])
        found = detector.predict(data / photo.file_name, detections=given, vocabulary="vcoco", threshold=SURE)
        labels = [as_label(x) for x in found.interactions if instances[x.person_index].interactions_labelled]
        if any(label.object is not None for label in labels):
            photos.append(replace(photo, instances=instances, labels=labels))
    return photos


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["twenty", "mixed"])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", type=Path, help="by default the shipped model")
    arguments = parser.parse_args()
    train = read(arguments.data, "vcoco")
    if arguments.kind == "twenty":
        with_objects = [photo for photo in train.photos if any(label.object is not None for label in photo.labels)]
        photos = random.Random(0).sample(with_objects, 20)
    else:
        detector = Detector.from_pretrained(arguments.model)
        photos = train.photos + labelled_by(detector, read(arguments.data, "pose"), arguments.data)
    write_coco(replace(train, photos=photos), arguments.out)
    labels = [label for photo in photos for label in photo.labels]
    print(f"{len(photos)} photos, {len(labels)} labels, {sum(x.object is not None for x in labels)} with an object")


if __name__ == "__main__":
    main()
