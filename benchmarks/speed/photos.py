"""The Python API: usual photos, a crowd and a very large JPEG."""

from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from statistics import mean, median

import numpy as np
import torch
from inputs import Inputs
from PIL import Image, ImageOps
from setting import Setting
from timing import in_turns, row

from prtt import Detector
from prtt.core.boxes import iou
from prtt.core.phrases import phrases
from prtt.model.folder import SHIPPED, Model
from prtt.model.network import Prtt
from prtt.model.paper import paper_config, start_from_detr
from prtt.training.paper.pose_weights import PoseWeights

_CROWD_COLUMNS, _CROWD_ROWS, _CELL = 10, 3, (160, 360)


def paper_network() -> Prtt:
    """The paper's R50 model as training starts it, with its pose estimator."""
    torch.manual_seed(0)
    network = Prtt(paper_config("vcoco", 50))
    start_from_detr(network)
    network.pose.load_state_dict(PoseWeights.load().estimator.state_dict())
    return network


def ratios(setting: Setting) -> None:
    # Its DETR is still the shipped model's, so the shipped INT8 ranges fit.
    Model(paper_network(), Model.load(SHIPPED).ranges).save(setting.scratch / "paper")
    detectors = {
        "Detector.predict": setting.detector,
        "fast=True": Detector.from_pretrained(setting.model, device=setting.device, fast=True),
        "The paper's R50 model, 800 px": Detector.from_pretrained(setting.scratch / "paper", device=setting.device),
    }
    contenders: dict[str, Callable[[Path], object]] = {"baseline": lambda photo: setting.baseline([photo])}
    times = in_turns(contenders | {name: each.predict for name, each in detectors.items()}, setting.sample)
    baseline = times.pop("baseline")
    row("Baseline", "", f"{1000 * mean(baseline):.0f} ms a photo")
    for name, own in times.items():
        middle = median(theirs / ours for theirs, ours in zip(baseline, own, strict=True))
        row(name, f"{sum(baseline) / sum(own):.1f}x", f"{1000 * mean(own):.0f} ms a photo; median {middle:.1f}x")


def given_and_typed(setting: Setting) -> None:
    detector = setting.detector
    found = {photo: detector.predict(photo).instances for photo in setting.sample}
    few = [photo for photo, its in found.items() if 1 <= sum(one.is_person for one in its) <= 2]
    boxes = {photo: ([one.box for one in found[photo]], [one.name for one in found[photo]]) for photo in few}
    contenders = {
        "baseline": lambda x: setting.baseline([x]),
        "given": lambda x: detector.predict(x, detections=boxes[x]),
    }
    baseline, given = in_turns(contenders, few).values()
    row("Given boxes, one or two people", f"{sum(baseline) / sum(given):.1f}x", f"{1000 * mean(given):.0f} ms a photo")
    typed = [f"{each.words} {each.object or ''}".strip() for each in phrases()[::24]][:100]
    usual, own = in_turns(
        {"usual": detector.predict, "typed": lambda x: detector.predict(x, verbs=typed)}, setting.sample
    ).values()
    row(f"{len(typed)} typed phrases / the default", f"{sum(own) / sum(usual):.2f}x")


def extremes(setting: Setting) -> None:
    detector, crowd, large = setting.detector, setting.scratch / "crowd.jpg", Inputs(setting).photo(24, ".jpg")
    placed = _make_crowd(setting, crowd)
    contenders = {"usual": detector.predict, "crowd": lambda _: detector.predict(crowd)}
    times = in_turns(contenders | {"large": lambda _: detector.predict(large)}, setting.sample)
    usual, in_crowd, in_large = map(mean, times.values())
    listed = [one.box for one in detector.predict(crowd).instances if one.is_person]
    counts = [f"{sum(iou(box, listed).max() >= 0.5 for box in placed)} as instances"]
    for name, options in (("vcoco", {"vocabulary": "vcoco"}), ("everyday", {}), ("everyday at 0", {"threshold": 0})):
        boxes = [each.person_box for each in detector.predict(crowd, **options).interactions]
        counts.append(f"{sum(bool(boxes) and iou(box, boxes).max() >= 0.5 for box in placed)} in {name}")
    reported = f"people reported: {', '.join(counts)}"
    row(f"A crowd of {len(placed)} / a usual photo", f"{in_crowd / usual:.2f}x", reported)
    row("A 24 MP JPEG / a usual photo", f"{in_large / usual:.2f}x", f"{large.stat().st_size / 1e6:.1f} MB")


def _make_crowd(setting: Setting, path: Path) -> list[list[float]]:
    """Rows of upright people, cut from the photos. Returns their boxes."""
    canvas, placed = Image.new("RGB", (_CROWD_COLUMNS * _CELL[0], _CROWD_ROWS * _CELL[1])), []
    for photo in cycle(setting.photos[:400]):
        found = setting.detector.predict(photo).interactions
        boxes = np.array([each.person_box for each in found]).reshape(-1, 4)
        width, height = (boxes[:, 2:] - boxes[:, :2]).T
        for box in boxes[(height > 150) & (height > 2 * width)][:1]:
            corner = np.array(divmod(len(placed), _CROWD_COLUMNS)[::-1]) * _CELL
            scale = 0.9 * _CELL[1] / (box[3] - box[1])
            start = (box[:2] + box[2:]) / 2 - np.array(_CELL) / 2 / scale
            window = np.concatenate([start, start + np.array(_CELL) / scale]).round().tolist()
            canvas.paste(ImageOps.exif_transpose(Image.open(photo)).crop(window).resize(_CELL), corner.tolist())
            placed.append(((box - np.tile(start, 2)) * scale + np.tile(corner, 2)).tolist())
        if len(placed) == _CROWD_COLUMNS * _CROWD_ROWS:
            break
        if not placed and photo == setting.photos[:400][-1]:
            raise SystemExit("the photos show no upright person to make a crowd of")
    canvas.save(path, quality=90)
    return placed
