"""A `transformers` pose model by name. This one is a tiny ViTPose with random weights."""

import pytest
import torch
import transformers

from prtt import Detector, PrttError
from prtt.pretrained.pose import ExternalPose
from tests.training.paper.test_recipes import records, run


@pytest.fixture(scope="module")
def vitpose(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vitpose")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    backbone = transformers.VitPoseBackboneConfig(**sizes, out_indices=[1])
    torch.manual_seed(0)
    model = transformers.VitPoseForPoseEstimation(transformers.VitPoseConfig(backbone_config=backbone, num_labels=17))
    model.save_pretrained(folder)
    transformers.VitPoseImageProcessor().save_pretrained(folder)
    return folder


def test_keypoints_are_in_the_frame_of_the_boxes(vitpose):
    pose = ExternalPose(str(vitpose), torch.device("cpu"))
    pixels, box = torch.randint(256, (1, 3, 96, 128), dtype=torch.uint8), torch.tensor([[[64.0, 16, 112, 80]]])
    small, large = (pose(pixels, scale * box, scale * torch.tensor([[128.0, 96]])) for scale in (1, 4))
    torch.testing.assert_close(large[..., :2], 4 * small[..., :2])
    assert (small[..., :2].flatten(0, 2).median(0).values - torch.tensor([88, 48])).abs().max() < 32


def test_a_model_trains_and_predicts_with_it(vitpose, base, vcoco, portrait, tmp_path, monkeypatch):
    calls, usual = [], ExternalPose.__call__
    monkeypatch.setattr(ExternalPose, "__call__", lambda *given, **named: calls.append(given) or usual(*given, **named))
    overrides = f"model.pose_model={vitpose}", "val_share=0", "schedule.precision=bf16"
    model = run("paper-vcoco-r50", vcoco, tmp_path, base, *overrides)
    assert len(calls) == 4  # two steps of two micro-batches
    assert "pose" not in records(tmp_path, "train")[-1]
    assert Detector(model).predict(portrait, threshold=0).interactions
    assert len(calls) == 5


def test_another_kind_of_model_is_refused(tmp_path):
    transformers.BertConfig().save_pretrained(tmp_path)
    for name in ("preprocessor_config.json", "model.safetensors"):
        (tmp_path / name).touch()
    with pytest.raises(PrttError, match="is a bert model, not a pose model"):
        ExternalPose(str(tmp_path), torch.device("cpu"))
