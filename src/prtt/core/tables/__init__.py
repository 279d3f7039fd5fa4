"""Class lists of COCO, V-COCO, HICO-DET and HAKE, each in its dataset's own order."""

import csv
from importlib.resources import files


def read_table(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader(files(__name__).joinpath(f"{name}.csv").read_text("utf-8").splitlines()))
