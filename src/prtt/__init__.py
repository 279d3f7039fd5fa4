"""Who does what to which object, and with which body part."""

import os
from typing import TYPE_CHECKING, Any

from prtt.core.errors import PrttError

if TYPE_CHECKING:
    from prtt.core.detections import Detections
    from prtt.core.interactions import Instance, Interaction, PartState
    from prtt.inference.detector import Detector
    from prtt.result import Result

__all__ = ["Detections", "Detector", "Instance", "Interaction", "PartState", "PrttError", "Result"]

# Imported on first use, so that `prtt --help` and the evaluators start without torch.
_HOMES = {
    "Detector": "prtt.inference.detector",
    "Detections": "prtt.core.detections",
    "Instance": "prtt.core.interactions",
    "Interaction": "prtt.core.interactions",
    "PartState": "prtt.core.interactions",
    "Result": "prtt.result",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'prtt' has no attribute {name!r}")
    from importlib import import_module

    if name == "Detector":
        # PyTorch's idle threads spin for milliseconds on the cores that OpenVINO needs next. It reads this as it loads.
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    return getattr(import_module(_HOMES[name]), name)
