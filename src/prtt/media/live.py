"""Cameras and network streams. Frames that arrive while the reader is busy are dropped, so it never falls behind."""

from __future__ import annotations

import logging
import ssl
import sys
import threading
import warnings
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from time import monotonic

from prtt.core.errors import PrttError, needs_extra
from prtt.media.addresses import without_secrets
from prtt.media.decoding import DECODER_OPTIONS, SELF_CONTAINED, Decoding
from prtt.media.frames import Frame, TimedFrame, displayed

_log = logging.getLogger(__name__)

_DRIVERS = {"darwin": "avfoundation", "win32": "dshow"}
_SCHEMES = ("rtsp", "rtsps", "http", "https")
_PATIENCE = 10.0  # seconds of silence after which a device or a connection counts as gone
_UNTIMED = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")  # FFmpeg would count their frames at 25 a second
_NETWORK = {
    "format_whitelist": f"{SELF_CONTAINED},rtsp,hls,aac,webvtt",
    "protocol_whitelist": "http,https,httpproxy,tls,tcp,rtp,udp,crypto",  # a playlist cannot name a local file
    "rtsp_flags": "prefer_tcp",  # UDP loses parts of frames
    "allowed_media_types": "video",
    "analyzeduration": "1000000",  # microseconds, for which the first frames wait
    "reconnect": "1",  # a file that is being downloaded continues where it broke off
    "reconnect_delay_max": "4",
    "tls_verify": "1",
}
_NO_VIDEO = "it is not a video that FFmpeg reads; download a photo first"
_ADVICE = {
    "invalid argument": _NO_VIDEO,
    "invalid data found when processing input": _NO_VIDEO,
    "input/output error": "the host is unknown, its certificate is not trusted, or it hung up",
}


class LiveSource:
    """What cameras and streams share: a thread that keeps only the newest frame."""

    def __init__(self, name: str, decoding: Decoding, timeout: float) -> None:
        self.name, self.rate, self.duration = name, decoding.rate, decoding.duration
        self.warning: str | None = None
        self._pixel_aspect, self._timeout = decoding.pixel_aspect, timeout
        self._stopped = False

    def stop(self) -> None:
        """End `frames` soon, even while none arrive. For other threads and signal handlers too."""
        self._stopped = True

    def frames(self, fps: float | None = None) -> Generator[Frame, None, None]:
        """The newest frame each time one is asked for, at most `fps` a second, timed from the first."""
        with closing(self._newest()) as newest:
            yield from displayed(newest, fps, self._pixel_aspect)

    def _arriving(self, done: threading.Event) -> Generator[TimedFrame, None, None]:
        """Every frame. It returns when the source is at its proper end, or `done` is set."""
        raise NotImplementedError

    def _newest(self) -> Generator[TimedFrame, None, None]:
        slot: deque[TimedFrame] = deque(maxlen=1)
        changed, done = threading.Condition(), threading.Event()
        failures: list[Exception] = []
        heard = monotonic()

        def capture() -> None:
            nonlocal heard
            try:
                with closing(self._arriving(done)) as frames:
                    for timed in frames:
                        if done.is_set():
                            break
                        with changed:
                            slot.append(timed)
                            heard = monotonic()
                            changed.notify()
            except Exception as error:
                failures.append(error)
            finally:
                with changed:
                    done.set()
                    changed.notify()

        thread = threading.Thread(target=capture, name=self.name, daemon=True)
        thread.start()
        try:
            while not self._stopped:
                with changed:
                    changed.wait_for(lambda: slot or done.is_set(), 0.2)
                    newest, ended = slot.pop() if slot else None, done.is_set()
                if newest is not None:
                    yield newest
                elif failures and not isinstance(failures[0], PrttError):
                    raise failures[0]
                elif ended:
                    self.warning = str(failures[0]) if failures else None
                    return
                elif monotonic() - heard > self._timeout:
                    self.warning = f"{self.name} sent no frame for {self._timeout:g} s"
                    return
        finally:
            done.set()
            thread.join(1.0)  # so that a device is free for the next reader


class Camera(LiveSource):
    """A camera by number or path (Linux), number or name (macOS), or name (Windows)."""

    def __init__(self, device: int | str = 0, *, driver: str | None = None) -> None:
        """`driver` is an FFmpeg input device, by default the system's own."""
        self.name = f"camera:{device}"
        self._driver = driver or _DRIVERS.get(sys.platform, "v4l2")
        self._address = str(device)
        if "://" in self._address or without_secrets(self._address) != self._address:
            raise PrttError(f"{without_secrets(self._address)} is a stream, not a camera: give the URL by itself")
        if self._driver == "v4l2" and self._address.isdecimal():
            self._address = f"/dev/video{device}"
        elif self._driver == "dshow":
            self._address = f"video={device}"
        with closing((decoding := self._open()).container):
            super().__init__(self.name, decoding, _PATIENCE)

    def _open(self) -> Decoding:
        # AVFoundation's default of 29.97 is a rate that most cameras refuse.
        options = {"framerate": "30"} if self._driver == "avfoundation" else {}
        return _opened(self._address, f"{self.name} ({self._address})", self._driver, options, _PATIENCE)

    def _arriving(self, done: threading.Event) -> Generator[TimedFrame, None, None]:
        with closing((decoding := self._open()).container):
            yield from _from_zero(decoding.frames())
        raise PrttError(f"{self.name} stopped sending frames")


