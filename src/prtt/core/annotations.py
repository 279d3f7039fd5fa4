"""The record that every annotation format is read into."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from prtt.core.boxes import Box

Benchmark = Literal["hico", "vcoco"]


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

    def path_of(self, photo: Photo) -> Path | None:
        """Where the photo's pixels should be. The file may still be missing."""
        return None if self.image_dir is None else self.image_dir / photo.file_name
