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
TypedObjects = Annotated[
    list[str] | None, Option(metavar="A,B", help='Look for your own objects, such as "helmet,safety vest".')
]
DetectorName = Annotated[
    str | None, Option(metavar="NAME", help="Find boxes with this transformers detector: a hub name or a folder.")
]
OnlyVerbs = Annotated[list[str] | None, Option(metavar="A,B", help="Report only these verbs.")]
OnlyObjects = Annotated[list[str] | None, Option(metavar="A,B", help="Report only these objects.")]
Threshold = Annotated[
    float | None, Option(metavar="T", min=0, max=1, help="The least score to report. By default, the model's.")
]
Fast = Annotated[bool, Option("--fast", help="Trade a little accuracy for speed.")]
Fp32 = Annotated[bool, Option("--fp32", help="Run in 32 bits, not 8 (16 on a GPU): slower, for reference.")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:1, ...")]

Labels = Annotated[Path, Option(metavar="PATH", help="A label file or a dataset folder.")]
Split = Annotated[str | None, Option(metavar="NAME", help="Which split of a dataset folder or MAT file.")]
Images = Annotated[
    Path | None, Option(metavar="DIR", help="The photos' folder. By default, it is looked for near the labels.")
]
MaxSteps = Annotated[int | None, Option(metavar="N", min=1, help="End each stage after N steps.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting of the recipe. Repeatable.")
]


def words(option: str, values: list[str] | None) -> list[str] | None:
    if not values:
        return None
    if entries := comma_separated(values):
        return entries
    raise PrttError(f"{option} is empty; give words separated by commas")
