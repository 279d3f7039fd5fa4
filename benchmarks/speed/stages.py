"""Where a photo's time goes, and how far that is from what the processor's multipliers allow."""

import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import torch
from setting import Setting
from timing import row, seconds
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from prtt import Detector
from prtt.model.detr import Detr
from prtt.model.folder import SHIPPED, Model
from prtt.pretrained.siglip import Siglip
from prtt.runtime.openvino_runtime import Compiled
from prtt.runtime.quantisation import measure_ranges, quantise


def stages(setting: Setting) -> None:
    model = Model.load(setting.model or SHIPPED)
    detector, network, photos = Detector(model, device="cpu"), model.network, setting.sample
    with FlopCounterMode(display=False) as in_torch:  # which also warms up
        for photo in photos[1:]:
            detector.predict(photo)

    times, calls = Counter[str](), Counter[tuple[str, tuple[torch.Size, ...]]]()

    def timed(name: str, work: Callable[..., Any]) -> Callable[..., Any]:
        def run(*inputs: Any) -> Any:
            start = time.perf_counter()
            outputs = work(*inputs)
            times[name] += time.perf_counter() - start
            if name in ("DETR", "SigLIP"):
                calls[name, tuple(x.shape for x in inputs)] += 1
            return outputs

        return run

    places = {
        "Read and resize": (detector.backbones, "read"),
        "DETR": (detector.backbones, "detr"),
        "Pair stage": (network.pair_stage, "forward"),
        "Pose": (network.pose, "forward"),
        "Part states and verbs": (network, "classify"),
        "Locator": (network.locator, "forward"),
    }
    with ExitStack() as stack:
        for name, (owner, method) in places.items():
            stack.enter_context(patch.object(owner, method, timed(name, getattr(owner, method))))
        tower, head = detector.backbones.load_siglip()
        both = timed("SigLIP", tower), timed("SigLIP's head", head)
        stack.enter_context(patch.object(detector.backbones, "_siglip", both))
        total = sum(seconds(detector.predict, photo) for photo in photos[1:])
    times["The rest"] = total - times.total()

    with patch.dict(os.environ, PRTT_CACHE=str(setting.scratch)):
        peaks = _peak_rate(integer=True), _peak_rate(integer=False)
    limits = Counter({"In all": in_torch.get_total_flops() / peaks[1]})
    for (name, shapes), count in calls.items():
        least = count * sum(a / b for a, b in zip(_operations(name, shapes, model), peaks, strict=True))
        limits.update({name: least, "In all": least})
    for name, spent in [*times.items(), ("In all", total)]:
        share = f"the arithmetic limit is {limits[name] / spent:.0%} of that" if name in limits else ""
        row(f"  {name}", f"{1000 * spent / setting.count:.1f} ms", share)
    row("  Peak rate of convolutions", "", f"{peaks[0] / 1e9:.0f} GOP/s in INT8, {peaks[1] / 1e9:.0f} in FP32")


def _operations(name: str, shapes: tuple[torch.Size, ...], model: Model) -> tuple[int, int]:
    """Multiplications and additions in 8 bits, and in 32."""
    with torch.device("meta"):
        network = Detr(model.network.config.frozen.backbone) if name == "DETR" else Siglip()
        inputs = [torch.zeros(shape) for shape in shapes]
    with FlopCounterMode(display=False) as counter:
        network.to("meta")(*inputs)
    counts = counter.get_flop_counts()
    integer = sum(
        sum(counts[f"{type(network).__name__}.{layer}"].values())
        for layer, module in network.named_modules()
        if isinstance(module, nn.Conv2d | nn.Linear) and f"{name.lower()}.{layer}" in model.ranges
    )
    return integer, counter.get_total_flops() - integer


class _Convolutions(nn.Module):
    """The kind of layer that OpenVINO runs best, on a map that stays in the processor's cache."""

    def __init__(self) -> None:
        super().__init__()
        self.resnet = nn.Sequential(*(x for _ in range(20) for x in (nn.Conv2d(256, 256, 3, padding=1), nn.ReLU())))

    def forward(self, x: Tensor) -> tuple[Tensor]:
        return (self.resnet(x),)


@torch.no_grad()
def _peak_rate(integer: bool) -> float:
    network, x = _Convolutions(), torch.rand(1, 256, 48, 48)
    # Less the products with padding, which the kernels skip.
    operations = 2 * 20 * 256 * 256 * (3 * 48 - 2) ** 2
    if integer:
        quantise(network, measure_ranges(network, "resnet", [(x,)]))
    compiled = Compiled("peak", lambda: network, lambda: (x,), [x.shape], bytes(integer))
    return operations / min(seconds(compiled, x) for _ in range(8))
