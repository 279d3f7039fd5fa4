"""`prtt evaluate`."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from prtt.cli.options import Device, Fast, Fp32, Images, Labels, Split
from prtt.core.errors import PrttError
from prtt.core.files import atomic_path, refuse_overwrite, write_text
from prtt.core.text import printable

if TYPE_CHECKING:
    from prtt.evaluation import Evaluation, Interval
    from prtt.result import Result

_PROTOCOLS = (
    "hico, known-object, qpic, rare-first, non-rare-first, unseen-object, unseen-verb, vcoco, sample, generic or "
    "photo. By default, the dataset's official one, or generic; photo for folders of actions."
)


def evaluate(
    data: Labels,
    split: Split = None,
    predictions: Annotated[Path | None, Option(metavar="FILE", help="Score this .jsonl or .jsonl.gz file.")] = None,
    model: Annotated[
        str | None, Option(metavar="DIR", help="Run and score this model folder; default is the shipped model.")
    ] = None,
    protocol: Annotated[str | None, Option(metavar="NAME", help=_PROTOCOLS)] = None,
    images: Images = None,
    per_class: Annotated[bool, Option("--per-class", help="Also print the AP of each class.")] = False,
    interval: Annotated[bool, Option("--interval", help="Add 95% intervals, by a bootstrap over photos.")] = False,
    baseline: Annotated[
        Path | None, Option(metavar="FILE", help="Compare with these predictions, by a paired bootstrap.")
    ] = None,
    json_file: Annotated[Path | None, Option("--json", metavar="FILE", help="Write every figure as JSON.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report.")] = None,
    export: Annotated[
        Path | None, Option(metavar="FILE", help="Write the official script's input: HICO-DET .mat or V-COCO .pkl.")
    ] = None,
    jsonl: Annotated[Path | None, Option(metavar="FILE", help="With --model: keep the predictions.")] = None,
    vocabulary: Annotated[
        str | None, Option(metavar="NAME", help="With --model. By default, the one that fits the labels.")
    ] = None,
    top_k: Annotated[int, Option(metavar="K", min=1, help="With --model: interactions per photo.")] = 100,
    fast: Fast = False,
    fp32: Fp32 = False,
    device: Device = "auto",
) -> None:
    """Score a model or a predictions file against labels."""
    from prtt import evaluation as scoring
    from prtt.evaluation.official_files import official_writer
    from prtt.evaluation.running import require_photos
    from prtt.evaluation.scores import scorable_protocol
    from prtt.formats.datasets import SCORING_SPLITS, read_dataset
    from prtt.formats.layouts import find_splits
    from prtt.inference.shared_predictions import shared_predictions
    from prtt.runtime.processes import ProcessGroup

    if (predictions is None) == (model is None):
        raise PrttError("give either --predictions FILE or --model DIR (--model default is the shipped model)")
    if model is None and (jsonl or vocabulary or fast or fp32 or top_k != 100):
        raise PrttError("--jsonl, --vocabulary, --top-k, --fast and --fp32 go with --model, not with --predictions")
    refuse_overwrite([data, *find_splits(data).values(), predictions, baseline], [json_file, report, export, jsonl])
    write_official = export and official_writer(export)
    dataset = read_dataset(data, split, images, prefer=SCORING_SPLITS)
    protocol = scorable_protocol(protocol, dataset)
    before = baseline and scoring.evaluate(dataset, baseline, protocol)
    unread: list[PrttError] = []
    group = ProcessGroup.launched()
    if predictions is not None:
        if not group.leads:
            return
        result = scoring.evaluate(dataset, predictions, protocol)
    else:
        require_photos(dataset)
        from prtt import Detector  # last, so that a mistake in the labels is reported without waiting for it

        detector = Detector.from_pretrained(
            None if model == "default" else model, device=group.device(device), fast=fast, int8=not fp32
        )
        results = shared_predictions(
            detector,
            dataset,
            group,
            unread.append,
            _with_progress if group.leads else None,
            vocabulary=vocabulary,
            top_k=top_k,
        )
        if not group.leads:
            return
        try:
            result = scoring.evaluate(dataset, _kept(results, jsonl), protocol)
        finally:
            for error in unread:
                print(f"error: {printable(str(error))}", file=sys.stderr)

    spreads = {"intervals": scoring.intervals(result)} if interval else {}
    if before:
        spreads["difference"] = scoring.compare(result, before)
    try:
        if json_file:
            extra = {key: {name: one._asdict() for name, one in table.items()} for key, table in spreads.items()}
            write_text(json_file, json.dumps(result.to_dict() | extra, indent=1) + "\n")
        if export and write_official:
            write_official(result.scene, export)
        if report:
            from prtt.evaluation.report import write_report

            source = predictions.name if predictions else f"Model {model}"
            write_report(result, report, f"{source} on {data.absolute().name}", spreads.get("intervals"))
    finally:  # a long run keeps its figures even if a file cannot be written
        _print(result, spreads, per_class)
    if unread:
        raise typer.Exit(1)


def _with_progress(results: Iterator[Result], total: int) -> Iterator[Result]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    yield from track(results, "Predicting", total, console=console, transient=True, disable=not console.is_terminal)


def _kept(results: Iterable[Result], path: Path | None) -> Iterator[Result]:
    if path is None:
        yield from results
        return
    import gzip

    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with atomic_path(path) as temporary, opener(temporary, "wb") as file:
        for result in results:
            file.write(f"{result.to_json()}\n".encode())
            yield result


def _print(result: Evaluation, spreads: dict[str, dict[str, Interval]], per_class: bool) -> None:
    print(f"protocol {result.protocol}: {result.description}")
    print(f"{len(result.scene.dataset.photos):,} photos, {len(result.scene.detections):,} detections\n")
    if per_class:
        width, positives = max(map(len, ["class", *result.per_class])), result.outcomes.positives
        print(f"{'class':{width}}      AP  labels")
        for name, ap in result.per_class.items():
            print(f"{printable(name):{width}}  {ap:6.2f}  {positives[name]:6}")
        print()
    width = max(map(len, result.metrics))
    for name, value in result.metrics.items():
        line = f"{name:{width}}  {value:6.2f}"
        if "intervals" in spreads:
            line += "  (95%: {1:.2f} to {2:.2f})".format(*spreads["intervals"][name])
        if "difference" in spreads:
            line += "  {:+.2f} against the baseline (95%: {:+.2f} to {:+.2f})".format(*spreads["difference"][name])
        print(line)
    for note in result.notes:
        print(f"note: {printable(note)}", file=sys.stderr)
