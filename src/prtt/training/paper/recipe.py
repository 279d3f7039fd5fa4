"""Section 4.2: the paper's recipe."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from prtt.core.annotations import Dataset
from prtt.core.classes import HICO_VERBS
from prtt.core.errors import PrttError
from prtt.evaluation import evaluate
from prtt.evaluation.scores import scorable_protocol
from prtt.inference.detector import Detector
from prtt.inference.shared_predictions import shared_predictions
from prtt.model.config import LearnedQueriesConfig, ModelConfig
from prtt.model.encoder import LAYERS, QUERIES
from prtt.model.folder import Model
from prtt.model.network import Prtt
from prtt.model.settings import Settings
from prtt.runtime.backbones import Backbones
from prtt.runtime.int8_ranges import calibrate_detr, calibration_photos
from prtt.runtime.processes import ProcessGroup
from prtt.training.data.datasets import read_labels, read_other_photos, train_and_val, training_photos
from prtt.training.data.examples import Example, to_examples
from prtt.training.engine.job import Job
from prtt.training.engine.loop import Validation, fit
from prtt.training.engine.schedule import Schedule
from prtt.training.engine.updates import training_device
from prtt.training.paper.augmentation import Augmentation
from prtt.training.paper.classes import check_classes, with_own_classes
from prtt.training.paper.frozen_maps import FrozenMaps
from prtt.training.paper.hake import (
    HakeConfig,
    PartObjective,
    has_states,
    join_states,
    pretraining_examples,
    state_layers,
)
from prtt.training.paper.keypoints import complete_keypoints, teacher_of
from prtt.training.paper.matcher import Weights
from prtt.training.paper.micro_batches import InputSource, Loader, photos_that_fit
from prtt.training.paper.objective import Keypoints, SetObjective
from prtt.training.paper.pose_weights import PoseWeights
from prtt.training.paper.start import choose_trained, new_network

log = logging.getLogger(__name__)

_SCHEDULE = Schedule(
    epochs=100,
    learning_rate=1e-4,
    batch_size=16,
    weight_decay=1e-4,
    warmup=0,
    drop=0.6,
    beta2=0.999,
    clip=0.1,
    precision="auto",
    workers=4,
    checkpoint_seconds=600,
)


class PaperRecipe(Settings):
    model: ModelConfig
    own_classes: bool = False
    """Take the verbs and objects from the labels, in place of the benchmark's."""
    schedule: Schedule = _SCHEDULE
    backbone_rate: PositiveFloat = 0.1
    """The ResNet's learning rate, as a share of the rest's."""
    head_rate: PositiveFloat = 1
    """The same for the heads of both decoders."""
    photos_at_once: PositiveInt | None = Field(None, repr=False)
    """On one device; by default, as many as its memory suits. The rest of a batch is accumulated."""
    augmentation: Augmentation = Augmentation()
    losses: Weights = Weights()
    matching: Weights = Weights()
    hake: HakeConfig = HakeConfig(pretraining=_SCHEDULE.model_copy(update={"epochs": 5.0}))
    keypoints: Keypoints = "estimated"
    """In training: from the pose estimator, as at test time, or from the labelled person that a box overlaps."""
    base: Path | None = None
    """A folder with the pose estimator to start from, as the `detr-pose` recipe writes; by default the package's."""
    from_detr: bool = True
    frozen_backbone: bool = False
    """Keep DETR's ResNet and encoder. Their outputs are then computed once, and keypoints are labelled."""
    frozen_views: PositiveInt = 1
    """Of each photo: itself, then augmented ones."""
    features: Path | None = Field(None, repr=False)
    """A folder in which those outputs outlast the run."""
    verb_prior: bool = False
    """Add to each verb's logit how usual it is for the object. Not in the paper; for training on few photos."""
    val_share: float = Field(0.04, ge=0, lt=1)
    """Held out when there is no `--val`. With 0, all photos train and the last weights are kept."""
    validate_every: PositiveFloat = 1
    """In epochs."""
    protocol: str | None = None
    """Of validation; by default the labels' official one."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        stage = self.model.pair_stage
        if not isinstance(stage, LearnedQueriesConfig):
            raise ValueError("this recipe trains learned queries: leave model.pair_stage.kind as it is")
        if self.frozen_backbone and not self.from_detr:
            raise ValueError("a frozen backbone must come from DETR: leave from_detr on")
        if stage.person_pointer and not (self.frozen_backbone and (stage.queries, stage.layers) == (QUERIES, LAYERS)):
            raise ValueError(
                f"the person pointer keeps all of DETR: set frozen_backbone, {QUERIES} queries and {LAYERS} layers"
            )
        return self

    def run(self, job: Job) -> Model:
        base = PoseWeights.load(self.base)
        job.depends_on(base.digest)
        train, val = self._datasets(job)
        if self.own_classes:
            return self.model_copy(update={"model": with_own_classes(self.model, train)})._train(job, base, train, val)
        for dataset in filter(None, (train, val)):
            check_classes(self.model, dataset)
        return self._train(job, base, train, val)

    def _train(self, job: Job, base: PoseWeights, train: Dataset, val: Dataset | None) -> Model:
        examples = to_examples(train, self.model.verbs, self.model.objects)
        pretraining = self._part_labels(job, train, val, examples)
        joint = any(map(has_states, examples))
        job.agree()

        torch.manual_seed(self.schedule.seed)
        config = self._config(job, named=joint or bool(pretraining))
        network = new_network(config, base.estimator, self.from_detr, examples if self.verb_prior else ())
        source: InputSource = self.augmentation
        if self.frozen_backbone:
            source = self._frozen_maps(job, base)
            source.prepare([*examples, *pretraining])
        teacher = teacher_of(config.pose_model, base.estimator, Backbones(base.frozen, base.ranges, training_device()))
        if pretraining:
            complete_keypoints(pretraining, teacher, job, "hake_keypoints")
            self._pretrain(job, network, pretraining, source)

        keypoints = "labelled" if self.frozen_backbone else self.keypoints
        # The built-in estimator reads the backbone, so it must learn along unless that stays what it was trained on.
        trains_pose = config.parts is not None and config.pose_model is None and not self.frozen_backbone
        if trains_pose or (config.parts is not None and keypoints == "labelled"):
            complete_keypoints(examples, teacher, job, "keypoints")
        choose_trained(network, backbone=not self.frozen_backbone, pose=trains_pose)
        for parameter in state_layers(network) if pretraining and not joint else ():
            parameter.requires_grad_(False)  # with no labels to hold them, the states would drift
        loader = self._loader(examples, job.limited(self.schedule), source)
        fit(
            SetObjective(network, self.losses, self.matching, keypoints),
            loader,
            loader.schedule.steps(loader.per_epoch),
            loader.schedule,
            job.work / "train",
            None if val is None else self._validation(network, val, loader.per_epoch),
            self._rate_of,
        )
        assert network.detr is not None
        if self.frozen_backbone and (ranges := base.ranges_for(config.frozen)):
            return Model(network, ranges)  # those that the features were computed with
        if not ProcessGroup.launched().leads:
            return Model(network)
        sample = calibration_photos([x.path for x in examples if x.path], job.max_steps)  # a trial run stays quick
        return Model(network, calibrate_detr(network.detr, sample))

    def _rate_of(self, name: str) -> float:
        if ".resnet." in name:
            return self.backbone_rate
        return self.head_rate if ".pair_stage." in name or ".verb_head." in name else 1.0

    def _datasets(self, job: Job) -> tuple[Dataset, Dataset | None]:
        if job.val is None and not self.val_share:
            train, val = training_photos(job), None
        else:
            train, val = train_and_val(job, self.val_share, self.schedule.seed)
            scorable_protocol(self.protocol, val)
        log.info("%d photos to train on, %d to validate", len(train.photos), len(val.photos) if val else 0)
        return train, val

    def _part_labels(self, job: Job, train: Dataset, val: Dataset | None, examples: list[Example]) -> list[Example]:
        """Settle the part states of `examples`, and give the examples to pretrain on."""
        hake, pretraining = self.hake, []
        if self.model.parts is not None and hake.labels is not None:
            if hake.pretraining is None:
                labelled = read_labels(job, hake.labels)
            else:
                labelled = read_other_photos(job, hake.labels, hake.images, train.image_dir)
            donors = to_examples(labelled, labelled.verbs, self.model.objects)
            if not any(map(has_states, donors)):
                raise PrttError(f"{hake.labels}: has no part states: give HAKE's instance-level file as hake.labels")
            if self.model.verbs == labelled.verbs == HICO_VERBS:
                join_states(examples, donors)
            if hake.pretraining is not None:
                pretraining = pretraining_examples(donors, [photo.file_name for photo in val.photos] if val else ())
                if not pretraining:
                    raise PrttError(f"{hake.labels}: all its photos are test or validation photos, which never train")
        for example in examples if self.model.parts is None or not hake.joint else ():
            example.states[:] = np.nan
        if self.model.parts is not None and not pretraining and not any(map(has_states, examples)):
            log.warning("warning: no part-state labels, so Eq. 11 is left out; the paper uses --set hake.labels=FILE")
        return pretraining

    def _config(self, job: Job, named: bool) -> ModelConfig:
        model = self.model
        provenance = {"recipe": "paper", "start": model.frozen.detr if self.from_detr else "random"}
        provenance |= {"labels": job.data.name} | ({"hake": self.hake.labels.name} if self.hake.labels else {})
        parts = model.parts and model.parts.model_copy(update={"named": named})
        changes: dict[str, object] = {"provenance": provenance, "parts": parts}
        if self.frozen_backbone:  # predict at the size that the features were computed at
            changes["pair_stage"] = model.pair_stage.model_copy(update={"test_size": None})
        return model.model_copy(update=changes)

    def _frozen_maps(self, job: Job, base: PoseWeights) -> FrozenMaps:
        frozen = self.model.frozen
        if frozen.detr != base.frozen.detr and self.model.parts is not None and self.model.pose_model is None:
            raise PrttError(f"the pose estimator cannot read a frozen {frozen.detr}: give --set model.pose_model=NAME")
        detr = Backbones(frozen, base.ranges_for(frozen), training_device())
        return FrozenMaps(self.features or job.work / "features", detr, self.augmentation, self.frozen_views)

    def _loader(self, examples: Sequence[Example], schedule: Schedule, source: InputSource) -> Loader:
        stage = self.model.pair_stage
        assert isinstance(stage, LearnedQueriesConfig)
        limit = min(stage.queries, stage.max_pairs or stage.queries)
        group = ProcessGroup.launched()
        at_once = self.photos_at_once or min(group.gather(photos_that_fit(training_device())))
        return Loader(examples, schedule, source, at_once, limit, len(self.model.objects), group)

    def _pretrain(self, job: Job, network: Prtt, examples: Sequence[Example], source: InputSource) -> None:
        assert self.hake.pretraining is not None
        network.requires_grad_(False)
        for parameter in state_layers(network):
            parameter.requires_grad_(True)
        loader = self._loader(examples, job.limited(self.hake.pretraining), source)
        fit(PartObjective(network), loader, loader.schedule.steps(loader.per_epoch), loader.schedule, job.work / "hake")

    def _validation(self, network: Prtt, val: Dataset, per_epoch: int) -> Validation:
        every = max(1, round(self.validate_every * per_epoch))
        return Validation(lambda: score_of(Model(network), val, self.protocol), every)


def score_of(model: Model, dataset: Dataset, protocol: str | None) -> float:
    """The headline figure of `prtt evaluate --fp32`, on every process."""
    group = ProcessGroup.launched()
    results = shared_predictions(Detector(model, device=group.device(), int8=False), dataset, group)
    return group.gather(evaluate(dataset, results, protocol).headline if group.leads else 0.0)[0]