class Stream(LiveSource):
    """An `rtsp://` or `http(s)://` source. A dropped connection is made again, and times go on by the clock.

    A file behind an HTTP address is no live source: it is read whole, and no frame is dropped.
    """

    def __init__(self, url: str, *, timeout: float = 30.0) -> None:
        """`timeout` is the seconds without a frame after which to give up. `name` leaves out the URL's password."""
        self.name = without_secrets(url)
        scheme, separator, rest = url.partition("://")
        if scheme.lower() not in _SCHEMES:
            raise PrttError(f"cannot open {self.name}: a stream's URL starts with rtsp://, http:// or https://")
        if not timeout > 0:
            raise PrttError("the timeout must be above 0 seconds")
        self._url, self._timeout = scheme.lower() + separator + rest, timeout
        decoding = self._connect()
        super().__init__(self.name, decoding, timeout)
        self._unread = [decoding]  # some servers allow one connection only
        has_size = decoding.format != "hls" and 0 < (decoding.container.size or 0) < 2**62
        self._is_file = decoding.format not in ("rtsp", "mpjpeg") and (has_size or self.duration is not None)
        self.reconnections = 0
        if self._is_file and decoding.format == "jpeg_pipe":
            decoding.container.close()
            raise PrttError(f"cannot open {self.name}: {_NO_VIDEO}")

    def frames(self, fps: float | None = None) -> Generator[Frame, None, None]:
        if not self._is_file:
            yield from super().frames(fps)
            return
        with closing((decoding := self._connection()).container):
            yield from displayed(decoding.frames(), fps, decoding.pixel_aspect)
            self.warning = decoding.warning

    def _connect(self) -> Decoding:
        authorities = ssl.get_default_verify_paths().cafile  # FFmpeg's own build looks where its makers keep them
        options = _NETWORK | ({"ca_file": authorities} if authorities else {})
        return _opened(self._url, self.name, None, options, min(self._timeout, _PATIENCE))

    def _connection(self) -> Decoding:
        return self._unread.pop() if self._unread else self._connect()

    def _arriving(self, done: threading.Event) -> Generator[TimedFrame, None, None]:
        import av

        count, latest, played, heard = 0, 0.0, 0.0, monotonic()
        pause, reported = 0.0, False
        while not done.wait(pause):
            pause = min(2 * pause + 0.1, 2)
            try:
                decoding = self._connection()
            except PrttError:
                continue
            with closing(decoding.container):
                if self.duration and played:  # a recorder's playback would start again
                    with suppress(av.FFmpegError):
                        decoding.container.seek(round(played * av.time_base))
                start = time = 0.0
                for number, time, frame in _from_zero(decoding.frames()):
                    if number == 0:
                        began, start = monotonic(), latest + monotonic() - heard if count else 0.0
                        self.reconnections += bool(count)
                        if reported:
                            _log.warning(f"{self.name} is back")
                    if decoding.format == "hls":  # seconds of it come at once, and all but the last would be dropped
                        done.wait(min(began + time - monotonic(), 1))
                    latest = start + (monotonic() - began if decoding.format in _UNTIMED else time)
                    yield count, latest, frame
                    count, heard, pause, reported = count + 1, monotonic(), 0.1, False
                played += time
                if decoding.complete:
                    return
            if not reported and not done.is_set():
                _log.warning(f"{self.name} was lost at {latest:.1f} s; connecting again")
                reported = True


def _opened(address: str, name: str, driver: str | None, options: dict[str, str], timeout: float) -> Decoding:
    with needs_extra("video", "Live video"):
        import av
    # Options are given for every protocol, since an address may redirect to another.
    warnings.filterwarnings("ignore", category=av.error.UnusedOptionWarning, module=__name__)
    began = monotonic()
    try:
        container = av.open(address, "r", driver, DECODER_OPTIONS, options, timeout=timeout)
    except (av.FFmpegError, ValueError) as error:
        reason = (getattr(error, "strerror", None) or "this system cannot read it").lower()
        if monotonic() - began >= timeout:  # which FFmpeg's RTSP calls invalid data
            reason = f"there was no answer in {timeout:g} s"
        elif driver is None:
            reason = _ADVICE.get(reason, reason)
    else:
        try:
            return Decoding(container, name)
        except PrttError:
            container.close()
            raise
    # Outside the handler, since FFmpeg's error holds the whole URL, and a traceback would show it.
    raise PrttError(f"cannot open {name}: {reason}")


def _from_zero(frames: Iterator[TimedFrame]) -> Iterator[TimedFrame]:
    origin = None
    for number, time, frame in frames:
        origin = time if origin is None else origin
        yield number, time - origin, frame
