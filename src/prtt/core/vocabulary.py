"""Vocabularies: which verbs are reported for which objects, and which of the network's verbs score them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

from prtt.core.classes import HICO_CLASSES, HICO_VERBS, NO_INTERACTION, OBJECTS, PERSON, VCOCO_CLASSES, VCOCO_VERBS
from prtt.core.errors import PrttError
from prtt.core.phrases import RARITIES, SURROUNDINGS, articles, noun, phrases, plain
from prtt.core.wording import caption, parse, with_article, words

Key = tuple[str, str | None]
"""A verb and its object, or None for no object."""

MAX_TYPED_VERBS, MAX_VERB_LENGTH = 1000, 80
MAX_TYPED_PHRASES = 5000  # verbs times objects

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
# It also leaves out what would accuse someone, and what says something else in English than it does there.
_ACCUSING = {"stab", "tag", "hunt", "lick"}
_ODD_VERBS = {"block", "blow", "lose", "pay", "run", "set", "slide", "stick", "toast", "wave"}
_ODD_CLASSES = {("open", "book"), ("read", "laptop")}
# Without `smile`, which neither boxes nor keypoints show.
_WITHOUT_OBJECT = ("stand", "walk", "run", "sit_instr", "lay_instr", "jump_instr")
_ANY_OBJECT = ("hold", "wear", "use", "sit_on")  # what is asked about a noun that no phrase has
_IDS = {"drink from": "drink_with", "look at": "look"}

# SigLIP's odds for a phrase, against all those of `everyday`, from which its object is looked for in the crop.
LIKELY, POSSIBLE, ALWAYS, NEVER = 0.03, 0.001, 0.0, float("inf")


class Entry(NamedTuple):
    """How one verb is scored with one object."""

    sources: tuple[str, ...] = ()
    """The network's verbs whose scores are averaged. With none, SigLIP alone names the action."""
    caption: str | None = None
    rarity: int = 0
    locate_from: float = NEVER


@dataclass(frozen=True)
class Vocabulary:
    name: str
    entries: Mapping[Key, Entry]
    benchmark: bool = False
    """Whether results are made for scoring, where every class counts, however little it adds to another."""
    typed: bool = False
    """Whether the user chose the entries. None of them may then change another's score."""
    shown: Mapping[str, str] = field(default_factory=dict)
    """The user's spelling of an object."""
    taught: Mapping[Key, Entry] = field(default_factory=dict)
    """More entries, which the layers that fine-tuning added score."""
    labelled_as: Mapping[str, str] = field(default_factory=dict)
    """How the labels spelled a taught object."""

    @cached_property
    def spellings(self) -> dict[str, str]:
        return {**self.labelled_as, **self.shown}

    @property
    def unprompted(self) -> bool:
        """Whether this is `everyday`, with nothing typed."""
        return self.name == "everyday" and not self.typed

    def in_background(self, verb: str, name: str | None) -> bool:
        """Whether the statement is true of nearly anyone, and was not asked for: standing about, or wearing clothes."""
        idle = verb in ("stand", "sit_on", "walk") if name is None else verb == "wear" and name not in OBJECTS
        return idle and self.unprompted

    @property
    def verbs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(verb for verb, _ in (*self.entries, *self.taught)))


def _vcoco_keys() -> Iterator[Key]:
    for role in VCOCO_CLASSES:
        for name in (None, *((role.objects or OBJECTS) if role.role else ())):
            yield role.verb, name


def _trained(key: Key, sources: tuple[str, ...], locate_from: float) -> Entry:
    text = caption(words(*key), key[1])
    return Entry(sources, text, _rarities().get(text, len(RARITIES) - 1), locate_from)


@cache
def _rarities() -> dict[str, int]:
    return {caption(each.words, each.object): each.rarity for each in phrases()}


@cache
def vcoco() -> Vocabulary:
    return Vocabulary("vcoco", {key: _trained(key, key[:1], LIKELY) for key in _vcoco_keys()}, benchmark=True)


@cache
def hico() -> Vocabulary:
    keys = ((hoi.verb, hoi.object) for hoi in HICO_CLASSES)
    return Vocabulary("hico", {key: _trained(key, key[:1], LIKELY) for key in keys}, benchmark=True)


@cache
def everyday() -> Vocabulary:
    """The phrases of daily life, and what the two benchmarks taught the network beyond them, in plain words."""
    taught = _taught()
    entries = {key: _trained(key, sources, NEVER) for key, sources in taught.items()}
    said = {entry.caption: key for key, entry in entries.items()}
    for each in phrases():
        text = caption(each.words, each.object)
        key = said.get(text, (_IDS.get(each.words, each.words.replace(" ", "_")), each.object))
        entries[key] = Entry(taught.get(key) or _by_name(*key), text, each.rarity, LIKELY)
    return Vocabulary("everyday", entries)


def _taught() -> dict[Key, tuple[str, ...]]:
    """The benchmarks' classes that `everyday` takes, with the network's verbs behind each."""
    left_out = _SYNONYMS | _ACCUSING | _ODD_VERBS
    taught: dict[Key, tuple[str, ...]] = {key: key[:1] for key in hico().entries if key[0] not in left_out}
    actions = {role.verb: role.action for role in VCOCO_CLASSES}
    for source, name in _vcoco_keys():
        verb = HICO_EQUIVALENT.get(source, actions[source])
        if source == "look_obj" and (verb, name) not in taught:
            verb = "look"
        if source == "cut_obj" and (verb, name) not in taught:  # V-COCO's takes any object, people too
            continue
        if source in _WITHOUT_OBJECT if name is None else source != "point_instr":
            taught[verb, name] = (*taught.get((verb, name), ()), source)
    for name in ("skateboard", "snowboard", "skis"):
        taught["jump_on", name] = taught.pop(("jump", name))
    return {key: sources for key, sources in taught.items() if key not in _ODD_CLASSES}


