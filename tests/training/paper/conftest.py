from dataclasses import replace

import pytest
import torch

from prtt.model.config import FrozenConfig
from prtt.training.paper import start
from prtt.training.paper.pose_weights import PoseWeights
from tests.training.paper.layouts import write_hico, write_vcoco


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    """The package's pose estimator, on a DETR that sees tiny photos and is not compiled."""
    folder = tmp_path_factory.mktemp("base")
    replace(PoseWeights.load(), frozen=FrozenConfig(image_side=128), ranges={}).save(folder)
    return folder


@pytest.fixture(autouse=True)
def _random_words(monkeypatch):
    """BERT would add seconds to each run. The runs in processes of their own still load it."""
    monkeypatch.setattr(start, "bert_vectors", lambda _, phrases: torch.randn(len(phrases), 768))


@pytest.fixture(scope="session")
def vcoco(tmp_path_factory):
    return write_vcoco(tmp_path_factory.mktemp("v-coco"))


@pytest.fixture(scope="session")
def hico(tmp_path_factory):
    return write_hico(tmp_path_factory.mktemp("hico_20160224_det"))
