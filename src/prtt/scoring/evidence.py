"""What speaks for and against each statement, as the numbers that the calibrator weighs.

A statement is a cell: one pair and one entry of the vocabulary. No number here depends on which other entries there
are: captions and names compete with the fixed `PhraseBank` alone.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from prtt.core.classes import OBJECTS
from prtt.model.crops import Crops
from prtt.model.detections import Detections, sure
from prtt.model.pairs import Pairs
from prtt.nn.boxes import areas, shared_area
from prtt.pretrained.siglip import GRID, LOGIT_SCALE
from prtt.scoring.phrase_table import PhraseBank, PhraseTable

KINDS = ("given", "vcoco", "hico", "detected", "located", "worn", "posture", "activity", "role", "open")
"""Of statement, each with its own weights.

- With a detected object: a verb that the network learned from V-COCO's whole scenes, where the box was `given` as
  certain, or was not, in a benchmark (`vcoco`) or in an `open` vocabulary, where its name may be far off; one that it
  learned elsewhere (`hico`); one that it lacks (`detected`).
- With a `located` object, or a located one that is `worn`.
- With no object: a verb that the network has (`posture`) or lacks (`activity`), or an empty `role` of V-COCO.
"""
_USUAL_FIT = 13.0
_FLOOR = -14.0  # of a log share: lower ones are all the same "no"


class Cells(NamedTuple):
    rows: Tensor  # [N]: of the pairs
    entries: Tensor  # [N]: of the table


class Fits(NamedTuple):
    """How R regions fit the captions. Shares are of the whole bank's fit, and are given as logs."""

    texts: Tensor  # [R, N + extra texts], before any prior
    objects: Tensor  # [R, M + 2]: the share of the bank's phrases with each noun
    actions: Tensor  # [R, A + 1]: the same for each first word
    best: Tensor  # [R]
    total: Tensor  # [R]: the log of the bank's fit itself, which is low where no phrase says much
    gist: Tensor  # [R, 768]: the bank's texts, less their mean, weighted by their shares

    @classmethod
    def of(cls, embeddings: Tensor, table: PhraseTable) -> "Fits":
        bank = table.bank
        assert bank is not None
        own, extra = (LOGIT_SCALE * embeddings @ texts.T for texts in (bank.texts, table.extra_texts))
        total = (own + bank.priors).logsumexp(1, keepdim=True)
        shares = (own + bank.priors - total).exp()

        def summed(groups: Tensor, count: int) -> Tensor:
            return (shares.new_zeros(len(shares), count).scatter_add(1, groups.expand_as(shares), shares) + 1e-12).log()

        best, rows = shares.topk(16, 1)
        gist = (F.normalize(bank.texts[rows] - bank.mean, dim=-1) * best[..., None]).sum(1)
        grouped = summed(bank.objects, len(bank.nouns) + 2), summed(bank.actions, len(bank.action_rows) + 1)
        return cls(torch.cat([own, extra], 1) - total, *grouped, best[:, 0].log(), total[:, 0], gist)

    def share(self, table: PhraseTable, regions: Tensor, entries: Tensor) -> Tensor:
        return self.texts[regions, table.text_rows[entries]] + table.priors[entries]


def name_shares(embeddings: Tensor, nouns: Tensor, bank: PhraseBank) -> Tensor:
    """For `embeddings` and `nouns` [N, 768]: the log of each one's fit to its noun, over that to all the bank's."""
    return LOGIT_SCALE * (embeddings * nouns).sum(1) - (LOGIT_SCALE * embeddings @ bank.nouns.T).logsumexp(1)


class Looks(NamedTuple):
    """SigLIP's view of P people and their Q pairs."""

    people: Fits
    pairs: Fits
    names: Tensor  # [Q]: `name_shares` of each object's region
    placements: Tensor  # [Q, 2]: a located object's `name_shares` at its best patch, and the agreement on its box
    located: Tensor  # [Q]


