"""COCO's 17 keypoints, and HAKE's ten body parts with their 76 states."""

from typing import NamedTuple

from prtt.core.tables import read_table


class Part(NamedTuple):
    name: str
    group: str
    keypoints: tuple[int, int]  # the part is centred midway between these
    mirror: int


KEYPOINT_COUNT = 17
KEYPOINT_MIRROR = (0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15)

PARTS = (
    Part("right_foot", "foot", (16, 16), 3),
    Part("right_leg", "leg", (14, 14), 2),
    Part("left_leg", "leg", (13, 13), 1),
    Part("left_foot", "foot", (15, 15), 0),
    Part("hip", "hip", (11, 12), 4),
    Part("head", "head", (1, 2), 5),
    Part("right_hand", "hand", (10, 10), 9),
    Part("right_arm", "arm", (6, 6), 8),
    Part("left_arm", "arm", (5, 5), 7),
    Part("left_hand", "hand", (9, 9), 6),
)

_STATES = read_table("part_states")
GROUP_STATES = {
    group: tuple(row["state"] for row in _STATES if row["group"] == group)
    for group in dict.fromkeys(row["group"] for row in _STATES)
}
"""The states of each group of parts. The last of each is `no_interaction`."""
PART_STATES = tuple(GROUP_STATES[part.group] for part in PARTS)
MAX_STATES = max(map(len, PART_STATES))
ACTIVE = 0.5
"""The weight from which a part counts as taking part in an interaction."""
