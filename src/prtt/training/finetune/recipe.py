"""The recipe that teaches a model a user's own verbs and objects."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt

from prtt.core.errors import PrttError
from prtt.evaluation import Evaluation, evaluate
from prtt.inference.options import vocabulary_of
from prtt.inference.pipeline import Pipeline
from prtt.model.config import ModelConfig
from prtt.model.folder import SHIPPED, Model
from prtt.model.network import Prtt
from prtt.model.settings import Settings
from prtt.runtime.backbones import Backbones
from prtt.scoring.captions import Captions
from prtt.scoring.phrase_table import PhraseTable, key_mask
from prtt.training.data.datasets import train_and_val
from prtt.training.data.examples import Example, to_examples
from prtt.training.data.feature_cache import FeatureCache
from prtt.training.data.features import FeatureStore
from prtt.training.data.mixture import Mixture, Source
from prtt.training.data.observations import Sample, observe_all, share_found
from prtt.training.engine.job import Job, with_progress
from prtt.training.engine.loop import Validation
from prtt.training.engine.schedule import Schedule
from prtt.training.engine.updates import training_device
from prtt.training.finetune.new_objects import HeadsObjective, look_alikes, match_queries, train_heads
from prtt.training.finetune.probe import fit_probe, scored_pairs
from prtt.training.finetune.transfer import config_for, transferred
from prtt.training.losses import LabelSet, PairObjective
from prtt.training.validation import choose_thresholds, predictions

log = logging.getLogger(__name__)

_MAX_HEAD_PHOTOS = 600  # their features take 6 MB each on disk until the run ends
_MIN_BATCHES = 16  # in an epoch: a small dataset is passed over several times
_MIN_FOUND = 0.05
_CLEAR_GAIN = 0.5  # of mAP, for a later probe to replace an earlier: on a few photos, less is luck


class FinetuneRecipe(Settings):
    base: Path | None = None
    """The model folder to start from; by default the shipped model."""
    val_share: float = Field(0.15, gt=0, lt=1)
    schedule: Schedule = Schedule(epochs=30, learning_rate=1e-2, batch_size=16, weight_decay=0.01)
    body_rate: float = Field(0.02, ge=0)
    """The learning rate of everything but the verb head, as a share of the head's."""
    patience: PositiveInt = 8
    """Epochs without a better validation score before training stops."""
    heads: Schedule = Schedule(epochs=15, learning_rate=1e-3, batch_size=8, weight_decay=0)
    """For DETR's heads, when the data has objects that the base lacks."""
    probe_penalties: tuple[PositiveFloat, ...] = (0.3, 0.1, 0.03, 0.01)
    """Tried in turn for the SigLIP probe, which is dropped if validation loses. Empty leaves it out."""

    def run(self, job: Job) -> Model:
        base = Model.load(self.base or SHIPPED)
        job.depends_on(base.digest)
        train, val = train_and_val(job, self.val_share, self.schedule.seed)
        config = config_for(base.network.config, train, val)
        log.info(
            "%d photos to train on, %d to validate, %d verbs", len(train.photos), len(val.photos), len(config.verbs)
        )
        examples, held_out = (to_examples(dataset, config.verbs, config.objects) for dataset in (train, val))
        frozen = Backbones(config.frozen, base.ranges, training_device())
        torch.manual_seed(self.schedule.seed)
        network = self._network(job, base.network, config, examples, frozen).to(frozen.device)

        store = FeatureStore(job.work / "features", network, frozen)
        samples = observe_all(store, examples)
        found = share_found(samples)
        log.info("The detector finds the person and the object of %.0f%% of the labelled pairs", 100 * found)
        if found < _MIN_FOUND and job.max_steps is None:
            raise PrttError(
                f"{job.data}: the detector finds only {found:.0%} of the labelled pairs, too few to learn from: "
                "look at the boxes with `prtt data stats --sheet`, or train the whole network with a paper recipe"
            )
        captions = Captions(config.frozen.siglip, base.captions, frozen.device)
        table = PhraseTable(network, vocabulary_of(config), captions=captions)
        pipeline = Pipeline(network, frozen, table).to(frozen.device)

        def score() -> Evaluation:
            photos = ((x.name, store.read(x.path)) for x in held_out if x.path)
            return evaluate(val, predictions(pipeline, photos), "generic")

        allowed = key_mask((*config.objects, None), config.verbs, table.vocabulary.entries)
        self._train(job, pipeline, samples, allowed, lambda: score().headline)
        scored = self._add_probe(pipeline, store, examples, allowed, score)

        threshold, exceptions = choose_thresholds(scored.outcomes)
        log.info("Validation mAP %.1f (protocol generic); threshold %.2f", scored.headline, threshold)
        assert config.appearance is not None
        changes = {
            "scoring": config.scoring.model_copy(update={"threshold": threshold, "verb_thresholds": exceptions}),
            "appearance": config.appearance.model_copy(update={"probe": network.probe is not None}),
            "provenance": {"recipe": "finetune", "base": base.digest, "labels": job.data.name},
        }
        network.config = config.model_copy(update=changes)
        return Model(network, base.ranges, base.captions)

    def _network(
        self, job: Job, base: Prtt, config: ModelConfig, examples: Sequence[Example], frozen: Backbones
    ) -> Prtt:
        known, count = len(base.config.objects), len(config.objects) - len(base.config.objects)
        if not count:
            return transferred(base, config, examples, [])
        log.info("New object classes: %s", ", ".join(config.objects[known:]))
        # The photos of the rarest new classes come first.
        counts = np.bincount(np.concatenate([example.classes for example in examples]), minlength=len(config.objects))
        chosen = sorted(examples, key=lambda x: counts[x.classes[x.classes >= known]].min(initial=2**31))[
            :_MAX_HEAD_PHOTOS
        ]
        cache = FeatureCache(job.work / "queries", frozen)
        queries = torch.cat([cache.read(x.path)[1] for x in with_progress(chosen, "Detecting") if x.path])
        matched = match_queries(base.detection_heads, chosen, queries)
        alike = look_alikes(base.detection_heads, matched, count)
        network = transferred(base, config, examples, alike)
        objective = HeadsObjective(network.detection_heads, base.detection_heads, alike, set(np.flatnonzero(counts)))
        train_heads(objective, matched, job.limited(self.heads), job.work / "heads")
        return network

    def _train(
        self, job: Job, pipeline: Pipeline, samples: Sequence[Sample], allowed: torch.Tensor, score: Callable[[], float]
    ) -> None:
        network = pipeline.network
        if network.part_states is not None and all(np.isnan(example.states).all() for example, _ in samples):
            network.part_states.requires_grad_(False)  # with no labels to hold them, the states would drift
        examples, observations = zip(*samples, strict=True)
        passes = max(1, _MIN_BATCHES * self.schedule.batch_size / len(samples))
        mixture = Mixture([Source(examples, observations, passes)], job.limited(self.schedule))
        mixture.fit(
            PairObjective(network, [LabelSet(allowed.float(), allowed.float())], pipeline.table.classes),
            job.work / "verbs",
            validation=Validation(score, mixture.per_epoch, self.patience),
            rate_of=lambda name: 1.0 if ".verb_" in name else self.body_rate,
        )

    def _add_probe(
        self,
        pipeline: Pipeline,
        store: FeatureStore,
        examples: Sequence[Example],
        allowed: torch.Tensor,
        score: Callable[[], Evaluation],
    ) -> Evaluation:
        """The validation score of the model as it is left."""
        network, best, kept = pipeline.network, score(), None
        if not self.probe_penalties:
            return best
        photos = [scored_pairs(pipeline, x, store.read(x.path)) for x in with_progress(examples, "Looking") if x.path]
        for penalty in self.probe_penalties:
            network.probe = fit_probe(photos, allowed, penalty)
            scored = score()
            log.info(
                "SigLIP probe, penalty %g: validation mAP %.1f against %.1f", penalty, scored.headline, best.headline
            )
            if scored.headline >= best.headline + (0 if kept is None else _CLEAR_GAIN):
                best, kept = scored, network.probe
        network.probe = kept
        return best
