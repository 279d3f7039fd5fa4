"""Vocabularies: which verbs are reported for which objects, and which of the network's verbs score them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from prtt.core.classes import HICO_CLASSES, HICO_VERBS, NO_INTERACTION, OBJECTS, VCOCO_CLASSES, VCOCO_VERBS
from prtt.core.errors import PrttError
from prtt.core.wording import caption

Key = tuple[str, str | None]
"""A verb and its object, or None for no object."""

MAX_TYPED_VERBS, MAX_VERB_LENGTH = 32, 80

SHIPPED_VERBS = tuple(dict.fromkeys([*VCOCO_VERBS, *HICO_VERBS]))
"""`walk` and `run` are in both lists. They never meet, since V-COCO's have no object and HICO-DET's always do."""

HICO_EQUIVALENT = {
    "hold_obj": "hold",
    "sit_instr": "sit_on",
    "ride_instr": "ride",
    "look_obj": "watch",
    "hit_instr": "swing",
    "hit_obj": "hit",
    "eat_obj": "eat",
    "jump_instr": "jump",
    "lay_instr": "lie_on",
    "talk_on_phone_instr": "talk_on",
    "carry_obj": "carry",
    "throw_obj": "throw",
    "catch_obj": "catch",
    "cut_instr": "cut_with",
    "cut_obj": "cut",
    "ski_instr": "ride",
    "surf_instr": "ride",
    "skateboard_instr": "ride",
    "snowboard_instr": "ride",
    "drink_instr": "drink_with",
    "kick_obj": "kick",
    "point_instr": "point",
    "read_obj": "read",
}

# What `everyday` leaves out of HICO-DET: other words for ride, hold, drink from and look at, and a `carry` that
# the labels give to anything held.
_SYNONYMS = {"straddle", "wield", "sip", "inspect", "carry", NO_INTERACTION}
_RIDING = ("ride", "drive", "row", "sail", "race", "jump", "flip", "grind")
_PLAYING = ("swing", "throw", "catch", "kick", "dribble")
_SAID_BY = {
    "sit_on": (*_RIDING, "lie_on", "repair", "wash"),
    "carry": (*_PLAYING, "brush_with", "cut_with", "drag", "drink_with", "eat", "hug", "read", "talk_on", "text_on"),
    "dribble": ("kick",),
    "hop_on": _RIDING,
    "flip": ("jump",),
    "pour": ("fill",),
    "stand_on": _RIDING,
    "wear": (*_RIDING, "carry"),
    "ride": ("drive", "row", "sail"),
    "run": _RIDING,
    "open": ("read", "cut_with"),
    "read": ("text_on", "talk_on", "work_on_computer"),
    "type_on": ("work_on_computer",),
    "sit_at": ("eat_at",),
    "stand_under": ("hold", "carry"),
    "pull": ("fly",),
    "launch": ("fly",),
    "lift": ("eat",),
}
_LOOKING = ("look", "watch")
# Without `smile`, which neither boxes nor keypoints show.
_WITHOUT_OBJECT = ("stand", "walk", "run", "sit_instr", "lay_instr", "jump_instr")
_PERSONAL = (
    *("sports ball", "frisbee", "baseball bat", "baseball glove", "tennis racket", "skateboard", "snowboard", "skis"),
    *("tie", "backpack", "handbag", "cell phone", "remote", "toothbrush", "scissors", "hair drier"),
    *("bottle", "cup", "wine glass", "fork", "knife", "spoon"),
)
_EXCLUSIVE = (
    ("stand", "walk", "run", "sit_on", "lie_on", "jump"),
    ("throw", "catch", "block"),
    ("ride", "walk", "push", "repair", "wash"),
    ("talk_on", "text_on"),
)


@dataclass(frozen=True)
class Vocabulary:
    name: str
    entries: Mapping[Key, tuple[str, ...]]
    """For each verb and object that may be reported, the network's verbs whose scores are averaged."""
    said_by: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """A verb is left out for a pair when one of these already says it: who rides a horse also sits on it."""
    exclusive: tuple[tuple[str, ...], ...] = ()
    """Of each of these groups, a pair gets only its best verb."""
    personal: tuple[str, ...] = ()
    """Objects that two people do not use in the same way at once: only the likelier person gets the verb."""
    objects_first: bool = False
    """Whether verbs without an object are marked down in a photo that has one with an object."""
    benchmark: bool = False
    """Whether results are made for scoring, where a near repeat of a pair may be the one that fits the label."""
    rivals: frozenset[str] = frozenset()
    """Verbs that are scored, so that typed verbs have something to be compared with, but not reported."""

    @property
    def verbs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(verb for verb, _ in self.entries))


