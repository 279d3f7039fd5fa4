"""The paper's model: its sizes, its start from DETR, and a folder of it that predicts."""

import pytest
import torch

from prtt import Detector, PrttError
from prtt.core.classes import VCOCO_VERBS
from prtt.model.detr import DetectionHeads, Detr, corners, pretrained_state, substate
from prtt.model.folder import Model
from prtt.model.network import Prtt
from prtt.model.paper import paper_config, start_from_detr
from prtt.nn.resizing import to_pixels


@pytest.fixture(scope="module")
def network():
    config = paper_config("vcoco", 50)
    stage = config.pair_stage.model_copy(update={"test_size": (192, 320)})
    network = Prtt(config.model_copy(update={"pair_stage": stage})).eval()
    start_from_detr(network)
    return network


@pytest.mark.parametrize(
    ("benchmark", "depth", "queries", "classes", "verbs", "blocks"),
    [("vcoco", 50, 100, 82, 29, 6), ("hico", 101, 64, 81, 117, 23)],
)
def test_the_sizes_are_those_of_section_4_2(benchmark, depth, queries, classes, verbs, blocks):
    with torch.device("meta"):
        network = Prtt(paper_config(benchmark, depth))
    detr = network.detr
    assert [len(stack.layers) for stack in (detr.encoder, detr.decoder, network.category_decoder)] == [6, 6, 6]
    assert detr.decoder.queries.shape == (queries, 256)
    assert (network.pair_stage.classes.out_features, network.verb_head.out_features) == (classes, verbs)
    assert len(detr.encoder.resnet.layer3) == blocks


@torch.no_grad()
def test_before_training_both_boxes_and_the_classes_are_detrs(network, portrait):
    pixels, source = to_pixels(portrait, (160, 192))[None], network.config.frozen.detr
    heads = DetectionHeads(80)
    heads.load_state_dict(substate(pretrained_state(source), "heads."))
    logits, boxes = heads(Detr.from_pretrained(source)(pixels)[-1])
    found = network.pair_stage.instances(network.detr(pixels)[-1])
    torch.testing.assert_close((corners(found.person_boxes), corners(found.object_boxes)), (boxes, boxes))
    torch.testing.assert_close(found.class_logits[..., [*range(80), 81]], logits)
    assert torch.equal(network.category_decoder.layers[5].fc1.weight, network.detr.decoder.layers[5].fc1.weight)


def test_a_checkpoint_of_the_other_resnet_is_refused(network):
    config = paper_config("hico", 101)
    frozen = config.frozen.model_copy(update={"detr": network.config.frozen.detr})
    with torch.device("meta"), pytest.raises(PrttError, match="not a DETR model with a resnet101"):
        start_from_detr(Prtt(config.model_copy(update={"frozen": frozen})))


def test_a_saved_folder_predicts_what_the_network_did(network, portrait, tmp_path):
    Model(network).save(tmp_path)
    before, after = (
        detector.predict(portrait, threshold=0, top_k=5).interactions
        for detector in (Detector(Model(network)), Detector.from_pretrained(tmp_path))
    )
    assert len(after) == 5
    assert {each.verb for each in after} <= set(VCOCO_VERBS)
    assert [each.score for each in after] == pytest.approx([each.score for each in before], rel=0.05)
    assert after[0].person_box == pytest.approx(before[0].person_box, abs=3)
