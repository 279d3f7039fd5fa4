"""Results with what the page needs to show them: a picture, pairs, words, colours and attention."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from prtt.core.classes import PERSON
from prtt.core.instances import group_by_pair, instances_of
from prtt.core.interactions import Instance, Interaction, Result
from prtt.core.text import printable
from prtt.drawing.captions import best_states
from prtt.drawing.style import INK, person_colour
from prtt.video import Event, events_csv, find_events

_VEIL = 0.8  # how dark the places are that got no attention


def frame_view(result: Result, picture: Image.Image, side: int) -> dict[str, Any]:
    """The picture comes from the server, since browsers cannot decode every format that the detector reads."""
    pairs = group_by_pair(result.interactions)
    people = [instance for instance in instances_of(pairs) if instance.name == PERSON]

    def label(instance: Instance) -> dict[str, Any]:
        if instance.name != PERSON:
            return {"name": instance.name, "box": list(map(float, instance.box))}
        return _person(instance.id or people.index(instance) + 1) | {"box": list(map(float, instance.box))}

    picture.thumbnail((side, side))
    return {
        "result": result.to_dict(),
        "picture": _data_url(picture, "jpeg"),
        "pairs": [
            {
                "key": _key(person.id, target.id if target else None) if person.id else str(number),
                "person": label(person),
                "object": target and label(target),
                "interactions": [_interaction_view(each) for each in group],
            }
            for number, ((person, target), group) in enumerate(pairs.items())
        ],
    }


def events_by_threshold(frames: Sequence[Result], duration: float, floor: float) -> dict[int, Any]:
    """The events at each step of the page's slider, by percent, so that the page needs no rules of its own."""
    steps = {}
    for percent in range(round(floor * 100), 101):
        events = find_events(frames, duration, percent / 100)
        steps[percent] = {"events": [_event_view(event) for event in events], "csv": events_csv(events)}
    return steps


def _event_view(event: Event) -> dict[str, Any]:
    return {
        "record": event.to_dict(),
        "key": _key(event.person_id, event.object_id),
        "person": _person(event.person_id),
        "phrase": printable(event.phrase),
    }


def _interaction_view(interaction: Interaction) -> dict[str, Any]:
    return {
        "verb": interaction.verb,
        "phrase": printable(interaction.phrase),
        "score": interaction.to_dict()["score"],
        "parts": [part.to_dict() for part in best_states(interaction.parts)],
        "attention": None if interaction.attention is None else _veil(interaction.attention),
    }


def _key(person_id: int | None, object_id: int | None) -> str:
    """Names a pair from frame to frame."""
    return f"{person_id}-{object_id}"


def _person(number: int) -> dict[str, Any]:
    return {"name": f"Person {number}", "colour": f"#{bytes(person_colour(number)).hex()}"}


def _veil(attention: np.ndarray) -> str:
    """A dark layer to lay over the photo, clear where attention peaks."""
    strength = np.sqrt(attention.astype(float) / (attention.max() or 1))  # the root keeps lesser peaks visible
    veil = Image.new("RGB", attention.shape[::-1], INK)
    veil.putalpha(Image.fromarray((255 * _VEIL * (1 - strength)).astype(np.uint8)))
    return _data_url(veil, "png")


def _data_url(image: Image.Image, kind: str) -> str:
    file = io.BytesIO()
    image.save(file, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
