"""One HTML file that shows where a model gains and loses its score."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined

from prtt.core.files import write_text
from prtt.core.interactions import Interaction
from prtt.core.text import printable
from prtt.drawing.encoding import data_url
from prtt.evaluation.bootstrap import Interval
from prtt.evaluation.diagnosis import KINDS, diagnose
from prtt.evaluation.outcomes import precision_recall
from prtt.evaluation.pictures import Thumbnail, as_interaction
from prtt.evaluation.scores import Evaluation

_EXAMPLES = 3  # of each kind of error
_SIDE = 560
_RECALLS = np.linspace(0, 1, 51)


def write_report(
    evaluation: Evaluation, path: Path, title: str = "Evaluation", intervals: Mapping[str, Interval] | None = None
) -> None:
    """The file has no script and loads nothing from elsewhere. It holds small copies of some photos."""
    outcomes, errors = evaluation.outcomes, diagnose(evaluation)
    positives = outcomes.positives
    counts = {
        kind: np.bincount(outcomes.class_index[rows], minlength=len(outcomes.classes)) for kind, rows in errors.items()
    }
    classes = [
        {"name": name, "ap": ap, "labels": positives[name], **_curve(evaluation, name, positives[name])}
        | {"errors": [int(counts[kind][outcomes.classes.index(name)]) for kind in KINDS]}
        for name, ap in sorted(evaluation.per_class.items(), key=lambda item: item[1])
        if positives[name]
    ]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(files("prtt.evaluation").joinpath("report.html").read_text("utf-8"))
    page = template.render(
        title=printable(title),
        summary=evaluation.to_dict(),
        intervals=intervals or {},
        labels=sum(positives.values()),
        missed=sum(positives.values()) - int(outcomes.hit.sum()),
        classes=classes,
        mean_curve=_points(np.mean([one["heights"] for one in classes], 0)),
        errors=[
            {"kind": kind, "meaning": KINDS[kind], "count": len(rows), "examples": _examples(evaluation, rows)}
            for kind, rows in errors.items()
        ],
    )
    write_text(Path(path), page)


def _curve(evaluation: Evaluation, name: str, positives: int) -> dict[str, Any]:
    _, hit = evaluation.outcomes.of(name)
    (precision,), (recall,) = precision_recall(hit, np.ones((1, len(hit)), int), np.array([positives]))
    heights = np.append(precision, 0)[np.searchsorted(recall, _RECALLS)]
    return {"heights": heights, "curve": _points(heights), "recall": 100 * hit.sum() / positives}


def _points(heights: np.ndarray) -> str:
    """The area under a curve, as an SVG polygon in a square of 100."""
    top = " ".join(f"{100 * x:.0f},{100 - 100 * y:.1f}" for x, y in zip(_RECALLS, heights, strict=True))
    return f"0,100 {top} 100,100"


def _examples(evaluation: Evaluation, rows: np.ndarray) -> list[dict[str, Any]]:
    """The most confident errors, each in another photo, beside that photo's labels."""
    scene, found = evaluation.scene, evaluation.outcomes.detections
    examples = []
    for row in rows[np.sort(np.unique(found.photo[rows], return_index=True)[1])[:_EXAMPLES]]:
        photo = scene.dataset.photos[found.photo[row]]
        person_box, object_box = map(tuple, found.boxes[row].tolist())
        name = None if found.object[row] < 0 else scene.objects[found.object[row]]
        verb, score = scene.verbs[found.verb[row]], float(found.score[row])
        wrong = Interaction(person_box, object_box if name else None, name, verb, score)
        thumbnail = Thumbnail(scene.dataset, photo, _SIDE)
        labels = [as_interaction(photo, label) for label in photo.labels]
        pictures = {"Detected": thumbnail.drawn([wrong]), "Labelled": thumbnail.drawn(labels)}
        examples.append(
            {
                "photo": photo.file_name,
                "phrase": wrong.phrase,
                "score": score,
                "pictures": {caption: data_url(picture) for caption, picture in pictures.items()},
            }
        )
    return examples
