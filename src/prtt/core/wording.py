"""Verb ids in plain English."""

import re

from prtt.core.classes import HICO_VERBS, NO_INTERACTION, VCOCO_CLASSES

_WORDS = (
    {role.action: role.words for role in reversed(VCOCO_CLASSES)}
    | {role.verb: role.words for role in VCOCO_CLASSES}
    | {verb: verb.replace("_", " ") for verb in HICO_VERBS}
    | {"drink_with": "drink from", NO_INTERACTION: "stay near"}
)
_STRESSED_LAST = {"control", "patrol", "begin", "forget", "unwrap", "unzip", "unplug", "equip"}
_ALONE = {"talk on": "talk on the phone", "work on": "work on a computer", "lie on": "lie down", "look at": "look"}
_CUTLERY = ("fork", "knife", "spoon")


def words(verb: str, object_name: str | None) -> str:
    """The base form of a verb id: "sit on" for `sit_instr`, or "sit" if it has no object."""
    if verb not in _WORDS:
        return verb.replace("_", " ")
    if object_name is None:
        return _ALONE.get(_WORDS[verb], _WORDS[verb].split()[0])
    return "eat with" if verb == "eat" and object_name in _CUTLERY else _WORDS[verb]


def verb_phrase(verb: str, object_name: str | None) -> str:
    """The verb as it stands before the object: "talks on". A user's own verb stays as it was written."""
    if verb == NO_INTERACTION:
        return "does nothing with"
    if verb not in _WORDS:
        return verb
    head, *rest = words(verb, object_name).split()
    return " ".join([_third_person(head), *rest])


def phrase(verb: str, object_name: str | None) -> str:
    """The verb with its object: "talks on cell phone"."""
    text = verb_phrase(verb, object_name)
    return text if object_name is None or text.endswith(f" {object_name}") else f"{text} {object_name}"


def caption(verb: str, object_name: str | None) -> str:
    """The sentence that SigLIP compares a pair with: "a person talking on a cell phone"."""
    head, *rest = words(verb, object_name).lower().split()
    parts = ["a person", _gerund(head), *rest]
    if object_name is not None and not f" {' '.join(rest)}".endswith(f" {object_name}"):
        parts.append(_with_article(object_name))
    return " ".join(parts)


def _with_article(noun: str) -> str:
    if noun in ("skis", "scissors", "broccoli"):
        return noun
    if noun == "person":
        return "another person"
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


def _third_person(verb: str) -> str:
    if re.search("[^aeiou]y$", verb):
        return verb[:-1] + "ies"
    return verb + ("es" if re.search("(s|sh|ch|x|z|o)$", verb) else "s")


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
