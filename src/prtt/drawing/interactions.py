"""Interactions drawn on their photo: one colour per person, and one link and one label per pair."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from PIL import Image, ImageDraw

from prtt.core.boxes import Box
from prtt.core.instances import Pair, group_by_pair, instances_of
from prtt.core.interactions import Instance, Interaction, PartState
from prtt.drawing.captions import best_states, pair_caption, part_captions
from prtt.drawing.labels import Label
from prtt.drawing.placement import LabelPlacer
from prtt.drawing.style import INK, PAPER, Colour, person_colour
from prtt.media.images import ImageSource, read_image

Point = tuple[float, float]
LabelSpots = dict[tuple[int | None, ...], Box]

_SMOOTHED_PIXELS = 3_000_000  # Pillow does not smooth lines, so pictures up to this size are drawn at double size
_DETAILED_PAIRS = 6  # in a busier picture, labels leave out the body parts
_MAX_PART_CAPTIONS = 3
_SHADOW = (*INK, 110)


@dataclass(slots=True)
class _Link:
    """A pair as it is drawn, in pixels of the canvas."""

    pair: Pair
    interactions: list[Interaction]
    parts: list[PartState]
    colour: Colour
    start: Point
    end: Point

    @property
    def middle(self) -> Point:
        return _centre((*self.start, *self.end))


def draw(image: ImageSource, interactions: Iterable[Interaction], spots: LabelSpots | None = None) -> Image.Image:
    """A new picture of the same size. Where labels cannot all fit, the least likely pairs go without.

    For tracked video, pass one dict as `spots` with every frame, and labels stay where they were while they can.
    """
    photo = read_image(image)
    pairs = group_by_pair(interactions)
    if not pairs:
        return photo.copy()
    zoom = 2 if photo.width * photo.height <= _SMOOTHED_PIXELS else 1
    canvas = _Canvas(photo, zoom)
    colours = _colours(list(pairs))
    links = [canvas.link(pair, group, colours[pair.person]) for pair, group in pairs.items()]
    people = {pair.person for pair in pairs}
    for instance in reversed(instances_of(pairs)):
        canvas.outline(instance.box, colours[instance], heavy=instance in people)
    for link in reversed(links):
        canvas.connect(link)
    canvas.label(links, {} if spots is None else spots)
    return canvas.image.reduce(zoom)


def _colours(pairs: Sequence[Pair]) -> dict[Instance, Colour]:
    """A tracked person keeps a colour from frame to frame. An object takes that of its likeliest person."""
    people = dict.fromkeys(pair.person for pair in pairs)
    colours = {person: person_colour(person.id or number) for number, person in enumerate(people, 1)}
    for person, target in pairs:
        if target is not None:
            colours.setdefault(target, colours[person])
    return colours


class _Canvas:
    def __init__(self, photo: Image.Image, zoom: int) -> None:
        self.image = photo.resize((photo.width * zoom, photo.height * zoom), Image.Resampling.NEAREST)
        self._pen = ImageDraw.Draw(self.image, "RGBA")
        self._zoom = zoom
        # Sizes follow the picture, so that it looks the same on a screen whatever its resolution.
        extent = min(math.sqrt(photo.width * photo.height), 2 * min(photo.size))
        self._type_size = round(zoom * max(10, extent / 42))
        self._stroke = max(2, round(self._type_size / 7))

    def link(self, pair: Pair, interactions: list[Interaction], colour: Colour) -> _Link:
        parts = best_states(part for each in interactions for part in each.parts)
        person = self._box(pair.person.box)
        if pair.object is None:
            top = ((person[0] + person[2]) / 2, person[1])
            return _Link(pair, interactions, parts, colour, top, top)
        return _Link(pair, interactions, parts, colour, _centre(person), _centre(self._box(pair.object.box)))

    def outline(self, box: Box, colour: Colour, *, heavy: bool) -> None:
        box, width = self._box(box), self._stroke if heavy else max(1, round(0.7 * self._stroke))
        edge = max(1, self._stroke // 3)
        self._pen.rounded_rectangle(_grown(box, edge), 2 * width + edge, outline=_SHADOW, width=width + 2 * edge)
        self._pen.rounded_rectangle(box, 2 * width, outline=colour, width=width)

    def connect(self, link: _Link) -> None:
        if link.pair.object is not None:
            self._pen.line([link.start, link.end], _SHADOW, round(1.7 * self._stroke))
            self._pen.line([link.start, link.end], link.colour, self._stroke)
            self._dot(link.start, 1.4, link.colour, _SHADOW)
            self._dot(link.end, 2.1, link.colour, _SHADOW)
        for part in link.parts:
            self._dot(self._point(part.point), 1.4, PAPER, link.colour)

    def label(self, links: Sequence[_Link], spots: LabelSpots) -> None:
        placer = LabelPlacer(self.image.size, self._keep_clear(links), self._stroke)
        detailed = len(links) <= _DETAILED_PAIRS
        size = self._type_size if detailed else round(0.85 * self._type_size)
        max_width = min(self.image.width - 4 * self._stroke, 22 * size)
        placed, last_spots = [], spots.copy()
        spots.clear()
        for link in links:
            number = link.pair.person.id
            title = ("" if number is None else f"#{number} ") + pair_caption(link.interactions)
            details = part_captions(link.parts)[:_MAX_PART_CAPTIONS] if detailed else []
            label = Label(title, link.interactions[0].score, details, size, max_width)
            ids = tuple(instance.id for instance in link.pair if instance is not None)
            if box := placer.place(label.width, label.height, link.middle, last_spots.get(ids)):
                spots[ids] = box
                placed.append((label, box, link.colour))
                leader = [link.middle, _nearest(box, link.middle)]
                self._pen.line(leader, _SHADOW, self._stroke)
                self._pen.line(leader, link.colour, max(1, self._stroke // 2))
        for label, box, colour in placed:  # after every leader, so that none crosses a label
            label.paint(self._pen, box, colour)

    def _keep_clear(self, links: Sequence[_Link]) -> list[tuple[Box, float]]:
        """Faces, body parts and small objects are the evidence, so hiding them costs most."""
        costs: dict[Box, float] = {}
        for link in links:
            left, top, right, bottom = person = self._box(link.pair.person.box)
            costs[person] = 0.25
            costs[left, top, right, top + 0.3 * (bottom - top)] = 0.4
            if link.pair.object is not None:
                target = self._box(link.pair.object.box)
                costs[target] = 0.4 if target[3] - target[1] < (bottom - top) / 2 else 0.1
            for x, y in [link.start, link.end, link.middle, *(self._point(part.point) for part in link.parts)]:
                costs[_grown((x, y, x, y), 4 * self._stroke)] = 0.3
        return list(costs.items())

    def _dot(self, centre: Point, radius: float, fill: Colour, rim: tuple[int, ...]) -> None:
        self._pen.circle(centre, (radius + 0.6) * self._stroke, rim)
        self._pen.circle(centre, radius * self._stroke, fill)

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
