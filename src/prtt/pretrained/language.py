"""Text through BERT and SigLIP. Training stores the results as tables; only typed verbs need a model later."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from sentencepiece import SentencePieceProcessor
from torch import Tensor

from prtt.pretrained.hub import fetch

TEMPLATE, _TOKENS = "a photo of {}.", 64


def _load(source: str, model_class: str) -> Any:
    import transformers

    folder = fetch(source, "config.json", "model.safetensors")
    # Half of each checkpoint is unused here, which transformers would report at length.
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return getattr(transformers, model_class).from_pretrained(folder).eval()
    finally:
        transformers.logging.set_verbosity(verbosity)


@torch.no_grad()
def bert_vectors(source: str, phrases: Sequence[str]) -> Tensor:
    """[N, 768]: the mean of BERT's last layer over each phrase's own tokens."""
    from transformers import BertTokenizer

    model = _load(source, "BertModel")
    tokenizer = BertTokenizer.from_pretrained(fetch(source, "tokenizer_config.json", "vocab.txt"))
    tokens = tokenizer(
        list(phrases), padding=True, truncation=True, return_tensors="pt", return_special_tokens_mask=True
    )
    own = (1 - tokens.pop("special_tokens_mask"))[..., None]
    return (model(**tokens).last_hidden_state * own).sum(1) / own.sum(1).clamp_min(1)


def _tokeniser(source: str) -> Callable[[list[str]], list[list[int]]]:
    """SigLIP 2's or SigLIP's. The former is read without `transformers`, which loads it more slowly."""
    settings = json.loads((fetch(source, "tokenizer_config.json") / "tokenizer_config.json").read_bytes())
    if settings.get("tokenizer_class") == "SiglipTokenizer":
        from transformers import SiglipTokenizer

        first = SiglipTokenizer.from_pretrained(fetch(source, "spiece.model"))
        return lambda texts: first(texts, padding="max_length", max_length=_TOKENS, truncation=True).input_ids
    second = SentencePieceProcessor(model_file=str(fetch(source, "tokenizer.model") / "tokenizer.model"))
    end = [second.eos_id(), *[second.pad_id()] * _TOKENS]
    return lambda texts: [(ids[: _TOKENS - 1] + end)[:_TOKENS] for ids in second.encode(texts)]


class CaptionEncoder:
    """SigLIP's text tower."""

    def __init__(self, source: str, device: torch.device, bulk: bool = False) -> None:
        """With `bulk`, it runs in 16 bits where that is faster, which moves a cosine by about 0.0001."""
        self._model, self._tokenise = _load(source, "SiglipTextModel"), _tokeniser(source)
        fast = bulk and device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
        self._model.to(device, torch.bfloat16 if fast else torch.float32)

    @torch.no_grad()
    def __call__(self, captions: Sequence[str]) -> Tensor:
        """Unit vectors [N, 768]. SigLIP reads the last of 64 tokens, so the padding is part of the input."""
        tokens = self._tokenise([TEMPLATE.format(text.lower()) for text in captions])
        batches = torch.tensor(tokens, device=self._model.device).split(16)
        return F.normalize(torch.cat([self._model(ids).pooler_output.float() for ids in batches]), dim=-1).cpu()