def gather_evidence(
    table: PhraseTable, cells: Cells, scores: Tensor, pairs: Pairs, people: Detections, crops: Crops, looks: Looks
) -> tuple[Tensor, dict[str, Tensor]]:
    """Each cell's place in `KINDS`, and its evidence by name, each [N]. `scores` [Q, verbs] are the network's."""
    assert table.bank is not None
    rows, entries = cells
    person, kind = pairs.person_index[0, rows], pairs.object_classes[0, rows]
    has_object, trained = kind != table.no_object, table.shares[entries].sum(1) > 0
    located = looks.located[rows]
    windows = crops.windows_of(pairs.person_index)
    person_seen, object_seen = (shared_area(boxes, windows)[0, rows] / areas(boxes)[0, rows] for boxes in pairs[:2])
    person_size, object_size = (((GRID**2 * areas(x) / areas(windows))[0, rows] + 0.1).log() / 2 for x in pairs[:2])
    person_score = people.scores[0, person]
    object_score = (pairs.object_scores[0, rows] / person_score.clamp_min(1e-6)).clamp_max(1)
    detected, seen = has_object & ~located, has_object * object_seen

    def fitted(fits: Fits, regions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The caption's share, with that of the phrases that have its object, and of those that have its verb."""
        own = fits.share(table, regions, entries)
        groups = fits.objects[regions, table.noun_rows[kind]], fits.actions[regions, table.action_rows[entries]]
        return own, torch.maximum(groups[0], own), torch.maximum(groups[1], own)

    phrase, of_object, of_action = fitted(looks.people, person)
    in_pair, of_object_in_pair, _ = fitted(looks.pairs, rows)
    found, sizes = sure(people.scores)[0], areas(people.boxes[0])
    anyone = looks.people.texts.masked_fill(~found[:, None], -100).amax(0)
    anyone = anyone[table.text_rows[entries]] + table.priors[entries]
    anyone = torch.maximum(anyone, phrase)
    centred = torch.cat([looks.people.gist @ texts.T for texts in (table.bank.texts, table.extra_texts)], 1)
    centred = centred - (looks.people.gist @ table.bank.mean)[:, None]
    evidence = {
        "network": trained * _logit(table.network_scores(scores, rows, entries)),
        "trained": trained,
        "interaction": pairs.interaction_logits[0, rows].clamp(-8, 8),
        "person_score": _logit(person_score).clamp_max(5),
        "object_score": detected * _logit(object_score).clamp_max(5),
        "person_size": person_size,
        "person_unseen": 1 - person_seen,
        "prominence": (sizes / (sizes * found).amax(0)).log().clamp(-4, 0)[person] / 2,
        "crowd": found.float().sum(0).clamp_min(1).log().expand_as(phrase),
        "object_size": has_object * object_size,
        "object_unseen": has_object * (1 - object_seen),
        "phrase": _bounded(phrase),
        "phrase_share": phrase.clamp_max(0).exp(),
        "phrase_in_pair": _bounded(in_pair),
        "object": has_object * _bounded(of_object),
        "object_share": has_object * of_object.clamp_max(0).exp(),
        "action": _bounded(of_action),
        "action_share": of_action.clamp_max(0).exp(),
        "verb_for_object": has_object * _bounded(in_pair - of_object_in_pair),
        "agreement": 4 * centred[person, table.text_rows[entries]] / table.text_norms[entries],
        "best_phrase": looks.people.best[person],
        "bank_fit": (looks.people.total[person] - _USUAL_FIT) / 2,
        "bank_fit_in_pair": (looks.pairs.total[rows] - _USUAL_FIT) / 2,
        "neighbour": _bounded(phrase - anyone),
        "wear": table.worn[entries],
        "hold": table.action_rows[entries] == table.bank.action_rows["holding"],
        "name": seen * _bounded(looks.names[rows]),
        "name_share": seen * looks.names[rows].clamp_max(0).exp(),
        "peak": located * _bounded(looks.placements[rows, 0]),
        "box_agreement": located * 3 * looks.placements[rows, 1],
        "missed": located & (kind < len(OBJECTS)),  # the detector knows the class, and found none there
        "rarity": table.priors[entries],
        "benchmark": torch.full_like(trained, table.vocabulary.benchmark),
    }
    of_vcoco = torch.where(object_score < 1, 1 if table.vocabulary.benchmark else 9, 0)
    boxed = torch.where(table.of_vcoco[entries], of_vcoco, 3 - trained.long())
    evidence["network_on_holding"] = evidence["hold"] * evidence["network"]  # which pose can tell better than a caption
    kinds = torch.where(has_object, boxed, 8 if table.vocabulary.benchmark else 7 - trained.long())
    kinds = torch.where(located, 4 + evidence["wear"].long(), kinds)
    return kinds, {name: value.float() for name, value in evidence.items()}


def _logit(chance: Tensor) -> Tensor:
    chance = chance.clamp(1e-5, 1 - 1e-4)
    return chance.log() - (1 - chance).log()


def _bounded(log_share: Tensor) -> Tensor:
    return log_share.clamp(_FLOOR, 3.0) / 3
