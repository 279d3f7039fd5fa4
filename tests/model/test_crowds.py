import torch

from prtt.model.config import ModelConfig
from prtt.model.detections import Detections
from prtt.model.paired_detections import PairedDetections
from prtt.model.pairs import Scene


def test_a_few_busy_people_do_not_squeeze_the_rest_of_a_crowd_out():
    stage = PairedDetections(ModelConfig(objects=("person",), verbs=("hug",)))
    left = 30 * torch.arange(30.0)[:, None]
    boxes = (left * torch.tensor([1, 0, 1, 0]) + torch.tensor([0, 0, 25, 90]))[None]
    people = Detections(boxes, torch.zeros(1, 30, dtype=torch.long), torch.full((1, 30), 0.9))
    pairs, _ = stage(Scene(torch.tensor([[900.0, 100]])), people, people)
    # The first five people alone have 150 likely pairs.
    kept, _ = stage.likeliest(pairs._replace(interaction_logits=torch.where(pairs.person_index < 5, 3.0, -1.0)))
    assert kept.valid.sum() == 100
    assert set(kept.person_index[kept.valid].tolist()) == set(range(30))
