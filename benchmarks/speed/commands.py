"""`prtt` as a whole process: its start, and a large folder."""

import os
import subprocess
import sys
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import baseline
from setting import Setting
from timing import PRTT, in_turns, row, seconds, watched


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


def folder(setting: Setting) -> None:
    detector, peaks = setting.detector, []
    detector.warm_up()
    for count in (setting.folder_size // 10, setting.folder_size):
        path = setting.scratch / f"{count} photos"
        path.mkdir()
        for number, photo in enumerate(islice(cycle(setting.photos), count)):
            os.symlink(photo.resolve(), path / f"{number:06}{photo.suffix}")  # noqa: PTH211
        if not peaks:
            api = seconds(lambda photos: [detector.predict(x) for x in photos], sorted(path.iterdir())) / count
        run = watched([*PRTT, "predict", *setting.options, "--jsonl", "-", path])
        assert len(run.lines) == count
        peaks.append(run.peak)
        detail = f"of Detector.predict's rate; peak memory {run.peak / 1e6:.0f} MB ({run.peak / peaks[0] - 1:+.1%})"
        row(f"A folder of {count} photos", f"{api / run.seconds_per_line:.0%}", detail)
