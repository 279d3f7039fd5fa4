"""The phrases of daily life that `everyday` reports, and that any other phrase is compared with.

`tables/everyday.csv` is model-written, with SWiG-HOI's and HICO-DET's class lists as sources of ideas.
"""

from functools import cache
from typing import NamedTuple

from prtt.core.classes import PERSON
from prtt.core.tables import read_table

RARITIES = ("common", "occasional", "rare")
SURROUNDINGS = (
    *("a hand", "a face", "an arm", "a leg", "a foot", "hair", "a mouth", "an ear", "a neck", "skin"),
    *("the sky", "grass", "a road", "a building", "a room", "a field", "the sea", "sand", "a crowd", "text"),
    *("a blurry background", "a white background", "a dark background"),
)
"""What a region may show when it shows no object."""
_OTHER_NAMES = {
    "cell phone": ("phone", "cellphone", "mobile phone", "smartphone"),
    "bicycle": ("bike",),
    "motorcycle": ("motorbike",),
    "airplane": ("aeroplane", "plane"),
    "tv": ("television", "tvmonitor"),
    "couch": ("sofa",),
    "dining table": ("table", "diningtable"),
    "sports ball": ("ball",),
    "refrigerator": ("fridge",),
    "hair drier": ("hair dryer",),
    "hard hat": ("hardhat",),
    PERSON: ("people",),
}


class Phrase(NamedTuple):
    words: str  # look through
    object: str | None  # telescope
    rarity: int  # a position in RARITIES


@cache
def phrases() -> tuple[Phrase, ...]:
    return tuple(
        Phrase(words, row["object"] or None, rarity)
        for row in read_table("everyday")
        for rarity, column in enumerate(RARITIES)
        for words in filter(None, row[column].split("|"))
    )


@cache
def articles() -> dict[str, str]:
    """Each noun of the phrases, COCO's classes among them, with its article, which may be empty."""
    return {row["object"]: row["article"] for row in read_table("everyday") if row["object"]}


def plain(text: str) -> str:
    """Without what differs between two people's typing of the same words."""
    return " ".join(text.replace("_", " ").casefold().split())


def noun(name: str) -> str:
    """A class's name as the phrases spell it: `Cell_Phone` and `phones` are `cell phone`. Any other becomes `plain`."""
    name, known = plain(name), _spellings()
    spaced = name.replace("-", " ")
    return next((known[form] for form in (spaced, spaced.removesuffix("s"), spaced + "s") if form in known), name)


@cache
def _spellings() -> dict[str, str]:
    others = {other: name for name, its in _OTHER_NAMES.items() for other in its}
    return others | {name.replace("-", " "): name for name in articles()}
