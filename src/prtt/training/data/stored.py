"""Tensors on disk that are computed only once."""

from collections.abc import Callable
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from prtt.core.files import atomic_path


def stored_at(path: Path, compute: Callable[[], dict[str, Tensor]], store: bool = True) -> dict[str, Tensor]:
    """The tensors at `path`. If it is missing or damaged, those of `compute`, which `store` writes there."""
    try:
        return load_file(path)
    except (FileNotFoundError, SafetensorError):
        tensors = {key: value.detach().cpu().contiguous().clone() for key, value in compute().items()}
        if store:
            with atomic_path(path) as temporary:
                temporary.write_bytes(save(tensors))
        return tensors
