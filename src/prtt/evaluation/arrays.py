"""Labels and detections as flat arrays over a whole dataset, so that scoring needs no loop over photos."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from itertools import chain
from typing import Self

import numpy as np

from prtt.core.annotations import BenchmarkPath, Dataset, Photo
from prtt.core.boxes import Box
from prtt.core.classes import PERSON
from prtt.core.errors import PrttError
from prtt.formats.checks import check_units
from prtt.formats.fields import spelling_key
from prtt.formats.paths import PathIndex, is_foreign, steps
from prtt.media.images import to_labelled_frame
from prtt.result import Result

NONE = -1
"""In an array of positions: no object, no class or no match."""
_NAMED = 10  # classes in a note
_NO_BOX = (0.0, 0.0, 0.0, 0.0)


@dataclass(slots=True)
class _Columns:
    photo: np.ndarray  # positions in the dataset, ascending

    def __len__(self) -> int:
        return len(self.photo)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, **{column.name: getattr(self, column.name)[rows] for column in fields(self)})


@dataclass(slots=True)
class Pairs(_Columns):
    verb: np.ndarray  # positions in Scene.verbs
    object: np.ndarray  # positions in Scene.objects, or NONE
    boxes: np.ndarray  # [N, 2, 4]: the person's, then the object's or zeros


@dataclass(slots=True)
class Labels(Pairs):
    ends: np.ndarray  # [N, 2]: rows of Scene.instances; the second may be NONE


@dataclass(slots=True)
class Detections(Pairs):
    score: np.ndarray


@dataclass(slots=True)
class Instances(_Columns):
    object: np.ndarray
    box: np.ndarray
    labelled: np.ndarray


class Scene:
    """A dataset and a set of predictions for it, with names replaced by positions."""

    def __init__(self, dataset: Dataset, results: Iterable[Result]) -> None:
        self.dataset = dataset
        self.notes = [*dataset.caveats, *dataset.notes]
        self._verbs = _Positions(dataset.verbs)
        self._objects = _Positions(dataset.objects)
        self.instances, self.labels = self._truth()
        self.people = self.instances.object == self._objects[PERSON]  # a mask over the instances
        self.detections = self._detections(results)
        self.verbs, self.objects = tuple(self._verbs.names), tuple(self._objects.names)
        """The dataset's names, then those that only the predictions have."""

    def _truth(self) -> tuple[Instances, Labels]:
        photos = self.dataset.photos
        flat = [instance for photo in photos for instance in photo.instances]
        counts = [len(photo.instances) for photo in photos]
        instances = Instances(
            np.repeat(np.arange(len(photos)), counts),
            np.array([self._objects[instance.category] for instance in flat], int),
            _floats(instance.box for instance in flat).reshape(-1, 4),
            np.array([instance.interactions_labelled and not instance.crowd for instance in flat], bool),
        )
        rows = [
            (at, self._verbs[label.verb], first + label.person, NONE if label.object is None else first + label.object)
            for at, (photo, first) in enumerate(zip(photos, np.cumsum([0, *counts]).tolist(), strict=False))
            for label in photo.labels
        ]
        table = np.array(rows, int).reshape(-1, 4)
        ends = table[:, 2:]
        instances.labelled[ends[:, 0]] = True
        boxes = np.where(ends[..., None] == NONE, 0.0, instances.box[ends])
        objects = np.where(ends[:, 1] == NONE, NONE, instances.object[ends[:, 1]])
        return instances, Labels(table[:, 0], table[:, 1], objects, boxes, ends)

    def _detections(self, results: Iterable[Result]) -> Detections:
        photos = self.dataset.photos
        finder = _PhotoFinder(photos)
        blocks: dict[int, np.ndarray] = {}
        strangers, resized, sizes = [], [], {}
        for result in results:
            if (at := finder.find(result.image)) is None:
                strangers.append(result.image)
                continue
            if at in blocks:
                raise PrttError(f"the predictions list {photos[at].file_name} twice, the second time as {result.image}")
            sizes[at] = result.width, result.height
            blocks[at] = _floats(
                (
                    *(at, self._verbs[found.verb], NONE if found.object is None else self._objects[found.object]),
                    *(found.score, *found.person_box, *(found.object_box or _NO_BOX)),
                )
                for found in result.interactions
            ).reshape(-1, 12)
            if (photos[at].width, photos[at].height) != sizes[at]:
                turned = self._turn_back(photos[at], sizes[at], blocks[at])
                resized += [result.image] if photos[at].width and not turned else []
        if not blocks:
            theirs = f"they name {strangers[0]!r}" if strangers else "there are none"
            raise PrttError(f"no prediction is for a photo of the labels, such as {photos[0].file_name!r}: {theirs}")
        absent = [photo.file_name for at, photo in enumerate(photos) if at not in blocks]
        self._note(absent, "Photos without a line of predictions, whose labels count as missed")
        self._note(strangers, "Predicted photos that the labels do not list, left out")
        self._note(resized, "Photos whose size differs between labels and predictions")
        for finding in check_units(photos, [sizes.get(at) for at in range(len(photos))]):
            self.notes.append(f"The labels' {finding.message}.")
        table = np.concatenate([blocks[at] for at in sorted(blocks)])
        photo, verb, category = table[:, :3].astype(int).T
        self._check_verbs(verb)
        actions = np.array([self._verbs[name] for each in photos for name in each.actions or ()], int)
        self._note_unpredicted("verbs", self._verbs.names, np.append(self.labels.verb, actions), verb)
        self._note_unpredicted("objects", self._objects.names, self.labels.object, category)
        return Detections(photo, verb, category, table[:, 4:].reshape(-1, 2, 4), table[:, 3])

    def _turn_back(self, photo: Photo, size: tuple[int, int], block: np.ndarray) -> bool:
        """`prtt predict` applies a photo's EXIF turn, which a benchmark's labels lack. True if `block` was changed."""
        boxes = found = block[:, 4:].reshape(-1, 2, 4)
        if isinstance(path := self.dataset.path_of(photo), BenchmarkPath):
            with suppress(PrttError):  # scoring needs no photos
                boxes = to_labelled_frame(found, size, path)
                block[:, 4:] = np.where(found.any(-1, keepdims=True), boxes, 0).reshape(-1, 8)
        return boxes is not found

    def _check_verbs(self, predicted: np.ndarray) -> None:
        known, names = self.dataset.verbs, self._verbs.names
        used = np.unique(predicted)
        foreign = [names[verb] for verb in used[used >= len(known)]]
        if known and foreign and len(foreign) == len(used):
            raise PrttError(
                f"the predictions have verbs such as {foreign[0]!r} and the labels such as {known[0]!r}, "
                "with none in common: predict in the vocabulary of the labels"
            )
        self._note(foreign, "Predicted verbs that the labels do not have, left out")

    def _note_unpredicted(self, kind: str, names: list[str], labelled: np.ndarray, predicted: np.ndarray) -> None:
        """Often the two files have different words for one class."""
        ours, theirs = (set(np.unique(column).tolist()) - {NONE} for column in (labelled, predicted))
        missed, offered = sorted(ours - theirs), [names[at] for at in sorted(theirs - ours or theirs)]
        shown = []
        for name in (names[at] for at in missed[:_NAMED]):
            nearest = get_close_matches(name, offered, 1, 0)
            shown.append(f"{name!r} (nearest: {nearest[0]!r})" if nearest else repr(name))
        if missed:
            more = f" and {len(missed) - _NAMED} more" if len(missed) > _NAMED else ""
            self.notes.append(f"Labelled {kind} that no prediction has: {', '.join(shown)}{more}.")

    def _note(self, names: Sequence[str], what: str) -> None:
        if names:
            self.notes.append(f"{what}: {len(names)}, such as {names[0]!r}.")


