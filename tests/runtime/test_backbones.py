from unittest.mock import Mock

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from prtt import Detector
from prtt.inference.detector import faster
from prtt.model.detr import Detr
from prtt.model.folder import SHIPPED, Model
from prtt.nn.resizing import input_size, input_sizes, to_pixels
from prtt.pretrained.hub import fetch
from prtt.pretrained.siglip import pooled
from prtt.runtime.backbones import Backbones
from prtt.runtime.int8_ranges import calibrate_detr

CPU = torch.device("cpu")


def backbones(exact):
    model = Model.load(SHIPPED)
    return Backbones(model.network.config.frozen, model.ranges, CPU, exact=exact)


@pytest.fixture(scope="module")
def exact():
    return backbones(exact=True)


@pytest.fixture(scope="module")
def rounded():
    return backbones(exact=False)


def likeness(ours, theirs):
    return F.cosine_similarity(ours.flatten(), theirs.flatten(), 0)


@pytest.mark.parametrize("shape", [(640, 480), (427, 640), (500, 500), (6000, 4000), (3000, 1000), (1, 900), (900, 1)])
def test_a_photo_keeps_about_its_shape_at_about_the_same_area(shape):
    width, height = input_size(*shape, 700)
    assert width % 32 == height % 32 == 0
    assert width * height == pytest.approx(700**2, rel=0.1)
    assert width / height == pytest.approx(np.clip(shape[0] / shape[1], 1 / 5.3, 5.3), rel=0.12)
    assert (width, height) in [row[1:] for row in input_sizes(700)]


@torch.no_grad()
def test_detr_in_8_bits_stays_near_32(exact, rounded, portrait):
    pixels = to_pixels(portrait, (384, 448))[None]
    for ours, theirs in zip(rounded.detr(pixels)[:4], exact.detr(pixels), strict=False):
        assert ours.shape == theirs.shape
        assert likeness(ours, theirs) > 0.97


@torch.no_grad()
def test_siglip_in_8_bits_stays_near_32(exact, rounded, portrait):
    crops = torch.stack([to_pixels(x, (224, 224)) for x in (portrait, portrait.crop((100, 300, 400, 600)))]).float()
    whole = torch.eye(2).repeat_interleave(196, 1)
    ours, theirs = (x.siglip_head(pooled(*x.siglip(crops)[:2], whole)[None])[0] for x in (rounded, exact))
    assert F.cosine_similarity(ours, theirs, -1).min() > 0.97


@torch.no_grad()
def test_a_trained_detr_is_compiled_with_its_own_weights_and_ranges(exact, portrait, tmp_path, monkeypatch):
    monkeypatch.setenv("PRTT_CACHE", str(tmp_path))
    trained, pixels = Detr.from_pretrained(exact.config.detr), to_pixels(portrait, (250, 301))[None]
    trained.encoder.input_projection.weight.neg_()
    del trained.encoder.layers[1:], trained.decoder.layers[1:]
    frozen = Backbones(exact.config, calibrate_detr(trained, [portrait]), CPU, trained, digest="trained")
    trained.requires_grad_()
    with torch.inference_mode():  # as in a prediction
        projected = frozen.detr(pixels)[2]
    assert 0.97 < likeness(projected, trained(pixels)[2]) < 0.99999
    assert likeness(projected, exact.detr(pixels)[2]) < 0


def test_the_fast_settings_leave_the_model_as_it_was():
    model = Model.load(SHIPPED)
    side = model.network.config.frozen.image_side
    assert faster(model).network.config.frozen.image_side < side == model.network.config.frozen.image_side


def test_a_first_run_fetches_siglip_even_if_its_photo_needs_none(tmp_path, monkeypatch):
    monkeypatch.setenv("PRTT_CACHE", str(tmp_path))
    monkeypatch.setattr("prtt.runtime.runners.Compiled", lambda *_: lambda pixels: Detr().eval()(pixels[..., :64, :64]))
    monkeypatch.setattr("prtt.runtime.runners.fetch", asked := Mock(wraps=fetch))
    detector = Detector.from_pretrained(device="cpu")
    detector.predict(np.zeros((48, 64, 3), np.uint8))
    asked.assert_any_call(detector.config.frozen.siglip, "model.safetensors")
