"""The pose estimator that reads frozen DETR's maps: where a model with learned queries starts its own."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from prtt.core.errors import PrttError
from prtt.core.files import atomic_path
from prtt.model.config import FrozenConfig
from prtt.model.detr import substate
from prtt.model.folder import SHIPPED
from prtt.model.pose import PoseEstimator

FILE_NAME = "detr-pose.safetensors"
_ESTIMATOR, _RANGES = "network.pose.", "ranges."  # as a model folder names them
_DETR_SETTINGS = ("detr", "backbone", "image_side")


@dataclass
class PoseWeights:
    estimator: PoseEstimator
    frozen: FrozenConfig
    """Names the DETR whose maps it reads."""
    ranges: dict[str, Tensor]
    """That DETR's INT8 ranges."""
    digest: str = ""

    def ranges_for(self, frozen: FrozenConfig) -> dict[str, Tensor]:
        return self.ranges if frozen.detr == self.frozen.detr else {}

    def save(self, folder: Path) -> None:
        tensors = {_ESTIMATOR + name: value for name, value in self.estimator.state_dict().items()}
        tensors |= {_RANGES + name: value for name, value in self.ranges.items()}
        # Vectors keep 32 bits, for the sake of the batch norms' variances.
        tensors = {name: (x.half() if x.dim() > 1 else x).cpu().contiguous() for name, x in tensors.items()}
        config = json.dumps({"frozen": self.frozen.model_dump(include=set(_DETR_SETTINGS))})
        with atomic_path(folder / FILE_NAME) as temporary:
            temporary.write_bytes(save(tensors, {"config": config}))

    @classmethod
    def load(cls, folder: Path | None = None) -> Self:
        """The package's own, or those in the output of the `detr-pose` recipe, or in a model folder that has them."""
        folder = folder or SHIPPED
        path = folder / FILE_NAME
        with torch.random.fork_rng([]):
            estimator = PoseEstimator()
        try:
            if path.exists():
                with safe_open(path, "pt") as file:
                    config = json.loads(file.metadata()["config"])
            else:
                path, config = folder / "model.safetensors", json.loads((folder / "config.json").read_bytes())
                if config["pair_stage"]["kind"] == "learned_queries":  # its estimator has moved with its backbone
                    raise PrttError(f"{folder} has learned queries, so it cannot be the base: leave base out")
            frozen, tensors = FrozenConfig(**{key: config["frozen"][key] for key in _DETR_SETTINGS}), load_file(path)
            estimator.load_state_dict(substate(tensors, _ESTIMATOR))
        except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
            raise PrttError(
                f"{folder} holds no pose estimator for DETR's maps ({type(error).__name__}): "
                "leave base out, or give the folder that the detr-pose recipe wrote"
            ) from error
        ranges = {name: value for name, value in substate(tensors, _RANGES).items() if name.startswith("detr.")}
        return cls(estimator.eval(), frozen, ranges, hashlib.sha256(path.read_bytes()).hexdigest()[:16])