def _vcoco_keys() -> Iterator[Key]:
    for role in VCOCO_CLASSES:
        for name in (None, *((role.objects or OBJECTS) if role.role else ())):
            yield role.verb, name


def vcoco() -> Vocabulary:
    return Vocabulary("vcoco", {key: (key[0],) for key in _vcoco_keys()}, benchmark=True)


def hico() -> Vocabulary:
    return Vocabulary("hico", {(hoi.verb, hoi.object): (hoi.verb,) for hoi in HICO_CLASSES}, benchmark=True)


def everyday() -> Vocabulary:
    """Both, in plain words."""
    entries = {key: sources for key, sources in hico().entries.items() if key[0] not in _SYNONYMS}
    actions = {role.verb: role.action for role in VCOCO_CLASSES}
    for source, name in _vcoco_keys():
        verb = HICO_EQUIVALENT.get(source, actions[source])
        if source == "look_obj" and (verb, name) not in entries:
            verb = "look"
        if source in _WITHOUT_OBJECT if name is None else source != "point_instr":
            entries[verb, name] = (*entries.get((verb, name), ()), source)
    verbs = dict.fromkeys(verb for verb, _ in entries)
    said_by = _SAID_BY | {"hold": tuple(verb for verb in verbs if verb not in ("hold", "stand_under", *_LOOKING))}
    said_by |= {looking: tuple(verb for verb in verbs if verb not in _LOOKING) for looking in _LOOKING}
    return Vocabulary("everyday", entries, said_by, _EXCLUSIVE, _PERSONAL, objects_first=True)


BUILT_IN = {"everyday": everyday, "vcoco": vcoco, "hico": hico}


def own(objects: Sequence[str], bare: Sequence[str], transitive: Sequence[str]) -> Vocabulary:
    """A trained model's verbs: those in `transitive` go with any object, and those in `bare` with none."""
    keys: list[Key] = [*((verb, name) for verb in transitive for name in objects), *((verb, None) for verb in bare)]
    return Vocabulary("own", {key: (key[0],) for key in keys})


def typed(texts: Sequence[str], objects: Sequence[str], known: Sequence[Vocabulary]) -> Vocabulary:
    """The user's verbs, each with every object, beside the verbs of the first of `known` as rivals.

    Where a typed verb reads the same as one that the network was trained on, that training is used.
    """
    texts = list(dict.fromkeys(text.strip() for text in texts))
    if not texts or not all(any(map(str.isalnum, text)) for text in texts):
        raise PrttError('each typed verb needs a word, as in "wash,repair"')
    if len(texts) > MAX_TYPED_VERBS or max(map(len, texts)) > MAX_VERB_LENGTH:
        raise PrttError(f"the limit is {MAX_TYPED_VERBS} typed verbs of {MAX_VERB_LENGTH} characters each")
    trained = {caption(*key): sources for vocabulary in reversed(known) for key, sources in vocabulary.entries.items()}
    entries: dict[Key, tuple[str, ...]] = {
        (text, name): trained.get(caption(text, name), ()) for text in texts for name in objects
    }
    said = {caption(*key) for key in entries}
    rivals = {key: sources for key, sources in known[0].entries.items() if key[1] and caption(*key) not in said}
    return Vocabulary("typed", entries | rivals, rivals=frozenset(verb for verb, _ in rivals) - set(texts))
