"""What tables and pictures leave out because another verb says it: who drinks from a cup also holds it."""

from collections.abc import Sequence

from prtt.core.interactions import Interaction

# A verb is said by any other verb of its pair that is less general.
_GENERALITY = {"look_at": 3, "watch": 3, "hold": 2, "carry": 1, "sit_on": 1, "stand_on": 1}


def folded(interactions: Sequence[Interaction]) -> list[Interaction]:
    """Without the interactions that another of the same pair, at least half as sure, makes redundant."""
    pairs: dict[object, list[Interaction]] = {}
    for each in interactions:
        pairs.setdefault((each.person_box, each.object_box), []).append(each)

    def said(one: Interaction) -> bool:
        return one.object is not None and any(
            _GENERALITY.get(other.verb, 0) < _GENERALITY.get(one.verb, 0) and other.score >= one.score / 2
            for other in pairs[one.person_box, one.object_box]
        )

    return [each for each in interactions if not said(each)]
