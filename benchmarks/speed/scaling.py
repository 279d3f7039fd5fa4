"""Each public function and each command, on a small input and on one ten times as large.

A case names what grows and its small size, and makes the work for a size. Making the input is not timed.
"""

import os
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from inputs import Inputs, crowd, frames
from setting import Setting
from timing import PRTT, row, seconds

from prtt.drawing.interactions import draw
from prtt.evaluation import compare, evaluate, intervals
from prtt.evaluation.running import predictions_of
from prtt.formats.datasets import read_dataset
from prtt.formats.merging import merge_redrawn
from prtt.formats.pair_csv import write_pair_csv
from prtt.formats.predictions import as_dataset, read_predictions

Work = Callable[[], object]
Cases = Mapping[tuple[str, float, str], Callable[[Any], Work]]
_VERBS = ["weld", "inspect", "polish", "measure", "wrap", "scan", "sort", "stack", "sew", "taste"]


def functions(setting: Setting) -> None:
    from fastapi.testclient import TestClient

    from prtt.video import VideoAnalysis, draw_timeline, find_events, write_events
    from prtt.web.app import create_app

    made, detector = Inputs(setting), setting.detector
    list(detector.predict_many(setting.photos[:30]))
    client = TestClient(create_app(detector), "http://127.0.0.1")

    def post(route: str, path: Path, **fields: float) -> Work:
        return lambda: client.post(
            route, files={"file": (path.name, path.read_bytes())}, data=fields
        ).raise_for_status()

    def scored(count: int) -> Any:
        return evaluate(made.dataset(count), made.results(count))

    def csv(count: int) -> Path:
        write_pair_csv(made.dataset(count), path := made.path("labels.csv"))
        return path

    def events(count: int) -> Any:
        return find_events(frames(count), count / 5)

    def drained(stream: Callable[..., Any], *inputs: Any, **options: Any) -> Work:
        return lambda: list(stream(*inputs, **options))

    def predict(suffix: str, profile: bool = False) -> Callable[[float], Work]:
        return lambda size: partial(detector.predict, made.photo(size, suffix, profile))

    cases: Cases = {
        ("predict, JPEG", 1.2, "MP"): predict(".jpg"),
        ("predict, JPEG with a profile", 1.2, "MP"): predict(".jpg", profile=True),
        ("predict, HEIC with a profile", 1.2, "MP"): predict(".heic", profile=True),
        ("predict, PNG", 1.2, "MP"): predict(".png"),
        ("predict, array", 1.2, "MP"): lambda n: partial(detector.predict, np.asarray(made.image(n))),
        ("predict_many", 3, "photos"): lambda n: drained(detector.predict_many, setting.photos[:n]),
        ("predictions_of", 2, "photos"): lambda n: drained(predictions_of, detector, made.dataset(n)),
        ("draw", 1.2, "MP"): lambda n: partial(draw, made.image(n), crowd(3).interactions),
        ("draw", 10, "pairs"): lambda n: partial(draw, made.image(1.5), crowd(n).interactions),
        ("Result.to_json", 100, "pairs"): lambda n: crowd(n).to_json,
        ("Result.to_supervision", 100, "pairs"): lambda n: crowd(n).to_supervision,
        ("read_dataset, JSON", 1000, "photos"): lambda n: partial(read_dataset, made.labels(n)),
        ("read_dataset, CSV", 1000, "photos"): lambda n: partial(read_dataset, csv(n)),
        ("read_predictions", 1000, "photos"): lambda n: partial(read_predictions, made.predictions(n)),
        ("merge_redrawn", 1000, "photos"): lambda n: partial(merge_redrawn, replace(made.dataset(n), distinct=False)),
        ("merge_redrawn", 100, "pairs in a photo"): lambda n: partial(merge_redrawn, as_dataset([crowd(n)])),
        ("evaluate", 1000, "photos"): lambda n: partial(evaluate, made.dataset(n), made.results(n)),
        ("evaluate", 30, "results a photo"): lambda n: partial(evaluate, made.dataset(500), made.results(500, n)),
        ("intervals", 300, "photos"): lambda n: partial(intervals, scored(n)),
        ("compare", 300, "photos"): lambda n: partial(compare, scored(n), scored(n)),
        ("VideoAnalysis", 2, "s of video"): lambda n: drained(VideoAnalysis, detector, made.clip(10), fps=1, until=n),
        ("find_events", 1000, "frames"): lambda n: partial(find_events, frames(n), n / 5),
        ("write_events", 1000, "frames"): lambda n: partial(write_events, made.path("events.csv"), events(n)),
        ("draw_timeline", 1000, "frames"): lambda n: partial(draw_timeline, events(n), n / 5),
        ("POST /predict", 1.2, "MP"): lambda n: post("/predict", made.photo(n, ".jpg")),
        ("POST /predict/video", 2, "s of video"): lambda n: post("/predict/video", made.clip(10), fps=1, until=n),
    }
    _report(cases, runs=2)


