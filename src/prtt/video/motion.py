"""Where tracked things are between two observations."""

from dataclasses import replace

from prtt.core.boxes import Box
from prtt.core.interactions import Interaction


def between(before: Box, after: Box, share: float) -> Box:
    """The box that is `share` of the way along a straight line."""
    x1, y1, x2, y2 = (a + share * (b - a) for a, b in zip(before, after, strict=True))
    return x1, y1, x2, y2


def moved(interaction: Interaction, person_box: Box, object_box: Box | None = None) -> Interaction:
    """The interaction at new boxes. Body parts, and an object without a new box, keep their place on the person."""
    old, new = interaction.person_box, person_box

    def follow(x: float, y: float) -> tuple[float, float]:
        across, down = ((new[n + 2] - new[n]) / max(old[n + 2] - old[n], 1e-6) for n in (0, 1))
        return new[0] + (x - old[0]) * across, new[1] + (y - old[1]) * down

    if object_box is None and (was := interaction.object_box) is not None:
        object_box = (*follow(*was[:2]), *follow(*was[2:]))
    parts = tuple(replace(part, point=follow(*part.point)) for part in interaction.parts)
    return replace(interaction, person_box=new, object_box=object_box, parts=parts)
