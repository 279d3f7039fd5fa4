"""Uploads on their way to the detector, off the event loop."""

from __future__ import annotations

import asyncio
import io
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import anyio
from fastapi import Depends, HTTPException, Request
from starlette.requests import ClientDisconnect

from prtt.media.clips import VIDEO_SUFFIXES
from prtt.result import Result
from prtt.video import Clip, VideoAnalysis
from prtt.web.limits import Limits
from prtt.web.schema import ClipForm, PhotoForm
from prtt.web.uploads import NamelessClip

if TYPE_CHECKING:
    from prtt.inference.detector import Detector

T = TypeVar("T")

# One thread is in the network while the others decode. More would only hold more pixels in memory.
_THREADS = 3


class Service:
    """What the requests of one server share."""

    def __init__(self, detector: Detector, limits: Limits) -> None:
        self.detector, self.limits = detector, limits
        # Always the same few threads, because torch and the allocator keep buffers for each one that calls them.
        self.threads = ThreadPoolExecutor(_THREADS, "prtt-serve")
        self.turns = anyio.Semaphore(_THREADS)
        self.stopping = False


class Job:
    """The work of one request. `cleanup` closes once the answer is sent or the client has gone."""

    def __init__(self, service: Service, request: Request, cleanup: ExitStack) -> None:
        self._service, self._request = service, request
        self.detector, self.cleanup = service.detector, cleanup

    async def run(self, work: Callable[[], T]) -> T:
        """Wait for a thread and do `work`, unless the client has left by then."""
        async with self._service.turns:
            if await self._request.is_disconnected():
                raise ClientDisconnect
            with anyio.CancelScope(shield=True):  # or the cleanup would close files that the thread still reads
                outcome = await asyncio.wrap_future(self._service.threads.submit(work))
        return outcome

    async def each(self, items: Iterator[T]) -> AsyncIterator[T]:
        """A turn for each item, so that photos do not wait for a whole clip, nor does a server that is told to stop."""
        while (item := await self.run(lambda: next(items, None))) is not None:
            yield item
            if self._service.stopping:
                raise HTTPException(503, "the server was stopped", {"Retry-After": "10"})

    def predict(self, form: PhotoForm, **overrides: Any) -> Result:
        if PurePath(form.label).suffix.lower() in VIDEO_SUFFIXES:
            raise HTTPException(415, f"{form.label} is a clip; post it to /predict/video")
        photo = io.BytesIO(form.file.file.read())
        photo.name = form.label  # for the reader's messages
        return replace(self.detector.predict(photo, **form.options | overrides), image=form.label)

    def open_clip(self, form: ClipForm, **overrides: Any) -> UploadedClip:
        clip = NamelessClip(form.file.file, form.label)
        return UploadedClip(self.detector, clip, self._service.limits.clip_seconds, form.options | overrides)


class UploadedClip:
    """The analysis of a clip, within the limit on length."""

    def __init__(self, detector: Detector, clip: Clip, limit: int, options: dict[str, Any]) -> None:
        self.clip, self._limit, self._asked = clip, limit, options["until"]
        self.length = min(filter(None, [clip.duration, self._asked]), default=limit)
        """Seconds that the analysis is expected to cover."""
        if round(self.length) > limit:
            raise HTTPException(
                413, f"{clip.name} is {self.length:.0f} s long, over the limit of {limit} s; trim it or set until"
            )
        # A file may state no length, or a false one.
        options = options | {"until": min(self._asked or limit, limit)}
        self.analysis = VideoAnalysis(detector, clip, **options)

    @property
    def warning(self) -> str | None:
        if self.clip.end is None and (self._asked is None or self._asked >= self._limit):  # it was not read to its end
            return f"only the first {self._limit} s of {self.clip.name} were analysed, which is this server's limit"
        return self.analysis.warning


async def _job(request: Request) -> AsyncIterator[Job]:
    if request.query_params:
        raise HTTPException(422, "send options as form fields beside the file, not in the URL")
    with ExitStack() as cleanup:
        yield Job(request.app.state.service, request, cleanup)


CurrentJob = Annotated[Job, Depends(_job)]
