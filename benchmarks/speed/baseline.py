"""The baseline: DETR-R50 from `transformers`, eager, in 32 bits, at 800 px, from file to boxes.

As a script it loads the model and runs one photo: python benchmarks/speed/baseline.py PHOTO
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from transformers import AutoImageProcessor, DetrForObjectDetection, logging

NAME = "facebook/detr-resnet-50"


def load(kind: Any) -> Any:
    """From the cache if it is there, so that asking the hub for updates is not held against the baseline."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        return kind.from_pretrained(NAME, local_files_only=True)
    except OSError:
        return kind.from_pretrained(NAME)


class Baseline:
    def __init__(self, device: str = "cpu") -> None:
        self.processor, self.model = load(AutoImageProcessor), load(DetrForObjectDetection).eval().to(device)

    @torch.inference_mode()
    def __call__(self, photos: Sequence[Path]) -> list[list[list[float]]]:
        images = [Image.open(photo).convert("RGB") for photo in photos]
        outputs = self.model(**self.processor(images=images, return_tensors="pt").to(self.model.device))
        found = self.processor.post_process_object_detection(outputs, 0.5, [image.size[::-1] for image in images])
        return [each["boxes"].tolist() for each in found]


if __name__ == "__main__":
    print(Baseline()([Path(sys.argv[1])])[0])
