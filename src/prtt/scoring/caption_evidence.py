"""What geometry cannot tell: feeding a horse from washing it. Each pair's look is compared with each verb's caption."""

import torch
from torch import Tensor, nn

from prtt.core.wording import caption
from prtt.model.scoring import CaptionGains
from prtt.pretrained.siglip import EMBEDDING
from prtt.scoring.captions import Captions
from prtt.scoring.verb_table import VerbTable

_LOGIT_SCALE = 117.3  # SigLIP's own


def shifted(scores: Tensor, log_ratio: Tensor) -> Tensor:
    """Probabilities whose odds are multiplied by exp(log_ratio). Zero stays zero."""
    odds = scores * log_ratio.clamp(-30, 30).exp()
    return odds / (odds + 1 - scores)


class CaptionEvidence(nn.Module):
    vectors: Tensor  # a row for each entry of the vocabulary, filled when its object is first seen
    rows: Tensor  # [objects + 1, verbs]

    def __init__(self, table: VerbTable, captions: Captions, gains: CaptionGains) -> None:
        super().__init__()
        self.table, self.captions, self.gains = table, captions, gains
        self.register_buffer("vectors", torch.zeros(1 + int(table.allowed.sum()), EMBEDDING))
        self.register_buffer("rows", table.allowed.flatten().cumsum(0).reshape(table.allowed.shape) * table.allowed)
        self._pending = set(range(len(table.objects)))

    def prepare(self, object_classes: Tensor | None = None) -> None:
        """Embed the captions of these classes, or of all. A typed verb's captions take 0.1 s each, once."""
        if not self._pending:
            return
        wanted = self._pending if object_classes is None else self._pending & set(object_classes.flatten().tolist())
        allowed = self.table.allowed.cpu()
        cells = [(kind, verb) for kind in sorted(wanted) for verb in allowed[kind].nonzero()[:, 0].tolist()]
        if cells:
            texts = [caption(self.table.verbs[verb], self.table.objects[kind]) for kind, verb in cells]
            self.vectors[self.rows[tuple(zip(*cells, strict=True))]] = self.captions.embed(texts).to(self.vectors)
        self._pending -= wanted

    def forward(self, scores: Tensor, embeddings: Tensor, object_classes: Tensor) -> Tensor:
        """Bayes' rule among the verbs of one object: `scores` [B, Q, verbs] are the prior, SigLIP the likelihood.

        Only differences between captions of the same object count, so it does not matter how plain the object is to
        see. A pair that no view shows has a zero embedding, and keeps its scores.
        """
        fit = self.gains.sharpness * _LOGIT_SCALE * (embeddings @ self.vectors.T).gather(-1, self.rows[object_classes])
        prior = (scores + 1e-8) * self.table.allowed[object_classes] + 1e-20
        expected = (fit + (prior / prior.sum(-1, keepdim=True)).log()).logsumexp(-1, keepdim=True)
        ratio = fit - expected
        # Verbs are not exclusive: that "rides" fits a pair best is only weak evidence against "holds".
        return shifted(scores, torch.where(ratio > 0, self.gains.favour * ratio, self.gains.against * ratio))
