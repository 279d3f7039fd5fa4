"""The public HTTP API."""

from contextlib import closing
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, File, Request, Response
from fastapi.responses import JSONResponse

from prtt.media.clips import VIDEO_SUFFIXES
from prtt.web.schema import ClipForm, ClipPrediction, Health, Info, Limits, PhotoForm, Prediction, Problem
from prtt.web.service import CurrentJob

router = APIRouter()

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    200: {"description": "The answer."},
    400: {"model": Problem, "description": "The form is malformed, has several files, or a text field over 1 MB."},
    403: {"model": Problem, "description": "The host name or the origin is not allowed."},
    408: {"model": Problem, "description": "The upload stalled."},
    413: {"model": Problem, "description": "The upload or the clip is over its limit."},
    422: {"model": Problem, "description": "The file cannot be read, or an option is wrong."},
    503: {"model": Problem, "description": "Busy, or stopping. Try again after Retry-After seconds."},
}
_NOT_A_PHOTO = {"model": Problem, "description": "The file is a clip."}


@router.post("/predict", response_model=Prediction, responses=_PROBLEMS | {415: _NOT_A_PHOTO})
async def predict(form: Annotated[PhotoForm, File()], job: CurrentJob) -> Response:
    """The interactions in a photo: the JSON that the command line writes."""
    result = await job.run(lambda: job.predict(form))
    return Response(result.to_json() + "\n", media_type="application/json")


@router.post("/predict/video", response_model=ClipPrediction, responses=_PROBLEMS)
async def predict_video(form: Annotated[ClipForm, File()], job: CurrentJob) -> Response:
    """The events in a clip, each person's totals, and the tracked interactions in each analysed frame."""
    upload = await job.run(lambda: job.open_clip(form))
    analysis = upload.analysis
    frames = [frame.to_dict() async for frame in job.each(job.cleanup.enter_context(closing(iter(analysis))))]
    summary = {"video": form.label, "duration": round(analysis.duration, 3), "warning": upload.warning}
    answer = summary | {"events": [event.to_dict() for event in analysis.events]}
    answer |= {"totals": [person.to_dict() for person in analysis.totals], "frames": frames}
    return await job.run(lambda: JSONResponse(answer))


@router.get("/info")
async def info(request: Request) -> Info:
    """The model's defaults and this server's limits."""
    service = request.app.state.service
    return Info(
        threshold=service.detector.threshold,
        has_verb_thresholds=bool(service.detector.config.scoring.verb_thresholds),
        vocabularies=list(service.detector.vocabularies),
        video_suffixes=sorted(VIDEO_SUFFIXES),
        limits=Limits(**asdict(service.limits)),
    )


@router.get("/health")
async def health() -> Health:
    """Answers once the model is loaded, also while the queue is full."""
    return Health()
