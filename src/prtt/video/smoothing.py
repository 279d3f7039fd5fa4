"""Scores averaged over a window centred on each frame: a running average would make every event late."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, takewhile

from prtt.core.interactions import Interaction
from prtt.video.keyframes import Key, Observation
from prtt.video.tracking import Track

Smoothed = dict[Key, tuple[float, Interaction]]
"""Each interaction's smoothed score, and the look that shows it."""

_NEGLIGIBLE = 0.15  # of the motion: so a sudden change in a still scene keeps its true time
_STILL = 1e-4  # the motion of a frame in which nothing moves


class Smoother:
    """Holds the frames of one shot until `radius` more seconds have been seen."""

    def __init__(self, radius: float) -> None:
        self._radius = radius
        self._window: deque[Observation] = deque()
        self._waiting: deque[Observation] = deque()

    def add(self, observation: Observation) -> None:
        for person in observation.looked_at:
            self._backdate(person, observation)
        self._window.append(observation)
        self._waiting.append(observation)
        while self._waiting[0].time - self._window[0].time > self._radius:
            self._window.popleft()

    def settled(self, *, ended: bool = False) -> Iterator[tuple[Observation, Smoothed]]:
        """The frames whose windows are complete, each once."""
        if ended and self._window:
            self._conclude(self._window[-1])
        while self._waiting and (ended or self._window[-1].time - self._waiting[0].time >= self._radius):
            observation = self._waiting.popleft()
            yield observation, self.smoothed(observation)

    def smoothed(self, now: Observation) -> Smoothed:
        """By the frames so far. One without the interaction counts as 0, and nearer frames count more."""
        near = [each for each in self._window if each is now or abs(each.time - now.time) < self._radius]
        weights = [1.0 if each is now else 1 - abs(each.time - now.time) / self._radius for each in near]
        total = sum(weights)
        scores: dict[Key, float] = defaultdict(float)
        before: dict[Key, Interaction] = {}
        later: set[Key] = set()
        for each, weight in zip(near, weights, strict=True):
            for person in now.instances.keys() & each.interactions.keys():
                found = each.interactions[person]
                for key, interaction in found.items():
                    scores[key] += interaction.score * weight / total
                before |= found if each.time <= now.time else {}
                later |= found.keys() if each.time >= now.time else set()
        # A frame that missed an interaction shows it only if frames on both sides have it: no start or end is invented.
        order = {track: place for place, track in enumerate(now.instances)}
        keys = sorted((key for key in before if key in later), key=lambda key: (-scores[key], order[key[0]]))
        return {key: (scores[key], before[key]) for key in keys}

    def _conclude(self, last: Observation) -> None:
        """No look will correct each person's latest, so the frames since then tend to the average around it."""
        for person in last.interactions:
            if looks := [each for each in self._window if person in each.looked_at]:
                around = self.smoothed(looks[-1]).items()
                average = {key: replace(each, score=score) for key, (score, each) in around if key[0] is person}
                self._backdate(person, replace(last, interactions={person: average}))

    def _backdate(self, person: Track, look: Observation) -> None:
        """Blend this look into the frames since the person's last, each by how much of the motion it had seen."""
        carried = list(takewhile(lambda x: person in x.motion and person not in x.looked_at, reversed(self._window)))
        motions = [each.motion[person] + _STILL for each in (look, *carried)]
        for observation, later in zip(carried, accumulate(motions), strict=False):
            if (share := 1 - later / sum(motions)) > _NEGLIGIBLE:
                old, new = observation.interactions.get(person, {}), look.interactions[person]
                observation.interactions[person] = new if share > 1 - _NEGLIGIBLE else _blended(old, new, share)


def _blended(old: dict[Key, Interaction], new: dict[Key, Interaction], share: float) -> dict[Key, Interaction]:
    scores: dict[Key, float] = defaultdict(float)
    for found, weight in ((old, 1 - share), (new, share)):
        for key, each in found.items():
            scores[key] += weight * each.score
    return {key: replace(each, score=scores[key]) for key, each in (new | old if share < 0.5 else old | new).items()}
