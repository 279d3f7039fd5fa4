"""The record that every annotation format is read into."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from prtt.core.boxes import Box

Benchmark = Literal["hico", "vcoco"]


class BenchmarkPath(type(Path())):  # type: ignore[misc]
    """A photo that is read as its pixels are stored, since benchmarks were labelled without the EXIF turn.

    The turn is applied after all where the labelled size shows that it was.
    """

    labelled_size: tuple[int | None, int | None] = (None, None)

    def __reduce__(self) -> tuple[object, ...]:
        return BenchmarkPath, (str(self),), {"labelled_size": self.labelled_size}


@dataclass(slots=True)
class Instance:
    """A person or an object in a photo."""

    box: Box
    category: str
    crowd: bool = False
    interactions_labelled: bool = True  # False for a person whose interactions are unknown, not absent
    keypoints: tuple[float, ...] | None = None  # COCO's 17 x (x, y, visibility); visibility 0 is unlabelled


@dataclass(slots=True)
class Label:
    """One verb of one pair. `person` and `object` are positions in the photo's instances."""

    person: int
    object: int | None
    verb: str
    part_states: tuple[tuple[int, int], ...] | None = None  # (part, state inside its group); None is unknown


@dataclass(slots=True)
class Photo:
    file_name: str
    width: int | None = None  # None where the format stores no size
    height: int | None = None
    instances: list[Instance] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    image_id: int | None = None
    present_objects: tuple[str, ...] | None = None  # HICO's image-level labels, for Known-Object scoring
    actions: tuple[str, ...] | None = None
    """Photo-level labels: someone in the photo does each of these, and nobody does the dataset's other verbs."""

    @property
    def verbs(self) -> set[str]:
        return {label.verb for label in self.labels}.union(self.actions or ())


@dataclass(slots=True)
class Dataset:
    photos: list[Photo]
    verbs: tuple[str, ...]
    objects: tuple[str, ...]
    image_dir: Path | None = None  # None for labels without pixels
    benchmark: Benchmark | None = None  # whose official protocol scores these labels
    distinct: bool = False  # True where the format rules out that one thing was drawn twice
    rare_classes: frozenset[int] | None = None  # positions in HICO_CLASSES, where the files give their own count
    caveats: tuple[str, ...] = ()  # what the format leaves out that a score depends on
    boxes_only: bool = False  # True for a detection dataset, whose interactions are yet to be labelled
    notes: tuple[str, ...] = ()  # what reading left out, for the user to see
    ambiguous: tuple[str, ...] = ()  # a message for each photo that two files could be

    @property
    def photo_level(self) -> bool:
        """Whether the labels say only what each photo shows, in `Photo.actions`, and have no boxes."""
        return any(photo.actions is not None for photo in self.photos)

    def path_of(self, photo: Photo) -> Path | None:
        """Where the photo's pixels should be. The file may still be missing."""
        if self.image_dir is None or self.benchmark is None:
            return self.image_dir and self.image_dir / photo.file_name
        path = BenchmarkPath(self.image_dir, photo.file_name)
        path.labelled_size = photo.width, photo.height
        return path
