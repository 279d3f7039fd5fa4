"""A result as a flat table, for `Result.to_dataframe` and `prtt predict --csv`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prtt.core.instances import statements

if TYPE_CHECKING:
    from prtt.result import Result

_CORNERS = ("x1", "y1", "x2", "y2")
COLUMN_TYPES: dict[str, type] = {
    **{"image": str, "person": int, "phrase": str, "verb": str, "object": str, "score": float, "parts": str},
    **{f"{owner}_{corner}": float for owner in ("person", "object") for corner in _CORNERS},
    **dict.fromkeys(("person_index", "object_index", "person_id", "object_id", "width", "height", "frame"), int),
    "time": float,
}
COLUMNS = tuple(COLUMN_TYPES)


def rows(result: Result) -> list[tuple[str | float | None, ...]]:
    """A row of `COLUMNS` for each interaction, best first, rounded as in JSON. None is an empty cell."""
    table = []
    for person, phrase, interaction in statements(result.interactions, result.instances):
        cells = interaction.to_dict() | {name: getattr(result, name) for name in ("image", "width", "height")}
        cells |= {"person": person, "phrase": phrase, "frame": result.frame, "time": result.time}
        cells["parts"] = "; ".join(f"{part.part}: {part.state}" for part in interaction.parts) or None
        for owner in ("person", "object"):
            cells |= zip((f"{owner}_{corner}" for corner in _CORNERS), cells[f"{owner}_box"] or (), strict=False)
        table.append(tuple(map(cells.get, COLUMNS)))
    return table
