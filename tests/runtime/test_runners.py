import sys
from collections import Counter
from unittest.mock import Mock

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from prtt import PrttError
from prtt.nn.layers import Attention
from prtt.runtime import openvino_runtime
from prtt.runtime.cuda_graphs import CudaGraphs
from prtt.runtime.devices import to_device
from prtt.runtime.half_precision import HalfPrecision
from prtt.runtime.openvino_runtime import Compiled
from prtt.runtime.quantisation import measure_ranges
from prtt.runtime.runners import Runtime, sample_pixels

CPU = torch.device("cpu")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 16, 3), nn.Conv2d(16, 16, 3)

    def forward(self, pixels):
        feature_map = self.second(self.first(pixels.to(self.first.weight.dtype) / 127.5 - 1).relu())
        return feature_map, feature_map.mean((2, 3))


class Pooling(nn.Module):
    def __init__(self):
        super().__init__()
        self.probe, self.attention = nn.Parameter(torch.randn(1, 1, 16)), Attention(16, 2)

    def forward(self, tokens, bias):
        return (self.attention(self.probe.expand(*bias.shape[:2], -1), tokens, tokens, bias[:, None]),)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("PRTT_CACHE", str(tmp_path))
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def examples():
    return (sample_pixels(32, 40),)


def runner(load, ranges=None, origin="one", device=CPU):
    return Runtime(device).runner("small", load, ranges or {}, examples, [[1, 3, -1, -1]], origin=origin)


def test_a_compiled_network_gives_what_pytorch_gives_and_is_compiled_once_for_its_origin():
    network, other = Small(), Small()
    runner(lambda: network)
    for original, compiled in {network: runner(pytest.fail), other: runner(lambda: other, origin="two")}.items():
        assert isinstance(compiled, Compiled)
        for shape in [(1, 3, 20, 12), (3, 3, 9, 17)]:
            x = torch.randint(256, shape, dtype=torch.uint8)
            torch.testing.assert_close(compiled(x), original(x), atol=1e-5, rtol=1e-5)


def test_layers_with_ranges_run_in_8_bit_kernels_and_the_callers_network_is_unchanged():
    network, pixels = Small(), sample_pixels(50, 30)
    expected = network(pixels)
    compiled = runner(lambda: network, measure_ranges(network, "second", [examples()]))
    layers = [op.rt_info for op in compiled.request.get_compiled_model().get_runtime_model().get_ops()]
    kinds = Counter(x["runtimePrecision"].astype(str) for x in layers if x["layerType"].astype(str) == "Convolution")
    assert kinds["f32"] == kinds["u8"] + kinds["i8"] == 1
    assert F.cosine_similarity(compiled(pixels)[0].flatten(), expected[0].flatten(), 0) > 0.999
    torch.testing.assert_close(network(pixels), expected, atol=0, rtol=0)


def test_a_size_may_vary_though_it_is_1_in_the_example():
    network, tokens = Pooling(), torch.randn(1, 9, 16)
    shapes = [[1, 9, 16], [1, -1, 9]]
    compiled = Runtime(CPU).runner(
        "pool", lambda: network, {}, lambda: (tokens, torch.zeros(1, 1, 9)), shapes, origin=""
    )
    assert isinstance(compiled, Compiled)
    for regions in (1, 2, 9):
        bias = torch.randn(1, regions, 9)
        torch.testing.assert_close(compiled(tokens, bias), network(tokens, bias), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("fault", [lambda x: x.flip(1), lambda x: x * torch.nan], ids=["shuffled", "not a number"])
def test_a_runtime_that_disagrees_with_32_bits_is_not_used_and_not_tried_again(monkeypatch, caplog, fault):
    network, infer = Small(), openvino_runtime._infer
    monkeypatch.setattr(openvino_runtime, "_infer", lambda *given: (infer(*given)[0], fault(infer(*given)[1])))
    assert runner(lambda: network) is network
    monkeypatch.setattr(openvino_runtime, "_convert", pytest.fail)
    assert runner(lambda: network) is network
    assert caplog.text.count("gives wrong results") == 2


def test_a_failure_to_compile_falls_back_and_is_tried_again(monkeypatch, caplog):
    network = Small()
    with monkeypatch.context() as patch:
        patch.setattr(torch.export, "export", Mock(side_effect=AttributeError("gone")))
        assert runner(lambda: network) is network
    assert "cannot compile it (AttributeError: gone)" in caplog.text
    assert isinstance(runner(lambda: network), Compiled)


def test_weights_that_do_not_load_are_an_error_not_a_fallback(caplog):
    with pytest.raises(PrttError, match="damaged"):
        runner(Mock(side_effect=PrttError("damaged")))
    assert "warning" not in caplog.text


def test_without_openvino_pytorch_runs_the_network(monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    network = Small()
    assert runner(lambda: network) is network


def test_16_bits_take_inputs_that_are_not_pictures():
    network, inputs = Pooling(), (torch.randn(2, 9, 16), torch.randn(2, 3, 9))
    torch.testing.assert_close(HalfPrecision(network)(*inputs), network(*inputs), atol=0.01, rtol=0)


def test_tensors_move_to_a_device_inside_any_nesting():
    moved = to_device({"a": [torch.ones(2).sort(), None], "b": 3}, torch.device("meta"))
    assert moved["a"][0].indices.is_meta and moved["a"][1] is None and moved["b"] == 3


@needs_gpu
def test_a_gpu_replays_each_shape_from_its_own_graph():
    network = Small()
    graphs = runner(lambda: network, device=torch.device("cuda"))
    batches = [torch.randint(256, shape, dtype=torch.uint8) for shape in [(1, 3, 20, 12), (3, 3, 9, 17)] * 3]
    found = [graphs(x.cuda()) for x in batches]  # all are kept, so a later replay must not overwrite an earlier one
    assert len(graphs.recordings) == 2
    torch.testing.assert_close(found, [network(x) for x in batches], atol=0.02, rtol=0, check_device=False)


@needs_gpu
def test_a_network_that_cannot_be_recorded_still_runs(caplog):
    graphs = CudaGraphs(lambda x: (x * x.sum().item(),), torch.device("cuda"))
    assert [graphs(torch.full((2,), n, device="cuda"))[0].tolist() for n in (1, 2, 3)] == [[2, 2], [8, 8], [18, 18]]
    assert "without CUDA graphs" in caplog.text
