"""The base of every model config and recipe."""

from pydantic import BaseModel, ConfigDict, ValidationError

from prtt.core.text import printable


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    cause = "no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
    return printable(f"{'.'.join(map(str, problem['loc']))}: {cause}".removeprefix(": "))


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
