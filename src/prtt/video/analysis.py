"""A whole file, camera or stream on its way through an `InteractionTracker`."""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prtt.core.ahead import read_ahead
from prtt.core.errors import PrttError
from prtt.media.addresses import is_url
from prtt.media.clips import Clip
from prtt.media.frames import Frame
from prtt.media.live import LiveSource, Stream
from prtt.result import Result
from prtt.video.annotation import annotated
from prtt.video.events import Event
from prtt.video.interaction_tracker import InteractionTracker, Update
from prtt.video.totals import PersonTotals

if TYPE_CHECKING:
    from prtt.inference.detector import Detector

_AHEAD = 3  # frames of a file, decoded while the network runs


class VideoAnalysis:
    """Iterate over it, once, for a Result per analysed frame. Then read `events`, `totals`, `duration` and `warning`.

    Args:
        source: a video file's path, a stream's URL, a Clip, a Stream or a Camera.
        fps: frames to analyse per second of video.
        until: stop after this many seconds of video.
        annotate: where to write an annotated MP4.
        on_update: called with each `Update`, to hear of events as they start and end.
        options: as for `InteractionTracker` and `Detector.predict`.
    """

    def __init__(
        self,
        detector: Detector,
        source: str | os.PathLike[str] | Clip | LiveSource,
        *,
        fps: float = 5.0,
        until: float | None = None,
        annotate: str | os.PathLike[str] | None = None,
        on_update: Callable[[Update], object] = lambda update: None,
        **options: Any,
    ) -> None:
        self._until = math.inf if until is None else until
        if not self._until > 0:
            raise PrttError("until must be above 0 seconds")
        if isinstance(source, str | os.PathLike):
            source = Stream(os.fspath(source)) if is_url(source) else Clip(source)
        elif not isinstance(source, Clip | LiveSource):
            raise PrttError("the source must be a path, a URL or a Camera; give your own frames to InteractionTracker")
        self.source = source
        self._annotate = None if annotate is None else Path(annotate)
        if self._annotate and isinstance(self.source, Clip) and self._annotate.resolve() == self.source.path.resolve():
            raise PrttError(f"the annotated video would overwrite {self.source.name}; give it another name")
        rate = min(fps, self.source.rate) if fps < math.inf else fps
        self._tracker = InteractionTracker(detector, name=self.source.name, fps=rate, **options)
        self._fps, self._on_update = fps, on_update
        self._stopped = self._started = False

    @property
    def duration(self) -> float:
        """Seconds of video covered so far."""
        return min(self._tracker.duration, self._until)

    @property
    def events(self) -> list[Event]:
        """The events in the frames so far."""
        return self._tracker.events

    @property
    def totals(self) -> list[PersonTotals]:
        """For each person so far, the time seen, and the seconds and count of each interaction."""
        return self._tracker.totals

    @property
    def warning(self) -> str | None:
        """One line, if the video was truncated or damaged, or a live source went away."""
        return self.source.warning

    def stop(self) -> None:
        """Take no more frames: iteration ends soon, with whole output. For other threads and signal handlers too."""
        self._stopped = True
        if isinstance(self.source, LiveSource):
            self.source.stop()

    def __iter__(self) -> Generator[Result, None, None]:
        if self._started:
            raise PrttError("an analysis runs once; keep its frames with list(analysis)")
        self._started = True
        with ExitStack() as stack:
            # Only a file can be read twice. Other frames wait here to be drawn on.
            pictures: deque[Frame] = deque(maxlen=None if self._annotate and not isinstance(self.source, Clip) else 0)
            results = stack.enter_context(closing(self._results(pictures)))
            if self._annotate is not None:
                canvases = self.source.frames() if isinstance(self.source, Clip) else _drained(pictures)
                covered = takewhile(lambda frame: frame.time < self.duration, stack.enter_context(closing(canvases)))
                results = stack.enter_context(closing(annotated(results, covered, self._annotate, self.source.rate)))
            yield from results

    def _results(self, pictures: deque[Frame]) -> Generator[Result, None, None]:
        frames = self.source.frames(self._fps)  # a live source reads on a thread of its own
        with closing(read_ahead(frames, _AHEAD) if isinstance(self.source, Clip) else frames) as frames:
            for frame in takewhile(lambda frame: not self._stopped and frame.time < self._until, frames):
                pictures.append(frame)
                self._on_update(update := self._tracker.update(frame.image, frame.time, number=frame.number))
                yield from update.settled
        end = self.source.end if isinstance(self.source, Clip) else None
        self._on_update(update := self._tracker.finish(min(self._until, end or math.inf)))
        yield from update.settled


def _drained(pictures: deque[Frame]) -> Generator[Frame, None, None]:
    while pictures:
        yield pictures.popleft()
