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


def words(verb: str) -> str:
    """The base form of a verb id: "talk on" for `talk_on_phone_instr`."""
    return _WORDS.get(verb, verb.replace("_", " "))


def phrase(verb: str, object_name: str | None = None) -> str:
    """ "talks on cell phone". A user's own verb stays as it was written."""
    if verb == NO_INTERACTION:
        text = "does nothing with"
    elif verb in _WORDS:
        head, *rest = _WORDS[verb].split()
        text = " ".join([_third_person(head), *rest])
    else:
        text = verb
    return text if object_name is None else f"{text} {object_name}"


def caption(verb: str, object_name: str | None) -> str:
    """The sentence that SigLIP compares a pair with: "a person talking on a cell phone"."""
    head, *rest = words(verb).lower().split()
    parts = ["a person", _gerund(head), *rest]
    if object_name is not None and not " ".join(rest).endswith(object_name):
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
