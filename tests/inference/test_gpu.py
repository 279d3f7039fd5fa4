"""The GPU path. What it relies on is checked on any machine; the last tests need CUDA."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from prtt import Detector, PrttError
from prtt.model.config import FrozenConfig
from prtt.model.detr import Detr
from prtt.model.folder import SHIPPED, Model
from prtt.model.network import Prtt
from prtt.model.paper import paper_config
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
    inputs = to_pixels(portrait, (64, 64))[None].float(), torch.zeros(1, 1, 16)
    exact = Siglip.from_pretrained(NAMES.siglip)
    assert F.cosine_similarity(HalfPrecision(exact)(*inputs)[0], exact(*inputs)[0], -1) > 0.999


class HostTraffic(TorchFunctionMode):
    """Notes each call that would copy numbers from the host to the device."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        index = args[1] if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) else ()
        listed = isinstance(index, list) or (isinstance(index, tuple) and any(isinstance(x, list) for x in index))
        on_host = any(isinstance(x, torch.Tensor) and x.is_cpu and x.dim() for x in tree_leaves((args, kwargs)))
        if listed or on_host or function in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor):
            self.calls.append(function)
        return function(*args, **kwargs)


@pytest.mark.parametrize("build", [lambda: Model.load(SHIPPED), lambda: Model(Prtt(paper_config("vcoco", 50)))])
@torch.no_grad()
def test_the_pipeline_never_waits_for_the_host(build, monkeypatch):
    """A CUDA graph can record only that. Tensors on the meta device have no values, so reading one back raises."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it does not know that device
    pipeline = Detector(build(), device="cpu", int8=False)._questions.ask().pipeline
    if pipeline.evidence is not None:
        pipeline.evidence.prepare()
    with torch.device("meta"):
        networks = nn.ModuleDict({"detr": HalfPrecision(Detr()), "siglip": HalfPrecision(Siglip())})
        pixels, sizes = torch.zeros(3, 3, 96, 128, dtype=torch.uint8), torch.ones(3, 2)
    pipeline.frozen = networks
    pipeline.to("meta")
    pipeline(pixels, sizes)
    with HostTraffic() as traffic:
        findings, _ = pipeline(pixels, sizes)
    assert not traffic.calls
    assert findings.scores.shape == (3, 100, len(pipeline.table.verbs))


def test_photos_of_unlike_shapes_share_a_window(portrait, monkeypatch):
    """As on a GPU, though here each photo's rows are trimmed to another length."""
    monkeypatch.setattr("prtt.inference.detector.batch_size", lambda device: 4)
    detector = Detector.from_pretrained(device="cpu", fast=True, int8=False)
    photos = [portrait, "absent.jpg", portrait.crop((0, 0, 512, 300)), portrait.crop((0, 0, 60, 50))]
    first, error, *rest = detector.predict_many(photos, attention=True)
    assert isinstance(error, PrttError) and first.interactions
    for result, photo in zip([first, *rest], [portrait, *photos[2:]], strict=True):
        alone = detector.predict(photo, attention=True)
        assert result.interactions == alone.interactions
        assert all(
            (a.attention == b.attention).all() for a, b in zip(*(x.interactions for x in (result, alone)), strict=True)
        )


@needs_gpu
def test_a_gpu_gives_what_the_cpu_gives_alone_in_a_batch_and_from_a_graph(portrait):
    photos = [portrait, portrait.transpose(0), portrait.crop((0, 60, 512, 560))]
    cpu, gpu = Detector.from_pretrained(device="cpu", int8=False), Detector.from_pretrained(device="cuda")
    expected = [cpu.predict(photo).interactions[0] for photo in photos]
    alone, mixed = [gpu.predict(photo) for photo in photos * 3], list(gpu.predict_many(photos * 16))
    assert [*alone, *mixed] == alone[:3] * 19
    stacked = list(gpu.predict_many(photos[:2] * 24))
    for result, wanted in zip([*alone[:3], *stacked], [*expected, *expected[:2] * 24], strict=True):
        found = result.interactions[0]
        assert (found.phrase, found.score) == (wanted.phrase, pytest.approx(wanted.score, abs=0.05))
        assert found.person_box == pytest.approx(wanted.person_box, abs=5)
    assert sorted(shape[0] for _, shape in gpu._graphs.recordings) == [1, 1, 16]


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
    assert len(gpu._graphs.recordings) == 4
    assert results[0].interactions
    assert results == [gpu.predict(photo) for photo in photos] * 12
