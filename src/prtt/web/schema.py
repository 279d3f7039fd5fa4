"""Requests and answers, as they are checked and as OpenAPI describes them."""

import json
import re
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import UploadFile
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from prtt.core.body import KEYPOINT_COUNT
from prtt.core.detections import MAX_DETECTIONS, MAX_NAME_LENGTH, Detections
from prtt.core.errors import PrttError
from prtt.core.text import comma_separated

_MAX_FPS = 30
_BOX_FORM = '[{"box": [x1, y1, x2, y2], "name": "person"}, ...]'
_COLUMNS = {"box": "boxes", "name": "names", "score": "scores", "id": "ids", "keypoints": "keypoints"}
_ABSENT = {"score": 1.0, "keypoints": [[0, 0, 0]] * KEYPOINT_COUNT}

Words = Annotated[list[str], AfterValidator(comma_separated)]
Box = Annotated[list[float], Field(min_length=4, max_length=4)]
_CORNERS = "x1, y1, x2, y2 in pixels of the upright picture."


class Form(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    file: UploadFile = Field(description="The file itself. Paths and URLs are not read.")
    name: str | None = Field(
        None, max_length=1024, description="What the answer calls it. By default, the file's name."
    )
    vocabulary: str | None = Field(None, description="One of the names at /info. By default, the first.")
    verbs: Words = Field(
        [], description="Your own verbs or whole phrases instead, separated by commas: up to 1,000, of 80 characters."
    )
    objects: Words = Field(
        [], description="Any nouns to look for, within the same limits, and up to 5,000 pairs of a verb and a noun."
    )
    only_verbs: Words = Field([], description="Report only these verbs, separated by commas.")
    only_objects: Words = Field([], description="Report only these objects, separated by commas.")
    threshold: float | None = Field(None, ge=0, le=1, description="The least score to report. By default, the model's.")
    top_k: int = Field(100, ge=1, le=1000, description="The most interactions per photo or frame.")

    @property
    def label(self) -> str:
        """For results and messages. It is never used as a path."""
        # Browsers and curl escape these three characters of a file's name, and no others.
        return self.name or re.sub("%22|%0D|%0A", lambda code: unquote(code[0]), self.file.filename or "upload")

    @property
    def options(self) -> dict[str, Any]:
        """Keyword arguments for the detector."""
        return {key: None if value == [] else value for key, value in self if key not in ("file", "name")}


class PhotoForm(Form):
    detections: str | None = Field(
        None,
        description=f"Your own boxes in place of the detector's, as JSON text: {_BOX_FORM}, in pixels of the upright "
        "photo. Each may have a score, an id, and keypoints (COCO's 17, as [x, y, confidence]). An answer's instances "
        f"fit. Up to {MAX_DETECTIONS:,} boxes, with names of {MAX_NAME_LENGTH} characters.",
    )

    @property
    def options(self) -> dict[str, Any]:
        return super().options | {"detections": None if self.detections is None else _detections(self.detections)}


class ClipForm(Form):
    fps: float = Field(5.0, gt=0, le=_MAX_FPS, description="Frames to analyse per second.")
    until: float | None = Field(None, gt=0, description="Stop at this time, in seconds. By default, at the end.")


def _detections(text: str) -> Detections:
    """From a list of instances, or from the arguments of `Detections` by name."""
    try:
        given = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise PrttError(f"detections is not JSON; send text such as {_BOX_FORM}") from error
    if isinstance(given, dict) and {"boxes", "names"} <= given.keys() <= {*_COLUMNS.values()}:
        return Detections.of(given)
    if not (isinstance(given, list) and all(isinstance(x, dict) and {"box", "name"} <= x.keys() for x in given)):
        raise PrttError(f"detections must be a list such as {_BOX_FORM}")
    if unknown := {key for each in given for key in each} - _COLUMNS.keys():
        raise PrttError(f"detections: a box has no field '{min(unknown)}', only {', '.join(_COLUMNS)}")
    return Detections.of(
        {
            column: [_ABSENT.get(key) if each.get(key) is None else each[key] for each in given]
            for key, column in _COLUMNS.items()
        }
    )


class Instance(BaseModel):
    box: Box = Field(description=_CORNERS)
    name: str = Field(description="person, or the object's name.")
    score: float = Field(description="The detector's, from 0 to 1.")
    id: int | None = Field(None, description="As given with the box, or of its track in a clip. Otherwise absent.")


class PartState(BaseModel):
    part: str = Field(description="head, hip, or the left_ or right_ hand, arm, leg or foot.")
    state: str = Field(description="What the part does, such as hold.")
    score: float = Field(description="The chance that the part is involved, from 0 to 1.")
    point: tuple[float, float] = Field(description="x, y in pixels of the upright picture.")


class Interaction(BaseModel):
    person_box: Box = Field(description=_CORNERS)
    object_box: Box | None = Field(description="Likewise. Null if there is no object, or if it could not be placed.")
    object: str | None = Field(description="The object's name, or the text as typed. Null when object_box is.")
    verb: str = Field(description="Its id in the vocabulary, or the text as typed.")
    score: float = Field(description="How sure the model is, from 0 to 1.")
    parts: list[PartState] = Field(description="The body parts that are involved, likeliest first.")
    person_index: int = Field(description="The person's place in instances, from 0.")
    object_index: int | None = Field(description="The object's place in instances. Null when object_box is.")
    person_id: int | None = Field(None, description="The person's id. Both ids are absent if neither box has one.")
    object_id: int | None = Field(None, description="The object's id, or null.")


class Prediction(BaseModel):
    """A line of `prtt predict --jsonl`."""

    image: str = Field(description="The name of the uploaded file.")
    width: int = Field(description="Of the upright picture, in pixels.")
    height: int = Field(description="Likewise.")
    instances: list[Instance] = Field(
        description="Given boxes as given, or else every person found; then the objects that interactions name."
    )
    interactions: list[Interaction] = Field(description="Best first.")


class FramePrediction(Prediction):
    frame: int = Field(description="From 0, counting every frame of the clip.")
    time: float = Field(description="Seconds from the start of the clip.")


class Event(BaseModel):
    video: str = Field(description="The name of the uploaded file.")
    person_id: int = Field(description="The person's track.")
    verb: str = Field(description="As in an interaction.")
    object: str | None = Field(description="As in an interaction.")
    object_id: int | None = Field(description="The object's track. Null without an object.")
    start: float = Field(description="Seconds from the start of the clip.")
    end: float = Field(description="When it was first seen to be over, or the end of the analysis.")
    score: float = Field(description="The mean over its frames.")


class InteractionTotal(BaseModel):
    verb: str | None = Field(description="Null where an object was asked for, and nothing was done with it.")
    object: str | None = Field(description="As in an interaction.")
    count: int = Field(description="The number of events.")
    seconds: float = Field(description="Their time. Two at once count once.")
    seconds_without: float = Field(description="The rest of the time in which the person was seen.")


class PersonTotals(BaseModel):
    video: str = Field(description="The name of the uploaded file.")
    person_id: int = Field(description="The person's track.")
    first_seen: float = Field(description="Seconds from the start of the clip.")
    last_seen: float = Field(description="Likewise.")
    seconds_seen: float = Field(description="Their time in view.")
    interactions: list[InteractionTotal] = Field(description="The longest first. Typed ones are there even at 0.")


class ClipPrediction(BaseModel):
    video: str = Field(description="The name of the uploaded file.")
    duration: float = Field(description="Seconds analysed.")
    warning: str | None = Field(description="Set if the clip was truncated, damaged or cut at the limit.")
    events: list[Event] = Field(description="Who did what from when to when, in order of their start.")
    totals: list[PersonTotals] = Field(description="One for each person, idle or not.")
    frames: list[FramePrediction] = Field(description="The analysed frames, in order.")


class Limits(BaseModel):
    upload_mb: int = Field(description="The largest request, in millions of bytes. A larger one gets 413.")
    clip_seconds: int = Field(description="The longest clip, or part of one up to until. A longer one gets 413.")
    queue: int = Field(description="Requests being uploaded, waiting or running. One more gets 503.")
    stall_seconds: float = Field(description="For how long an upload may send nothing. Then it gets 408.")


class Info(BaseModel):
    threshold: float = Field(description="The model's default.")
    has_verb_thresholds: bool = Field(description="Whether some verbs have a default threshold of their own.")
    vocabularies: list[str] = Field(description="The first is the default.")
    video_suffixes: list[str] = Field(description="Files with these endings are clips.")
    limits: Limits = Field(description="This server's.")


class Health(BaseModel):
    status: str = Field("ok", description="Always ok.")


class Problem(BaseModel):
    detail: str = Field(description="One line that names the cause.")
