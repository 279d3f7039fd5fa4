"""The pieces between SigLIP's patches and a score, on numbers that can be worked out by hand."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from prtt.core.body import PART_STATES, PARTS
from prtt.model.crops import Crops
from prtt.model.detections import Detections
from prtt.pretrained.siglip import LOGIT_SCALE, pooled
from prtt.scoring.calibrator import Calibrator
from prtt.scoring.evidence import Fits, name_shares
from prtt.scoring.parts import reported_parts
from prtt.scoring.regions import surroundings


def test_a_phrases_share_is_its_softmax_against_the_bank_with_priors():
    """Twenty phrases. The first two have one noun and fit 6 and 3 times as well as the rest; the second is rarer."""
    texts, fit = torch.eye(21), torch.zeros(1, 21)
    fit[0, [0, 1, 20]] = torch.tensor([6.0, 3, 5]).log() / LOGIT_SCALE
    priors, groups = torch.tensor([0, math.log(1 / 3), *[0] * 18]), torch.tensor([0, 0, *[1] * 18])
    bank = SimpleNamespace(
        texts=texts[:20],
        priors=priors,
        mean=torch.zeros(21),
        objects=groups,
        actions=groups,
        nouns=[0],
        action_rows=[0],
    )
    table = SimpleNamespace(bank=bank, extra_texts=texts[20:], text_rows=torch.tensor([0, 20]), priors=torch.zeros(2))
    fits = Fits.of(fit, table)
    assert fits.share(table, torch.tensor([0, 0]), torch.tensor([0, 1])).exp().tolist() == pytest.approx(
        [6 / 25, 5 / 25]
    )
    assert fits.objects[0, :2].exp().tolist() == pytest.approx([7 / 25, 18 / 25])


def test_a_name_competes_with_every_noun():
    region = torch.tensor([[8.0, 1, 1]]).log() / LOGIT_SCALE
    assert name_shares(region, torch.eye(3)[:1], SimpleNamespace(nouns=torch.eye(3))).exp().item() == pytest.approx(0.8)


def test_pooling_weighs_patches_by_region_and_salience_within_one_crop():
    tokens, salience, weights = torch.zeros(2, 196, 768), torch.zeros(2, 196, 12), torch.zeros(1, 392)
    tokens[0], tokens[1, 0], tokens[1, 1] = 100, 1, 5
    weights[0, 196:198], salience[1, 1, 0] = 1, math.log(3)
    found = pooled(tokens, salience, weights)[0]
    assert (found[0].item(), found[-1].item()) == pytest.approx((4, 3))  # only the first head favours the second patch


def test_a_persons_surroundings_leave_out_a_sure_neighbour_but_not_a_faint_one():
    crops = Crops(torch.tensor([[[0.0, 0, 140, 140]]]), torch.zeros(1, 2, dtype=torch.long), torch.zeros(0))
    boxes = torch.tensor([[[20.0, 0, 70, 140], [80, 0, 110, 140]]])
    for score, least, most in ((0.9, 0, 0.05), (0.3, 0.95, 1.01)):
        people = Detections(boxes, torch.zeros(1, 2), torch.tensor([[1.0, score]]))
        row = surroundings(crops, people, torch.tensor([[140.0, 140]]))[0].reshape(14, 14)[7]
        assert row[4] > 0.95 and row[0] > 0.95 and least < row[8] < most


def test_the_calibrator_weighs_each_kind_by_name():
    weights = {"own.bias": [1.0, -1], "own.network": [2.0, 3], "rivals.own": [1.0, 1]}
    calibrator = Calibrator({name: torch.tensor(values) for name, values in weights.items()})
    evidence = {"unheard_of": torch.tensor([9.0, 9]), "network": torch.tensor([0.5, 2])}
    assert calibrator("own", torch.tensor([0, 1]), evidence).tolist() == [2, 5]


@pytest.mark.parametrize(
    ("verb", "part", "state", "point", "shown"),
    [
        ("ride", "hip", "sit on", (50, 100), True),
        ("repair", "hip", "sit on", (50, 100), False),
        ("sit_instr", "hip", "sit on", (50, 100), True),
        ("wear", "head", "wear", (50, 85), True),
        ("wear", "head", "wear", (50, 50), False),  # a tie is not worn by the head above it
        ("strum", "right_hand", "hold", (50, 100), True),
        ("look", "right_hand", "hold", (50, 100), False),
        ("hold", "right_hand", "hold", (50, 190), False),
        ("look", "head", "inspect", (50, 10), True),
    ],
)
def test_a_part_state_is_shown_only_beside_its_verb_and_at_its_object(verb, part, state, point, shown):
    number = [each.name for each in PARTS].index(part)
    states = np.eye(len(PARTS), dtype=int)[number] * PART_STATES[number].index(state)
    given = np.tile([*point, 1.0], (len(PARTS), 1)), np.eye(len(PARTS))[number], states
    found = reported_parts(verb, "thing", *given, np.array([0, 0, 100, 200]), np.array([40, 80, 60, 120]))
    assert [(each.part, each.state) for each in found] == [(part, state)] * shown
