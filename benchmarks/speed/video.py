"""A frame against a photo of its size, and the memory that a longer clip takes."""

from statistics import median

from inputs import Inputs
from setting import Setting
from timing import PRTT, in_turns, row, watched

_FPS, _SECONDS = 5, 5


def frames(setting: Setting) -> None:
    from prtt.video import Clip, VideoAnalysis  # here, so that the other rows run without the extra

    assert setting.clip is not None
    detector, photos = setting.detector, []
    for frame in Clip(setting.clip).frames(_FPS):
        if frame.time >= _SECONDS:
            break
        photos.append(setting.scratch / f"frame{frame.number}.jpg")
        frame.image.save(photos[-1], quality=90)
    contenders = {
        "photos": lambda _: [detector.predict(photo) for photo in photos],
        "frames": lambda _: list(VideoAnalysis(detector, setting.clip, fps=_FPS, until=_SECONDS)),
    }
    as_photos, as_frames = map(median, in_turns(contenders, range(4)).values())
    detail = f"{1000 * as_frames / len(photos):.0f} ms a frame, decoded and tracked"
    row("A frame / a photo of its size", f"{as_frames / as_photos:.2f}x", detail)


def long_clip(setting: Setting) -> None:
    assert setting.clip is not None
    setting.detector.warm_up()  # or the first run would compile
    longer = Inputs(setting).clip(10)
    short, long = (watched([*PRTT, "predict", *setting.options, "--jsonl", "-", x]) for x in (setting.clip, longer))
    detail = f"{short.peak / 1e6:.0f} MB for {len(short.lines)} frames, {long.peak / 1e6:.0f} MB for {len(long.lines)}"
    row("Peak memory, a clip 10x as long", f"{long.peak / short.peak - 1:+.1%}", detail)
