"""What is wrong with a dataset, beyond what stops it from being read."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Literal, NamedTuple

from prtt.core.annotations import Dataset, Instance, Photo
from prtt.core.errors import PrttError
from prtt.formats.copies import overlap
from prtt.formats.datasets import choose_split, read_dataset
from prtt.formats.fields import spelling_key
from prtt.formats.layouts import find_splits
from prtt.formats.problems import DataError
from prtt.media.images import verified_size

_OVERHANG = 2  # pixels past the edge that a labelling tool's rounding explains
_PERCENT = 101
_SURE = 8  # boxes
Size = tuple[int, int]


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
    # Beside both of its halves, `labels` is what they were split from.
    wholes = {"trainval", "labels"} if {"train", "val"} <= {one.name for one in splits} else {"trainval"}
    for a, b in combinations(splits, 2):
        if not ({a.name, b.name} & wholes and {a.name, b.name} & {"train", "val"}):
            findings += _overlap(a, b)
    return splits, findings


def check_split(split: Split) -> Iterator[Finding]:
    dataset = split.dataset
    yield from (Finding("warning", "notes on reading", note) for note in dataset.notes)
    yield from (Finding("error", "photos that two files could be", message) for message in dataset.ambiguous)
    if dataset.image_dir is None and not dataset.ambiguous:
        level: Literal["error", "warning"] = "error" if (split.file.parent / "images").is_dir() else "warning"
        cause = "none of the photos was found: put them in images/ beside the labels, or give --images"
        yield Finding(level, "missing photos", f"{dataset.photos[0].file_name}: {cause}")
    for name, count in Counter(photo.file_name for photo in dataset.photos).items():
        if count > 1:
            yield Finding("error", "repeated photos", f"{name}: file name: listed {count} times")
    sizes = []
    for photo in dataset.photos:
        size, findings = _check_file(photo, dataset.path_of(photo))
        sizes.append(size)
        for finding in (*findings, *_check_labels(photo, size)):
            yield finding._replace(message=f"{photo.file_name}: {finding.message}")
    yield from check_units(dataset.photos, sizes)
    yield from _check_names(dataset)


def check_units(photos: Sequence[Photo], sizes: Sequence[Size | None]) -> Iterator[Finding]:
    """Boxes in percent all lie in the top left 100 x 100 pixels. A few real ones may, so a few get only a warning."""
    if any(max(instance.box) > _PERCENT for photo in photos for instance in photo.instances):
        return
    large = [photo for photo, size in zip(photos, sizes, strict=True) if size and max(size) >= 2 * _PERCENT]
    boxes = {instance.box for photo in large for instance in photo.instances}
    if len(boxes) >= _SURE or any(side % 1 or side >= 95 for box in boxes for side in box):
        cause = "no box reaches past 100, though the photos do: they seem to be in percent; give pixels"
        yield Finding("error" if len(boxes) >= _SURE else "warning", "boxes in percent", f"boxes: {cause}")


def _check_file(photo: Photo, path: Path | None) -> tuple[Size | None, list[Finding]]:
    """The size that the boxes were drawn at, if it is known, and the findings."""
    size = (photo.width, photo.height) if photo.width and photo.height else None
    try:
        actual = None if path is None else verified_size(path)
    except PrttError as error:
        return size, [Finding("error", "missing or unreadable photos", f"file name: {error}")]
    if size and actual and size != actual:
        cause = f"labelled as {photo.width} x {photo.height}, but the photo is {actual[0]} x {actual[1]}"
        hint = "; were the boxes drawn before it was turned upright?" if size == actual[::-1] else ""
        return size, [Finding("error", "wrong sizes", f"width and height: {cause}{hint}")]
    return size or actual, []


def _check_labels(photo: Photo, size: Size | None) -> Iterator[Finding]:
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


def _check_box(instance: Instance, size: Size | None) -> Iterator[Finding]:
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
    if not dataset.boxes_only and not any(photo.verbs for photo in dataset.photos):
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
    for ours, theirs, copy in overlap(a.dataset, b.dataset):
        start = f"{a.source}: {ours.file_name}"
        if copy:
            other = "" if theirs.file_name == ours.file_name else f", as {theirs.file_name}"
            yield Finding("error", "photos in two splits", f"{start}: is also in {b.source}{other}")
        else:
            yield Finding("warning", "near-copies in two splits", f"{start}: is like {theirs.file_name} in {b.source}")


def _named(instance: Instance) -> str:
    return f"{instance.category} box ({', '.join(f'{value:g}' for value in instance.box)})"
