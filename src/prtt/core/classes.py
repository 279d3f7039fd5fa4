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
HICO_POSITIONS = {(hoi.verb, hoi.object): position for position, hoi in enumerate(HICO_CLASSES)}
HICO_UNSEEN = {
    row["split"]: frozenset(int(hoi_id) - 1 for hoi_id in row["unseen_hoi_ids"].split())
    for row in read_table("hico_zero_shot")
}
"""For each of GEN-VLKT's zero-shot splits, the positions in HICO_CLASSES that training must not see."""

VCOCO_CLASSES = tuple(
    VcocoClass(row["verb"], row["action"], row["role"], row["words"], tuple(filter(None, row["objects"].split("|"))))
    for row in read_table("vcoco")
)
VCOCO_VERBS = tuple(role.verb for role in VCOCO_CLASSES)
