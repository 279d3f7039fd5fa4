"""DETR's outputs for training photos, kept on disk so that no run computes them twice."""

import hashlib
from pathlib import Path

import torch
from torch import Tensor

from prtt.model.encoder import Maps
from prtt.runtime.backbones import Backbones
from prtt.training.data.stored import stored_at


class FeatureCache:
    """Keyed by the photo's bytes and the frozen networks' settings, so an edited photo is never served stale.

    An entry takes about 6 MB, most of it the two maps that the pose estimator reads.
    """

    def __init__(self, folder: Path, frozen: Backbones, store: bool = True) -> None:
        """Without `store`, entries are used if they exist, but no new one is written."""
        self.folder, self.frozen, self.store = folder, frozen, store

    def read(self, photo: Path) -> tuple[Maps, Tensor]:
        """The maps and the decoder's output, as a batch of one."""
        key = hashlib.sha256(photo.read_bytes() + self.frozen.config.model_dump_json().encode()).hexdigest()[:24]
        stored = stored_at(self.folder / f"{key}.safetensors", lambda: self._extract(photo), self.store)
        fine, middle = (stored[name] * stored[f"{name}_step"] for name in ("fine", "middle"))
        return Maps(fine, middle, stored["projected"].float(), stored["memory"].float()), stored["queries"].float()

    @torch.no_grad()
    def _extract(self, photo: Path) -> dict[str, Tensor]:
        pixels = self.frozen.read(photo)[0][None]
        fine, middle, projected, memory, queries = (x.cpu().contiguous() for x in self.frozen.detr(pixels))
        stored = {"projected": projected.half(), "memory": memory.half(), "queries": queries.half()}
        for name, values in (("fine", fine), ("middle", middle)):
            step = values.amax((2, 3), keepdim=True).clamp_min(1e-6) / 255
            stored |= {name: (values / step).round().to(torch.uint8), f"{name}_step": step}
        return stored
