"""Live cameras. Frames that arrive while the reader is busy are dropped, so results never fall behind."""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import TYPE_CHECKING

from prtt.core.errors import PrttError, needs_extra
from prtt.media.frames import USUAL_RATE, Display, Frame, TimedFrame, sampled

if TYPE_CHECKING:
    import av

_DRIVERS = {"darwin": "avfoundation", "win32": "dshow"}
_PATIENCE = 10.0  # seconds without a frame, after which a camera counts as gone


class Camera:
    """A camera by number or path (Linux), number or name (macOS), or name (Windows)."""

    def __init__(self, device: int | str = 0, *, driver: str | None = None) -> None:
        """`driver` is an FFmpeg input device, by default the system's own."""
        self.name = f"camera:{device}"
        self.rate = USUAL_RATE
        self.duration: float | None = None
        self.warning: str | None = None
        self._driver = driver or _DRIVERS.get(sys.platform, "v4l2")
        self._address = str(device)
        if self._driver == "v4l2" and self._address.isdecimal():
            self._address = f"/dev/video{device}"
        elif self._driver == "dshow":
            self._address = f"video={device}"
        self._open().close()

    def frames(self, fps: float | None = None) -> Generator[Frame, None, None]:
        """The newest frame each time one is asked for, at most `fps` a second, timed from the first."""
        with closing(self._newest()) as newest:
            display = None
            for timed in sampled(newest, fps):
                display = display or Display(timed[2])
                yield display(timed)

    def _open(self) -> av.container.InputContainer:
        with needs_extra("video", "A camera"):
            import av
        # AVFoundation's default of 29.97 is a rate that most cameras refuse.
        options = {"framerate": "30"} if self._driver == "avfoundation" else {}
        try:
            return av.open(self._address, "r", self._driver, options, timeout=_PATIENCE)
        except (av.FFmpegError, ValueError) as error:
            reason = getattr(error, "strerror", None) or str(error)
            raise PrttError(f"cannot open {self.name} ({self._address}): {reason.lower()}") from error

    def _newest(self) -> Generator[TimedFrame, None, None]:
        container = self._open()
        slot: deque[TimedFrame] = deque(maxlen=1)
        changed, done = threading.Condition(), threading.Event()

        def capture() -> None:
            try:
                with container:
                    for timed in self._decode(container):
                        if done.is_set():
                            break
                        with changed:
                            slot.append(timed)
                            changed.notify()
            finally:
                with changed:
                    done.set()
                    changed.notify()

        thread = threading.Thread(target=capture, name=self.name, daemon=True)
        thread.start()
        try:
            while True:
                with changed:
                    changed.wait_for(lambda: slot or done.is_set(), _PATIENCE)
                    if not slot:
                        self.warning = f"{self.name} stopped sending frames"
                        return
                    newest = slot.pop()
                yield newest
        finally:
            done.set()
            thread.join(1.0)  # so that the device is free for the next reader

    def _decode(self, container: av.container.InputContainer) -> Iterator[TimedFrame]:
        import av

        origin = None
        try:
            for number, frame in enumerate(container.decode(video=0)):
                time = number / self.rate if frame.pts is None else frame.time
                origin = time if origin is None else origin
                yield number, time - origin, frame
        except av.FFmpegError:  # unplugged; the reader reports it
            return
