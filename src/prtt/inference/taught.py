"""The scoring path of a fine-tuned model: its own verbs and objects, beside whatever else the table has."""

import torch
import torch.nn.functional as F
from torch import Tensor

from prtt.core.phrases import noun
from prtt.core.vocabulary import ALWAYS
from prtt.inference.features import Runners
from prtt.inference.outputs import PairOutputs, pair_outputs
from prtt.inference.pipeline import Pipeline
from prtt.model.crops import in_window, on_window
from prtt.model.locator import Located
from prtt.model.network import Features, Outputs, Pose, Prtt
from prtt.model.taught import bank_fit, pair_features
from prtt.scoring.calibrator import Calibrator
from prtt.scoring.nms import Overlaps
from prtt.scoring.phrase_table import PhraseTable
from prtt.scoring.regions import box_weights, embed_regions, surroundings

_EXPORTED_LOCATED = 24
_NEGLIGIBLE = 0.005
_PROPOSAL_GAIN = 1.1  # less than for the shipped locator: this head knows how the user draws boxes
_AGREED = 0.7  # the IoU between the patches' boxes from which a box is beyond doubt


class TaughtPipeline(Pipeline):
    """No taught score depends on the table's other entries, nor the other way round."""

    slots: Tensor  # [classes]: each one's place among the taught objects, or -1
    new_classes: Tensor  # [C]: those that the object head finds
    typed: Tensor  # [C]: which of those the user typed, and so wants added to given boxes
    columns: Tensor  # [the table's verbs]: each one's taught verb
    reported: Tensor  # [classes, the table's verbs]
    spread: Tensor  # [bare + transitive, taught verbs]: a verb may be both

    def __init__(
        self,
        network: Prtt,
        runners: Runners,
        table: PhraseTable,
        calibrator: Calibrator | None = None,
        trim: bool = True,
    ) -> None:
        super().__init__(network, runners, table, calibrator, trim)
        config, entries = network.config.taught, table.vocabulary.taught
        assert config is not None
        verbs, new = config.verbs, network.config.new_objects
        slots = {table.number_of(name): slot for slot, name in enumerate(config.objects)}
        typed = {name for (_, name), entry in entries.items() if entry.locate_from == ALWAYS}
        sources = {verb: verbs.index(entry.sources[0]) for (verb, _), entry in entries.items()}
        columns = {verb: column for column, verb in enumerate(table.verbs)}
        reported = torch.zeros(len(table.objects), len(table.verbs), dtype=torch.bool)
        for verb, name in entries:
            reported[table.no_object if name is None else table.number_of(name), columns[verb]] = True
        places = torch.tensor([verbs.index(verb) for verb in (*config.bare, *config.transitive)])
        self.register_buffer("slots", torch.tensor([slots.get(number, -1) for number in range(len(table.objects))]))
        self.register_buffer("new_classes", torch.tensor([table.number_of(name) for name in new], dtype=torch.long))
        self.register_buffer("typed", torch.tensor([noun(name) in typed for name in new], dtype=torch.bool))
        self.register_buffer("columns", torch.tensor([sources.get(verb, 0) for verb in table.verbs]))
        self.register_buffer("reported", reported)
        self.register_buffer("spread", F.one_hot(places).float())

    def forward(
        self, features: Features, pose: Pose | None = None, given: bool = False, attention: bool = False
    ) -> tuple[PairOutputs, Tensor | None]:
        table, config, features = self.table, self.network.config.scoring, self.with_subjects(features)
        if table.vocabulary.entries:
            candidates = self.candidates(features, pose, given, attention)
            outputs, scores = candidates.outputs, self.scores(candidates)
        else:
            outputs = self.detected(features, pose, attention)
            scores = outputs.scores.new_zeros(outputs.scores.shape[1], len(table.verbs))
        if features.scene.crops is not None and features.people is not None:
            pairs, around = outputs.pairs, surroundings(features.scene.crops, features.people, features.scene.extent)
            # Boxes that other entries located are left to them.
            trust = (pairs.valid & ((pairs.object_index >= 0) | (pairs.object_classes == table.no_object)))[0].float()
            outputs, found = self._with_new_objects(features, outputs, around, given)
            own = self._chances(features, outputs, around) * torch.cat([trust, found])[:, None]
            overlaps = Overlaps.of(outputs.pairs, table.no_object, config.nms_across_classes)
            # Two cups are rivals for "hold", but a helmet and a vest are none for "wear".
            overlaps = overlaps._replace(same_person=overlaps.same_person & overlaps.same_class)
            own = overlaps.marked_down(overlaps.suppressed(own, config.nms_overlap), config, benchmark=False)
            own = own[:, self.columns] * self.reported[outputs.pairs.object_classes[0]]
            scores = torch.cat([scores, scores.new_zeros(found.shape[0], scores.shape[1])]) + own
        return pair_outputs(scores, outputs), outputs.attention

    def inputs(self, features: Features, outputs: Outputs, around: Tensor) -> Tensor:
        """Each pair's input to `Taught.verbs`. `Taught.actions` takes the same without the classes at its end."""
        crops, pairs, config = features.scene.crops, outputs.pairs, self.network.config.taught
        assert crops is not None and config is not None
        person, classes = pairs.person_index[0], pairs.object_classes[0]
        boxes = box_weights(crops, pairs.person_index, pairs.person_boxes, pairs.object_boxes)
        weights = torch.where((classes == self.table.no_object)[:, None], around[person], boxes)
        kinds = self.slots[classes, None] == torch.arange(len(config.objects), device=classes.device)
        embeddings = embed_regions(self.runners.siglip_head, crops, person, weights)
        return torch.cat([embeddings, pair_features(pairs, outputs.scores), kinds.float()], 1)

    def embed_objects(self, features: Features, person: Tensor, boxes: Tensor) -> Tensor:
        """[N, 768] for `boxes` [N, 4] in the crops of the people [N]."""
        crops = features.scene.crops
        assert crops is not None
        return embed_regions(self.runners.siglip_head, crops, person, box_weights(crops, person[None], boxes[None]))

    def _chances(self, features: Features, outputs: Outputs, around: Tensor) -> Tensor:
        """[Q, taught verbs]."""
        taught, bank, classes = self.network.taught, self.table.bank, outputs.pairs.object_classes[0]
        assert taught is not None and bank is not None and features.people is not None
        inputs, chances = self.inputs(features, outputs, around), []
        fit = bank_fit(inputs, bank.texts, bank.priors)
        if taught.actions is not None:
            alone = (classes == self.table.no_object) * features.people.scores[0, outputs.pairs.person_index[0]]
            chances.append(taught.actions(inputs[:, : taught.actions.weight.shape[1]], fit).sigmoid() * alone[:, None])
        if taught.verbs is not None:
            chances.append(taught.verbs(inputs, fit).sigmoid() * (self.slots[classes, None] >= 0))
        return torch.cat(chances, 1) @ self.spread

    def _with_new_objects(
        self, features: Features, outputs: Outputs, around: Tensor, given: bool
    ) -> tuple[Outputs, Tensor]:
        """`outputs` with a pair for each object that the head finds, and the chance [N] that each is there."""
        taught, bank, crops, people = self.network.taught, self.table.bank, features.scene.crops, features.people
        assert taught is not None and bank is not None and crops is not None and people is not None
        if taught.objects is None or taught.nouns is None:
            return outputs, around.new_zeros(0)
        count, windows = len(self.new_classes), crops.windows[0, crops.owners[0]]
        patches = taught.objects.reduced(crops)[crops.owners[0]]
        located = taught.objects(patches, in_window(people.boxes[0], windows), around)
        chances = located.logits.logsumexp(1).sigmoid().reshape(-1, count) * people.scores.T
        chances = (chances * self.typed if given else chances).flatten()
        if self.trim:
            rows = (chances > _NEGLIGIBLE).nonzero()[:, 0]
        else:
            rows = chances.topk(min(_EXPORTED_LOCATED, len(chances))).indices
        if not len(rows):
            return outputs, around.new_zeros(0)

        person, kind, located = rows // count, rows % count, Located(*(field[rows] for field in located))
        proposals = None if features.proposals is None else in_window(features.proposals, windows[person, None])
        boxes, agreement = located.best(proposals, _PROPOSAL_GAIN)
        boxes = on_window(boxes, windows[person])
        embeddings = self.embed_objects(features, person, boxes)
        named = taught.nouns(embeddings, bank_fit(embeddings, bank.nouns)).gather(1, kind[:, None])[:, 0].sigmoid()
        valid = chances[rows] > _NEGLIGIBLE
        outputs = self.with_pairs(features, outputs, person, self.new_classes[kind], boxes, valid, located.logits)
        return outputs, valid * chances[rows] * named * (agreement / _AGREED).clamp_max(1)
