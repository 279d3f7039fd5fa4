"""Verb ids in plain English."""

import re
from functools import cache, lru_cache

from prtt.core.classes import HICO_VERBS, NO_INTERACTION, VCOCO_CLASSES
from prtt.core.phrases import articles, noun, phrases, plain

_WORDS = (
    {"look": "look at", "work_on_computer": "work on"}
    | {role.verb: role.words for role in VCOCO_CLASSES}
    | {verb: verb.replace("_", " ") for verb in HICO_VERBS}
    | {"drink_with": "drink from", NO_INTERACTION: "stay near"}
)
_STRESSED_LAST = {"control", "patrol", "begin", "forget", "unwrap", "unzip", "unplug", "equip", "repot"}
_COMPOUNDS = ("ice skate", "roller skate", "scuba dive", "pole vault", "water ski", "bungee jump", "arm wrestle")
_DETERMINERS = ("a", "an", "the", "some", "another", "his", "her", "their")
_ALONE = {"talk on": "talk on the phone", "work on": "work on a computer", "lie on": "lie down", "look at": "look"}
_CUTLERY = ("fork", "knife", "spoon")


def words(verb: str, object_name: str | None) -> str:
    """The base form of a verb id: "sit on" for `sit_instr`, or "sit" if it has no object."""
    if verb not in _WORDS:
        return verb.replace("_", " ")
    if object_name is None:
        return _ALONE.get(_WORDS[verb], _WORDS[verb].split()[0])
    return "eat with" if verb == "eat" and object_name in _CUTLERY else _WORDS[verb]


def spellings(verb: str) -> tuple[str, ...]:
    """The ways to name a verb id in a filter: `sit_instr`, "sit on" and "sit"."""
    return verb, words(verb, "it"), words(verb, None)


def verb_phrase(verb: str, object_name: str | None) -> str:
    """The verb as it stands before the object: "talks on". Words that are no known verb stay as they were written."""
    if verb == NO_INTERACTION:
        return "does nothing with"
    base = words(verb, object_name)
    if verb not in _WORDS and _split_verb(base)[0] not in _verbs():
        return verb
    # "drink" was typed, and the phrases know that with a cup it is "drink from".
    head, rest = _split_verb(base if verb in _WORDS else _completions().get((base, object_name), base))
    return f"{_third_person(head)} {rest}".strip()


def phrase(verb: str, object_name: str | None) -> str:
    """The verb with its object: "talks on cell phone"."""
    text = verb_phrase(verb, object_name)
    return text if object_name is None or parse(verb)[1] == noun(object_name) else f"{text} {object_name}"


@lru_cache(maxsize=8192)
def caption(base_form: str, object_name: str | None = None) -> str:
    """The sentence that SigLIP compares a person with: "a person talking on a cell phone"."""
    head, rest = _split_verb(base_form)
    return " ".join(filter(None, ["a person", _gerund(head), rest, object_name and with_article(object_name)]))


@lru_cache(maxsize=4096)
def parse(text: str) -> tuple[str, str | None]:
    """Typed words as a verb in its base form and, if they end in a noun of the phrases, that noun."""
    head, rest = _split_verb(re.sub(r"^(a |the )?person (is )?(?=.)", "", plain(text)))
    tokens = f"{_verbs().get(head) or _inflected().get(head, head)} {rest}".split()
    whole = " ".join(tokens)
    for start in range(1, len(tokens)) if whole not in _intransitive() else ():
        if (name := noun(" ".join(tokens[start:]))) in articles():
            return " ".join(tokens[: start - (start > 1 and tokens[start - 1] in _DETERMINERS)]), name
    return whole, None


def with_article(name: str) -> str:
    if (article := articles().get(name)) is None:
        article = "" if re.search("[^su]s$", name) else "an" if name[0] in "aeiou" else "a"
    return f"{article} {name}".strip()


def _split_verb(text: str) -> tuple[str, str]:
    head = " ".join(text.split(" ", 2)[:2])
    head = head if head in _COMPOUNDS else text.partition(" ")[0]
    return head, text[len(head) :].strip()


@cache
def _verbs() -> dict[str, str]:
    return {head: head for head in (_split_verb(each.words)[0] for each in phrases())}


@cache
def _inflected() -> dict[str, str]:
    return {form(verb): verb for verb in _verbs() for form in (_third_person, _gerund)}


@cache
def _intransitive() -> frozenset[str]:
    return frozenset(each.words for each in phrases() if each.object is None)


@cache
def _completions() -> dict[tuple[str, str | None], str]:
    with_object = [each for each in phrases() if each.object]
    shortened = {(_split_verb(each.words)[0], each.object): each.words for each in reversed(with_object)}
    return shortened | {(each.words, each.object): each.words for each in with_object}


def _third_person(verb: str) -> str:
    if verb == "have":
        return "has"
    if re.search("[^aeiou]y$", verb):
        return verb[:-1] + "ies"
    return verb + ("es" if re.search("(s|sh|ch|x|z|o)$", verb) else "s")


@lru_cache(maxsize=2048)
def _gerund(verb: str) -> str:
    if re.search("[aeiouy].*ing$", verb):  # already one; "swing" is not
        return verb
    if verb.endswith("ie"):
        return verb[:-2] + "ying"
    if re.search("..[^eoy]e$|^use$", verb):
        return verb[:-1] + "ing"
    if verb in _STRESSED_LAST or re.fullmatch("(s?qu|[^aeiou]*)[aeiou][^aeiouwxy]", verb):
        return verb + verb[-1] + "ing"
    return verb + "ing"
