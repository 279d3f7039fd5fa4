"""The pose estimator on DETR's maps: its weights, its recipe and its use in training."""

import json

import pytest
import torch
from safetensors.torch import save_file

from prtt import PrttError
from prtt.cli.train import train
from prtt.model.config import FrozenConfig
from prtt.runtime.backbones import Backbones
from prtt.training.paper import pose
from prtt.training.paper.keypoints import estimated_keypoints, teacher_of
from prtt.training.paper.pose_weights import PoseWeights
from prtt.training.pose_loss import in_window_shares, pck
from tests.training.portraits import FACE, write_portraits


def test_the_packages_estimator_finds_a_face(portrait, tmp_path):
    portrait.save(tmp_path / "a.png")
    detr = Backbones(FrozenConfig(image_side=320), {}, torch.device("cpu"))
    teacher = teacher_of(None, PoseWeights.load().estimator, detr)
    found = teacher(tmp_path / "a.png", torch.tensor([[[0.0, 20, 512, 600]]]), torch.tensor([[512.0, 600]]))
    assert (found[0, 0, :3, :2] - torch.tensor(FACE[:3])).norm(dim=1).max() < 50


def test_a_model_folder_of_format_1_gives_its_estimator(tmp_path):
    own = PoseWeights.load().estimator.state_dict()
    tensors = {f"network.pose.{name}": 2 * value for name, value in own.items()}
    tensors |= {"ranges.detr.a": torch.ones(3, 2), "ranges.siglip.a": torch.ones(3, 2)}
    save_file(tensors, tmp_path / "model.safetensors")
    config = {"frozen": {"detr": "mine", "backbone": "resnet50", "image_side": 640}}
    (tmp_path / "config.json").write_text(json.dumps(config | {"pair_stage": {"kind": "paired_detections"}}))
    weights = PoseWeights.load(tmp_path)
    assert torch.equal(weights.estimator.positions, 2 * own["positions"])
    assert (weights.frozen.detr, list(weights.ranges), weights.ranges_for(FrozenConfig())) == ("mine", ["detr.a"], {})
    (tmp_path / "config.json").write_text(json.dumps(config | {"pair_stage": {"kind": "learned_queries"}}))
    with pytest.raises(PrttError, match="has learned queries"):
        PoseWeights.load(tmp_path)
    with pytest.raises(PrttError, match="holds no pose estimator"):
        PoseWeights.load(tmp_path / "missing")


def test_the_recipe_writes_a_base(portrait, tmp_path, monkeypatch):
    monkeypatch.setattr(pose, "Backbones", lambda config, _, device: Backbones(config, {}, device))  # no compiling
    write_portraits(tmp_path, portrait, 2)
    overrides = ["seen_photos=labels.json", "unseen_photos=labels.json", "frozen.image_side=128"]
    train("detr-pose", tmp_path, tmp_path / "out", max_steps=1, overrides=overrides)
    weights = PoseWeights.load(tmp_path / "out")
    shortcuts = {f"detr.encoder.resnet.layer{n}.0.downsample" for n in range(1, 5)}  # the packaged ranges lack these
    assert weights.ranges.keys() == PoseWeights.load().ranges.keys() | shortcuts
    assert weights.estimator.laterals[0][1].num_batches_tracked == 1


def test_every_query_gets_its_persons_pose_which_is_estimated_once():
    boxes, asked = torch.arange(2 * 60 * 4.0).reshape(2, 60, 4), []

    def corner(chosen):
        asked.append(chosen.shape[1])
        return chosen[:, :, None, :3].expand(-1, -1, 17, -1)

    index = torch.stack([torch.arange(60).clamp_max(49), torch.tensor([7, 3] * 30)])
    found = estimated_keypoints(corner, boxes, index)
    assert torch.equal(found[:, :, 0, 0], boxes[..., 0].gather(1, index))
    assert asked == [50]


def test_pck_allows_a_tenth_of_the_root_of_the_area():
    box, labelled = torch.tensor([[10.0, 20, 60, 220]]), torch.zeros(1, 17, 3)  # the root is 100
    labelled[0, :4] = torch.tensor([30.0, 100, 1])
    estimated = labelled.clone()
    estimated[0, :5, :2] += torch.tensor([[9.0, 0], [0, 9], [0, 0], [8, 8], [50, 50]])
    assert pck(*(in_window_shares(x, box) for x in (estimated, labelled)), torch.tensor([[50.0, 200]])) == 75
