import numpy as np
import pytest
import torch

from prtt.core.annotations import Dataset, Instance, Label, Photo
from prtt.core.body import PARTS
from prtt.core.classes import OBJECTS
from prtt.model.classes import Classes
from prtt.model.config import ModelConfig
from prtt.model.crops import Crops
from prtt.model.network import Prtt
from prtt.training.data.batches import NEGATIVE, UNKNOWN, collate
from prtt.training.data.examples import to_examples
from prtt.training.data.observations import match
from prtt.training.data.simulation import simulate
from prtt.training.losses import LabelSet, PairObjective

CONFIG = ModelConfig(objects=OBJECTS, verbs=("hold", "wave"), features="crops")
RIGHT_HAND, LEFT_HAND = ([part.name for part in PARTS].index(name) for name in ("right_hand", "left_hand"))


def example(labels=True):
    """Someone holds a cup in their right hand, beside a person whose verbs are unknown."""
    keypoints = tuple(np.column_stack([np.arange(17) * 5 + 10, np.arange(17) * 10 + 20, np.full(17, 2)]).ravel())
    instances = [
        Instance((10, 20, 110, 220), "person", keypoints=keypoints),
        Instance((90, 100, 120, 130), "cup"),
        Instance((200, 20, 280, 220), "person", interactions_labelled=False),
    ]
    photo = Photo("a.jpg", 320, 240, instances, [Label(0, 1, "hold", ((RIGHT_HAND, 0),))] if labels else [])
    return to_examples(Dataset([photo], CONFIG.verbs, OBJECTS), CONFIG.verbs, OBJECTS)[0]


def sample(one, pixels):
    seen = simulate(one, None, None, np.random.default_rng(0))
    seen.keypoints = one.keypoints
    if pixels:
        windows = torch.tensor([[[0.0, 0, 160, 240], [160, 0, 320, 240]]])
        seen.crops = Crops(windows, torch.tensor([[0, 0, 1]]), torch.randn(1, 2, 196, 768))
    return one, seen


def objective():
    torch.manual_seed(0)
    network = Prtt(CONFIG)
    with torch.no_grad():
        for parameter in network.parameters():  # the layers that read pixels start at zero
            parameter.add_(0.02 * torch.randn_like(parameter))
        network.part_states.semantics.set_words(torch.randn_like(network.part_states.semantics.words))
    return PairObjective(
        network, [LabelSet(*torch.ones(2, len(OBJECTS) + 1, 2))], Classes(torch.arange(81), torch.randn(81, 64))
    )


def test_gradients_reach_every_trained_module():
    pairs = objective()
    network = pairs.network
    sum(pairs(collate([sample(example(), pixels=True)])).values()).backward()
    untouched = {name.split(".")[0] for name, x in network.named_parameters() if x.grad is None or not x.grad.any()}
    assert untouched == {"detection_heads", "pose", "locator"}  # which have stages of their own


def test_a_dropped_class_is_known_by_its_name_alone():
    pairs, cup = objective(), OBJECTS.index("cup")
    pairs.class_dropout = 1.0
    sum(pairs(collate([sample(example(), pixels=False)])).values()).backward()
    embedding = pairs.network.pair_stage.classes
    assert embedding.by_name.weight.grad.any()
    assert embedding.weight.grad[cup].equal(embedding.weight.grad[cup + 1])  # only as a part of the average


@pytest.mark.parametrize("pixels", [False, True])
@pytest.mark.parametrize("labels", [False, True])
def test_one_sample_has_a_finite_loss(pixels, labels):
    losses = objective()(collate([sample(example(labels), pixels)]))
    assert all(loss.isfinite() for loss in losses.values()) and losses["verb"] > 0


def test_hidden_pixels_are_the_same_as_none():
    pairs, with_pixels = objective().eval(), collate([sample(example(), pixels=True)])
    hidden = with_pixels._replace(scene=with_pixels.scene._replace(appearance=torch.zeros(1)))
    expected = pairs(collate([sample(example(), pixels=False)]))["verb"].item()
    assert pairs(hidden)["verb"].item() == pytest.approx(expected, rel=1e-5)
    assert pairs(with_pixels)["verb"].item() != pytest.approx(expected, rel=1e-5)


def test_an_unlabelled_person_is_neither_idle_nor_active():
    rows = collate([sample(example(), pixels=False)]).rows.reshape(2, 4)
    assert rows[0].tolist() == [NEGATIVE, NEGATIVE, NEGATIVE + 1, NEGATIVE]
    assert (rows[1] == UNKNOWN).all()


def test_a_mirror_swaps_hands_and_keypoints():
    plain = example()
    mirrored = plain.mirrored()
    assert mirrored.states[0, LEFT_HAND, 0] == 1 and mirrored.states[0, RIGHT_HAND, 0] == 0
    left_wrist, right_wrist = 9, 10
    assert mirrored.keypoints[0, left_wrist, 0] == 320 - plain.keypoints[0, right_wrist, 0]
    assert mirrored.boxes[1].tolist() == [200, 100, 230, 130]
    assert np.array_equal(mirrored.mirrored().keypoints, plain.keypoints)


def test_a_label_is_found_once_by_its_surest_detection():
    one, seen = sample(example(), pixels=False)
    seen = seen.rows(np.array([0, 1, 1, 1]))
    seen.boxes[1] += 100
    seen.scores[:] = 0.9, 0.9, 0.6, 0.8
    assert match(one, seen)[0].tolist() == [0, -1, -1, 1]
