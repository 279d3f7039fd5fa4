"""`prtt` as a whole process: its start, and a large folder."""

import subprocess
import sys
from pathlib import Path
from statistics import median

import baseline
from inputs import Inputs
from setting import Setting
from timing import PRTT, Run, in_turns, row, seconds, watched

from prtt import Detector


def start(setting: Setting) -> None:
    def run(*command: str | Path) -> None:
        subprocess.run(command, check=True, capture_output=True)

    contenders = {
        "baseline": lambda photo: run(sys.executable, baseline.__file__, photo),
        "predict": lambda photo: run(*PRTT, "predict", *setting.options, photo),
        "help": lambda _: run(*PRTT, "--help"),
    }
    theirs, ours, helping = map(median, in_turns(contenders, setting.sample[:6]).values())
    row("prtt predict one.jpg", f"{theirs / ours:.1f}x", f"{ours:.2f} s against {theirs:.2f} s")
    row("prtt --help", f"{helping:.2f} s")


def folder_rate(setting: Setting) -> None:
    """The command's time runs from its first result to its last, since `start` measures the rest."""
    path = Inputs(setting).folder(1 + 2 * setting.count)
    first, *rest = sorted(path.iterdir())
    detector = Detector.from_pretrained(setting.model, device=setting.device)  # as new to the shapes as the command
    detector.predict(first)
    api = seconds(lambda: [detector.predict(photo) for photo in rest]) / len(rest)
    own = _predict(setting, path).seconds_per_line
    row("A folder's rate / the API's", f"{api / own:.0%}", f"{1 / own:.1f} photos/s")


def folder_memory(setting: Setting) -> None:
    setting.detector.warm_up()  # or the first run would compile
    counts = setting.folder_size // 10, setting.folder_size
    few, many = (_predict(setting, Inputs(setting).folder(count)).peak for count in counts)
    detail = f"{many / few - 1:+.1%} against {counts[0]} photos"
    row(f"Peak memory, {counts[1]} photos", f"{many / 1e6:.0f} MB", detail)


def _predict(setting: Setting, folder: Path) -> Run:
    return watched([*PRTT, "predict", *setting.options, "--jsonl", "-", folder])
