"""The words for body parts, in pictures and tables."""

from collections.abc import Iterable

from prtt.core.body import PARTS
from prtt.core.interactions import PartState
from prtt.core.text import printable

_GROUPS = {part.name: part.group for part in PARTS}


def best_states(parts: Iterable[PartState]) -> list[PartState]:
    """The likeliest state of each body part, best first."""
    best: dict[str, PartState] = {}
    for part in sorted(parts, key=lambda each: -each.score):
        best.setdefault(part.part, part)
    return list(best.values())


def part_captions(parts: Iterable[PartState]) -> list[str]:
    """Such as "hands: hold" and "hip: sit on". Left and right are joined where they do the same."""
    sides: dict[tuple[str, str], list[str]] = {}
    for part in best_states(parts):
        sides.setdefault((_GROUPS.get(part.part, part.part), part.state), []).append(part.part)
    return [
        printable(f"{names[0].replace('_', ' ') if len(names) == 1 else _plural(group)}: {state}")
        for (group, state), names in sides.items()
    ]


def _plural(group: str) -> str:
    return "feet" if group == "foot" else f"{group}s"
