"""A frame against the baseline's photo, what skipping frames costs in agreement, and a longer clip's memory."""

from collections import Counter
from statistics import median

from inputs import Inputs
from setting import Setting
from timing import PRTT, in_turns, row, watched

from prtt import Result
from prtt.core.boxes import iou
from prtt.video import Event, VideoAnalysis


def frames(setting: Setting) -> None:
    assert setting.clip is not None

    def analysed(**options: bool) -> tuple[list[Result], list[Event]]:
        analysis = VideoAnalysis(setting.detector, setting.clip, **options)
        return list(analysis), analysis.events

    full, usual = analysed(every_frame=True), analysed()
    photos = setting.sample[:6]
    contenders = {
        "baseline": lambda _: [setting.baseline([photo]) for photo in photos],
        "usual": lambda _: analysed(),
        "full": lambda _: analysed(every_frame=True),
    }
    baseline, *times = map(median, in_turns(contenders, range(3)).values())
    for name, seconds in zip(("A frame of video", "With every_frame"), times, strict=True):
        each = seconds / len(full[0])
        row(name, f"{baseline / len(photos) / each:.1f}x", f"{1000 * each:.0f} ms a frame, decoded and tracked")
    shared, theirs, ours = agreement(full, usual)
    detail = f"{shared:.1f} s shared, of {theirs:.1f} s in the events of every_frame and {ours:.1f} s in the default's"
    row("Events agree", f"{shared / max(theirs + ours - shared, 1e-9):.0%}", detail)


def agreement(*runs: tuple[list[Result], list[Event]]) -> tuple[float, float, float]:
    """Seconds in which two runs both say that a person does a thing, and in which each does."""
    (first_frames, first), (second_frames, second) = runs
    overlaps: Counter[tuple[int | None, int | None]] = Counter()
    for one, other in zip(first_frames, second_frames, strict=True):
        for a in (each for each in one.instances if each.is_person):
            overlaps.update({(a.id, b.id): float(iou(a.box, b.box)) for b in other.instances if b.is_person})
    same: dict[int | None, int | None] = {}  # one to one, so that a broken track counts against it
    for (a, b), overlap in overlaps.most_common():
        if overlap and b not in same and a not in same.values():
            same[b] = a

    def hundredths(event: Event, person: int | None) -> set[object]:
        return {(person, event.phrase, tick) for tick in range(round(100 * event.start), round(100 * event.end))}

    theirs = set().union(*(hundredths(each, each.person_id) for each in first))
    ours = set().union(*(hundredths(each, same.get(each.person_id, -each.person_id)) for each in second))
    return len(theirs & ours) / 100, len(theirs) / 100, len(ours) / 100


def long_clip(setting: Setting) -> None:
    assert setting.clip is not None
    setting.detector.warm_up()  # or the first run would compile
    longer = Inputs(setting).clip(10)
    short, long = (watched([*PRTT, "predict", *setting.options, "--jsonl", "-", x]) for x in (setting.clip, longer))
    detail = f"{short.peak / 1e6:.0f} MB for {len(short.lines)} frames, {long.peak / 1e6:.0f} MB for {len(long.lines)}"
    row("Peak memory, a clip 10x as long", f"{long.peak / short.peak - 1:+.1%}", detail)
