"""Text through BERT and SigLIP. Training stores the results as tables; only typed verbs need a model later."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from prtt.pretrained.hub import fetch


def _load(source: str, model_class: str, tokenizer_class: str, tokenizer_file: str) -> tuple[Any, Any]:
    import transformers

    folder = fetch(source, "config.json", "tokenizer_config.json", tokenizer_file, "model.safetensors")
    # Half of each checkpoint is unused here, which transformers would report at length.
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model = getattr(transformers, model_class).from_pretrained(folder)
        return model.eval(), getattr(transformers, tokenizer_class).from_pretrained(folder)
    finally:
        transformers.logging.set_verbosity(verbosity)


@torch.no_grad()
def bert_vectors(source: str, phrases: Sequence[str]) -> Tensor:
    """[N, 768]: the mean of BERT's last layer over each phrase's own tokens."""
    model, tokenizer = _load(source, "BertModel", "BertTokenizer", "vocab.txt")
    tokens = tokenizer(
        list(phrases), padding=True, truncation=True, return_tensors="pt", return_special_tokens_mask=True
    )
    own = (1 - tokens.pop("special_tokens_mask"))[..., None]
    return (model(**tokens).last_hidden_state * own).sum(1) / own.sum(1).clamp_min(1)


class CaptionEncoder:
    """SigLIP's text tower."""

    def __init__(self, source: str, device: torch.device, bulk: bool = False) -> None:
        """With `bulk`, it runs in 16 bits where that is faster, which moves a cosine by about 0.0001."""
        self._model, self._tokenizer = _load(source, "SiglipTextModel", "SiglipTokenizer", "spiece.model")
        fast = bulk and device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
        self._model.to(device, torch.bfloat16 if fast else torch.float32)

    @torch.no_grad()
    def __call__(self, captions: Sequence[str]) -> Tensor:
        """Unit vectors [N, 768]. SigLIP reads the last of 64 tokens, so the padding is part of the input."""
        tokens = self._tokenizer(
            list(captions), padding="max_length", max_length=64, truncation=True, return_tensors="pt"
        )
        batches = tokens.input_ids.to(self._model.device).split(16)
        return F.normalize(torch.cat([self._model(ids).pooler_output.float() for ids in batches]), dim=-1).cpu()
