"""The inputs and outputs of `prtt predict`, in the current folder."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

from tests.scenes import scene

PATHS = os.pathsep.join(str(Path(__file__).parents[2] / folder) for folder in ("", "src"))


def photos(*names):
    for number, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        scene(10 * number).save(name, "PNG")
    return list(names)


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def files(folder="."):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def table(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def write_boxes(*lefts):
    """A COCO file with an idle person and one who has a mug, for each of the photos 0.png, 1.png, ..."""
    images = [{"id": n, "file_name": f"{n}.png"} for n in range(len(lefts))]
    boxes = [
        {"image_id": n, "category_id": kind, "bbox": [left + offset, 5, 20, 20]}
        for n, left in enumerate(lefts)
        for kind, offset in ((2, 30), (1, 0))
    ]
    categories = [{"id": 1, "name": "person"}, {"id": 2, "name": "mug"}]
    Path("boxes.json").write_text(json.dumps({"images": images, "annotations": boxes, "categories": categories}))


def python(code):
    return subprocess.run(
        [sys.executable, "-B", "-c", code], env=os.environ | {"PYTHONPATH": PATHS}, capture_output=True, text=True
    )
