"""Which of a pair's part states are reported with one of its verbs.

The PSFE gives a pair one state for each part, whatever the verb. A state is shown only beside a verb that it belongs
to, and one that needs contact only if the part is at the object. `tables/part_verbs.csv` is model-written.
"""

from functools import cache, lru_cache

import numpy as np

from prtt.core.body import ACTIVE, PART_STATES, PARTS
from prtt.core.boxes import area
from prtt.core.interactions import PartState
from prtt.core.tables import read_table
from prtt.core.wording import parse, words

LOCATED = 0.15
"""The confidence from which a body part has a place in the photo."""
_EITHER = 0.7
_MIRRORS = [part.mirror for part in PARTS]
_WITHOUT_HANDS = (
    "wear",
    "sit",
    "lie",
    "stand",
    "look",
    "watch",
    "kick",
    "talk to",
    "ski",
    "surf",
    "skate",
    "snowboard",
)
_REACH = 0.2  # of sqrt(the person's area), from a part's point to the box of what it touches
_WORN_REACH = 0.06


def reported_parts(
    verb: str,
    object_name: str | None,
    points: np.ndarray,
    weights: np.ndarray,
    states: np.ndarray,
    person_box: np.ndarray,
    object_box: np.ndarray,
    taught: bool = False,
) -> tuple[PartState, ...]:
    """See `PairOutputs` for the arrays. A `taught` verb may have any name, so its states are not checked against it."""
    if object_name is None:  # HAKE's states all relate a part to an object
        return ()
    # When left and right are hard to tell, neither is likely though one surely acts: the likelier is named.
    other = weights[_MIRRORS]
    likely = (weights >= ACTIVE) | ((weights > other) & (weights + other >= _EITHER))
    active, found = np.flatnonzero(likely & (points[:, 2] >= LOCATED)), []
    for n in active[np.argsort(-weights[active], kind="stable")]:
        state, point = PART_STATES[n][states[n]], points[n, :2]
        verbs, touches = _rules().get((PARTS[n].group, state), ((), True))
        gap = np.linalg.norm(point - np.clip(point, object_box[:2], object_box[2:])) / np.sqrt(area(person_box) + 1)
        near = not touches or gap <= (_WORN_REACH if state == "wear" else _REACH)
        if near and (taught or _agrees(verb, object_name, verbs)):
            found.append(PartState(PARTS[n].name, state, float(weights[n]), tuple(point.tolist())))
    return tuple(found)


@lru_cache(maxsize=4096)
def _agrees(verb: str, object_name: str, verbs: tuple[str, ...]) -> bool:
    said = f"{parse(words(verb, object_name))[0]} "
    if verbs == ("*",):
        return not said.startswith(tuple(f"{each} " for each in _WITHOUT_HANDS))
    return said.startswith(tuple(f"{each} " for each in verbs))


@cache
def _rules() -> dict[tuple[str, str], tuple[tuple[str, ...], bool]]:
    return {
        (row["group"], state): (tuple(row["verbs"].split("|")), row["touches"] == "1")
        for row in read_table("part_verbs")
        for state in row["states"].split("|")
    }
