"""Where tracked things are between two observations."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from prtt.core.boxes import Box
from prtt.core.interactions import Interaction

Boxes = Mapping[int | None, Box]


def boxes_by_id(interactions: Iterable[Interaction]) -> dict[int | None, Box]:
    boxes: dict[int | None, Box] = {}
    for each in interactions:
        boxes.setdefault(each.person_id, each.person_box)
        if each.object_box is not None:
            boxes.setdefault(each.object_id, each.object_box)
    return boxes


def between(before: Boxes, after: Boxes, share: float) -> dict[int | None, Box]:
    """The boxes that are in both, `share` of the way along a straight line."""
    boxes = {}
    for track_id in before.keys() & after.keys():
        x1, y1, x2, y2 = (a + share * (b - a) for a, b in zip(before[track_id], after[track_id], strict=True))
        boxes[track_id] = (x1, y1, x2, y2)
    return boxes


def moved(interaction: Interaction, boxes: Boxes) -> Interaction:
    """The interaction at those of `boxes` that have its ids. Body parts keep their place in the person's box."""
    old, new = interaction.person_box, boxes.get(interaction.person_id, interaction.person_box)

    def follow(value: float, axis: int) -> float:
        return new[axis] + (value - old[axis]) * (new[axis + 2] - new[axis]) / max(old[axis + 2] - old[axis], 1e-6)

    parts = [replace(part, point=(follow(part.point[0], 0), follow(part.point[1], 1))) for part in interaction.parts]
    object_box = interaction.object_box and boxes.get(interaction.object_id, interaction.object_box)
    return replace(interaction, person_box=new, object_box=object_box, parts=tuple(parts))
