"""Which photos are copies of each other, and a split that keeps those on one side."""

import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from prtt.core.annotations import Dataset, Photo
from prtt.core.errors import PrttError
from prtt.media.images import read_reduced

_SIDE, _WAVES = 16, 8
_CROPS = (  # a near-copy may show only this much of a photo, or its mirror image
    *((margin, margin, 1 - margin, 1 - margin) for margin in (0, 0.05, 0.1)),
    *((x, y, x + 0.9, y + 0.9) for x in (0, 0.1) for y in (0, 0.1)),
    *((0.08, 0, 1, 1), (0, 0.08, 1, 1), (0, 0, 0.92, 1), (0, 0, 1, 0.92)),
)
_NEAR = 0.9  # a correlation that no two of 1,320 unrelated photos reached
_SAME, _SAME_COLOUR = 0.98, 12  # what resizing and recompression leave of the correlation, and change of 255
_CANDIDATES = 8  # of each photo, for a copy; more copies than this still join up through each other
_BLOCK = 1 << 23  # correlations held at once


class Groups(NamedTuple):
    """A group number for each photo."""

    copies: np.ndarray  # the same picture, perhaps resized or saved again
    near_copies: np.ndarray  # also mirrored, cropped a little, recoloured, or taken a moment later


class HoldOut(NamedTuple):
    train: Dataset
    val: Dataset
    notes: list[str]


class Overlap(NamedTuple):
    first: Photo
    second: Photo
    copy: bool  # or else a near-copy


