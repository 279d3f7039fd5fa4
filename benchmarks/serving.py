"""Load `prtt serve` on loopback, and compare its rate with the Python API's and its answers with the command's.

python benchmarks/serving.py PHOTOS 200
"""

import argparse
import json
import math
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import httpx2
import psutil

from prtt.media.images import IMAGE_SUFFIXES

PRTT = [sys.executable, "-m", "prtt"]
ROUNDS = 4


class Load(NamedTuple):
    seconds: float
    answers: list[dict[str, Any]]  # in the order of the photos
    busy: int  # refusals, each of which was tried again


def load(url: str, photos: Sequence[Path], clients: int) -> Load:
    """Post every photo once, from `clients` threads."""
    refused = []
    with httpx2.Client(base_url=url, trust_env=False, timeout=600) as client, ThreadPoolExecutor(clients) as pool:

        def post(photo: Path) -> dict[str, Any]:
            files = {"file": (photo.name, photo.read_bytes())}
            while (answer := client.post("/predict", files=files)).status_code == 503:
                refused.append(photo)
                time.sleep(float(answer.headers["Retry-After"]))
            return answer.json()

        start = time.perf_counter()
        answers = list(pool.map(post, photos))
        return Load(time.perf_counter() - start, answers, len(refused))


def python_seconds(detector: Any, photos: Sequence[Path]) -> float:
    start = time.perf_counter()
    for result in detector.predict_many(photos):
        result.to_json()
    return time.perf_counter() - start


def alike(first: Any, second: Any) -> bool:
    """Equal but for a number's last digit, which differs between processes."""
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(alike(value, second[key]) for key, value in first.items())
    if isinstance(first, list):
        return len(first) == len(second) and all(map(alike, first, second))
    return math.isclose(first, second, rel_tol=1e-4) if isinstance(first, float) else first == second


def command_answers(photos: Sequence[Path], options: Sequence[str]) -> dict[str, dict[str, Any]]:
    command = [*PRTT, "predict", "--jsonl", "-", *options, "--", *(photo.name for photo in photos)]
    lines = subprocess.run(command, cwd=photos[0].parent, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return {record["image"]: record for record in map(json.loads, lines)}


@contextmanager
def serving(options: Sequence[str]) -> Iterator[tuple[str, psutil.Process]]:
    with subprocess.Popen([*PRTT, "serve", "--port", "0", *options], stderr=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stderr:
                sys.stderr.write(line)
                if found := re.match(r"Serving on (\S+)", line):
                    break
            else:
                sys.exit("the server did not start")
            threading.Thread(target=sys.stderr.writelines, args=(server.stderr,), daemon=True).start()
            yield found[1], psutil.Process(server.pid)
        finally:
            server.terminate()
            server.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path, help="a folder")
    parser.add_argument("requests", type=int, nargs="?", default=200)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--distinct", type=int, default=25, help="how many of the folder's photos to take turns with")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--fast", action="store_true")
    arguments = parser.parse_args()
    found = sorted(path for path in arguments.photos.glob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    photos = found[: min(arguments.distinct, arguments.requests)]
    if not photos or arguments.requests < ROUNDS:
        parser.error(f"give a folder with photos, and at least {ROUNDS} requests")
    options = ["--fast"] * arguments.fast + (["--model", str(arguments.model.resolve())] if arguments.model else [])
    expected = command_answers(photos, options)

    from prtt import Detector

    detector = Detector.from_pretrained(arguments.model, fast=arguments.fast)
    requests = list(islice(cycle(photos), arguments.requests))
    direct = served = 0.0
    matching = busy = 0
    with serving(options) as (url, process):
        python_seconds(detector, photos)  # both sides meet every photo's shape before they are timed
        load(url, photos, arguments.clients)
        memory = [process.memory_info().rss]
        for number in range(ROUNDS):  # in turns, so that other work on the machine slows both alike
            share = requests[number::ROUNDS]
            direct += python_seconds(detector, share)
            run = load(url, share, arguments.clients)
            served, busy = served + run.seconds, busy + run.busy
            matching += sum(alike(x, expected[photo.name]) for photo, x in zip(share, run.answers, strict=True))
            memory.append(process.memory_info().rss)

    count = len(requests)
    print(f"Python API     {count / direct:.2f} photos/s (predict_many)")
    print(f"HTTP           {count / served:.2f} photos/s ({arguments.clients} clients, {busy} busy answers)")
    print(f"Ratio          {direct / served:.1%}")
    print(f"Server memory  {', '.join(f'{size / 1e6:.0f}' for size in memory)} MB (warm, then after each round)")
    print(f"Answers        {matching} of {count} equal those of prtt predict")
    sys.exit(matching != count)


if __name__ == "__main__":
    main()
