"""The GPU path. What it relies on is checked on any machine; the last tests need CUDA."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F

from prtt import Detector
from prtt.model.config import FrozenConfig
from prtt.model.detr import Detr
from prtt.nn.resizing import to_pixels
from prtt.pretrained.siglip import Siglip
from prtt.runtime.half_precision import HalfPrecision

NAMES = FrozenConfig()
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@torch.no_grad()
def test_detr_finds_the_same_person_in_16_bits(portrait, heads):
    pixels = to_pixels(portrait, (96, 128))[None]
    exact = Detr.from_pretrained(NAMES.detr)
    half = HalfPrecision(exact)
    assert not any("running_var" in name for name in half.state_dict())
    (logits, boxes), (half_logits, half_boxes) = (heads(network(pixels)[-1][0]) for network in (exact, half))
    person = logits.softmax(-1)[:, 0].argmax()
    assert half_logits.softmax(-1)[person, 0] > 0.9
    torch.testing.assert_close(half_boxes[person], boxes[person], atol=0.01, rtol=0)


@torch.no_grad()
def test_siglip_gives_the_same_embedding_in_16_bits(portrait):
    pixels, exact = to_pixels(portrait, (224, 224))[None].float(), Siglip.from_pretrained(NAMES.siglip)
    del exact.layers[9:]  # 16 bits are slow on a CPU
    for ours, theirs in zip(HalfPrecision(exact)(pixels), exact(pixels), strict=True):
        assert F.cosine_similarity(ours.flatten(), theirs.flatten(), 0) > 0.999


@needs_gpu
def test_a_gpu_gives_what_the_cpu_gives_alone_and_from_a_graph(portrait):
    photos = [portrait, portrait.transpose(0), portrait.crop((0, 60, 512, 560))]
    cpu, gpu = Detector.from_pretrained(device="cpu", int8=False), Detector.from_pretrained(device="cuda")
    expected = [cpu.predict(photo).interactions[0] for photo in photos]
    alone, mixed = [gpu.predict(photo) for photo in photos * 3], list(gpu.predict_many(photos * 16))
    assert [*alone, *mixed] == alone[:3] * 19
    for result, wanted in zip(alone[:3], expected, strict=True):
        found = result.interactions[0]
        assert (found.phrase, found.score) == (wanted.phrase, pytest.approx(wanted.score, abs=0.05))
        assert found.person_box == pytest.approx(wanted.person_box, abs=5)


@needs_gpu
@pytest.mark.parametrize("size", [(96, 128), (832, 960)])
def test_a_gpu_resizes_as_pillow_does(portrait, size):
    on_gpu = to_pixels(portrait, size, torch.device("cuda")).cpu()
    gaps = (on_gpu.float() - to_pixels(portrait, size)).abs()
    assert gaps.max() <= 2 and gaps.mean() < 0.05


@needs_gpu
def test_threads_may_read_photos_while_a_graph_is_recorded(portrait):
    photos = [portrait.resize((width, 400)) for width in (250, 340, 450, 600)]
    gpu = Detector.from_pretrained(device="cuda")
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(gpu.predict, photos * 12))
    assert len(gpu.backbones.detr.recordings) == 4
    assert results[0].interactions
    assert results == [gpu.predict(photo) for photo in photos] * 12
