"""`prtt data check`, `stats`, `split` and `convert`."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from prtt.cli.options import Images, Split, words
from prtt.core.errors import PrttError
from prtt.core.files import output_suffix, refuse_overwrite, write_text
from prtt.core.text import printable

if TYPE_CHECKING:
    from prtt.core.annotations import Dataset

data = typer.Typer(help="Check, summarise, split and convert labels.", no_args_is_help=True, rich_markup_mode=None)

_PathArgument = Annotated[Path, Argument(metavar="PATH", help="A label file or a dataset folder.")]
_Overwrite = Annotated[bool, Option("--overwrite", help="Replace files that are already there.")]
_SHOWN = 10  # findings of each kind


class Format(StrEnum):
    prtt = "prtt"
    qpic = "qpic"
    csv = "csv"
    label_studio = "label-studio"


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
        print(printable(f"{one.source}: {_size(one.dataset)}"))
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
    _note(dataset.notes)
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
        if table:
            print(title + "\n".join(f"{count:9,}  {printable(name)}" for name, count in table.items()))


@data.command("split")
def split_command(
    path: _PathArgument,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write train and val. By default, beside the labels.")
    ] = None,
    val_share: Annotated[float, Option(metavar="SHARE", help="The share of the photos to validate on.")] = 0.2,
    seed: Annotated[int, Option(metavar="N", min=0, help="Another number gives another split.")] = 0,
    split: Split = None,
    images: Images = None,
    overwrite: _Overwrite = False,
) -> None:
    """Split labels into train and val, with copies and near-copies of a photo on one side."""
    from prtt.evaluation.running import require_photos
    from prtt.formats.coco import write_coco
    from prtt.formats.copies import hold_out
    from prtt.formats.datasets import TRAINING_SPLITS, choose_split, read_dataset, why_unlabelled
    from prtt.formats.layouts import CSV_SUFFIXES, find_image_dir
    from prtt.formats.pair_csv import write_pair_csv
    from prtt.formats.sources import suffix_of

    if not 0 < val_share < 1:
        raise PrttError(f"--val-share must lie between 0 and 1, such as 0.2, not {val_share:g}")
    split, file = choose_split(path, split, TRAINING_SPLITS)
    suffix, write = (".csv", write_pair_csv) if suffix_of(file) in CSV_SUFFIXES else (".json", write_coco)
    # A label file inside a folder of actions would be read in its place from then on.
    folder = out or (file.absolute().with_name(f"{file.absolute().name}-split") if file.is_dir() else file.parent)
    targets = [folder / f"{name}{suffix}" for name in ("train", "val")]
    _refuse_replacing([file], targets, overwrite)
    dataset = read_dataset(file, split, images)
    if not any(photo.verbs for photo in dataset.photos):
        raise PrttError(
            f"{file}: the labels hold no interaction, so there is nothing to split{why_unlabelled(dataset)}"
        )
    require_photos(dataset, "finding copies")
    *sides, notes = hold_out(dataset, val_share, seed)
    for side, target in zip(sides, targets, strict=True):
        if find_image_dir([photo.file_name for photo in side.photos], target) != side.image_dir:
            for photo in side.photos:
                real = os.path.realpath(side.image_dir or "") / Path(photo.file_name)
                photo.file_name = Path(os.path.relpath(real, os.path.realpath(folder))).as_posix()
        write(side, target)
        print(printable(f"{target}: {_size(side)}"))
    _note([*dataset.notes, *notes])


@data.command()
def convert(
    path: Annotated[Path, Argument(metavar="PATH", help="A label file, a dataset folder, or .jsonl predictions.")],
    out: Annotated[Path, Argument(metavar="OUT", help="The .json or .csv file to write.")],
    to: Annotated[Format | None, Option(help="By default, csv for a .csv file and else prtt.")] = None,
    split: Split = None,
    images: Images = None,
    threshold: Annotated[
        float | None, Option(metavar="T", help="For predictions: the least score to keep. By default, keep all.")
    ] = None,
    merge: Annotated[bool, Option("--merge", help="Merge redrawn boxes. For training, never for scoring.")] = False,
    verbs: Annotated[list[str] | None, Option(metavar="A,B", help="For Label Studio: more verbs to offer.")] = None,
    objects: Annotated[list[str] | None, Option(metavar="A,B", help="For Label Studio: more objects to offer.")] = None,
    image_url: Annotated[
        str | None, Option(metavar="URL", help="For Label Studio: where the photos are served. By default, by itself.")
    ] = None,
    overwrite: _Overwrite = False,
) -> None:
    """Write labels or predictions in PRTT's format, QPIC's, CSV, or as Label Studio tasks."""
    from prtt.formats.coco import write_coco
    from prtt.formats.datasets import TRAINING_SPLITS, choose_split, read_dataset
    from prtt.formats.label_studio import config_path
    from prtt.formats.layouts import find_splits
    from prtt.formats.merging import merge_redrawn
    from prtt.formats.pair_csv import write_pair_csv
    from prtt.formats.qpic import write_qpic

    to = to or (Format.csv if out.suffix.lower() == ".csv" else Format.prtt)
    output_suffix(out, [".csv" if to == Format.csv else ".json"])
    if to != Format.label_studio and (verbs or objects or image_url):
        raise PrttError("--verbs, --objects and --image-url go with --to label-studio")
    targets = [out, config_path(out)] if to == Format.label_studio else [out]
    _refuse_replacing([path, *find_splits(path).values()], targets, overwrite)
    split, file = choose_split(path, split, TRAINING_SPLITS)
    dataset = read_dataset(file, split, images, threshold=threshold)
    if merge:
        dataset = merge_redrawn(dataset)
    if dataset.photo_level and to in (Format.csv, Format.qpic):
        raise PrttError(f"{file}: folders of photos have no boxes, which --to {to} needs: write a .json file")
    steps = []
    if to == Format.label_studio:
        steps = _to_label_studio(dataset, out, words("--verbs", verbs), words("--objects", objects), image_url)
    else:
        {Format.prtt: write_coco, Format.qpic: write_qpic, Format.csv: write_pair_csv}[to](dataset, out)
    print(*map(printable, [f"{out}: {_size(dataset)}, from {file}", *steps]), sep="\n")
    _note(dataset.notes)
    if to == Format.qpic and (
        lost := sum(each.crowd or not each.interactions_labelled for x in dataset.photos for each in x.instances)
    ):
        _note([f"QPIC's format cannot mark the {lost:,} crowds and unlabelled people, so scores on it may differ."])


def _to_label_studio(
    dataset: Dataset, out: Path, verbs: list[str] | None, objects: list[str] | None, image_url: str | None
) -> list[str]:
    """Write the tasks and the config, and give the steps that bring them into Label Studio."""
    from prtt.formats.fields import spellings
    from prtt.formats.label_studio import config_path, write_label_studio

    offered = [
        tuple(dict.fromkeys([*known, *spellings(added or (), known).values()]))
        for known, added in ((dataset.verbs, verbs), (dataset.objects, objects))
    ]
    if not offered[0]:
        raise PrttError('the labels have no verb for Label Studio to offer: name some, as in --verbs "wear,hold"')
    storage = write_label_studio(replace(dataset, verbs=offered[0], objects=offered[1]), out, image_url)
    steps = [f"Create a project, and paste {config_path(out)} into Labeling Setup > Custom template."]
    if storage is not None:
        root = f"LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={shlex.quote(str(storage.parent))}"
        steps.insert(0, f"Run: LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true {root} label-studio")
        steps.append(f"Under Settings > Cloud Storage, add {storage} as Local files. Save it, but do not sync.")
    steps.append(f"Import {out}. Correct and submit each task, then export as JSON, which --data takes.")
    return [f"{number}. {step}" for number, step in enumerate(steps, 1)]


def _refuse_replacing(inputs: list[Path], outputs: list[Path], overwrite: bool) -> None:
    """A label file may hold hours of corrections."""
    refuse_overwrite(inputs, outputs)
    if not overwrite and (there := next(filter(os.path.lexists, outputs), None)):
        raise PrttError(f"{there} is already there: choose another name, or give --overwrite")


def _size(dataset: Dataset) -> str:
    photos = dataset.photos
    if dataset.photo_level:
        actions = {verb for photo in photos for verb in photo.verbs}
        return f"{len(photos):,} photos, {len(actions):,} actions, {sum(not x.verbs for x in photos):,} negatives"
    return f"{len(photos):,} photos, {sum(len(photo.labels) for photo in photos):,} interactions"


def _note(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"note: {printable(note)}", file=sys.stderr)
