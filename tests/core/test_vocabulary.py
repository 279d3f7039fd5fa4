import pytest

from prtt import Interaction, PrttError
from prtt.core import vocabulary
from prtt.core.classes import OBJECTS
from prtt.core.folding import folded
from prtt.core.phrases import articles, noun, phrases
from prtt.core.wording import caption, parse, phrase, words
from prtt.model.folder import SHIPPED, Model


def test_everyday_has_every_phrase_of_its_table_once_and_the_model_has_their_embeddings():
    said = [caption(each.words, each.object) for each in phrases()]
    assert len(set(said)) == len(said) > 2000 and set(OBJECTS) <= set(articles())
    assert set(said) <= {entry.caption for entry in vocabulary.everyday().entries.values()}
    assert set(vocabulary.stored_captions()) == set(Model.load(SHIPPED).captions)


def test_the_benchmarks_bring_no_violence_into_everyday():
    done_to_people = {words(*key) for key in vocabulary.everyday().entries if key[1] == "person"}
    harmless = {"greet", "hold", "look at", "lie on", "sit on"}
    assert done_to_people - {each.words for each in phrases() if each.object == "person"} <= harmless
    assert ("stab", "person") in vocabulary.hico().entries


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("talk on a phone", ("talk on", "cell phone")),
        ("Playing Guitar", ("play", "guitar")),
        ("a person is riding a bike", ("ride", "bicycle")),
        ("wear hard-hats", ("wear", "hard hat")),
        ("play football", ("play football", None)),
        ("ice skating", ("ice skating", None)),
        ("repair", ("repair", None)),
        ("tune a theremin", ("tune a theremin", None)),
    ],
)
def test_typed_words_are_split_into_a_verb_and_a_known_noun(text, parsed):
    assert parse(text) == parsed


@pytest.mark.parametrize(
    ("verb", "name", "said"),
    [
        ("look_through", "telescope", "looks through telescope"),
        ("talk on a phone", "cell phone", "talks on a phone"),
        ("drink", "cup", "drinks from cup"),
        ("drink", "water", "drinks water"),
        ("ice_skate", None, "ice skates"),
        ("have_a_picnic", None, "has a picnic"),
        ("zorb_x", "cup", "zorb_x cup"),
    ],
)
def test_statements_read_as_english(verb, name, said):
    assert phrase(verb, name) == said


def test_a_typed_verb_or_phrase_needs_at_most_one_new_embedding():
    stored = set(vocabulary.stored_captions())
    for text in ("repair", "yodel", "polish a trumpet", "tune a theremin", "talk on a phone"):
        assert len({entry.caption for entry in vocabulary.typed([text]).entries.values()} - stored) <= 1


def test_a_typed_verb_goes_only_with_objects_that_suit_it_unless_they_are_typed():
    usual = vocabulary.typed(["repair"]).entries
    assert ("repair", "bicycle") in usual and ("repair", "cat") not in usual
    chosen = vocabulary.typed(["repair"], ["Cat"])
    assert list(chosen.entries) == [("repair", "cat")] and chosen.shown == {"cat": "Cat"}


def test_too_many_typed_words_are_refused():
    with pytest.raises(PrttError, match="1000 typed verbs"):
        vocabulary.typed([f"verb{n}" for n in range(1001)])
    with pytest.raises(PrttError, match="5000 pairs"):
        vocabulary.typed([f"verb{n}" for n in range(100)], [f"noun{n}" for n in range(51)])


def test_other_detectors_names_are_ours():
    assert [noun(x) for x in ("Cell_Phone", "motorbike", "Person", "Gas Mask")] == [
        "cell phone",
        "motorcycle",
        "person",
        "gas mask",
    ]


def test_holding_is_folded_into_a_verb_that_says_it():
    def said(*verbs):
        return [x.verb for x in folded([Interaction((0, 0, 9, 9), (1, 1, 2, 2), "cup", *each) for each in verbs])]

    assert said(("hold", 0.9), ("drink_with", 0.6), ("look", 0.7)) == ["drink_with"]
    assert said(("hold", 0.9), ("drink_with", 0.1)) == ["hold", "drink_with"]