def _by_name(verb: str, name: str | None) -> tuple[str, ...]:
    """The network scores its verbs for an object that it never saw, going by the object's name."""
    return (verb,) if verb in HICO_VERBS and name is not None and name not in OBJECTS else ()


BUILT_IN = {"everyday": everyday, "vcoco": vcoco, "hico": hico}


def noun_caption(name: str) -> str:
    return "a person" if name == PERSON else with_article(name)


def stored_captions() -> list[str]:
    """Every text that the built-in vocabularies need an embedding of."""
    said = (entry.caption for build in BUILT_IN.values() for entry in build().entries.values() if entry.caption)
    return sorted({*said, *_rarities(), *map(noun_caption, articles()), *SURROUNDINGS})


def own(objects: Sequence[str], bare: Sequence[str], transitive: Sequence[str]) -> Vocabulary:
    """A trained model's verbs: those in `transitive` go with any object, and those in `bare` with none."""
    keys: list[Key] = [*((verb, name) for verb in transitive for name in objects), *((verb, None) for verb in bare)]
    return Vocabulary("own", {key: Entry(key[:1]) for key in keys})


def with_nouns(vocabulary: Vocabulary, names: Sequence[str]) -> Vocabulary:
    """With a few general verbs for each of a detector's class `names` that no entry has."""
    known = {name for _, name in vocabulary.entries}
    keys: list[Key] = [(verb, name) for name in names if name not in known for verb in _ANY_OBJECT]
    added = {key: Entry(_by_name(*key), caption(words(*key), key[1]), 1) for key in keys}
    return replace(vocabulary, entries={**vocabulary.entries, **added})


def about(vocabulary: Vocabulary, objects: Sequence[str]) -> Vocabulary:
    """The entries whose object was typed. Those objects are looked for whether or not a detector knows them."""
    shown = _typed_nouns(objects)
    entries = with_nouns(vocabulary, list(shown)).entries
    chosen = {key: entry._replace(locate_from=ALWAYS) for key, entry in entries.items() if key[1] in shown}
    return replace(vocabulary, entries=chosen, typed=True, shown=shown)


def typed(texts: Sequence[str], objects: Sequence[str] | None = None, detected: Sequence[str] = ()) -> Vocabulary:
    """The user's verbs and whole phrases.

    A verb goes with each of `objects`. Without them it goes with the objects that some phrase gives it, with the
    `detected` classes that no phrase has, and with no object. Where a phrase reads the same as a built-in one, it
    takes that one's embedding and training.
    """
    shown = {} if objects is None else _typed_nouns(objects)
    texts = _checked(texts, "verb", "wash,repair")
    if len(texts) * len(shown) > MAX_TYPED_PHRASES:
        raise PrttError(f"the limit is {MAX_TYPED_PHRASES} pairs of a typed verb and a typed object")
    entries: dict[Key, Entry] = {}
    for text in texts:
        verb, name = parse(text)
        known = _entries_by_words().get(verb, {})
        if name is not None:
            own = known.get(name, Entry(_by_name(verb.replace(" ", "_"), name), caption(_without_subject(text, verb))))
            found = {name: own, None: own._replace(sources=())}  # the action stands even if its object is not placed
        else:
            names = shown or [each for each in detected if each not in articles()]
            found = {
                each: known.get(each, Entry(_by_name(verb.replace(" ", "_"), each), caption(verb, each)))
                for each in names
            }
            found = found if shown else {None: Entry((), caption(verb))} | found | known
        for each, entry in found.items():
            # What the user asks for is as likely as any common phrase. Which of a verb's objects is likely stays.
            rarity = entry.rarity if each not in (name, None) and not shown else 0
            entries[text, each] = entry._replace(rarity=rarity, locate_from=ALWAYS if each in shown else POSSIBLE)
    return Vocabulary("typed", entries, typed=True, shown=shown)


def _without_subject(text: str, verb: str) -> str:
    """A typed phrase with its verb in the base form, and its object as the user put it: "talk on a phone"."""
    tokens, base = plain(text).split(), verb.split()
    start = tokens.index("person") + 1 if "person" in tokens[:2] else 0
    return " ".join([*base, *[word for word in tokens[start:] if word != "is"][len(base) :]])


@cache
def _entries_by_words() -> dict[str, dict[str | None, Entry]]:
    """Each built-in entry under its verb's words, and under the first of them: "drink" finds "drink from" too."""
    found: dict[str, dict[str | None, Entry]] = {}
    keyed = [
        (words(*key), key[1], entry) for build in (everyday, hico, vcoco) for key, entry in build().entries.items()
    ]
    for said, name, entry in keyed:
        found.setdefault(said, {}).setdefault(name, entry)
    for said, name, entry in keyed:
        if name is not None and said.count(" ") == 1:
            found.setdefault(said.split()[0], {}).setdefault(name, entry)
    return found


def _typed_nouns(objects: Sequence[str]) -> dict[str, str]:
    return {noun(text): text for text in reversed(_checked(objects, "object", "helmet,safety vest"))}


def _checked(texts: Sequence[str], kind: str, example: str) -> list[str]:
    texts = list(dict.fromkeys(text.strip() for text in texts))
    if not texts or not all(any(map(str.isalnum, text)) for text in texts):
        raise PrttError(f'each typed {kind} needs a word, as in "{example}"')
    if len(texts) > MAX_TYPED_VERBS or max(map(len, texts)) > MAX_VERB_LENGTH:
        raise PrttError(f"the limit is {MAX_TYPED_VERBS} typed {kind}s of {MAX_VERB_LENGTH} characters each")
    return texts
