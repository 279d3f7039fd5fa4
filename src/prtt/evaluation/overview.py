"""A dataset at a glance: a plot of its counts, and a contact sheet."""

import warnings
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw

from prtt.core.annotations import Dataset, Photo
from prtt.core.files import atomic_path, output_suffix
from prtt.core.text import printable
from prtt.drawing.labels import shortened
from prtt.drawing.style import INK, MUTED, font_for
from prtt.evaluation.pictures import Thumbnail, as_interaction
from prtt.formats.statistics import Statistics

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BARS = 30
_BLUE = "#2a6fb0"
_CELL, _GAP, _CAPTION, _COLUMNS = 440, 8, 22, 4


def write_plot(counts: Statistics, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    output_suffix(path, (".png", ".svg", ".pdf", ".jpg"))
    bars = min(_BARS, max(len(counts.verbs), len(counts.objects)))
    figure = Figure((13, max(3.0, 1.2 + 0.22 * bars)), layout="constrained")
    verbs, objects, photos = figure.subplots(1, 3)
    _bars(verbs, counts.verbs, "Interactions per verb")
    _bars(objects, counts.objects, "Interactions per object")
    busy = Counter[int]()
    for interactions, count in counts.per_photo.items():
        busy[min(interactions, _BARS)] += count
    photos.bar(list(busy), list(busy.values()), color=_BLUE)
    pooled = f" (the last bar is {_BARS} or more)" if _BARS in busy else ""
    photos.set(xlabel=f"interactions{pooled}", ylabel="photos")
    photos.set_title("Interactions per photo", loc="left")
    photos.yaxis.set_major_locator(MaxNLocator(integer=True))
    for axes in (verbs, objects, photos):
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
    with atomic_path(path) as temporary, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(temporary, dpi=110)


def write_contact_sheet(dataset: Dataset, path: Path, count: int = 12) -> None:
    """Photos with their labels drawn, chosen to show as many verbs as they can."""
    output_suffix(path, (".jpg", ".jpeg", ".png", ".webp"))
    photos = _varied(dataset, count)
    columns = min(_COLUMNS, len(photos))
    step_x, step_y = _CELL + _GAP, _CELL + _CAPTION + _GAP
    sheet = Image.new("RGB", (columns * step_x + _GAP, -(-len(photos) // columns) * step_y + _GAP), INK)
    pen = ImageDraw.Draw(sheet)
    for number, photo in enumerate(photos):
        left, top = _GAP + number % columns * step_x, _GAP + number // columns * step_y
        labels = [as_interaction(photo, label) for label in photo.labels]
        picture = Thumbnail(dataset, photo, _CELL).drawn(labels)
        top += (_CELL - picture.height) // 2
        sheet.paste(picture, (left + (_CELL - picture.width) // 2, top))
        name = printable(photo.file_name)
        font = font_for(name, 13)
        pen.text((left + _CELL / 2, top + picture.height + 4), shortened(name, font, _CELL), MUTED, font, "ma")
    with atomic_path(path) as temporary:
        sheet.save(temporary, quality=90)


def _bars(axes: "Axes", counts: dict[str, int], title: str) -> None:
    shown = dict(islice(counts.items(), _BARS))
    bars = axes.barh(range(len(shown)), list(shown.values()), color=_BLUE)
    axes.bar_label(bars, [f"{count:,}" for count in shown.values()], padding=3, fontsize=8)
    axes.set_yticks(range(len(shown)), [name[:30] for name in shown], fontsize=9, parse_math=False)
    axes.set_ylim(max(len(shown), 1) - 0.4, -0.6)
    axes.margins(x=0.14)
    axes.set_title(title + (f" (top {_BARS} of {len(counts)})" if len(counts) > _BARS else ""), loc="left")


def _varied(dataset: Dataset, count: int) -> list[Photo]:
    """The first photo of each verb in turn, then the second of each, and so on."""
    seen = Counter[str]()
    turns = []
    for photo in dataset.photos:
        verbs = photo.verbs
        seen.update(verbs)
        turns.append(min((seen[verb] for verb in verbs), default=len(dataset.photos) + 1))
    return [dataset.photos[at] for at in sorted(range(len(turns)), key=turns.__getitem__)[:count]]
