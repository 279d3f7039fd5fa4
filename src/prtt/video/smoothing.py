"""Scores averaged over a window centred on each frame: a running average would make every event late."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from prtt.core.interactions import Interaction, Result
from prtt.video.motion import between, boxes_by_id, moved

Key = tuple[int | None, str, int | None]


def key_of(interaction: Interaction) -> Key:
    """What makes two frames show the same interaction."""
    return interaction.person_id, interaction.verb, interaction.object_id


class _Moment(NamedTuple):
    time: float
    result: Result
    found: dict[Key, Interaction]


def smooth(frames: Iterable[Result], radius: float, threshold: float) -> Iterator[Result]:
    """Tracked frames with smoothed scores of at least `threshold`, each once `radius` more seconds have been seen."""
    window: deque[_Moment] = deque()
    waiting: deque[_Moment] = deque()
    for result in frames:
        best_last = sorted(result.interactions, key=lambda each: each.score)
        moment = _Moment(result.time or 0.0, result, {key_of(each): each for each in best_last})
        window.append(moment)
        waiting.append(moment)
        while waiting and moment.time - waiting[0].time >= radius:
            while waiting[0].time - window[0].time > radius:
                window.popleft()
            yield _smoothed(waiting.popleft(), window, radius, threshold)
    for moment in waiting:
        yield _smoothed(moment, window, radius, threshold)


def _smoothed(now: _Moment, window: Sequence[_Moment], radius: float, threshold: float) -> Result:
    near = [moment for moment in window if moment is now or abs(moment.time - now.time) < radius]
    weights = [1.0 if moment is now else 1 - abs(moment.time - now.time) / radius for moment in near]
    total = sum(weights)
    scores: dict[Key, float] = defaultdict(float)  # a frame without the interaction counts as 0
    for moment, weight in zip(near, weights, strict=True):
        for key, each in moment.found.items():
            scores[key] += each.score * weight / total
    interactions = [
        replace(shown, score=score)
        for key, score in sorted(scores.items(), key=lambda item: -item[1])
        if score >= threshold and (shown := now.found.get(key) or _bridged(key, now, near))
    ]
    return replace(now.result, interactions=interactions)


def _bridged(key: Key, now: _Moment, near: Sequence[_Moment]) -> Interaction | None:
    """An interaction that this frame missed, if frames on both sides have it."""
    before = next((moment for moment in reversed(near) if moment.time < now.time and key in moment.found), None)
    after = next((moment for moment in near if moment.time > now.time and key in moment.found), None)
    if before is None or after is None:
        return None
    share = (now.time - before.time) / (after.time - before.time)
    guessed = between(boxes_by_id([before.found[key]]), boxes_by_id([after.found[key]]), share)
    return moved(before.found[key], guessed | boxes_by_id(now.result.interactions))
