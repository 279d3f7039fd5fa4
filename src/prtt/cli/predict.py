"""`prtt predict`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from prtt.cli.options import (
    DetectorName,
    Device,
    Fast,
    Fp32,
    ModelFolder,
    OnlyObjects,
    OnlyVerbs,
    Threshold,
    TypedObjects,
    TypedVerbs,
    VocabularyName,
    words,
)
from prtt.core.errors import PrttError
from prtt.core.files import sample_photo


def predict(
    sources: Annotated[
        list[str] | None,
        Argument(metavar="SOURCE", help="Photos, videos, folders, camera:0 or a stream's URL. By default, a sample."),
    ] = None,
    model: ModelFolder = None,
    vocabulary: VocabularyName = None,
    verbs: TypedVerbs = None,
    objects: TypedObjects = None,
    detector: DetectorName = None,
    detections: Annotated[
        Path | None, Option(metavar="FILE", help="Photos: use these boxes: COCO, a YOLO dataset, or predictions.")
    ] = None,
    only_verbs: OnlyVerbs = None,
    only_objects: OnlyObjects = None,
    threshold: Threshold = None,
    top_k: Annotated[int, Option(metavar="K", min=1, help="The most interactions per photo or frame.")] = 100,
    fast: Fast = False,
    fp32: Fp32 = False,
    device: Device = "auto",
    jsonl: Annotated[
        str | None,
        Option(metavar="FILE", help="Write JSON Lines, not a table; - is stdout. A stopped run continues when rerun."),
    ] = None,
    csv: Annotated[
        str | None, Option(metavar="FILE", help="Write a row for each interaction, in the same way as --jsonl.")
    ] = None,
    summary: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Write each person's totals, or counts for photos, as .json or .csv. Repeatable."),
    ] = None,
    draw: Annotated[
        Path | None, Option(metavar="DIR", help="Write annotated photos and videos, and timelines.")
    ] = None,
    events: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Video: write events to a .json or .csv file. Repeatable.")
    ] = None,
    fps: Annotated[float, Option(metavar="RATE", help="Video: frames to analyse per second.")] = 5.0,
    until: Annotated[float | None, Option(metavar="SECONDS", help="Video: stop at this time.")] = None,
    timeout: Annotated[
        float, Option(metavar="SECONDS", help="Streams: give up after this long without a frame; inf never does.")
    ] = 30.0,
    every_frame: Annotated[
        bool, Option("--every-frame", help="Video: run the whole network on every analysed frame. Slower.")
    ] = False,
) -> None:
    """Find the interactions in photos and videos."""
    from prtt.batch.outputs import Outputs
    from prtt.batch.report import Report
    from prtt.batch.run import Batch
    from prtt.batch.sources import find_sources, header_errors
    from prtt.runtime.processes import ProcessGroup

    options = {
        "vocabulary": vocabulary,
        "verbs": words("--verbs", verbs),
        "objects": words("--objects", objects),
        "only_verbs": words("--only-verbs", only_verbs),
        "only_objects": words("--only-objects", only_objects),
        "threshold": threshold,
        "top_k": top_k,
    }
    if detector is not None and detections is not None:
        raise PrttError("give --detector or --detections, not both: given boxes need no detector")
    group = ProcessGroup.launched()
    report = Report(tables=jsonl is None and csv is None, bar=group.leads)
    listeners = (report.problem, report.note) if group.leads else (lambda text: None,) * 2
    found = find_sources(sources or [str(sample_photo())], *listeners)
    if found:
        outputs = Outputs(jsonl, csv, draw, events or [], summary or [])
        outputs.check(found, group, detections)
        boxes = None
        if detections is not None:
            from prtt.formats.detections import read_detections

            if video := next((each for each in found if each.kind != "photo"), None):
                raise PrttError(f"--detections is for photos, not {video.name}; video takes boxes in Python")
            boxes = read_detections(detections)
        if errors := header_errors(found):
            for error in errors if group.leads else ():
                report.problem(error)
            raise typer.Exit(1)

        with _long_lived():
            from prtt import Detector  # last, so that a mistake in a path is reported without waiting for it

            loaded = Detector.from_pretrained(
                model, device=group.device(device), fast=fast, int8=not fp32, detector=detector
            )
        video_options = {"fps": fps, "until": until, "every_frame": every_frame}
        Batch(loaded, options, video_options, boxes, outputs, report, group, timeout).run(found)
    if report.problems:  # a launcher stops every process when one fails, but by now all have finished
        raise typer.Exit(1)


@contextmanager
def _long_lived() -> Iterator[None]:
    """Keeps the garbage collector away from what the block makes. Searching PyTorch's objects costs half a second."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
