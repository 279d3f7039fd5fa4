"""Mistakes in a user's file, each told by file, record, field and cause."""

import reprlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from prtt.core.errors import PrttError

T = TypeVar("T")

# Pydantic's own words for these name Python types, which the author of a JSON file never sees.
_CAUSES = {"missing": "is missing", "dataclass_type": "should be an object", "tuple_type": "should be a list"}


class DataError(PrttError):
    """All the problems of one file. The message is the first."""

    def __init__(self, problems: Sequence[str]) -> None:
        more = f" (and {len(problems) - 1} more: `prtt data check` lists them)" if len(problems) > 1 else ""
        super().__init__(problems[0] + more)
        self.problems = list(problems)

    def __reduce__(self) -> tuple[Any, ...]:
        return DataError, (self.problems,)


class Problems:
    """Collects the problems of a file, and raises them together when its `with` block ends."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.found: list[str] = []

    def add(self, place: str, cause: str) -> None:
        self.found.append(f"{self.path}: {place}: {cause}")

    def __enter__(self) -> "Problems":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and self.found:
            raise DataError(self.found)


def validated(schema: type[T], value: object, source: Path | str) -> T:
    """Parsed JSON as `schema`. `source` opens each message."""
    try:
        return _adapter(schema).validate_python(value)  # type: ignore[arg-type]
    except ValidationError as error:
        raise DataError([f"{source}: {_describe(detail)}" for detail in error.errors(include_url=False)]) from error


@cache
def _adapter(schema: Any) -> TypeAdapter[Any]:
    return TypeAdapter(schema)


def _describe(detail: Any) -> str:
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{repr(step)[1:-1]}" for step in detail["loc"])
    cause = _CAUSES.get(detail["type"]) or detail["msg"].removeprefix("Input ").removeprefix("Value error, ")
    if detail["type"] == "string_pattern_mismatch":
        cause = "should be one line of text"
    if detail["type"] != "missing":
        cause += f" (found {reprlib.repr(detail['input'])})"
    return f"{place.removeprefix('.') or 'top level'}: {cause}"