def group_copies(*datasets: Dataset) -> Groups:
    """For the photos of all `datasets` in a row. Where a dataset has no pixels, equal names make copies."""
    names = [photo.file_name for dataset in datasets for photo in dataset.photos]
    paths = [dataset.path_of(photo) for dataset in datasets for photo in dataset.photos]
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        thumbnails, patterns = map(np.array, zip(*pool.map(_fingerprint, paths), strict=True))
    readable = thumbnails.any(1)
    copies = _joined_by(np.arange(len(names)), [row.tobytes() if row.any() else None for row in thumbnails])
    copies = _joined_by(copies, names if None in paths else [path and os.path.realpath(path) for path in paths])
    # Roboflow names the augmented versions of a photo `name.rf.HASH.jpg`.
    near = _joined_by(copies, [Path(name).name.split(".rf.")[0] if ".rf." in name else None for name in names])
    whole, step = patterns[:, 0].copy(), max(1, _BLOCK // len(names))
    mirror = np.tile([1, -1], _WAVES**2 // 2).astype(np.float32)
    for start in range(0, len(names) if readable.any() else 0, step):
        views = patterns[start : start + step].swapaxes(0, 1)
        plain = views[0] @ whole.T
        alike = plain >= _NEAR
        for view in (*views[1:], *(views * mirror)):
            alike |= view @ whole.T >= _NEAR
        rows, columns = np.nonzero(alike)
        near = _joined(near, start + rows, columns)
        for row in np.flatnonzero((plain >= _SAME).sum(1) > 1).tolist():
            best = np.argsort(-plain[row])[: _CANDIDATES + 1]
            apart = np.abs(thumbnails[best].astype(int) - thumbnails[start + row]).max(1)
            same = best[(plain[row, best] >= _SAME) & (apart <= _SAME_COLOUR)]
            copies[np.isin(copies, copies[same])] = copies[start + row]
    return Groups(copies, near)


def overlap(first: Dataset, second: Dataset) -> list[Overlap]:
    """Each photo of `first` that has a copy or a near-copy in `second`, with one of those."""
    count, found = len(first.photos), {}
    for copy, groups in zip((False, True), reversed(group_copies(first, second)), strict=True):
        theirs = dict(zip(groups[count:].tolist(), second.photos, strict=True))
        for at, group in enumerate(groups[:count].tolist()):
            if group in theirs:
                found[at] = Overlap(first.photos[at], theirs[group], copy)
    return [found[at] for at in sorted(found)]


def hold_out(dataset: Dataset, share: float, seed: int) -> HoldOut:
    """About `share` of each verb's photos, with their copies, but never the last training photo of a class."""
    copies, near_copies = group_copies(dataset)
    held, groups, notes = _chosen(dataset.photos, near_copies, share, seed), near_copies, []
    if len(held) < share * len(groups) / 2 and np.bincount(groups).max() > len(groups) / 2:
        held, groups = _chosen(dataset.photos, copies, share, seed), copies
        notes.append(
            "most photos look alike, as those of one camera do, so only exact copies were kept together and "
            "validation will flatter the model: validate on photos of another day or place"
        )
    if not held:
        raise PrttError("too few different labelled photos to hold any out for validation: add more")
    if grouped := sum(size for size in Counter(groups.tolist()).values() if size > 1):
        notes.append(f"{grouped:,} photos have copies or near-copies, which stay on their side of the split")
    train, val = ([p for at, p in enumerate(dataset.photos) if (at in held) == side] for side in (False, True))
    if unmeasured := sorted(_verbs(train) - _verbs(val)):
        notes.append(f"verbs with too few photos to hold any out: {len(unmeasured)}, such as {unmeasured[0]!r}")
    return HoldOut(replace(dataset, photos=train), replace(dataset, photos=val), notes)


def _chosen(photos: Sequence[Photo], groups: np.ndarray, share: float, seed: int) -> set[int]:
    """The positions to hold out. There are none unless one of them has a verb."""
    by_group = defaultdict(list)
    for at, group in enumerate(groups.tolist()):
        by_group[group].append(at)
    members = list(by_group.values())
    verbs = [_verbs(photos[at] for at in each) for each in members]
    classes = [_classes([photos[at] for at in each]) for each in members]
    left = Counter(name for its in classes for name in its)
    # Groups are spread evenly over the order within their rarest verb, so any first share has its part of each.
    rng, strata, place = np.random.default_rng(seed), defaultdict(list), np.zeros(len(members))
    for number, its in enumerate(verbs):
        strata[min(its, key=lambda verb: (left["verb", verb], verb), default=None)].append(number)
    for numbers in strata.values():
        place[numbers] = (rng.permutation(len(numbers)) + rng.random()) / len(numbers)
    held, wanted, scorable = set[int](), share * len(photos), False
    for number in np.argsort(place).tolist():
        needed = len(held) < wanted or (verbs[number] and not scorable)
        fits = len(members[number]) <= max(2 * (wanted - len(held)), 1 if scorable else len(photos) / 2)
        if needed and fits and all(left[name] > 1 for name in classes[number]):
            held.update(members[number])
            left.subtract(classes[number])
            scorable |= bool(verbs[number])
    return held if scorable else set()


def _verbs(photos: Iterable[Photo]) -> set[str]:
    return {verb for photo in photos for verb in photo.verbs}


def _classes(photos: Sequence[Photo]) -> set[tuple[str, str]]:
    """An object counts twice, since boxes teach its looks, and only interactions teach what is done with it."""
    boxed = {each.category for photo in photos for each in photo.instances if not each.crowd}
    used = {photo.instances[x.object].category for photo in photos for x in photo.labels if x.object is not None}
    return {(kind, x) for kind, names in (("verb", _verbs(photos)), ("box", boxed), ("object", used)) for x in names}


def _fingerprint(path: Path | None) -> tuple[np.ndarray, np.ndarray]:
    """A colour thumbnail, and each crop's coarse pattern as a unit vector. Both are zero for a photo without pixels."""
    try:
        image = None if path is None else read_reduced(path, 6 * _SIDE)[0]
    except PrttError:  # `check` reports it
        image = None
    if image is None:
        return np.zeros(3 * _SIDE**2, np.uint8), np.zeros((len(_CROPS), _WAVES**2), np.float32)
    grey, size = image.convert("L"), (_SIDE, _SIDE)
    crops = [grey.resize(size, Image.Resampling.BOX, tuple(np.multiply(crop, image.size * 2))) for crop in _CROPS]
    cosines = np.cos(np.pi * np.outer(np.arange(_WAVES), np.arange(_SIDE) + 0.5) / _SIDE)
    cosines[0] /= np.sqrt(2)
    # Weighted by frequency: unrelated photos share their broadest waves, such as a bright sky.
    waves = (cosines @ np.array(crops) @ cosines.T * np.hypot(*np.mgrid[:_WAVES, :_WAVES])).reshape(len(crops), -1)
    patterns = waves / np.linalg.norm(waves, axis=1, keepdims=True).clip(1)
    return np.asarray(image.resize(size, Image.Resampling.BILINEAR)).ravel().clip(1), patterns.astype(np.float32)


def _joined_by(groups: np.ndarray, keys: Sequence[Hashable | None]) -> np.ndarray:
    first: dict[Hashable, int] = {}
    leaders = [at if key is None else first.setdefault(key, at) for at, key in enumerate(keys)]
    return _joined(groups, np.arange(len(keys)), np.array(leaders))


def _joined(groups: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """`groups`, after the photos `ours[i]` and `theirs[i]` were put into one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(ours), bool), (groups[ours], groups[theirs])), (len(groups), len(groups)))
    return connected_components(links, directed=False)[1][groups]
