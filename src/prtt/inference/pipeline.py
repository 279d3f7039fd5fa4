"""Features in, scored pairs out: the one scoring path of prediction, validation and export."""

from operator import itemgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from prtt.inference.features import Runners
from prtt.inference.outputs import PairOutputs, pair_outputs
from prtt.model.crops import Crops, in_window, on_photo, on_window
from prtt.model.detections import Detections, sure
from prtt.model.network import Features, Outputs, Pose, Prtt
from prtt.model.pairs import Pairs, Scene
from prtt.nn.boxes import areas, shared_area, take
from prtt.runtime.devices import map_tensors
from prtt.scoring.box_check import box_evidence, box_odds, is_checked
from prtt.scoring.calibrator import Calibrator
from prtt.scoring.evidence import Cells, Fits, Looks, gather_evidence, name_shares
from prtt.scoring.nms import Overlaps
from prtt.scoring.phrase_table import PhraseTable
from prtt.scoring.regions import box_weights, embed_regions, noun_cues, surroundings

_EXPORTED_LOCATED = 40
_LOCATED_SCORE = 0.6  # the detection score that the network is told for a located box
_SURE_OBJECT = 0.3
_ONE_WEARER = 0.5
_FOLLOWER = 0.55  # log odds: a second statement adds less than the first, at the same risk
_NEGLIGIBLE, _NEGLIGIBLE_IN_RANKING = 1e-3, 1e-5


class Candidates(NamedTuple):
    """Every statement that might be made of a photo, before the calibrator."""

    outputs: Outputs  # the network's, with the located pairs after the detected ones
    cells: Cells
    valid: Tensor  # [N]
    kinds: Tensor | None = None  # see `gather_evidence`
    evidence: dict[str, Tensor] | None = None
    embeddings: Tensor | None = None  # see `PhraseProbes.forward`
    boxes: dict[str, Tensor] | None = None  # see `box_evidence`


