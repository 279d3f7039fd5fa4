"""The page and the requests behind it, which answer in JSON Lines and are no part of the public API."""

import json
import math
from collections.abc import AsyncIterator, Generator
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, File, Response
from fastapi.responses import FileResponse, StreamingResponse
from starlette.requests import ClientDisconnect

from prtt.core.errors import PrttError
from prtt.core.text import printable
from prtt.media.images import read_reduced
from prtt.web.schema import ClipForm, PhotoForm
from prtt.web.service import CurrentJob, Job, UploadedClip
from prtt.web.views import events_by_threshold, frame_view

STATIC = Path(__file__).with_name("static")

router = APIRouter(include_in_schema=False)

_LINES = "application/x-ndjson"
_PHOTO_SIDE, _FRAME_SIDE = 1600, 960
# The model runs once, at the slider's lowest value. For clips that is higher, or faint observations would start tracks.
_PHOTO_FLOOR, _CLIP_FLOOR = 0.05, 0.2


@router.get("/")
async def index() -> Response:
    return FileResponse(STATIC / "index.html")


@router.get("/docs")
async def docs() -> Response:
    return FileResponse(STATIC / "docs.html")


@router.post("/page/photo")
async def photo(form: Annotated[PhotoForm, File()], job: CurrentJob) -> Response:
    def line() -> str:
        floor = _floor(job, _PHOTO_FLOOR)
        result = job.predict(form, threshold=floor, attention=True)
        picture, _ = read_reduced(form.file.file, _PHOTO_SIDE)
        return _line(frame=frame_view(result, picture, _PHOTO_SIDE), floor=floor, done=True)

    return Response(await job.run(line), media_type=_LINES)


@router.post("/page/clip")
async def clip(form: Annotated[ClipForm, File()], job: CurrentJob) -> Response:
    floor = _floor(job, _CLIP_FLOOR)
    upload = await job.run(lambda: job.open_clip(form, threshold=floor, attention=True))
    lines = job.each(job.cleanup.enter_context(closing(_clip_lines(upload, form.fps, floor))))
    first = await anext(lines)  # a wrong option shows only now, while it can still have its status code

    async def stream() -> AsyncIterator[str]:
        yield first
        with suppress(ClientDisconnect):
            try:
                async for line in lines:
                    yield line
            except PrttError as error:
                yield _line(error=printable(str(error)))

    return StreamingResponse(stream(), media_type=_LINES)


def _clip_lines(upload: UploadedClip, fps: float, floor: float) -> Generator[str, None, None]:
    analysis, frames = upload.analysis, []
    with closing(iter(analysis)) as results, closing(upload.clip.frames(fps)) as stills:
        for result, still in zip(results, stills, strict=False):
            frames.append(result)
            view = frame_view(result, still.image, _FRAME_SIDE)
            yield _line(frame=view, floor=floor, progress=min(analysis.duration / upload.length, 1))
    steps = events_by_threshold(frames, analysis.duration, floor)
    warning = upload.warning and printable(upload.warning)
    yield _line(steps=steps, duration=round(analysis.duration, 3), warning=warning, done=True)


def _floor(job: Job, usual: float) -> float:
    return min(usual, math.floor(job.detector.threshold * 100) / 100)


def _line(**fields: Any) -> str:
    return json.dumps(fields) + "\n"
