import pytest
import torch
import torch.nn.functional as F

from prtt.core.body import MAX_STATES, PART_STATES, PARTS
from prtt.model.semantics import StateSemantics, table_phrases

OBJECTS = ["person", "cup"]


@pytest.fixture
def semantics():
    torch.manual_seed(0)
    module = StateSemantics(len(OBJECTS), 8)
    module.set_words(torch.randn(len(table_phrases(OBJECTS)), 768))
    return module


@pytest.mark.parametrize("training", [True, False])
def test_the_table_gives_the_projection_of_the_papers_3584_features(semantics, training):
    probabilities, classes = torch.rand(2, 3, len(PARTS), MAX_STATES), torch.randint(3, (2, 3))
    features = semantics.features(probabilities, classes)
    assert features.shape == (2, 3, 10, 3584)
    with torch.set_grad_enabled(training):
        found = semantics.train(training)(probabilities, classes)
    torch.testing.assert_close(found, semantics.projection(features), atol=1e-4, rtol=0)


def test_a_sure_state_gives_its_own_pooled_triple_and_nothing_else(semantics):
    foot, probabilities = 0, torch.zeros(len(PARTS), MAX_STATES)
    probabilities[foot, 0] = 1
    words = dict(reversed(list(zip(table_phrases(OBJECTS), semantics.words, strict=True))))
    triple = torch.cat([words["foot"], words[PART_STATES[foot][0].replace("_", " ")], words["cup"]])
    share = 3584 // len(PART_STATES[foot])
    expected = F.pad(F.adaptive_avg_pool1d(triple[None], share)[0], (0, 3584 - share))
    torch.testing.assert_close(semantics.features(probabilities, torch.tensor(1))[foot], expected)
