"""The page and the requests behind it, which answer in JSON Lines and are no part of the public API."""

import json
from collections.abc import AsyncIterator, Generator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, File, HTTPException, Response
from fastapi.responses import FileResponse, StreamingResponse
from starlette.requests import ClientDisconnect

from prtt.core.errors import PrttError
from prtt.core.files import sample_photo
from prtt.core.text import printable
from prtt.media.images import read_reduced
from prtt.web.clip_views import ClipSummary
from prtt.web.schema import ClipForm, PhotoForm
from prtt.web.service import CurrentJob, UploadedClip
from prtt.web.views import Slider, best_scores, frame_view, thumbnail

STATIC = Path(__file__).with_name("static")

router = APIRouter(include_in_schema=False)

_LINES = "application/x-ndjson"
_PHOTO_SIDE, _FRAME_SIDE = 1600, 960
# The model runs once, at the slider's lowest percent. For clips that is higher, since every frame carries its rows.
_PHOTO_FLOOR, _CLIP_FLOOR = 5, 20
_RANKED_ROWS = 1000


@router.get("/")
@router.get("/docs")
async def index() -> Response:
    return FileResponse(STATIC / "index.html")


@router.get("/page/sample.jpg")
def sample() -> Response:
    return FileResponse(sample_photo())


@router.post("/page/photo")
async def photo(form: Annotated[PhotoForm, File()], job: CurrentJob) -> Response:
    def line() -> str:
        slider = Slider(job.detector, _PHOTO_FLOOR, form)
        floor = slider.floor / 100
        # Scores below the slider's reach still put photos in order.
        depth = {"threshold": 0.0, "top_k": _RANKED_ROWS} if form.verbs or form.objects else {"threshold": floor}
        result = job.predict(form, attention=True, **depth)
        best = best_scores(result, form.verbs, form.objects)
        result = replace(result, interactions=slider.reaching(result.interactions, slider.floor)[: form.top_k])
        picture, _ = read_reduced(form.file.file, _PHOTO_SIDE)
        view = frame_view(result, picture, _PHOTO_SIDE, slider, job.detector.idle_person_score)
        return _line(frame=view, thumbnail=thumbnail(picture), best=best, floor=slider.floor, done=True)

    return Response(await job.run(line), media_type=_LINES)


@router.post("/page/clip")
async def clip(form: Annotated[ClipForm, File()], job: CurrentJob) -> Response:
    slider = await job.run(lambda: Slider(job.detector, _CLIP_FLOOR, form))
    upload = await job.run(lambda: job.open_clip(form, threshold=slider.floor / 100, attention=True))
    lines = job.each(job.cleanup.enter_context(closing(_clip_lines(upload, form, slider))))
    first = await anext(lines)  # a wrong option shows only now, while it can still have its status code

    async def stream() -> AsyncIterator[str]:
        yield first
        with suppress(ClientDisconnect):
            try:
                async for line in lines:
                    yield line
            except (PrttError, HTTPException) as error:
                yield _line(error=printable(getattr(error, "detail", str(error))))

    return StreamingResponse(stream(), media_type=_LINES)


def _clip_lines(upload: UploadedClip, form: ClipForm, slider: Slider) -> Generator[str, None, None]:
    analysis, summary = upload.analysis, ClipSummary(slider, 1 / min(form.fps, upload.clip.rate), form.options)
    with closing(iter(analysis)) as results, closing(upload.clip.frames(form.fps)) as stills:
        for number, (result, still) in enumerate(zip(results, stills, strict=False)):
            summary.add(result)
            yield _line(
                frame=frame_view(result, still.image, _FRAME_SIDE, slider),
                thumbnail=None if number else thumbnail(still.image),
                best=best_scores(result, form.verbs, form.objects),
                floor=slider.floor,
                summary=summary.view(),
                progress=min(analysis.duration / upload.length, 1),
            )
    yield _line(
        summary=summary.view(analysis.duration), warning=upload.warning and printable(upload.warning), done=True
    )


def _line(**fields: Any) -> str:
    return json.dumps(fields) + "\n"
