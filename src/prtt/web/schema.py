"""Requests and answers, as they are checked and as OpenAPI describes them."""

from typing import Annotated, Any

from fastapi import UploadFile
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from prtt.core.text import comma_separated
from prtt.video import Event
from prtt.web.limits import Limits

_MAX_FPS = 30


Words = Annotated[list[str], AfterValidator(comma_separated)]
Box = Annotated[list[float], Field(min_length=4, max_length=4, description="x1, y1, x2, y2 in upright pixels.")]


class PhotoForm(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    file: UploadFile = Field(description="The file itself. Paths and URLs are not read.")
    vocabulary: str | None = Field(None, description="One of the names at /info. By default, the first.")
    verbs: Words = Field([], description="Your own verbs instead, separated by commas: up to 32, of 80 characters.")
    only_verbs: Words = Field([], description="Report only these verbs, separated by commas.")
    only_objects: Words = Field([], description="Report only these objects, separated by commas.")
    threshold: float | None = Field(None, ge=0, le=1, description="The least score to report. By default, the model's.")
    top_k: int = Field(100, ge=1, le=1000, description="The most interactions per photo or frame.")

    @property
    def name(self) -> str:
        """A label for results and messages. It is never used as a path."""
        return self.file.filename or "upload"

    @property
    def options(self) -> dict[str, Any]:
        """Keyword arguments for the detector."""
        return {key: None if value == [] else value for key, value in self if key != "file"}


class ClipForm(PhotoForm):
    fps: float = Field(5.0, gt=0, le=_MAX_FPS, description="Frames to analyse per second.")
    until: float | None = Field(None, gt=0, description="Stop at this time, in seconds.")


class PartState(BaseModel):
    part: str
    state: str
    score: float
    point: tuple[float, float]


class Interaction(BaseModel):
    person_box: Box
    object_box: Box | None
    object: str | None = Field(description="Null, like object_box, for a verb without an object.")
    verb: str
    score: float
    parts: list[PartState]


class Prediction(BaseModel):
    """A line of `prtt predict --jsonl`."""

    image: str = Field(description="The name of the uploaded file.")
    width: int
    height: int
    interactions: list[Interaction] = Field(description="Best first.")


class TrackedInteraction(Interaction):
    person_id: int
    object_id: int | None


class FramePrediction(Prediction):
    frame: int = Field(description="From 0, counting every frame of the clip.")
    time: float = Field(description="Seconds.")
    interactions: list[TrackedInteraction]  # type: ignore[assignment]


class ClipPrediction(BaseModel):
    video: str = Field(description="The name of the uploaded file.")
    duration: float = Field(description="Seconds analysed.")
    warning: str | None = Field(description="Set if the clip was truncated, damaged or cut at the limit.")
    events: list[Event]
    frames: list[FramePrediction]


class Info(BaseModel):
    threshold: float = Field(description="The model's default.")
    vocabularies: list[str] = Field(description="The first is the default.")
    video_suffixes: list[str] = Field(description="Files with these endings are clips.")
    limits: Limits


class Health(BaseModel):
    status: str = "ok"


class Problem(BaseModel):
    detail: str = Field(description="One line that names the cause.")
