import torch

from prtt.core.classes import OBJECTS
from prtt.core.vocabulary import SHIPPED_VERBS
from prtt.model.config import ModelConfig
from prtt.scoring.verb_table import VerbTable, vocabulary_of

CONFIG = ModelConfig(objects=OBJECTS, verbs=SHIPPED_VERBS)


def shown(*pairs, vocabulary="everyday", apart=10, least=0):
    """The verbs that stay for each pair, given as its object and its scores."""
    table = VerbTable(CONFIG, vocabulary_of(CONFIG, vocabulary))
    scores = torch.tensor([[[its.get(verb, 0.0) for verb in table.verbs] for _, its in pairs]])
    classes = torch.tensor([[table.objects.index(name) for name, _ in pairs]])
    boxes = torch.tensor([0.0, 0, 5, 5]) + apart * torch.arange(len(pairs))[None, :, None]
    kept = table.concise(scores, scores >= 0.3, classes, boxes) > least
    return [{table.verbs[column] for column in row.nonzero()[:, 0]} for row in kept[0]]


def test_a_verb_that_another_says_is_left_out_unless_that_one_is_unsure():
    assert shown(("horse", {"ride": 0.4, "sit_on": 0.9, "hold": 0.8})) == [{"ride"}]
    assert shown(("horse", {"ride": 0.1, "sit_on": 0.9})) == [{"ride", "sit_on"}]


def test_of_verbs_that_exclude_each_other_each_pair_keeps_its_best():
    found = shown(("frisbee", {"throw": 0.6, "catch": 0.5}), ("frisbee", {"throw": 0.4, "catch": 0.5}))
    assert found == [{"throw"}, {"catch"}]


def test_two_people_share_a_horse_but_not_a_phone():
    assert shown(("horse", {"ride": 0.9}), ("horse", {"ride": 0.5}), apart=0) == [{"ride"}, {"ride"}]
    phones = ("cell phone", {"talk_on": 0.5}), ("cell phone", {"talk_on": 0.9})
    assert shown(*phones, apart=0) == [set(), {"talk_on"}]
    assert shown(*phones) == [{"talk_on"}, {"talk_on"}]


def test_a_bystander_is_described_only_if_nothing_else_happens():
    bystander = (None, {"stand": 0.9})
    assert shown(("cup", {"hold": 0.5}), bystander, least=0.25) == [{"hold"}, set()]
    assert shown(("cup", {"hold": 0.5}), bystander) == [{"hold"}, {"stand"}]
    assert shown(("cup", {"hold": 0.1}), bystander, least=0.25) == [set(), {"stand"}]


def test_a_benchmark_vocabulary_keeps_everything():
    pairs = ("horse", {"ride_instr": 0.9, "sit_instr": 0.8}), (None, {"stand": 0.9, "walk": 0.5})
    assert shown(*pairs, vocabulary="vcoco") == [set(its) for _, its in pairs]
