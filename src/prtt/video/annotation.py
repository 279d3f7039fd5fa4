"""Results drawn on every frame of a video. Between analysed frames, boxes glide from one to the next."""

from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

from prtt.core.interactions import Result
from prtt.drawing.interactions import LabelSpots, draw
from prtt.media.frames import Frame
from prtt.media.mp4 import write_mp4
from prtt.video.motion import between, boxes_by_id, moved


def annotated(
    results: Iterable[Result], frames: Iterator[Frame], path: Path, rate: float
) -> Generator[Result, None, None]:
    """Pass `results` through while writing `frames` to an MP4, which appears once the last result has passed."""
    spots: LabelSpots = {}
    before: Result | None = None
    with write_mp4(path, rate) as add:
        for after in results:
            for frame in frames:
                if before is None or frame.number == after.frame:
                    add(draw(frame.image, after.interactions, spots), frame.time)
                    break
                start, end = before.time or 0.0, after.time or 0.0
                share = (frame.time - start) / max(end - start, 1e-6)
                boxes = between(boxes_by_id(before.interactions), boxes_by_id(after.interactions), share)
                add(draw(frame.image, [moved(each, boxes) for each in before.interactions], spots), frame.time)
            before = after
            yield after
        if before is not None:
            for frame in frames:
                add(draw(frame.image, before.interactions, spots), frame.time)