class Pipeline(nn.Module):
    """For one photo at a time. See `Prtt.forward` for `trim`. A table with a bank needs a `calibrator` to be scored."""

    def __init__(
        self,
        network: Prtt,
        runners: Runners,
        table: PhraseTable,
        calibrator: Calibrator | None = None,
        trim: bool = True,
    ) -> None:
        super().__init__()
        self.network, self.runners, self.table, self.calibrator, self.trim = network, runners, table, calibrator, trim

    def forward(
        self, features: Features, pose: Pose | None = None, given: bool = False, attention: bool = False
    ) -> tuple[PairOutputs, Tensor | None]:
        """With `given` boxes, only objects that the user typed are located. The second value is the attention."""
        candidates = self.candidates(features, pose, given, attention)
        return pair_outputs(self.scores(candidates), candidates.outputs), candidates.outputs.attention

    def with_subjects(self, features: Features) -> Features:
        """Without faint people, who are seldom real. A benchmark keeps them, to be ranked."""
        people, crops = features.people, features.scene.crops
        if people is None or crops is None or self.table.bank is None or self.table.vocabulary.benchmark:
            return features
        people = people._replace(scores=people.scores * sure(people.scores))
        people = people.trimmed() if self.trim else people
        crops = crops._replace(owners=crops.owners[:, : people.scores.shape[1]])
        return features._replace(people=people, scene=features.scene._replace(crops=crops))

    def detected(self, features: Features, pose: Pose | None = None, attention: bool = False) -> Outputs:
        """The network's view of the detected pairs."""
        scene = features.scene._replace(classes=self.table.classes)
        return self.network(features._replace(scene=scene), pose, self.trim, attention)

    def candidates(
        self, features: Features, pose: Pose | None = None, given: bool = False, attention: bool = False
    ) -> Candidates:
        features = self.with_subjects(features)
        outputs = self.detected(features, pose, attention)
        crops, people = features.scene.crops, features.people
        if crops is not None and self.network.probe is not None:
            outputs = outputs._replace(
                scores=probed(outputs.scores, self.embed_pairs(crops, outputs.pairs), self.network.probe)
            )
        if crops is None or people is None or self.table.bank is None:
            return Candidates(outputs, *self._cells(outputs.pairs))

        everyone = torch.arange(people.scores.shape[1], device=people.scores.device)
        around = surroundings(crops, people, features.scene.extent)
        of_person = embed_regions(self.runners.siglip_head, crops, everyone, around)
        fits = Fits.of(of_person, self.table)
        entries = torch.arange(len(self.table.verb_of), device=everyone.device)
        floors = self.table.locate_from
        floors = torch.where(floors.isinf(), floors, torch.inf) if given else floors
        shares = fits.share(self.table, everyone[:, None], entries)  # [P, E]
        wanted = shares >= floors
        detected = outputs.pairs.valid.shape[1]
        outputs, placements = self._with_located(features, outputs, wanted * (shares.exp() + 1e-9), around)

        pairs = outputs.pairs
        located = torch.arange(len(placements), device=placements.device) >= detected
        regions = [box_weights(crops, pairs.person_index, *boxes) for boxes in (pairs[:2], pairs[1:2])]
        of_pair, of_object = embed_regions(
            self.runners.siglip_head, crops, pairs.person_index[0].repeat(2), torch.cat(regions)
        ).chunk(2)
        names = name_shares(of_object, self.table.nouns[pairs.object_classes[0]], self.table.bank)
        looks = Looks(fits, Fits.of(of_pair, self.table), names, placements, located)
        cells, valid = self._cells(pairs)
        places = torch.where(valid, cells.rows, len(located))
        # A box that one entry asked for must not bring in another, or typed phrases would depend on each other.
        valid = valid & (~located[cells.rows] | wanted[pairs.person_index[0, cells.rows], cells.entries])
        kinds, evidence = gather_evidence(self.table, cells, outputs.scores[0], pairs, people, crops, looks)
        embeddings = torch.cat([of_person[pairs.person_index[0]], of_pair], 1)
        boxes = None
        if features.proposals is not None and features.chances is not None and self.table.vocabulary.unprompted:
            boxes = box_evidence(
                pairs, features.proposals[0], features.chances[0], features.scene.extent, places, evidence
            )
        return Candidates(outputs, cells, valid, kinds, evidence, embeddings, boxes)

    def scores(self, candidates: Candidates) -> Tensor:
        """[Q, the table's verbs], after NMS."""
        table, config = self.table, self.network.config.scoring
        (rows, entries), pairs = candidates.cells, candidates.outputs.pairs
        if candidates.evidence is None:
            columns, verbs = self._columns(entries)
            values = table.network_scores(candidates.outputs.scores[0], rows, entries) * candidates.valid
            overlaps = Overlaps.of(pairs, table.no_object, config.nms_across_classes)
            scores = overlaps.suppressed(_dense(pairs, rows, columns, verbs, values), config.nms_overlap)
            scores = overlaps.marked_down(scores, config, table.vocabulary.benchmark)
        else:
            assert self.calibrator is not None
            kept, evidence, overlaps = self.rivalry(candidates)
            logits = self.calibrator("rivals", kept.kinds, evidence)
            logits = self._unprompted(kept, logits, overlaps) if table.vocabulary.unprompted else logits
            (rows, entries), values = kept.cells, logits.sigmoid() * kept.valid
            columns, verbs = self._columns(entries)
            scores = _dense(pairs, rows, columns, verbs, values)
            scores = scores if table.vocabulary.benchmark else overlaps.without_vaguer(scores)
        return scores.new_zeros(len(scores), len(table.verbs)).index_copy(1, verbs, scores)

    def _unprompted(self, kept: Candidates, logits: Tensor, overlaps: Overlaps) -> Tensor:
        """Where nobody said what to look for, thousands of phrases can be wrong, so each must pass further checks."""
        assert self.calibrator is not None
        (rows, entries), pairs = kept.cells, kept.outputs.pairs
        logits = logits + self.table.probes(kept.embeddings, rows, entries)
        if kept.boxes is not None and "box" in self.calibrator.names:
            classes = pairs.object_classes[0]
            logits = logits + box_odds(self.calibrator("box", classes * is_checked(classes), kept.boxes), classes)[rows]
        foreground = kept.valid & (self.table.background[entries] == 0)
        follows = overlaps.follows(logits.sigmoid() * foreground, rows, pairs.object_index[0] >= 0)
        return logits - _FOLLOWER * (follows & foreground)

    def rivalry(self, candidates: Candidates) -> tuple[Candidates, dict[str, Tensor], Overlaps]:
        """The candidates that outlast the calibrator's first pass and NMS, and their evidence for its second."""
        assert self.calibrator is not None and candidates.evidence is not None
        table, config, pairs = self.table, self.network.config.scoring, candidates.outputs.pairs
        logits = self.calibrator("own", candidates.kinds, candidates.evidence)
        least = _NEGLIGIBLE_IN_RANKING if table.vocabulary.benchmark or table.vocabulary.typed else _NEGLIGIBLE
        per_cell = candidates.cells, candidates.valid & (logits.sigmoid() > least), candidates.kinds, logits
        if self.trim:
            per_cell = map_tensors(itemgetter(per_cell[1]), per_cell)
        cells, valid, kinds, logits = per_cell
        columns, verbs = self._columns(cells.entries)
        overlaps = Overlaps.of(pairs, table.no_object, config.nms_across_classes and not table.vocabulary.shown)
        scores = overlaps.suppressed(
            _dense(pairs, cells.rows, columns, verbs, logits.sigmoid() * valid), config.nms_overlap
        )
        rivals = overlaps.rivalry(scores, cells.rows, columns, table.vocabulary.typed)
        taken = table.worn[cells.entries] & (rivals["claimed"] > _ONE_WEARER)  # two may hold a thing, but one wears it
        valid = valid & (scores[cells.rows, columns] > 0) & ~taken
        kept = candidates._replace(cells=cells, valid=valid, kinds=kinds, evidence=None)
        benchmark = torch.full_like(logits, table.vocabulary.benchmark)
        rivals |= {"own": logits, "benchmark": benchmark, "benchmark_share": benchmark * rivals["share_of_verb"]}
        return kept, rivals | {"background": table.background[cells.entries]}, overlaps

    def embed_pairs(self, crops: Crops, pairs: Pairs) -> Tensor:
        """[Q, 768]: SigLIP's embedding of each pair's two boxes."""
        weights = box_weights(crops, pairs.person_index, pairs.person_boxes, pairs.object_boxes)
        return embed_regions(self.runners.siglip_head, crops, pairs.person_index[0], weights)

    def _cells(self, pairs: Pairs) -> tuple[Cells, Tensor]:
        """Each pair with each entry of its class, and which of these are no padding."""
        slots = self.table.slots[pairs.object_classes[0]]
        valid, rows = (slots >= 0) & pairs.valid[0, :, None], torch.arange(len(slots), device=slots.device)[:, None]
        fields = [x.expand_as(slots).flatten() for x in (rows, slots.clamp_min(0), valid)]
        rows, entries, valid = (x[fields[2]] for x in fields) if self.trim else fields
        return Cells(rows, entries), valid

    def _columns(self, entries: Tensor) -> tuple[Tensor, Tensor]:
        """A column for each of `entries`, and each column's verb. Few of a vocabulary's verbs occur in one photo."""
        verbs = self.table.verb_of[entries]
        if not self.trim or not len(entries):
            return verbs, torch.arange(len(self.table.verbs), device=entries.device)
        return verbs.unique(return_inverse=True)[::-1]

    def _with_located(
        self, features: Features, outputs: Outputs, wanted: Tensor, around: Tensor
    ) -> tuple[Outputs, Tensor]:
        """`outputs` with a pair for each noun that no detection has and that is `wanted` [P, E] by any amount."""
        table, pairs, crops, people = self.table, outputs.pairs, features.scene.crops, features.people
        assert crops is not None and people is not None and table.bank is not None
        shape = len(wanted), len(table.objects)
        asked = around.new_zeros(shape).scatter_add(1, table.class_of.expand_as(wanted), wanted)
        near = shared_area(pairs.object_boxes, crops.windows_of(pairs.person_index)) > 0.3 * areas(pairs.object_boxes)
        known = pairs.valid & near & (pairs.object_scores >= _SURE_OBJECT * take(people.scores, pairs.person_index))
        boxed = (
            around.new_zeros(shape)
            .flatten()
            .scatter_add(0, (pairs.person_index * shape[1] + pairs.object_classes)[0], known[0].float())
        )
        need = (asked * sure(people.scores).T).flatten() * (boxed == 0)
        chosen = need.nonzero()[:, 0] if self.trim else need.topk(_EXPORTED_LOCATED).indices
        placements = around.new_zeros(pairs.valid.shape[1], 2)
        if not len(chosen) or self.network.locator is None:
            return outputs, placements

        person, kind = chosen // shape[1], chosen % shape[1]
        maps, shares = noun_cues(
            self.runners.siglip_head, crops, people, around, person, table.nouns[kind], table.bank, self.trim
        )
        located, windows = self.network.locator(maps), crops.windows_of(person[None])[0]
        boxes, agreement = located.best(
            None if features.proposals is None else in_window(features.proposals, windows[:, None])
        )
        boxes = on_window(boxes, windows)
        placed = torch.stack([(shares + around[person].log()).amax(1), agreement], 1)
        outputs = self.with_pairs(features, outputs, person, kind, boxes, need[chosen] > 0, located.logits)
        return outputs, torch.cat([placements, placed])

    def with_pairs(
        self,
        features: Features,
        outputs: Outputs,
        person: Tensor,
        kind: Tensor,
        boxes: Tensor,
        valid: Tensor,
        logits: Tensor | None = None,
    ) -> Outputs:
        """`outputs` with N more pairs, whose objects no detector boxed. `logits` [N, 196] stand in for attention."""
        found = self._score_alone(features, outputs.keypoints, person, kind, boxes)
        found = found._replace(pairs=found.pairs._replace(valid=valid[None]), keypoints=outputs.keypoints[:, :0])
        if outputs.attention is not None and logits is not None and features.scene.crops is not None:
            windows, cells = features.scene.crops.windows_of(person[None]), outputs.attention.shape[-2:]
            found = found._replace(attention=on_photo(logits.softmax(1)[None], windows, features.scene.extent, cells))
        return _joined(outputs, found)

    def _score_alone(
        self, features: Features, keypoints: Tensor, person: Tensor, kind: Tensor, boxes: Tensor
    ) -> Outputs:
        """The network's view of N located pairs. Each is a scene of its own, so that none changes another's score."""
        assert features.people is not None
        people = features.people._replace(keypoints=keypoints, features=None, rows=None)
        subjects = map_tensors(lambda x: x[0, person, None], people)
        things = Detections(boxes[:, None], kind[:, None], torch.full_like(subjects.scores, _LOCATED_SCORE))
        scene = Scene(features.scene.extent.expand(len(person), -1), classes=self.table.classes)
        found = self.network(Features(scene, None, subjects, things), trim=False)
        row = found.pairs.object_index.argmax(1, keepdim=True)  # the other is the person's pair without an object
        pairs, scores, parts = map_tensors(
            lambda x: take(x, row).transpose(0, 1), (found.pairs, found.scores, found.parts)
        )
        return Outputs(
            pairs._replace(person_index=person[None], object_index=-torch.ones_like(person[None])),
            keypoints,
            scores,
            parts,
            None,
        )


def probed(scores: Tensor, embeddings: Tensor, probe: nn.Linear) -> Tensor:
    """The network's scores, with their odds moved by a fine-tuned model's probe. Zero stays zero."""
    odds = scores * probe(embeddings).clamp(-30, 30).exp()
    return odds / (odds + 1 - scores)


def _dense(pairs: Pairs, rows: Tensor, columns: Tensor, verbs: Tensor, values: Tensor) -> Tensor:
    size = pairs.valid.shape[1], len(verbs)
    return values.new_zeros(size[0] * size[1]).scatter_add(0, rows * size[1] + columns, values).reshape(size)


def _joined(first: Any, second: Any) -> Any:
    """Two records of rows [1, Q, ...] as one."""
    if isinstance(first, Tensor):
        return torch.cat([first, second], 1)
    return first and first._make(map(_joined, first, second))
