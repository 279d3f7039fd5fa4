"""Time `prtt evaluate` as a whole command, on a predictions file and on ten times its detections.

python benchmarks/scoring.py LABELS PREDICTIONS
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from prtt.formats.predictions import iter_predictions


def multiply(source: Path, target: Path, factor: int) -> int:
    """Write each detection `factor` times, with shifted boxes and new scores. Returns how many were written."""
    rng, count = random.Random(0), 0
    with target.open("w", encoding="utf-8") as file:
        for result in iter_predictions(source):
            result.interactions += [
                replace(found, person_box=tuple(v + rng.uniform(-5, 5) for v in found.person_box), score=rng.random())
                for found in result.interactions * (factor - 1)
            ]
            count += len(result.interactions)
            print(result.to_json(), file=file)
    return count


def timed(labels: Path, predictions: Path) -> tuple[float, float]:
    """CPU seconds (user and system) and wall seconds of one run."""
    command = [sys.executable, "-m", "prtt", "evaluate"]
    before, start = os.times(), time.perf_counter()
    subprocess.run([*command, "--data", labels, "--predictions", predictions], check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return cpu, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("predictions", type=Path)
    parser.add_argument("--runs", type=int, default=3, help="the median of this many is printed")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        larger = Path(folder, "larger.jsonl")
        count = multiply(arguments.predictions, larger, 10)
        for detections, path in ((count // 10, arguments.predictions), (count, larger)):
            runs = [timed(arguments.labels, path) for _ in range(arguments.runs)]
            cpu, wall = map(statistics.median, zip(*runs, strict=True))
            print(f"{detections:10,} detections  {cpu:6.2f} s CPU  {wall:6.2f} s wall")


if __name__ == "__main__":
    main()
