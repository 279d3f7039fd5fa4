"""What is wrong with a dataset, beyond what stops it from being read."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Literal, NamedTuple

from prtt.core.annotations import Dataset, Instance, Photo
from prtt.core.errors import PrttError
from prtt.formats.datasets import choose_split, read_dataset
from prtt.formats.fields import spelling_key
from prtt.formats.layouts import find_splits
from prtt.formats.problems import DataError
from prtt.media.images import image_size

_OVERHANG = 2  # pixels past the edge that a labelling tool's rounding explains


class Finding(NamedTuple):
    level: Literal["error", "warning"]
    kind: str  # findings of one kind share a cure
    message: str


class Split(NamedTuple):
    name: str
    file: Path
    dataset: Dataset

    @property
    def source(self) -> str:
        return f"{self.file} ({self.name})" if self.file.suffix == ".mat" else str(self.file)


def check(
    paths: Sequence[Path], split: str | None = None, images: Path | None = None
) -> tuple[list[Split], list[Finding]]:
    """The splits that could be read, and the findings. Without `split`, every split of every path is checked."""
    splits, findings = [], []
    chosen = (find_splits(path).items() if split is None else [choose_split(path, split, ())] for path in paths)
    for name, file in dict.fromkeys(entry for entries in chosen for entry in entries):
        try:
            splits.append(Split(name, file, read_dataset(file, name, images)))
        except PrttError as error:
            messages = error.problems if isinstance(error, DataError) else [str(error)]
            findings += [Finding("error", f"problems that stop {file.name} from being read", m) for m in messages]
    for one in splits:
        findings += [Finding(f.level, f.kind, f"{one.source}: {f.message}") for f in check_split(one)]
    for a, b in combinations(splits, 2):
        if "trainval" not in (a.name, b.name) or not {a.name, b.name} & {"train", "val"}:
            findings += _overlap(a, b)
    return splits, findings


def check_split(split: Split) -> Iterator[Finding]:
    dataset = split.dataset
    if dataset.image_dir is None:
        level: Literal["error", "warning"] = "error" if (split.file.parent / "images").is_dir() else "warning"
        cause = "none of the photos was found: put them in images/ beside the labels, or give --images"
        yield Finding(level, "missing photos", f"{dataset.photos[0].file_name}: {cause}")
    for name, count in Counter(photo.file_name for photo in dataset.photos).items():
        if count > 1:
            yield Finding("error", "repeated photos", f"{name}: file name: listed {count} times")
    for photo in dataset.photos:
        for finding in _check_photo(photo, dataset.path_of(photo)):
            yield finding._replace(message=f"{photo.file_name}: {finding.message}")
    yield from _check_names(dataset)


def _check_photo(photo: Photo, path: Path | None) -> Iterator[Finding]:
    size = (photo.width, photo.height) if photo.width and photo.height else None
    if path is not None:
        try:
            actual = image_size(path)
        except PrttError as error:
            yield Finding("error", "missing or unreadable photos", f"file name: {error}")
        else:
            if size not in (None, actual):
                cause = f"labelled as {photo.width} x {photo.height}, but the photo is {actual[0]} x {actual[1]}"
                hint = "; were the boxes drawn before it was turned upright?" if size == actual[::-1] else ""
                yield Finding("error", "wrong sizes", f"width and height: {cause}{hint}")
            size = size or actual
    for instance in photo.instances:
        yield from _check_box(instance, size)
    for (person, target, verb), count in Counter((one.person, one.object, one.verb) for one in photo.labels).items():
        causes = {
            "repeated interactions": count > 1 and f"listed {count} times",
            "people who are their own object": person == target and "the object is the person",
            "verbs of unlabelled people": not photo.instances[person].interactions_labelled
            and "the person is marked as unlabelled",
        }
        for kind, problem in causes.items():
            if problem:
                yield Finding("warning", kind, f"verb {verb!r} of the {_named(photo.instances[person])}: {problem}")


def _check_box(instance: Instance, size: tuple[int, int] | None) -> Iterator[Finding]:
    x1, y1, x2, y2 = instance.box
    if x2 <= x1 or y2 <= y1:
        yield Finding("warning", "empty boxes", f"{_named(instance)}: has no area")
    elif size is not None:
        if x1 >= size[0] or y1 >= size[1] or x2 <= 0 or y2 <= 0:
            cause = f"lies outside the {size[0]} x {size[1]} photo"
            yield Finding("error", "boxes outside their photo", f"{_named(instance)}: {cause}")
        elif max(-x1, -y1, x2 - size[0], y2 - size[1]) > _OVERHANG:
            cause = f"reaches past the edge of the {size[0]} x {size[1]} photo"
            yield Finding("warning", "boxes past the edge", f"{_named(instance)}: {cause}")


def _check_names(dataset: Dataset) -> Iterator[Finding]:
    if not any(photo.labels for photo in dataset.photos):
        yield Finding("warning", "no interactions", "interactions: there are none")
    for field, names in (("verb", dataset.verbs), ("object", dataset.objects)):
        spellings = defaultdict(list)
        for name in names:
            spellings[spelling_key(name)].append(name)
        for group in spellings.values():
            if len(group) > 1:
                cause = f"{' and '.join(map(repr, group))} count as different classes"
                yield Finding("warning", "names spelled in two ways", f"{field}: {cause}")


def _overlap(a: Split, b: Split) -> Iterator[Finding]:
    """Photos are compared by content where both splits have pixels, and else by name."""
    if a.dataset.image_dir is None or b.dataset.image_dir is None:
        theirs = {photo.file_name for photo in b.dataset.photos}
        twins = [(photo.file_name, photo.file_name) for photo in a.dataset.photos if photo.file_name in theirs]
    else:
        digest = cache(_digest)
        ours, others = _by_size(a.dataset), _by_size(b.dataset)
        twins = []
        for size in sorted(ours.keys() & others.keys()):
            names = {digest(path): name for name, path in others[size]}
            twins += [(name, names[digest(path)]) for name, path in ours[size] if digest(path) in names]
    for name, twin in twins:
        copy = "" if twin == name else f", as {twin}"
        yield Finding("error", "photos in two splits", f"{a.source}: {name}: is also in {b.source}{copy}")


def _by_size(dataset: Dataset) -> dict[int, list[tuple[str, Path]]]:
    sizes = defaultdict(list)
    for photo in dataset.photos:
        if (path := dataset.path_of(photo)) and os.access(path, os.R_OK) and path.is_file():
            sizes[path.stat().st_size].append((photo.file_name, path))
    return sizes


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _named(instance: Instance) -> str:
    return f"{instance.category} box ({', '.join(f'{value:g}' for value in instance.box)})"
