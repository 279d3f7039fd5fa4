import pytest
import torch
from torch import nn

from prtt.runtime.openvino_runtime import Compiled


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(3, 8, 3)

    def forward(self, x):
        feature_map = self.convolution(x).relu()
        return feature_map, feature_map.mean((2, 3))


@torch.no_grad()
def test_a_compiled_network_gives_what_pytorch_gives_and_is_compiled_once_for_its_identity(tmp_path, monkeypatch):
    monkeypatch.setenv("PRTT_CACHE", str(tmp_path))
    network, other = Small(), Small()

    def compiled(build, identity):
        return Compiled("small", build, (torch.zeros(1, 3, 8, 8),), [[1, 3, -1, -1]], identity)

    compiled(lambda: network, b"one")
    runners = {network: compiled(pytest.fail, b"one"), other: compiled(lambda: other, b"two")}
    for original, runner in runners.items():
        for shape in [(1, 3, 20, 12), (3, 3, 9, 17)]:
            x = torch.randn(shape)
            torch.testing.assert_close(runner(x), original(x), atol=1e-5, rtol=1e-5)
