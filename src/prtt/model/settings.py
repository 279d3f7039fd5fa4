"""The base of every model config and recipe."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from prtt.core.text import printable

# Far above any model that can be trained, so that a slip of the keyboard is refused before memory is asked for.
Count = Annotated[int, Field(ge=1, le=100)]
Width = Annotated[int, Field(ge=4, le=32_768)]


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    cause = "no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
    return printable(f"{'.'.join(map(str, problem['loc']))}: {cause}".removeprefix(": "))


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
