"""What `everyday` applies after the calibrator: phrase probes, the box check, and a higher bar for followers."""

import math
from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from prtt import Detector
from prtt.core.vocabulary import Entry, Vocabulary
from prtt.model.folder import SHIPPED, Model
from prtt.scoring.box_check import box_evidence, box_odds
from prtt.scoring.nms import Overlaps
from prtt.scoring.phrase_probes import INPUTS, PhraseProbes
from prtt.training.pretrain.phrase_probes import Labelled, fit_probes

WORDS = ("skis", "walks", "fences", "juggles")
VOCABULARY = Vocabulary("everyday", {(text, None): Entry((), text) for text in WORDS})


def test_probes_learn_what_the_calibrator_missed_but_only_for_phrases_true_in_unselected_photos():
    random = torch.Generator().manual_seed(0)
    snow = torch.rand(800, generator=random) > 0.5
    embeddings = 0.3 + 0.005 * torch.randn(800, INPUTS, generator=random)
    embeddings[:, 0] += snow
    phrase = torch.arange(800) % 4
    truth = torch.where(phrase == 1, ~snow, snow & (phrase != 2)).float()  # nobody fences
    labelled = Labelled([WORDS[n] for n in phrase], embeddings, torch.zeros(800), truth, phrase != 3)
    stored = fit_probes(labelled, SimpleNamespace(embed=lambda names: torch.eye(len(names), 768)))

    odds = PhraseProbes(stored, VOCABULARY)(embeddings, torch.arange(800), phrase)
    assert ((odds > 1) == (truth == 1))[phrase < 2].all() and (odds[phrase < 2].abs() > 1).all()
    assert not odds[phrase >= 2].any()


def test_a_box_is_judged_by_the_other_queries():
    """The first box is a good query's, with a second that agrees. The other is a poor query's, and lies inside both."""
    proposals = torch.tensor([[0.0, 0, 100, 100], [0, 0, 100, 90], [0, 0, 20, 20]])
    chances = torch.zeros(3, 81)
    chances[:, 5] = torch.tensor([0.6, 0.3, 0.1])
    pairs = SimpleNamespace(object_boxes=proposals[None, [0, 2]], object_classes=torch.tensor([[5, 5]]))
    size, evidence = torch.tensor([[200.0, 200]]), defaultdict(lambda: torch.tensor([7.0, 7, 9, 1]))
    found = box_evidence(pairs, proposals, chances, size, torch.tensor([0, 0, 1, 2]), evidence)
    assert (3 * found["agreeing"]).exp().tolist() == pytest.approx([0.9, 0.1], abs=2e-3)
    assert found["part"].tolist() == pytest.approx([0, 0.6])
    assert found["name"].tolist() == [7, 9]
    without_cells = box_evidence(pairs, proposals, chances, size, torch.arange(0), defaultdict(lambda: torch.zeros(0)))
    assert without_cells["name"].tolist() == [0, 0]


def test_only_a_box_of_a_coco_object_moves_a_score():
    sure, doubtful, *rest = box_odds(torch.tensor([5.0, -3, -3, -3, -3]), torch.tensor([5, 5, 0, 80, 200])).tolist()
    assert sure > 0 > doubtful > -math.inf and rest == [0, 0, 0]


def test_the_best_verb_of_each_detected_class_follows_nothing():
    """The first person has a cup, a tie, another tie and a pair without an object; the second has only the last."""
    people, classes = torch.tensor([0, 0, 0, 0, 1]), torch.tensor([41, 27, 27, 80, 80])
    overlaps = Overlaps(None, None, people[:, None] == people, classes[:, None] == classes, None, classes == 80)
    scores, rows = torch.tensor([0.9, 0.8, 0.5, 0.4, 0.7, 0.3]), torch.tensor([0, 0, 1, 2, 3, 4])
    assert overlaps.follows(scores, rows, classes < 80).tolist() == [False, True, False, True, True, False]


@pytest.mark.parametrize(
    ("options", "checked"), [({}, True), ({"vocabulary": "vcoco"}, False), ({"verbs": ["wear tie", "stand"]}, False)]
)
def test_the_checks_change_the_default_vocabulary_alone(detector, portrait, options, checked):
    model = Model.load(SHIPPED)
    weights = {name: x for name, x in model.calibrator.items() if not name.startswith("box.")}

    def scores(detector):
        return [each.score for each in detector.predict(portrait, threshold=0.05, **options).interactions]

    usual = pytest.approx(scores(detector), abs=1e-3)
    for without in (replace(model, phrase_probes={}), replace(model, calibrator=weights)):
        assert (scores(Detector(without)) != usual) == checked
