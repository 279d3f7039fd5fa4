"""Results drawn on every frame of a video. Between analysed frames, boxes glide from one to the next."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from prtt.drawing.interactions import LabelSpots, draw
from prtt.media.frames import Frame
from prtt.media.mp4 import write_mp4
from prtt.result import Result
from prtt.video.motion import between, moved


def annotated(
    results: Iterable[Result], frames: Iterator[Frame], path: Path, rate: float
) -> Generator[Result, None, None]:
    """Pass `results` through while writing `frames` to an MP4, which appears once the last result has passed."""
    spots: LabelSpots = {}
    before: Result | None = None

    def add(frame: Frame, result: Result) -> None:
        write(draw(frame.image, result.interactions, spots, instances=result.instances), frame.time)

    with write_mp4(path, rate) as write:
        for after in results:
            for frame in frames:
                if before is None or frame.number == after.frame:
                    add(frame, after)
                    break
                add(frame, _glided(before, after, frame.time))
            before = after
            yield after
        if before is not None:
            for frame in frames:
                add(frame, before)


def _glided(before: Result, after: Result, time: float) -> Result:
    start, end = before.time or 0.0, after.time or 0.0
    share, goals = (time - start) / max(end - start, 1e-6), {each.id: each.box for each in after.instances}
    boxes = {each.id: between(each.box, goals.get(each.id, each.box), share) for each in before.instances}
    return replace(
        before,
        interactions=[moved(each, boxes[each.person_id], boxes.get(each.object_id)) for each in before.interactions],
        instances=[replace(each, box=boxes[each.id]) for each in before.instances],
    )
