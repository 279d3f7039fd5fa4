"""The classes of the public datasets."""

from typing import NamedTuple

from prtt.core.tables import read_table


class HicoClass(NamedTuple):
    verb: str
    object: str
    rare: bool


class VcocoClass(NamedTuple):
    verb: str  # hit_instr
    action: str  # hit
    role: str  # obj, instr, or empty for an action of the body alone
    words: str  # hit with
    objects: tuple[str, ...]  # empty allows any


PERSON = "person"
NO_INTERACTION = "no_interaction"

COCO_NAMES = {int(row["coco_id"]): row["name"] for row in read_table("objects")}
"""COCO's category ids (1 to 90, with gaps) and names."""
OBJECTS = tuple(COCO_NAMES.values())

HICO_CLASSES = tuple(HicoClass(row["verb"], row["object"], row["rare"] == "1") for row in read_table("hico"))
"""In order of HOI id. Objects have COCO's names."""
HICO_VERBS = tuple(sorted({hoi.verb for hoi in HICO_CLASSES}))

VCOCO_CLASSES = tuple(
    VcocoClass(row["verb"], row["action"], row["role"], row["words"], tuple(filter(None, row["objects"].split("|"))))
    for row in read_table("vcoco")
)
VCOCO_VERBS = tuple(role.verb for role in VCOCO_CLASSES)
