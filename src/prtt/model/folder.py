"""The model folder: `config.json` and `model.safetensors`."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from safetensors.torch import load, save
from torch import Tensor

from prtt.core.errors import PrttError
from prtt.core.files import atomic_path
from prtt.model.config import FORMAT_VERSION, ModelConfig
from prtt.model.detr import substate
from prtt.model.network import Prtt
from prtt.model.settings import first_problem

SHIPPED = Path(__file__).parent.parent / "weights"
_CONFIG, _WEIGHTS = "config.json", "model.safetensors"
_TABLES = ("ranges", "captions", "calibrator", "phrase_probes")
_FIRST_SIGLIP = "google/siglip-base-patch16-224"


@dataclass
class Model:
    network: Prtt
    ranges: dict[str, Tensor] = field(default_factory=dict)
    """The frozen networks' INT8 ranges."""
    captions: dict[str, Tensor] = field(default_factory=dict)
    """SigLIP's embedding of each caption of the built-in vocabularies."""
    calibrator: dict[str, Tensor] = field(default_factory=dict)
    """See `Calibrator`. A model without one reports the network's own scores."""
    phrase_probes: dict[str, Tensor] = field(default_factory=dict)
    """See `PhraseProbes`."""
    digest: str = ""
    """Of the two files, for a model that was loaded."""

    def save(self, folder: Path) -> None:
        """In 16 bits. Both files are written in full before either replaces an earlier one."""
        parts = {"network": self.network.state_dict()} | {name: getattr(self, name) for name in _TABLES}
        tensors = {f"{part}.{name}": _stored(value) for part, state in parts.items() for name, value in state.items()}
        with atomic_path(folder / _CONFIG) as config, atomic_path(folder / _WEIGHTS) as weights:
            config.write_text(self.network.config.model_dump_json(indent=1) + "\n", encoding="utf-8")
            weights.write_bytes(save(tensors))

    @classmethod
    def load(cls, folder: Path) -> "Model":
        try:
            text, data = (folder / _CONFIG).read_bytes(), (folder / _WEIGHTS).read_bytes()
        except OSError as error:
            raise PrttError(
                f"{folder} is not a model folder ({Path(error.filename).name}: {error.strerror}): "
                f"give the folder that `prtt train --out` wrote, which holds {_CONFIG} and {_WEIGHTS}"
            ) from error
        config, version = _read_config(text, folder / _CONFIG)
        with torch.random.fork_rng([]):  # building layers draws numbers, which is no business of the caller's seed
            network = Prtt(config)
        try:
            tensors = load(data)
        except Exception as error:  # safetensors raises a bare Exception subclass
            raise PrttError(f"{folder / _WEIGHTS} is damaged ({error}): copy the model folder again") from error
        try:
            network.load_state_dict(substate(tensors, "network."))
        except RuntimeError as error:
            raise PrttError(f"{folder / _WEIGHTS} does not fit the {_CONFIG} beside it: copy both again") from error
        digest = hashlib.sha256(text + data).hexdigest()[:16]
        model = cls(network.eval(), digest=digest, **{name: substate(tensors, f"{name}.") for name in _TABLES})
        return _calibrated(model) if version == 1 and model.captions else model


def _calibrated(model: Model) -> Model:
    """Format 1 weighed the first SigLIP's captions by fixed gains. The shipped calibrator takes their place.

    That is fitted to the shipped SigLIP, which comes with it unless the folder names a SigLIP of its own.
    """
    shipped, config = Model.load(SHIPPED), model.network.config
    model = replace(model, captions={}, calibrator=shipped.calibrator, digest=model.digest + shipped.digest)
    if config.frozen.siglip != _FIRST_SIGLIP or model.network.probe is not None:
        return model
    frozen = config.frozen.model_copy(update={"siglip": shipped.network.config.frozen.siglip})
    model.network.config = config.model_copy(update={"frozen": frozen})
    ranges = {name: x for name, x in model.ranges.items() if not name.startswith("siglip.")}
    ranges |= {name: x for name, x in shipped.ranges.items() if name.startswith("siglip.")}
    return replace(model, ranges=ranges, captions=shipped.captions, phrase_probes=shipped.phrase_probes)


def _stored(value: Tensor) -> Tensor:
    value = value.detach().cpu().contiguous()
    # A batch norm's variance can be too small or too large for 16 bits, and vectors weigh little.
    return value.half() if value.is_floating_point() and value.dim() > 1 else value.clone()


def _from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Its network reads DETR's maps, which is the default. It ran SigLIP only for captions or a probe."""
    appearance = content.get("appearance", {})
    if isinstance(appearance, dict):
        used = appearance.get("captions") or appearance.get("probe")
        appearance = {"probe": appearance.get("probe", False)} if used else None
    return content | {"format_version": FORMAT_VERSION, "appearance": appearance}


def _read_config(text: bytes, path: Path) -> tuple[ModelConfig, int]:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise PrttError(f"{path} is not valid JSON ({error})") from error
    version = content.get("format_version") if isinstance(content, dict) else None
    if version is None:
        raise PrttError(f"{path} has no format_version: this is not a PRTT model folder")
    if isinstance(version, int | float) and version > FORMAT_VERSION:
        raise PrttError(
            f"{path} has format version {version}, and this PRTT reads up to {FORMAT_VERSION}: upgrade PRTT"
        )
    try:
        return ModelConfig.model_validate(_from_format_1(content) if version == 1 else content), version
    except ValidationError as error:
        raise PrttError(f"{path}: {first_problem(error)}") from error
