"""The network as training finds it, and which of its layers each stage trains."""

import math
from collections.abc import Sequence

import torch
from torch import nn
from torchvision.models.resnet import Bottleneck

from prtt.model.config import ModelConfig
from prtt.model.learned_queries import LearnedQueries
from prtt.model.network import Prtt
from prtt.model.paper import start_from_detr
from prtt.model.pose import PoseEstimator
from prtt.model.semantics import table_phrases
from prtt.pretrained.language import bert_vectors
from prtt.training.data.examples import Example, start_from_priors

_RARE = 0.01  # each verb's chance at the start, as focal losses need


@torch.no_grad()
def new_network(config: ModelConfig, pose: PoseEstimator, from_detr: bool, prior_from: Sequence[Example]) -> Prtt:
    """`pose` is copied. `prior_from` may be empty."""
    network = Prtt(config)
    if from_detr:
        start_from_detr(network)
    else:
        for block in network.modules():
            if isinstance(block, Bottleneck):
                block.bn3.weight.fill_(0.2)  # frozen norms normalise nothing, and 33 blocks would overflow
    if isinstance(network.pair_stage, LearnedQueries) and network.pair_stage.pointer is not None:
        _start_as_identity(network)
    network.pose.load_state_dict(pose.state_dict())
    if network.part_states is not None and network.part_states.semantics is not None:
        network.part_states.semantics.set_words(bert_vectors(config.frozen.bert, table_phrases(config.objects)))
    network.verb_head.bias.fill_(0 if prior_from else math.log(_RARE / (1 - _RARE)))
    if prior_from:
        start_from_priors(network, prior_from)
    return network


def _start_as_identity(network: Prtt) -> None:
    """The category decoder passes Q_o through until it has something to add: a short run cannot wait for it."""
    for layer in network.category_decoder.layers if network.category_decoder else ():
        for name, module in layer.named_modules():
            if name.endswith(("out_proj", "fc2")):
                module.weight.zero_()
                module.bias.zero_()
            elif isinstance(module, nn.LayerNorm):
                module.reset_parameters()


def choose_trained(network: Prtt, backbone: bool, pose: bool) -> None:
    """As in DETR, the ResNet's stem and first stage never train. Nor does the verb prior, which the paper lacks."""
    assert network.detr is not None
    network.requires_grad_(True)
    network.detr.encoder.requires_grad_(backbone)
    network.pose.requires_grad_(pose)
    if isinstance(stage := network.pair_stage, LearnedQueries) and stage.pointer is not None:
        for part in (network.detr, stage.object_boxes, stage.classes):
            part.requires_grad_(False)
    for layer in (network.detr.encoder.resnet.conv1, network.detr.encoder.resnet.layer1, network.verb_prior):
        layer.requires_grad_(False)
