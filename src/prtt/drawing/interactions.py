"""Interactions drawn on their photo. A person has a colour, a solid box and a card; an object has a dashed box."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw

from prtt.core.boxes import Box, area
from prtt.core.folding import folded
from prtt.core.instances import Statement, person_numbers, resolved, statements
from prtt.core.interactions import Instance, Interaction
from prtt.drawing.captions import best_states, part_captions
from prtt.drawing.labels import Card, Entry, Tag
from prtt.drawing.placement import LabelPlacer
from prtt.drawing.style import INK, PAPER, Colour, person_colour
from prtt.media.images import ImageSource, read_image

Point = tuple[float, float]
LabelSpots = dict[int, Box]

_SMOOTHED_PIXELS = 3_000_000  # Pillow does not smooth lines, so pictures up to this size are drawn at double size
_FEW_PEOPLE = 3  # with more, cards are smaller and leave out the body parts
_MAX_ENTRIES, _MAX_ENTRIES_IN_A_CROWD, _MAX_PART_CAPTIONS = 4, 2, 3
_SHADOW = (*INK, 130)
# The cost of hiding each thing under a label. Acting parts and small objects are the evidence.
_BODY, _HEAD, _PART, _SMALL_OBJECT, _LARGE_OBJECT = 0.2, 0.8, 1.5, 1.5, 0.2


@dataclass(slots=True)
class _Figure:
    """A person or an object, in pixels of the canvas."""

    box: Box
    colour: Colour
    name: str
    number: int | None = None  # a person's
    said: list[Statement] = field(default_factory=list)


def draw(
    image: ImageSource,
    interactions: Iterable[Interaction],
    spots: LabelSpots | None = None,
    *,
    instances: Sequence[Instance] = (),
    fold: bool = True,
) -> Image.Image:
    """A new picture of the same size. Where cards cannot all fit, the least likely people go without.

    Args:
        spots: for tracked video, pass one dict with every frame, and cards stay where they were while they can.
        instances: those of the result, by which people are numbered.
        fold: leave out what another interaction says, such as "holds cup" beside "drinks from cup".
    """
    photo = read_image(image)
    instances, rows = resolved(interactions, instances)
    said = statements(folded(rows) if fold else rows, instances)
    if not said:
        return photo.copy()
    zoom = 2 if photo.width * photo.height <= _SMOOTHED_PIXELS else 1
    canvas = _Canvas(photo, zoom)
    figures = canvas.figures(said, person_numbers(instances))
    for figure in reversed(figures):
        canvas.outline(figure)
    for figure in reversed(figures):
        canvas.connect(figure)
    canvas.label(figures, {} if spots is None else spots)
    return canvas.image.reduce(zoom)


class _Canvas:
    def __init__(self, photo: Image.Image, zoom: int) -> None:
        self.image = photo.resize((photo.width * zoom, photo.height * zoom), Image.Resampling.NEAREST)
        self._pen = ImageDraw.Draw(self.image, "RGBA")
        self._zoom = zoom
        # Sizes follow the picture, so that it looks the same on a screen whatever its resolution.
        extent = min(math.sqrt(photo.width * photo.height), 2 * min(photo.size))
        self._type_size = round(zoom * max(10, extent / 42))
        self._stroke = max(2, round(self._type_size / 7))

    def figures(self, said: Sequence[Statement], numbers: dict[int, int]) -> list[_Figure]:
        """People, likeliest first, then objects. An object takes the colour of its likeliest person."""
        figures: dict[int | None, _Figure] = {}

        def person(index: int | None, box: Box, number: int) -> _Figure:
            return figures.setdefault(index, _Figure(self._box(box), person_colour(number), f"Person {number}", number))

        for statement in said:
            each = statement.interaction
            colour = (doer := person(each.person_index, each.person_box, statement.person)).colour
            doer.said.append(statement)
            if each.object_box is None or each.object_index is None:
                continue
            if each.object_index in numbers:
                person(each.object_index, each.object_box, numbers[each.object_index])
            else:
                figures.setdefault(each.object_index, _Figure(self._box(each.object_box), colour, each.object or ""))
        return sorted(figures.values(), key=lambda figure: figure.number is None)

    def outline(self, figure: _Figure) -> None:
        edge = max(1, self._stroke // 3)
        if figure.number is not None:
            width = round(1.4 * self._stroke)
            self._pen.rounded_rectangle(_grown(figure.box, edge), 2 * width, outline=_SHADOW, width=width + 2 * edge)
            self._pen.rounded_rectangle(figure.box, 2 * width - edge, outline=figure.colour, width=width)
            return
        left, top, right, bottom = figure.box
        ring = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
        self._pen.line(ring, _SHADOW, self._stroke + 2 * edge)
        for start, end in pairwise(ring):  # each side starts and ends with a dash, so that the corners show
            dashes = max(2, round(math.dist(start, end) / (7 * self._stroke)))
            for dash in np.linspace(start, end, 2 * dashes).reshape(-1, 4).tolist():
                self._pen.line(dash, figure.colour, self._stroke)

    def connect(self, person: _Figure) -> None:
        """A dot on each acting part, and an arrow to each object, which stops at its box."""
        targets: dict[int | None, Interaction] = {}
        for statement in person.said:
            targets.setdefault(statement.interaction.object_index, statement.interaction)
        for each in targets.values():
            if each.object_box is not None:
                target = self._box(each.object_box)
                starts = [self._point(part.point) for part in each.parts] or [_centre(person.box)]
                start = min(starts, key=lambda point: math.dist(point, _nearest(target, point)))
                self._arrow(start, _nearest(target, start), person.colour)
        for point in self._part_points(person):
            self._pen.circle(point, 1.9 * self._stroke, person.colour)
            self._pen.circle(point, 1.2 * self._stroke, PAPER)

    def label(self, figures: Sequence[_Figure], spots: LabelSpots) -> None:
        placer = LabelPlacer(self.image.size, self._keep_clear(figures), self._stroke)
        few = sum(bool(figure.said) for figure in figures) <= _FEW_PEOPLE
        size = self._type_size if few else round(0.85 * self._type_size)
        placed: list[tuple[Card | Tag, Box, Colour]] = []
        for figure in figures:
            text = figure.name if few or figure.number is None else str(figure.number)
            tag = Tag(text, round(0.9 * size), person=figure.number is not None)
            if box := placer.attach(tag.width, tag.height, figure.box):
                placed.append((tag, box, figure.colour))
        last_spots = spots.copy()
        spots.clear()
        for figure in figures:
            if figure.number is None or not figure.said:
                continue
            card = self._card(figure.number, figure.said, size, few)
            if box := placer.place(card.width, card.height, figure.box, last_spots.get(figure.number)):
                spots[figure.number] = box
                placed.append((card, box, figure.colour))
                end = _nearest(figure.box, _centre(box))
                self._line(_nearest(box, end), end, figure.colour)
        for label, box, colour in placed:  # after every leader, so that none crosses a label
            label.paint(self._pen, box, colour)

    def _card(self, number: int, said: Sequence[Statement], size: int, detailed: bool) -> Card:
        entries, told = [], set[str]()
        for statement in said[: _MAX_ENTRIES if detailed else _MAX_ENTRIES_IN_A_CROWD]:
            parts = part_captions(statement.interaction.parts)[:_MAX_PART_CAPTIONS] if detailed else []
            entries.append(Entry(statement.phrase, statement.interaction.score, [] if told >= {*parts} else parts))
            told.update(parts)
        return Card(
            number, entries, len(said) - len(entries), size, min(self.image.width - 4 * self._stroke, 19 * size)
        )

    def _keep_clear(self, figures: Sequence[_Figure]) -> list[tuple[Box, float]]:
        costs: list[tuple[Box, float]] = []
        for figure in figures:
            left, top, right, bottom = figure.box
            if figure.number is None:
                small = area(np.array(figure.box)) < 0.15 * self.image.width * self.image.height
                costs.append((figure.box, _SMALL_OBJECT if small else _LARGE_OBJECT))
                continue
            inset, reach = 0.15 * (right - left), max(5 * self._stroke, 0.07 * (bottom - top))
            costs += [(figure.box, _BODY), ((left + inset, top, right - inset, top + 0.3 * (bottom - top)), _HEAD)]
            costs += [(_grown((*point, *point), reach), _PART) for point in self._part_points(figure)]
        return costs

    def _part_points(self, person: _Figure) -> list[Point]:
        parts = best_states(part for statement in person.said for part in statement.interaction.parts)
        return [self._point(part.point) for part in parts]

    def _arrow(self, start: Point, end: Point, colour: Colour) -> None:
        head = 4 * self._stroke
        if (length := math.dist(start, end)) < 2 * head:  # they touch, which says it better
            return
        x, y = np.subtract(end, start) * head / length
        base = end[0] - x, end[1] - y
        self._line(start, base, colour)
        self._pen.polygon([end, (base[0] - y / 2, base[1] + x / 2), (base[0] + y / 2, base[1] - x / 2)], colour)

    def _line(self, start: Point, end: Point, colour: Colour) -> None:
        self._pen.line([start, end], _SHADOW, round(1.7 * self._stroke))
        self._pen.line([start, end], colour, self._stroke)

    def _point(self, point: Sequence[float]) -> Point:
        return _nearest((0, 0, self.image.width - 1, self.image.height - 1), [self._zoom * value for value in point])

    def _box(self, box: Box) -> Box:
        (left, top), (right, bottom) = self._point(box[:2]), self._point(box[2:])
        return left, top, max(left, right), max(top, bottom)


def _centre(box: Box) -> Point:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def _grown(box: Box, margin: float) -> Box:
    return box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin


def _nearest(box: Box, point: Sequence[float]) -> Point:
    return min(max(point[0], box[0]), box[2]), min(max(point[1], box[1]), box[3])
