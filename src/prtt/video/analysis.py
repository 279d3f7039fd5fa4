"""A video's way through the detector, the tracker and the smoother, to frames and events."""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from prtt.core.errors import PrttError
from prtt.core.interactions import Result
from prtt.media.cameras import Camera
from prtt.media.clips import Clip
from prtt.media.frames import Frame
from prtt.video.annotation import annotated
from prtt.video.events import Event, EventFinder
from prtt.video.smoothing import smooth
from prtt.video.tracking import Renumbering, Tracker

if TYPE_CHECKING:
    from prtt.inference.detector import Detector

_FAINT = 0.02  # observations down to this score keep tracks alive and count in the average


class VideoAnalysis:
    """Iterate over it, once, for a Result per analysed frame. Then read `events`, `duration` and `warning`.

    Args:
        source: a video file's path, a Clip or a Camera.
        fps: frames to analyse per second of video.
        threshold: the least smoothed score to report; by default the model's.
        smoothing: seconds before and after a frame over which scores are averaged.
        until: stop after this many seconds of video.
        annotate: where to write an annotated MP4.
        options: as for `Detector.predict`.
    """

    def __init__(
        self,
        detector: Detector,
        source: str | os.PathLike[str] | Clip | Camera,
        *,
        fps: float = 5.0,
        threshold: float | None = None,
        top_k: int = 100,
        smoothing: float = 0.75,
        until: float | None = None,
        annotate: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        self._threshold = detector.threshold if threshold is None else threshold
        self._until = math.inf if until is None else until
        for rule, holds in {
            "fps must be above 0": 0 < fps < math.inf,
            "the threshold must be between 0 and 1": 0 <= self._threshold <= 1,
            "top_k must be at least 1": top_k >= 1,
            "smoothing must be 0 or more seconds": 0 <= smoothing < math.inf,
            "until must be above 0 seconds": self._until > 0,
        }.items():
            if not holds:
                raise PrttError(rule)
        self.source = source if isinstance(source, Clip | Camera) else Clip(source)
        self._annotate = None if annotate is None else Path(annotate)
        if self._annotate and isinstance(self.source, Clip) and self._annotate.resolve() == self.source.path.resolve():
            raise PrttError(f"the annotated video would overwrite {self.source.name}; give it another name")
        self._detector, self._fps, self._smoothing, self._top_k = detector, fps, smoothing, top_k
        self._options: dict[str, Any] = options | {"threshold": min(self._threshold, _FAINT), "top_k": max(top_k, 100)}
        self._tracker = Tracker(min(fps, self.source.rate), self._threshold)
        self._finder = EventFinder()
        self._stopped = self._started = False
        self.duration = 0.0
        """Seconds of video covered so far."""

    @property
    def events(self) -> list[Event]:
        """The events in the frames so far."""
        return self._finder.events(self.duration)

    @property
    def warning(self) -> str | None:
        """One line, if the video was truncated or damaged, or the camera went away."""
        return self.source.warning

    def stop(self) -> None:
        """Take no more frames: iteration ends soon, with whole output. For other threads and signal handlers too."""
        self._stopped = True

    def __iter__(self) -> Generator[Result, None, None]:
        if self._started:
            raise PrttError("an analysis runs once; keep its frames with list(analysis)")
        self._started = True
        with ExitStack() as stack:
            pictures: deque[Frame] = deque()  # a camera cannot be read twice, so its frames wait here to be drawn on
            frames = takewhile(self._wanted, self.source.frames(self._fps))
            raw = self._live(frames, pictures) if isinstance(self.source, Camera) else self._recorded(frames)
            tracked = map(self._tracker.track, stack.enter_context(closing(raw)))
            results = self._reported(smooth(tracked, self._smoothing, self._threshold))
            if self._annotate is not None:
                canvases = _drained(pictures) if isinstance(self.source, Camera) else self.source.frames()
                covered = takewhile(lambda frame: frame.time < self.duration, stack.enter_context(closing(canvases)))
                results = stack.enter_context(closing(annotated(results, covered, self._annotate, self.source.rate)))
            yield from results

    def _wanted(self, frame: Frame) -> bool:
        return not self._stopped and frame.time < self._until

    def _recorded(self, frames: Iterator[Frame]) -> Generator[Result, None, None]:
        stamps: deque[tuple[int, float]] = deque()

        def images() -> Iterator[Image.Image]:
            for frame in frames:
                stamps.append((frame.number, frame.time))
                yield frame.image

        for result in self._detector.predict_many(images(), **self._options):
            if isinstance(result, PrttError):
                raise result
            yield self._stamped(result, *stamps.popleft())

    def _live(self, frames: Iterator[Frame], pictures: deque[Frame]) -> Generator[Result, None, None]:
        for frame in frames:  # one at a time: reading ahead would make results late
            if self._annotate is not None:
                pictures.append(frame)
            yield self._stamped(self._detector.predict(frame.image, **self._options), frame.number, frame.time)

    def _stamped(self, result: Result, number: int, time: float) -> Result:
        return replace(result, image=self.source.name, frame=number, time=round(time, 6))

    def _reported(self, results: Iterator[Result]) -> Generator[Result, None, None]:
        renumber = Renumbering()
        for result in results:
            result = renumber(replace(result, interactions=result.interactions[: self._top_k]))
            self._finder.add(result)
            # A frame speaks for the time up to the next one that would be analysed.
            self.duration = min((result.time or 0.0) + 1 / min(self._fps, self.source.rate), self._until)
            yield result
        if isinstance(self.source, Clip) and self.source.end is not None:
            self.duration = min(self.duration, self.source.end)


def _drained(pictures: deque[Frame]) -> Generator[Frame, None, None]:
    while pictures:
        yield pictures.popleft()
