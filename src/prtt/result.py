"""The answer for one photo or frame: as data, as text and as a picture.

It sits above `drawing`, since it draws itself. Pillow, pandas and supervision are imported when they are first needed.
"""

from __future__ import annotations

import html
import io
import json
import os
import weakref
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from prtt.core import table
from prtt.core.errors import PrttError, needs_extra
from prtt.core.files import output_suffix, refuse_overwrite, write_text
from prtt.core.folding import folded
from prtt.core.instances import person_numbers, resolved, statements, to_supervision
from prtt.core.interactions import Instance, Interaction
from prtt.core.text import csv_text, printable
from prtt.drawing.captions import part_captions

if TYPE_CHECKING:
    import pandas
    import supervision
    from PIL import Image

    from prtt.media.images import ImageSource

_HEADERS = ("person", "interaction", "score", "body parts")
_NOTEBOOK_SIDE = 900
_KEPT_PHOTOS = 16


class _KeptPhoto:
    """A photo that has no file. Only the latest few stay, or a list of a camera's results would fill the memory."""

    _latest: deque[weakref.ref[_KeptPhoto]] = deque()  # noqa: RUF012

    def __init__(self, source: ImageSource) -> None:
        self.source: ImageSource | None = source
        self._latest.append(weakref.ref(self))
        if len(self._latest) > _KEPT_PHOTOS and (oldest := self._latest.popleft()()):
            oldest.source = None


