import numpy as np
import torch
from PIL import Image

from prtt.core.boxes import iou
from prtt.model.config import FrozenConfig
from prtt.model.detr import DetectionHeads, pretrained_state, substate
from prtt.runtime.backbones import Backbones
from prtt.training.paper.augmentation import Augmentation
from prtt.training.paper.frozen_maps import FrozenMaps
from tests.training.paper.examples import example


@torch.no_grad()
def test_detr_finds_the_person_in_each_view_where_the_labels_moved_to(portrait, tmp_path):
    photo = Image.new("RGB", (800, 600), "grey")
    photo.paste(portrait, (288, 0))
    photo.save(tmp_path / "a.jpg")
    labelled = example([("person", (288, 20, 800, 600))], [], size=photo.size, folder=tmp_path)
    frozen, heads = Backbones(FrozenConfig(image_side=384), {}, torch.device("cpu")), DetectionHeads(80)
    heads.load_state_dict(substate(pretrained_state(frozen.config.detr), "heads."))
    source, rng = (
        FrozenMaps(tmp_path, frozen, Augmentation(crop=1), 3),
        np.random.default_rng(0),
    )
    views = {source.draw(labelled, rng) for _ in range(30)}
    assert sorted(view.mirrored for view in views) == [False, False, True]
    for view in views:
        maps = source.inputs(labelled, view)
        assert (32 * maps.shape[2], 32 * maps.shape[1]) == view.size
        logits, boxes = heads(frozen.detr.decode(maps[None, 256:].float())[-1][0])
        found = boxes[logits.softmax(-1)[:, 0].argmax()].numpy() * np.tile(view.size, 2)
        assert iou(found, view.labels(labelled).boxes[0]) > 0.75
