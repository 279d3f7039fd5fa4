"""`prtt data check`, `stats` and `convert`."""

import json
import sys
from collections import Counter
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from prtt.cli.options import Images, Split
from prtt.core.errors import PrttError
from prtt.core.files import output_suffix, refuse_overwrite, write_text
from prtt.core.text import printable

data = typer.Typer(help="Check, summarise and convert labels.", no_args_is_help=True, rich_markup_mode=None)

_PathArgument = Annotated[Path, Argument(metavar="PATH", help="A label file or a dataset folder.")]
_SHOWN = 10  # findings of each kind


class Format(StrEnum):
    prtt = "prtt"
    qpic = "qpic"
    csv = "csv"


@data.command()
def check(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Label files or dataset folders.")],
    split: Split = None,
    images: Images = None,
    everything: Annotated[bool, Option("--all", help=f"List every finding, not {_SHOWN} of each kind.")] = False,
) -> None:
    """Find bad records, missing photos, and photos that are in two splits."""
    from prtt.formats import checks

    splits, findings = checks.check(paths, split, images)
    for one in splits:
        photos = one.dataset.photos
        print(printable(f"{one.source}: {len(photos):,} photos, {sum(len(p.labels) for p in photos):,} interactions"))
    kinds = Counter[str]()
    for finding in sorted(findings, key=lambda finding: finding[:2]):
        kinds[finding.kind] += 1
        if everything or kinds[finding.kind] <= _SHOWN:
            print(f"{finding.level}: {printable(finding.message)}")
    for kind, count in kinds.items():
        if count > _SHOWN and not everything:
            print(f"... and {count - _SHOWN:,} more {printable(kind)}; --all lists them")
    levels = Counter(finding.level for finding in findings)
    print(f"errors: {levels['error']:,}, warnings: {levels['warning']:,}")
    if levels["error"]:
        raise typer.Exit(1)


@data.command()
def stats(
    path: _PathArgument,
    split: Split = None,
    images: Images = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Plot the counts: .png, .svg or .pdf.")] = None,
    sheet: Annotated[Path | None, Option(metavar="FILE", help="Draw labels on 12 photos: .jpg or .png.")] = None,
    json_file: Annotated[Path | None, Option("--json", metavar="FILE", help="Write the counts as JSON.")] = None,
) -> None:
    """Count photos, boxes, verbs and objects."""
    from prtt.formats.datasets import TRAINING_SPLITS, choose_split, read_dataset
    from prtt.formats.statistics import statistics

    split, file = choose_split(path, split, TRAINING_SPLITS)
    dataset = read_dataset(file, split, images)
    refuse_overwrite([file, *(map(dataset.path_of, dataset.photos) if plot or sheet else ())], [plot, sheet, json_file])
    print(printable(f"{file}, split {split}" if path.is_dir() or file.suffix == ".mat" else str(file)), file=sys.stderr)
    counts = statistics(dataset)
    if json_file:
        write_text(json_file, json.dumps(asdict(counts), indent=1) + "\n")
    if plot or sheet:
        from prtt.evaluation.overview import write_contact_sheet, write_plot

        if plot:
            write_plot(counts, plot)
        if sheet:
            write_contact_sheet(dataset, sheet)
    totals = {name.replace("_", " "): count for name, count in counts.totals.items()}
    for title, table in (("", totals), ("\nverbs\n", counts.verbs), ("\nobjects\n", counts.objects)):
        print(title + "\n".join(f"{count:9,}  {printable(name)}" for name, count in table.items()))


@data.command()
def convert(
    path: Annotated[Path, Argument(metavar="PATH", help="A label file, a dataset folder, or .jsonl predictions.")],
    out: Annotated[Path, Argument(metavar="OUT", help="The .json or .csv file to write.")],
    to: Annotated[Format | None, Option(help="By default, csv for a .csv file and else prtt.")] = None,
    split: Split = None,
    threshold: Annotated[
        float | None, Option(metavar="T", help="For predictions: the least score to keep. By default, keep all.")
    ] = None,
    merge: Annotated[bool, Option("--merge", help="Merge redrawn boxes. For training, never for scoring.")] = False,
) -> None:
    """Write labels or predictions in PRTT's format, QPIC's, or CSV."""
    from prtt.formats.coco import write_coco
    from prtt.formats.datasets import TRAINING_SPLITS, choose_split, read_dataset
    from prtt.formats.layouts import find_splits
    from prtt.formats.merging import merge_redrawn
    from prtt.formats.pair_csv import write_pair_csv
    from prtt.formats.predictions import as_dataset, iter_predictions
    from prtt.formats.qpic import write_qpic
    from prtt.formats.sources import suffix_of

    to = to or (Format.csv if out.suffix.lower() == ".csv" else Format.prtt)
    output_suffix(out, [".csv" if to == Format.csv else ".json"])
    refuse_overwrite([path, *find_splits(path).values()], [out])
    split, file = choose_split(path, split, TRAINING_SPLITS)
    if threshold is None:
        dataset = read_dataset(file, split)
    elif suffix_of(file) == ".jsonl":
        dataset = as_dataset(iter_predictions(file), threshold)
    else:
        raise PrttError(f"--threshold goes with a .jsonl file of predictions, and {file} holds labels")
    if merge:
        dataset = merge_redrawn(dataset)
    {Format.prtt: write_coco, Format.qpic: write_qpic, Format.csv: write_pair_csv}[to](dataset, out)
    labels = sum(len(photo.labels) for photo in dataset.photos)
    print(printable(f"{out}: {len(dataset.photos):,} photos, {labels:,} interactions, from {file}"))
