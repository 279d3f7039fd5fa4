"""The frequency baseline of docs/paper.md: python benchmarks/paper_baseline.py DATA OUT.jsonl

Each of DETR's objects goes with the nearest likely person, as the person pointer starts. A verb's score is the two
detection scores times how often V-COCO's training labels give that verb to an object of the class. Nothing is trained.
"""

import argparse
from collections import Counter
from pathlib import Path

import torch
from torch import Tensor

from prtt.core.annotations import Dataset
from prtt.core.classes import OBJECTS, VCOCO_VERBS
from prtt.core.files import write_text
from prtt.core.interactions import Interaction
from prtt.formats.datasets import read_dataset
from prtt.model.config import FrozenConfig
from prtt.model.detections import PERSON_CLASS
from prtt.model.detr import DetectionHeads, pretrained_state, substate
from prtt.model.person_pointer import nearness
from prtt.model.scoring import ScoringConfig
from prtt.nn.boxes import iou, suppress
from prtt.result import Result
from prtt.runtime.backbones import Backbones
from prtt.training.paper.pose_weights import PoseWeights

TOP_K = 100


def verb_frequencies(labels: Dataset) -> Tensor:
    """[objects, verbs]: labels for each object of the class."""
    objects = Counter(instance.category for photo in labels.photos for instance in photo.instances)
    verbs = Counter(
        (photo.instances[label.object].category, label.verb)
        for photo in labels.photos
        for label in photo.labels
        if label.object is not None
    )
    return torch.tensor([[verbs[name, verb] / (objects[name] + 1) for verb in VCOCO_VERBS] for name in OBJECTS])


def guess(chances: Tensor, boxes: Tensor, frequencies: Tensor) -> list[Interaction]:
    """From DETR's class probabilities [Q, objects] and boxes in pixels."""
    sure, classes = chances.max(-1)
    rows = nearness(boxes[None], boxes[None], chances[None, :, PERSON_CLASS])[0].argmax(-1)
    people, scores = boxes[rows], frequencies[classes] * (sure * chances[rows, PERSON_CLASS])[:, None]
    overlap = iou(people[:, None], people) * iou(boxes[:, None], boxes).sqrt() * (classes[:, None] == classes)
    scores = suppress(scores[None], overlap[None] > ScoringConfig().nms_overlap)[0]
    cells = (divmod(cell, len(VCOCO_VERBS)) for cell in scores.flatten().topk(TOP_K).indices.tolist())
    return [
        Interaction(
            person_box=tuple(people[row].tolist()),
            object_box=tuple(boxes[row].tolist()),
            object=OBJECTS[classes[row]],
            verb=VCOCO_VERBS[verb],
            score=scores[row, verb].item(),
        )
        for row, verb in cells
    ]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of the default recipe, with vcoco/val.json")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    frequencies = verb_frequencies(read_dataset(arguments.data / "labels/vcoco_trainval.json"))
    config, heads = FrozenConfig(), DetectionHeads(len(OBJECTS))
    heads.load_state_dict(substate(pretrained_state(config.detr), "heads."))
    frozen = Backbones(config, PoseWeights.load().ranges, torch.device("cpu"))
    dataset, lines = read_dataset(arguments.data / "vcoco/val.json"), []
    for photo in dataset.photos:
        pixels, size = frozen.read(dataset.path_of(photo))
        logits, boxes = heads(frozen.detr(pixels[None])[-1][0])
        found = guess(logits.softmax(-1)[:, :-1], boxes.clamp(0, 1) * torch.tensor(size).repeat(2), frequencies)
        lines.append(Result(photo.file_name, *size, found).to_json() + "\n")
    write_text(arguments.out, "".join(lines))


if __name__ == "__main__":
    main()
