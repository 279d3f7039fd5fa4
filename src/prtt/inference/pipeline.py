"""Pixels in, scored pairs out: the one definition that the detector runs and `prtt export` writes."""

from typing import Protocol

import torch
from torch import Tensor, nn

from prtt.core.vocabulary import BUILT_IN
from prtt.inference.outputs import PairOutputs, gather_findings
from prtt.inference.proposals import propose
from prtt.model.network import Prtt
from prtt.model.pairs import Pairs
from prtt.pretrained.siglip import EMBEDDING
from prtt.runtime.backbones import Runner
from prtt.scoring.caption_evidence import CaptionEvidence, shifted
from prtt.scoring.pair_nms import pair_nms
from prtt.scoring.verb_table import VerbTable
from prtt.scoring.views import Views, choose_views, describe, doubts, strengths


class Frozen(Protocol):
    @property
    def detr(self) -> Runner: ...

    @property
    def siglip(self) -> Runner: ...


def probed(scores: Tensor, embeddings: Tensor, probe: nn.Linear) -> Tensor:
    """The network's scores, moved by a fine-tuned model's probe for the pairs that a view shows."""
    return shifted(scores, probe(embeddings) * (embeddings != 0).any(-1, keepdim=True))


class Pipeline(nn.Module):
    """`trim` cuts padding between stages, on a CPU. Without it no shape depends on the photo, and no value is read
    back, which an exported model and a GPU need."""

    def __init__(
        self, network: Prtt, frozen: Frozen, table: VerbTable, evidence: CaptionEvidence | None, trim: bool = True
    ) -> None:
        super().__init__()
        self.network, self.frozen, self.table, self.evidence, self.trim = network, frozen, table, evidence, trim
        self.config = network.config

    @property
    def looks(self) -> bool:
        """Whether SigLIP runs."""
        return self.config.appearance is not None and (self.evidence is not None or self.network.probe is not None)

    def forward(self, pixels: Tensor, sizes: Tensor, attention: bool = False) -> tuple[PairOutputs, Tensor | None]:
        """`pixels` [B, 3, H, W] are bytes; `sizes` [B, 2] is the width and height that boxes are given for."""
        trim = self._trims(pixels)
        scene, pairs, keypoints = propose(self.network, self.frozen.detr, pixels, sizes, trim)
        verdict = self.network.classify(scene, pairs, keypoints, attention)
        raw = self.network.log_scores(pairs, verdict.verb_logits[-1]).exp()
        scores = self.table(raw, pairs.object_classes)
        if self.looks:
            embeddings = self.look(pixels, sizes, pairs, scores)
            if self.network.probe is not None:
                scores = self.table(probed(raw, embeddings, self.network.probe), pairs.object_classes)
            if self.evidence is not None:
                self.evidence.prepare(pairs.object_classes[(embeddings != 0).any(-1)] if trim else None)
                scores = self.evidence(scores, embeddings, pairs.object_classes)
        scores, benchmark = scores * self.table.reported, self.table.vocabulary.benchmark
        scores = pair_nms(scores, pairs, len(self.config.objects), self.config.scoring, benchmark)
        return gather_findings(scores, pairs, verdict), verdict.attention

    def look(self, pixels: Tensor, sizes: Tensor, pairs: Pairs, scores: Tensor) -> Tensor:
        """SigLIP's embedding [B, Q, 768] of the likeliest pairs."""
        config = self.config.appearance
        assert config is not None
        # The network can be sure of a verb that it knows, and still know nothing of a typed or newly taught one.
        spares = self.table.vocabulary.name in BUILT_IN
        doubt = doubts(scores) if spares else torch.ones_like(pairs.object_scores)
        views = choose_views(pairs, strengths(pairs, scores, len(self.config.objects)), doubt, sizes, config)
        if self._trims(pixels):
            used = views.members.any(-1).any(0)
            if not used.any():
                return scores.new_zeros(*scores.shape[:2], EMBEDDING)
            views = Views(*(field[:, used] for field in views))
        return describe(self.frozen.siglip, pixels, sizes, pairs, views, config.side)

    def _trims(self, pixels: Tensor) -> bool:
        # An external pose model goes by way of the host anyway, and costs too much to run on padding.
        return self.trim and (pixels.is_cpu or self.config.pose_model is not None)
