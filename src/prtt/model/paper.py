"""Section 4.2: the paper's sizes, and its start from DETR."""

from typing import Literal

import torch

from prtt.core.classes import HICO_VERBS, OBJECTS, VCOCO_VERBS
from prtt.core.errors import PrttError
from prtt.model.config import FrozenConfig, LearnedQueriesConfig, ModelConfig, PartsConfig
from prtt.model.detections import PERSON_CLASS
from prtt.model.detr import pretrained_state, substate
from prtt.model.encoder import HEADS, HIDDEN, LAYERS, WIDTH
from prtt.model.learned_queries import LearnedQueries
from prtt.model.network import Prtt
from prtt.model.scoring import ScoringConfig


def paper_config(benchmark: Literal["vcoco", "hico"], depth: Literal[50, 101]) -> ModelConfig:
    vcoco = benchmark == "vcoco"
    return ModelConfig(
        objects=OBJECTS,
        verbs=VCOCO_VERBS if vcoco else HICO_VERBS,
        vocabularies=(benchmark,),
        frozen=FrozenConfig(detr=f"facebook/detr-resnet-{depth}", backbone="resnet50" if depth == 50 else "resnet101"),
        pair_stage=LearnedQueriesConfig(queries=100 if vcoco else 64, no_object=vcoco),
        parts=PartsConfig(width=WIDTH),
        appearance=None,
        scoring=ScoringConfig(object_power=1, interaction_power=1, nms_across_classes=False, threshold=0.25),
        width=WIDTH,
        heads=HEADS,
        hidden=HIDDEN,
        category_layers=LAYERS,
        dropout=0.1,
    )


@torch.no_grad()
def start_from_detr(network: Prtt) -> None:
    """Both decoders take DETR's decoder, and both box heads its box head. What DETR lacks stays random."""
    config, stage = network.config, network.pair_stage
    assert network.detr is not None and isinstance(stage, LearnedQueries)
    state = pretrained_state(config.frozen.detr)
    state["decoder.queries"] = state["decoder.queries"][: stage.config.queries]
    wanted = network.detr.state_dict()
    if {n for n in state if n.startswith("encoder.")} != {n for n in wanted if n.startswith("encoder.")}:
        raise PrttError(f"{config.frozen.detr} is not a DETR model with a {config.frozen.backbone} backbone")
    network.detr.load_state_dict({name: state[name] for name in wanted})
    for head in filter(None, (stage.person_boxes, stage.object_boxes)):
        head.load_state_dict(substate(state, "heads.boxes."))
    for name, rows in stage.classes.state_dict().items():
        known = state[f"heads.classes.{name}"]
        rows[:-1] = known[PERSON_CLASS]  # "no object" starts as "person", whose queries have the one box that it needs
        for row, thing in enumerate(config.objects):
            # A class that COCO lacks starts as the average object, so that it is a little likely wherever one is.
            rows[row] = known[OBJECTS.index(thing)] if thing in OBJECTS else known[1:-1].mean(0)
        rows[-1] = known[-1]
    if stage.pointer is not None and stage.config.no_object:  # this head stays frozen, so the tie is broken here
        stage.classes.bias[PERSON_CLASS] -= 5
    if network.category_decoder is not None and (config.hidden, config.heads) == (HIDDEN, HEADS):
        network.category_decoder.load_state_dict(substate(state, "decoder."), strict=False)