def commands(setting: Setting) -> None:
    """Whole processes. Training is cut to 20 steps a stage, which leaves what depends on the number of photos."""
    made = Inputs(setting)
    setting.detector.warm_up()

    def prtt(line: str, **paths: Path) -> Work:
        words = [word.format(out=made.path("out"), **paths) for word in line.split()]
        return partial(subprocess.run, [*PRTT, *words], check=True, capture_output=True)

    def typed(line: str) -> Callable[[int], Work]:
        tag = os.urandom(2).hex()  # so that no caption is in the cache
        return lambda n: prtt(f"{line} --verbs {','.join(f'{v}_{tag}{n}' for v in _VERBS[:n])}", a=setting.sample[1])

    def on(make: Callable[[Any], Path], line: str) -> Callable[[Any], Work]:
        return lambda n: prtt(line, a=make(n))

    def scoring(options: str) -> Callable[[int], Work]:
        return lambda n: prtt(
            f"evaluate --data {{a}} --predictions {{b}} {options}", a=made.labels(n), b=made.predictions(n)
        )

    jpeg = partial(made.photo, suffix=".jpg")
    video = "predict {a} --fps 1 --draw {out} --events {out}.csv"
    files = " ".join(f"--set files.{name}=labels.json" for name in ("vcoco", "hake", "vcoco_photos", "pose_photos"))
    ablate = f"ablate --recipe pairs --data {{a.parent}} --test {{a}} {files} --rows base --seeds 1 --max-steps 20"
    cases: Cases = {
        ("predict --jsonl", 5, "photos"): on(made.folder, "predict {a} --jsonl {out}"),
        ("predict --draw", 1.2, "MP"): on(jpeg, "predict {a} --draw {out}"),
        ("predict --draw", 2, "s of video"): lambda n: prtt(f"{video} --until {n}", a=made.clip(10)),
        ("predict --verbs", 1, "new verbs"): typed("predict {a}"),
        ("explain", 1.2, "MP"): on(jpeg, "explain {a} --out {out}.png"),
        ("export --verbs", 1, "new verbs"): typed("export {out}.onnx"),
        ("evaluate --model", 5, "photos"): on(made.labels, "evaluate --data {a} --model default"),
        ("evaluate --predictions", 1000, "photos"): scoring(""),
        ("evaluate --interval", 1000, "photos"): scoring("--interval"),
        ("evaluate --report", 1000, "photos"): scoring("--report {out}.html"),
        ("evaluate --export", 1000, "photos"): scoring("--export {out}.pkl"),
        ("data check", 2000, "photos"): on(made.labels, "data check {a}"),
        ("data stats", 2000, "photos"): on(made.labels, "data stats {a} --plot {out}.png --sheet {out}.jpg"),
        ("data convert", 2000, "photos"): on(made.labels, "data convert {a} {out}.csv"),
        ("train finetune", 10, "photos"): on(
            made.labels, "train --recipe finetune --data {a} --out {out} --max-steps 20"
        ),
        ("ablate pairs", 5, "photos"): on(partial(made.labels, part_states=True), f"{ablate} --out {{out}}"),
    }
    _report(cases, runs=1)


def _report(cases: Cases, runs: int) -> None:
    """The best of `runs`."""
    for (name, size, unit), prepare in cases.items():
        small, large = (min(map(seconds, [prepare(factor * size)] * runs)) for factor in (1, 10))
        row(name, f"{large / small:.1f}x", f"{small:.3f} s for {size:g} {unit}, {large:.3f} s for {10 * size:g}")
