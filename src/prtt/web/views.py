"""Results with what the page needs to show them: a picture, words, colours, attention, and each step of its slider.

The server works out what every step shows, so that the page needs no rules of its own.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from prtt.core.folding import folded
from prtt.core.instances import person_numbers, statements, with_instances
from prtt.core.interactions import Instance, Interaction
from prtt.core.text import printable
from prtt.drawing.captions import best_states
from prtt.drawing.encoding import data_url
from prtt.drawing.style import INK, person_colour
from prtt.result import Result

if TYPE_CHECKING:
    from prtt.inference.detector import Detector
    from prtt.web.schema import Form

_USUAL = "usual"
_VEIL = 0.8  # how dark the places are that got no attention
_THUMBNAIL_SIDE = 240


class Slider:
    """The page's thresholds: each percent from `floor` up, and the model's own, which may differ by verb."""

    def __init__(self, detector: Detector, lowest: int, form: Form) -> None:
        self._usual = detector.threshold
        self._by_verb = detector.verb_thresholds(**form.options)
        self.floor = min(lowest, math.floor(100 * min([self._usual, *self._by_verb.values()])))
        self.steps: list[int | str] = [_USUAL, *range(self.floor, 101)]

    def reaching(self, interactions: Sequence[Interaction], step: int | str) -> list[Interaction]:
        if isinstance(step, int):
            return [each for each in interactions if each.score >= step / 100]
        return [each for each in interactions if each.score >= self._by_verb.get(each.verb, self._usual)]


def frame_view(result: Result, picture: Image.Image, side: int, slider: Slider, idle: float = 0.0) -> dict[str, Any]:
    """The picture comes from the server, since browsers cannot decode every format that the detector reads.

    A step lists the instances that its rows name, and the people whose score reaches `idle`.
    """
    result = with_instances(result)
    instances, numbers = result.instances, person_numbers(result.instances)
    said = statements(result.interactions, instances)
    interactions = [statement.interaction for statement in said]
    places = {id(each): place for place, each in enumerate(interactions)}
    always = {index for index in numbers if instances[index].score >= idle}
    steps = {}
    for step in slider.steps:
        kept = slider.reaching(interactions, step)
        named = {index for each in kept for index in (each.person_index, each.object_index) if index is not None}
        steps[step] = {
            "kept": [places[id(each)] for each in kept],
            "shown": [places[id(each)] for each in folded(kept)],
            "instances": sorted(always | named),
        }
    maps = {_pair(each): each.attention for each in interactions}
    return {
        "result": replace(result, interactions=interactions).to_dict(),
        "picture": data_url(_within(picture, side)),
        "instances": [_instance_view(index, each, numbers.get(index)) for index, each in enumerate(instances)],
        "rows": [_row_view(*statement) for statement in said],
        "attention": {pair: _veil(attention) for pair, attention in maps.items() if attention is not None},
        "steps": steps,
    }


def thumbnail(picture: Image.Image) -> str:
    return data_url(_within(picture, _THUMBNAIL_SIDE))


def best_scores(result: Result, verbs: Sequence[str], objects: Sequence[str]) -> list[tuple[str, float]]:
    """The best score of each typed phrase, or else of each typed object, by which the page ranks its files."""
    best = dict.fromkeys(verbs or objects, 0.0)
    for each in result.interactions:
        if (text := each.verb if verbs else each.object) in best:
            best[text] = max(best[text], each.score)
    return list(best.items())


def person_view(number: int) -> dict[str, Any]:
    return {"number": number, "name": f"Person {number}", "colour": f"#{bytes(person_colour(number)).hex()}"}


def row_key(verb: str, target: int | None) -> str:
    """Names one of a person's rows, also from frame to frame."""
    return f"{target} {verb}"


def _instance_view(index: int, instance: Instance, number: int | None) -> dict[str, Any]:
    view = {"index": index, "key": index if instance.id is None else f"{instance.name} {instance.id}"}
    named = {"number": None, "name": printable(instance.name)} if number is None else person_view(number)
    return view | named | {"box": instance.to_dict()["box"]}


def _row_view(person: int, phrase: str, interaction: Interaction) -> dict[str, Any]:
    target = interaction.object_index if interaction.object_id is None else interaction.object_id
    return {
        "key": row_key(interaction.verb, target),
        "person": person,
        "object": interaction.object_index,
        "pair": _pair(interaction),
        "phrase": printable(phrase),
        "score": interaction.to_dict()["score"],
        "parts": [part.to_dict() for part in best_states(interaction.parts)],
    }


def _pair(interaction: Interaction) -> str:
    return f"{interaction.person_index} {interaction.object_index}"


def _within(picture: Image.Image, side: int) -> Image.Image:
    small = picture.copy()
    small.thumbnail((side, side))
    return small


def _veil(attention: np.ndarray) -> str:
    """A dark layer to lay over the photo, clear where attention peaks."""
    strength = np.sqrt(attention.astype(float) / (attention.max() or 1))  # the root keeps lesser peaks visible
    veil = Image.new("RGB", attention.shape[::-1], INK)
    veil.putalpha(Image.fromarray((255 * _VEIL * (1 - strength)).astype(np.uint8)))
    return data_url(veil, "png")
