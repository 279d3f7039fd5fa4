"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Option

from prtt.core.errors import PrttError
from prtt.core.text import comma_separated

ModelFolder = Annotated[
    Path | None, Option(metavar="DIR", help="A model folder. By default, the shipped model.", readable=False)
]
VocabularyName = Annotated[
    str | None, Option(metavar="NAME", help="everyday, vcoco or hico. By default, the model's own.")
]
TypedVerbs = Annotated[
    list[str] | None, Option(metavar="A,B", help='Look for your own verbs or phrases, such as "wash,repair".')
]


def words(option: str, values: list[str] | None) -> list[str] | None:
    if values and not comma_separated(values):
        raise PrttError(f"{option} is empty; give words separated by commas")
    return comma_separated(values) if values else None
