"""SigLIP's embeddings of captions: from the model folder if it has them, else computed once and kept on disk."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from prtt.core.errors import PrttError
from prtt.core.files import atomic_path, cache_dir
from prtt.pretrained.language import TEMPLATE, CaptionEncoder
from prtt.pretrained.siglip import EMBEDDING

log = logging.getLogger(__name__)


class Captions:
    def __init__(self, source: str, stored: Mapping[str, Tensor], device: torch.device) -> None:
        self._source, self._stored, self._device = source, stored, device

    def embed(self, captions: Sequence[str]) -> Tensor:
        """[N, 768], rounded to 16 bits wherever they come from, so that a first run and a second agree."""
        if not captions:
            return torch.zeros(0, EMBEDDING)
        found = {text: self._stored[text] if text in self._stored else self._read(text) for text in captions}
        if missing := [text for text, vector in found.items() if vector is None]:
            log.info("Loading SigLIP's text model for new words")
            vectors = CaptionEncoder(self._source, self._device)(missing)  # not kept: it is large, and loads quickly
            for text, vector in zip(missing, vectors.half(), strict=True):
                found[text] = vector
                with suppress(PrttError), atomic_path(self._path(text)) as temporary:  # it only saves time
                    temporary.write_bytes(vector.numpy().tobytes())
        return torch.stack([vector for text in captions if (vector := found[text]) is not None]).float()

    def _path(self, text: str) -> Path:
        digest = hashlib.sha256(f"{self._source}\n{TEMPLATE}\n{text}".encode(errors="replace")).hexdigest()[:24]
        return cache_dir() / "captions" / f"{digest}.f16"

    def _read(self, text: str) -> Tensor | None:
        try:
            vector = np.fromfile(self._path(text), np.float16)
        except OSError:
            return None
        return torch.from_numpy(vector) if len(vector) == EMBEDDING else None
