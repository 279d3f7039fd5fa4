"""Which device to run on, and how many photos it takes at a time."""

from collections.abc import Callable
from typing import Any

import torch

from prtt.core.errors import PrttError

_GPU_BATCH = 16


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except Exception as error:  # each backend that is absent fails in its own way
        raise PrttError(f"the device {name!r} is not available here: use auto, cpu or an installed GPU") from error
    return device


def gpu_memory(device: torch.device) -> int:
    """In bytes; 0 for anything but a CUDA GPU."""
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0


def batch_size(device: torch.device) -> int:
    """A CPU gains nothing from batches. A GPU takes two photos for each gigabyte of its memory."""
    return max(1, min(_GPU_BATCH, gpu_memory(device) >> 29))


def map_tensors(function: Callable[[torch.Tensor], torch.Tensor], value: Any) -> Any:
    """`value` with `function` applied to its tensors, however deep in tuples, lists and dictionaries they are."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if isinstance(value, dict):
        return {key: map_tensors(function, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))([map_tensors(function, item) for item in value])
    return value


def to_device(value: Any, device: torch.device) -> Any:
    return map_tensors(lambda tensor: tensor.to(device), value)
