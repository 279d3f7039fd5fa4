"""What the measurements share."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from baseline import Baseline

from prtt import Detector


@dataclass
class Setting:
    photos: list[Path]
    """All of the folder."""
    count: int
    folder_size: int
    model: Path | None
    device: str
    clip: Path | None
    labels: Path | None
    scratch: Path

    @property
    def sample(self) -> list[Path]:
        """`count` photos from all over the folder, after one to warm up with."""
        return [self.photos[n * len(self.photos) // (self.count + 1)] for n in range(self.count + 1)]

    @property
    def options(self) -> list[str]:
        return ["--device", self.device, *(["--model", str(self.model)] if self.model else [])]

    @cached_property
    def baseline(self) -> Baseline:
        return Baseline(self.device)

    @cached_property
    def detector(self) -> Detector:
        return Detector.from_pretrained(self.model, device=self.device)
