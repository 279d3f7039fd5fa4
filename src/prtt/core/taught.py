"""The vocabulary that fine-tuning taught a model, alone and beside the shipped or typed ones."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from prtt.core import vocabulary as vocabularies
from prtt.core.phrases import noun, plain
from prtt.core.vocabulary import ALWAYS, LIKELY, Entry, Key, Vocabulary

OWN, WITH_EVERYDAY = "own", "own+everyday"
_UNLESS_GIVEN = 1e-12  # as `ALWAYS`, but nothing is added to given boxes


def by_name(labelled: Sequence[Key], detected: Collection[str]) -> dict[Key, Entry]:
    """The labelled phrases as they are scored without training. Objects that are not `detected` are located."""
    built_in, entries = {**vocabularies.hico().entries, **vocabularies.vcoco().entries}, {}
    for verb, name in labelled:
        key = verb, name and noun(name)
        typed = vocabularies.typed([verb], None if name is None else [name]).entries
        entry = built_in.get(key) or typed.get(key) or next(iter(typed.values()))
        entries[key] = entry._replace(rarity=0, locate_from=LIKELY if key[1] in detected else _UNLESS_GIVEN)
    return entries


def _learned(labelled: Sequence[Key]) -> dict[Key, Entry]:
    """Any verb that had an object goes with any object. An entry's source is its taught verb."""
    objects = [noun(name) for _, name in labelled if name is not None]
    bare, transitive = ([verb for verb, name in labelled if (name is None) == alone] for alone in (True, False))
    return dict(vocabularies.own(*(tuple(dict.fromkeys(names)) for names in (objects, bare, transitive))).entries)


def with_taught(
    rest: Vocabulary,
    labelled: Sequence[Key],
    trained: bool,
    detected: Collection[str],
    *,
    alone: bool = False,
    verbs: Sequence[str] | None = None,
    objects: Sequence[str] | None = None,
) -> Vocabulary:
    """`rest` with the taught entries that typed `verbs` and `objects` ask for, which replace their namesakes.

    With `alone`, `rest` serves only for typed objects that were not taught.
    """
    own, nouns = _learned(labelled) if trained else by_name(labelled, detected), set(map(noun, objects or ()))
    if verbs is not None:
        own = {(text, key[1]): entry for text in verbs for key, entry in own.items() if plain(text) == plain(key[0])}
    if objects is not None:
        own = {key: entry._replace(locate_from=ALWAYS) for key, entry in own.items() if key[1] in nouns}
    # A taught verb that is typed without objects means what it was taught to mean, and nothing else.
    whole = {verb for verb, _ in own} if verbs is not None and objects is None else set()
    others = {key: entry for key, entry in rest.entries.items() if key not in own and key[0] not in whole}
    if alone:
        untaught = nouns - {name for _, name in own}
        rest, others = replace(rest, name=OWN, typed=True), {k: x for k, x in others.items() if k[1] in untaught}
    spelled = {noun(name): name for _, name in labelled if name is not None and noun(name) != name}
    entries, own = (others, own) if trained else (others | own, {})
    return replace(rest, entries=entries, taught=own, labelled_as=spelled)
