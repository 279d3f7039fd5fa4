"""A GPU: its speed alone and in batches, and how far its results are from the CPU's."""

from itertools import cycle, islice
from statistics import median

import numpy as np
from setting import Setting
from timing import in_turns, row

from prtt import Detector
from prtt.inference.explanation import counterpart

_BATCH, _PHOTOS, _PASSES = 16, 64, 8


def batches(setting: Setting) -> None:
    """Both sides are slower on shapes that they have not met, so the first pass over the photos is given apart."""
    photos, baseline, detector = list(islice(cycle(setting.photos), _PHOTOS)), setting.baseline, setting.detector
    contests = {
        "Detector.predict": {
            "baseline": lambda _: [baseline([photo]) for photo in photos],
            "prtt": lambda _: [detector.predict(photo) for photo in photos],
        },
        f"predict_many, against batches of {_BATCH}": {
            "baseline": lambda _: [baseline(photos[n : n + _BATCH]) for n in range(0, _PHOTOS, _BATCH)],
            "prtt": lambda _: list(detector.predict_many(photos)),
        },
    }
    baseline(photos[:1])
    detector.warm_up()
    for name, contenders in contests.items():
        theirs, ours = (1000 * np.array(x) / _PHOTOS for x in in_turns(contenders, range(_PASSES), warm=False).values())
        detail = f"{median(ours[1:]):.1f} ms a photo against {median(theirs[1:]):.1f}"
        row(name, f"{median(theirs[1:]) / median(ours[1:]):.1f}x", detail)
        if name == "Detector.predict":  # which leaves no shape new to `predict_many`
            row("  on the first pass", f"{theirs[0] / ours[0]:.1f}x", f"{ours[0]:.1f} ms against {theirs[0]:.1f}")


def agreement(setting: Setting) -> None:
    """For each interaction that the CPU reports in 32 bits, both sides' best score for that verb and those boxes."""
    exact, gaps = Detector.from_pretrained(setting.model, device="cpu", int8=False), []
    for photo, result in zip(setting.sample, setting.detector.predict_many(setting.sample, threshold=0), strict=True):
        expected = exact.predict(photo).interactions
        for wanted in expected:
            theirs, ours = (counterpart(wanted, side) for side in (expected, result.interactions))
            gaps.append(abs(theirs.score - (0 if ours is None else ours.score)))
    detail = f"of {len(gaps)}; the median gap is {median(gaps):.4f}, and the largest {max(gaps):.2f}"
    row("Scores within 0.05 of the CPU's", f"{np.mean(np.array(gaps) <= 0.05):.0%}", detail)
