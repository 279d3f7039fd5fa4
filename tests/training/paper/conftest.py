import pytest
import torch

from prtt.core.classes import OBJECTS, VCOCO_VERBS
from prtt.model.config import FrozenConfig, ModelConfig
from prtt.model.detr import pretrained_state, substate
from prtt.model.folder import Model
from prtt.model.network import Prtt
from tests.training.paper.layouts import write_hico, write_vcoco


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    """Stands in for the shipped model as the source of the pose estimator. Its DETR sees tiny photos."""
    torch.manual_seed(0)
    network = Prtt(ModelConfig(objects=OBJECTS, verbs=VCOCO_VERBS, frozen=FrozenConfig(image_side=128)))
    network.detection_heads.load_state_dict(substate(pretrained_state(network.config.frozen.detr), "heads."))
    network.part_states.semantics.words.normal_()
    network.pose.refined_head[1].weight.data.mul_(100)  # sharp peaks, and so confident keypoints
    network.pose.visible_head.bias.data.fill_(5)
    folder = tmp_path_factory.mktemp("base")
    Model(network).save(folder)
    return folder


@pytest.fixture(scope="session")
def vcoco(tmp_path_factory):
    return write_vcoco(tmp_path_factory.mktemp("v-coco"))


@pytest.fixture(scope="session")
def hico(tmp_path_factory):
    return write_hico(tmp_path_factory.mktemp("hico_20160224_det"))
