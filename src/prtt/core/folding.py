"""What tables and pictures leave out because another verb says it: who drinks from a cup also holds it."""

from collections.abc import Sequence

from prtt.core.interactions import Interaction
from prtt.core.wording import words

# A verb is said by any other verb of its pair that is less general.
_GENERALITY = {"look at": 3, "watch": 3, "hold": 2, "carry": 1, "ride in": 1, "sit on": 1, "stand on": 1, "wear": 1}


def folded(interactions: Sequence[Interaction]) -> list[Interaction]:
    """Without the interactions that another of the same pair, at least half as sure, makes redundant."""
    pairs: dict[object, list[Interaction]] = {}
    for each in interactions:
        pairs.setdefault((each.person_box, each.object_box), []).append(each)

    def generality(one: Interaction) -> int:
        return _GENERALITY.get(words(one.verb, one.object), 0)

    def said(one: Interaction) -> bool:
        return one.object is not None and any(
            generality(other) < generality(one) and other.score >= one.score / 2
            for other in pairs[one.person_box, one.object_box]
        )

    return [each for each in interactions if not said(each)]