class _Positions(dict[str, int]):
    """Gives each new class the next position. Another spelling of a known class gets that one's."""

    def __init__(self, known: Sequence[str]) -> None:
        super().__init__((name, at) for at, name in enumerate(known))
        self.names = list(known)
        self._by_key = {spelling_key(name): at for name, at in reversed(self.items())}

    def __missing__(self, name: str) -> int:
        self[name] = self._by_key.setdefault(spelling_key(name), len(self.names))
        if self[name] == len(self.names):
            self.names.append(name)
        return self[name]


class _PhotoFinder:
    """Finds a photo whose name is the end of a path, or ends in it. `val/1.jpg` is not `train/1.jpg`."""

    def __init__(self, photos: Sequence[Photo]) -> None:
        names = Counter(photo.file_name for photo in photos)
        if len(names) < len(photos):
            raise PrttError(f"the labels list {names.most_common(1)[0][0]} more than once")
        self._index = PathIndex(names)
        self._whole = {tuple(steps(name)): at for at, name in enumerate(names)}

    def find(self, image: str) -> int | None:
        parts = tuple(steps(image))
        for start in range(len(parts)):
            if parts[start:] in self._whole:
                return self._whole[parts[start:]]
        names = {at: self._index.paths[at] for at in self._index.matches(image)}
        fitting = [at for at, name in names.items() if is_foreign(name) or tuple(steps(name)[-len(parts) :]) == parts]
        if len(fitting) > 1:
            raise PrttError(f"the predictions name {image}, which the labels have in {len(fitting)} folders")
        return fitting[0] if fitting else None


def _floats(rows: Iterable[Box | tuple[float, ...]]) -> np.ndarray:
    return np.fromiter(chain.from_iterable(rows), float)
