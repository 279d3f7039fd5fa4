"""The figure of `prtt explain`: Figure 6 for one model, and Figure 7 for two."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from prtt.core.body import ACTIVE
from prtt.core.boxes import Box
from prtt.core.interactions import Interaction
from prtt.core.text import printable
from prtt.drawing.style import person_colour

_PERSON, _OBJECT, _PART = (tuple(channel / 255 for channel in person_colour(number)) for number in (1, 2, 3))
_PANELS = ("Instance decoder", "Category decoder", "Part regions", "Part weights and states")
_PANEL_INCHES, _LONGEST_SIDE = 3.2, 800


@dataclass(slots=True)
class PartView:
    name: str
    region: Box | None  # Eq. 9; None for a part that the pose estimator did not find
    weight: float  # alpha of Eq. 10
    state: str | None  # the likeliest; None in a model that was trained without part-state labels


@dataclass(slots=True)
class Explanation:
    """Each map is a decoder's last cross-attention, averaged over heads: a grid that spans the photo and sums to 1."""

    interaction: Interaction
    instance_attention: np.ndarray
    category_attention: np.ndarray | None  # None in a model with one decoder
    parts: Sequence[PartView]


def explanation_figure(photo: Image.Image, columns: Sequence[tuple[str, Sequence[Explanation | None]]]) -> Figure:
    """A row for each interaction and four panels for each named model. None is a pair that a model did not find."""
    rows, small = len(columns[0][1]), photo.copy()
    small.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    height = _PANEL_INCHES * min(max(photo.height / photo.width, 0.7), 1.5) + 0.7
    figure = Figure((_PANEL_INCHES * len(_PANELS) * len(columns), height * rows), layout="constrained")
    cells = figure.subfigures(rows, len(columns), squeeze=False)
    for column, (model, explanations) in zip(cells.T, columns, strict=True):
        for cell, explanation in zip(column, explanations, strict=True):
            found = explanation and explanation.interaction
            title = "does not find this pair" if not found else f"person {found.phrase}, {found.score:.2f}"
            cell.suptitle(printable(f"{model}: {title}"), x=0.005, ha="left", weight="bold", parse_math=False)
            if explanation is not None:
                _draw(cell.subplots(1, len(_PANELS)), small, photo.size, explanation)
    return figure


def _draw(panels: Sequence[Axes], photo: Image.Image, size: tuple[int, int], explanation: Explanation) -> None:
    extent, found = (0, size[0], size[1], 0), explanation.interaction
    maps = explanation.instance_attention, explanation.category_attention
    for panel, title in zip(panels, _PANELS, strict=True):
        panel.set_title(title, fontsize=10)
        panel.set_axis_off()
    shown = [True, explanation.category_attention is not None, bool(explanation.parts)]
    for panel, there, attention in zip(panels, shown, (*maps, None), strict=False):
        if not there:
            _say(panel, "not in this model")
            continue
        panel.imshow(photo, extent=extent)
        if attention is not None:
            panel.imshow(attention, "inferno", extent=extent, alpha=0.6, interpolation="bilinear", vmin=0)
        for box, colour in ((found.person_box, _PERSON), (found.object_box, _OBJECT)):
            if box is not None:
                panel.add_patch(_rectangle(box, edgecolor=colour, fill=False, linewidth=1.5))
    for part in explanation.parts:
        if part.region is not None:
            panels[2].add_patch(_rectangle(part.region, edgecolor="white", facecolor=(*_PART, 0.85 * part.weight)))
    if explanation.parts:
        _bars(panels[3], explanation.parts)
    else:
        _say(panels[3], "not in this model")


def _bars(panel: Axes, parts: Sequence[PartView]) -> None:
    ranked = sorted(parts, key=lambda part: part.weight)
    panel.barh(range(len(ranked)), [part.weight for part in ranked], color=(*_PART, 0.6))
    panel.set_xlim(0, 1)
    for row, part in enumerate(ranked):
        state = f": {part.state}" if part.state and part.weight >= ACTIVE else ""
        unseen = " (not seen)" if part.region is None else ""
        panel.text(0.01, row, f"{part.weight:.2f}  {part.name}{state}{unseen}".replace("_", " "), va="center", size=9)


def _say(panel: Axes, text: str) -> None:
    panel.text(0.5, 0.5, text, ha="center", color="grey", transform=panel.transAxes)


def _rectangle(box: Box, **style: object) -> Rectangle:
    rectangle = Rectangle(box[:2], box[2] - box[0], box[3] - box[1])
    rectangle.set(**style)
    return rectangle