@dataclass(slots=True)
class Result:
    """The interactions in one photo or video frame."""

    image: str
    width: int
    height: int
    interactions: list[Interaction]
    frame: int | None = None
    time: float | None = None  # seconds
    instances: list[Instance] = field(default_factory=list)
    """Every person found, idle or not, and the objects that the interactions name. Given boxes come back as given."""
    _photo: _KeptPhoto | None = field(default=None, init=False, compare=False, repr=False)  # `replace` drops it

    def to_dict(self) -> dict[str, Any]:
        record: dict[str, Any] = {"image": self.image, "width": self.width, "height": self.height}
        if self.frame is not None:
            record |= {"frame": self.frame, "time": self.time}
        record["instances"] = [instance.to_dict() for instance in self.instances]
        return record | {"interactions": [interaction.to_dict() for interaction in self.interactions]}

    def to_json(self) -> str:
        """One line of a predictions file."""
        return json.dumps(self.to_dict())

    def to_dataframe(self) -> pandas.DataFrame:
        """One row for each interaction, best first: the table that `prtt predict --csv` writes."""
        with needs_extra("tables", "to_dataframe"):
            import pandas

        # Stated, so that a result without rows or without objects joins the others with the same types.
        kinds = {str: "string", int: "Int64", float: "float64"}
        frame = pandas.DataFrame(table.rows(self), columns=table.COLUMNS, dtype=object)
        return frame.astype({name: kinds[kind] for name, kind in table.COLUMN_TYPES.items()})

    def to_supervision(self) -> supervision.Detections:
        """One row for each of `instances`, with COCO's class id.

        `data` has `class_name` and, for a person, `phrases` and `interactions`: (verb, object's row or None, score).
        """
        return to_supervision(self)

    def keep_photo(self, source: ImageSource, *, bgr: bool = False) -> Self:
        """Hold on to a photo that `image` does not name, for `plot`. Returns this result."""
        if isinstance(source, np.ndarray):
            self._photo = _KeptPhoto(_rgb(source, bgr).copy())  # a camera's loop reuses its array
        elif hasattr(source, "seekable"):
            if source.seekable():
                source.seek(0)  # type: ignore[union-attr]
                self._photo = _KeptPhoto(io.BytesIO(source.read()))  # type: ignore[union-attr]
        elif not isinstance(source, str | os.PathLike):
            self._photo = _KeptPhoto(source)
        return self

    def plot(self, photo: ImageSource | None = None, *, bgr: bool = False) -> Image.Image:
        """The photo with the interactions drawn on it, as a new PIL image.

        Args:
            photo: needed for a video's frame, and for a photo in memory unless a recent `predict` was given it.
            bgr: `photo` is an array in OpenCV's order.
        """
        from prtt.drawing.interactions import draw
        from prtt.media.images import read_image

        if photo is None:
            photo = self._own_photo()
        elif isinstance(photo, np.ndarray):
            photo = _rgb(photo, bgr)
        image = read_image(photo)
        if image.size != (self.width, self.height):
            raise PrttError(
                f"the photo is {image.width} x {image.height}, but this result is for {self.width} x {self.height}"
            )
        return draw(image, self.interactions, instances=self.instances)

    def save(self, path: str | os.PathLike[str], photo: ImageSource | None = None, *, bgr: bool = False) -> Path:
        """Write the picture of `plot` (.jpg, .png, .webp), the data (.json, .jsonl) or the flat table (.csv)."""
        from prtt.drawing.encoding import PICTURE_SUFFIXES, save_picture

        path = Path(path)
        suffix = output_suffix(path, (*PICTURE_SUFFIXES, ".json", ".jsonl", ".csv"))
        refuse_overwrite([Path(x) for x in (self.image, photo) if isinstance(x, str | os.PathLike) and x], [path])
        if suffix in PICTURE_SUFFIXES:
            save_picture(self.plot(photo, bgr=bgr), path)
        else:
            write_text(
                path, csv_text([table.COLUMNS, *table.rows(self)]) if suffix == ".csv" else self.to_json() + "\n"
            )
        return path

    def __str__(self) -> str:
        rows = self.table_rows()
        widths = [max(map(len, column)) for column in zip(_HEADERS, *rows, strict=True)]
        lines = (
            f"  {person:>{widths[0]}}  {phrase:<{widths[1]}}  {score:>{widths[2]}}  {parts}".rstrip()
            for person, phrase, score, parts in ([_HEADERS, *rows] if rows else [])
        )
        return "\n".join([self._title(), *lines])

    def __repr__(self) -> str:
        return f"<Result {self._title()}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self) if len(printer.stack) > 1 else str(self))  # one line each, inside a list

    def _repr_jpeg_(self) -> bytes | None:
        from prtt.drawing.encoding import encoded

        try:
            return encoded(self._small_plot())
        except PrttError:
            return None

    def _repr_html_(self) -> str:
        from prtt.drawing.encoding import data_url

        try:
            picture = f'<img src="{data_url(self._small_plot())}" alt="The photo, with its interactions drawn">'
        except PrttError as error:
            picture = f"<p><i>No picture: {html.escape(printable(str(error)))}</i></p>"
        rows = "".join(_html_row(row, "td") for row in self.table_rows())
        listed = f"<table><thead>{_html_row(_HEADERS, 'th')}</thead><tbody>{rows}</tbody></table>" if rows else ""
        # The classes stop Jupyter from reading text between two dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{picture}<p>{html.escape(self._title())}</p>{listed}</div>'

    def _own_photo(self) -> ImageSource:
        if self._photo is not None and (source := self._photo.source) is not None:
            return source
        if self.image and self.frame is None:
            return self.image
        raise PrttError("this result does not hold its photo; pass it, as in result.plot(photo)")

    def _small_plot(self) -> Image.Image:
        picture = self.plot()
        picture.thumbnail((_NOTEBOOK_SIDE, _NOTEBOOK_SIDE))
        return picture

    def _title(self) -> str:
        people, count = len(person_numbers(resolved(self.interactions, self.instances)[0])), len(self.interactions)
        name = printable(self.image or "photo") + ("" if self.time is None else f" at {self.time:.1f} s")
        found = f"{people} {'person' if people == 1 else 'people'}, {count or 'no'} interaction{'s' * (count != 1)}"
        hidden = count - len(folded(self.interactions))
        return f"{name}, {self.width} x {self.height}: {found}" + (f" ({hidden} implied by others)" if hidden else "")

    def table_rows(self) -> list[tuple[str, ...]]:
        """What is printed: person, interaction, score and body parts, as text."""
        instances, interactions = resolved(self.interactions, self.instances)
        return [
            (str(person), printable(phrase), f"{each.score:.2f}", "; ".join(part_captions(each.parts)))
            for person, phrase, each in sorted(statements(folded(interactions), instances), key=lambda row: row.person)
        ]


def _rgb(array: np.ndarray, bgr: bool) -> np.ndarray:
    return array[..., [2, 1, 0, *range(3, array.shape[2])]] if bgr and array.ndim == 3 and array.shape[2] > 2 else array


def _html_row(cells: tuple[str, ...], tag: str) -> str:
    inner = "".join(f'<{tag} style="text-align: left">{html.escape(cell)}</{tag}>' for cell in cells)
    return f"<tr>{inner}</tr>"
