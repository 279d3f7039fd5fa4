"""The recipe of the shipped model."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from prtt.core.annotations import Dataset
from prtt.core.classes import OBJECTS
from prtt.core.errors import PrttError
from prtt.core.vocabulary import BUILT_IN, SHIPPED_VERBS
from prtt.core.wording import caption
from prtt.evaluation import evaluate
from prtt.model.config import ModelConfig, PairedDetectionsConfig
from prtt.model.detr import pretrained_state, substate
from prtt.model.folder import Model
from prtt.model.network import Prtt
from prtt.model.scoring import AppearanceConfig, CaptionGains, ScoringConfig
from prtt.model.semantics import table_phrases
from prtt.model.settings import Settings
from prtt.nn.boxes import sides
from prtt.pretrained.language import CaptionEncoder, bert_vectors
from prtt.runtime.backbones import Backbones
from prtt.runtime.int8_ranges import calibrate, calibration_photos
from prtt.scoring.verb_table import VerbTable, vocabulary_of
from prtt.training.data.datasets import photo_path, read_labels, read_photos
from prtt.training.data.examples import Example, start_from_priors, to_examples
from prtt.training.data.feature_cache import FeatureCache
from prtt.training.data.mixture import Mixture, Source
from prtt.training.data.observations import Sample, observe_all
from prtt.training.data.simulation import DetectorNoise, PoseNoise
from prtt.training.engine.job import Job, with_progress
from prtt.training.engine.schedule import Schedule
from prtt.training.engine.updates import training_device
from prtt.training.losses import PairObjective
from prtt.training.paper.pose import estimate, gather_people, train_pose
from prtt.training.pose_loss import in_box_shares, pck
from prtt.training.pretrain import public_labels
from prtt.training.pretrain.model_labels import model_labelled
from prtt.training.pretrain.part_labels import borrow_keypoints, derive_states
from prtt.training.validation import choose_thresholds, judge, to_results

log = logging.getLogger(__name__)
T = TypeVar("T")


def split_held_out(items: Sequence[T]) -> tuple[list[T], list[T]]:
    """Every 20th photo of `pose_photos` and of `hake` is kept out of training, to measure pose and part states."""
    return [item for number, item in enumerate(items) if number % 20], list(items[::20])


class DataFiles(Settings):
    """Relative to `--data`."""

    vcoco: Path = Path("labels/vcoco_trainval.json")
    """V-COCO's labels with COCO's boxes and keypoints. No photo is read."""
    hake: Path = Path("labels/hake_hico_train.tar.gz")
    """HICO-DET's training labels with HAKE's part states. No photo is read."""
    vcoco_photos: Path = Path("vcoco/train.json")
    """Some of `vcoco`, with photos. They train pose, and are held out from the verbs to choose the threshold."""
    pose_photos: Path = Path("pose/train.json")
    """Photos that DETR never saw, with boxes and keypoints."""


class DefaultRecipe(Settings):
    files: DataFiles = DataFiles()
    model: ModelConfig = ModelConfig(
        objects=OBJECTS,
        verbs=SHIPPED_VERBS,
        pair_stage=PairedDetectionsConfig(label_sets=2),
        appearance=AppearanceConfig(
            # The network knows V-COCO's verbs well. HICO-DET's fine ones differ mostly in looks.
            captions={"vcoco": CaptionGains(sharpness=0.5)}
            | dict.fromkeys(("everyday", "hico", "typed"), CaptionGains(favour=1.5, against=0.75))
        ),
    )
    pose: Schedule = Schedule(epochs=14, learning_rate=3e-3, batch_size=24, weight_decay=0.1, clip=5)
    labels: Schedule = Schedule(epochs=28, learning_rate=3e-3)
    """Samples without pixels."""
    photos: Schedule = Schedule(epochs=4, learning_rate=5e-4)
    """The same, joined by the model-labelled `pose_photos`."""
    hake_passes: float = Field(0.15, gt=0)
    """The share of `hake` in each epoch."""
    final_side: int = Field(900, ge=128, le=2000)
    """The finished model's `image_side`. Small objects need it; the trained layers read shares of the photo."""
    final_scoring: ScoringConfig = ScoringConfig(object_power=0.5, nms_overlap=0.8, soft_overlap=0.4, rivalry=0.5)
    """The finished model's. It trusts weak detections less than training does, where they are simulated."""
    without_verbs: tuple[str, ...] = ()
    """Verbs to keep from the model, for testing how well fine-tuning learns new ones."""

    def run(self, job: Job) -> Model:
        if not job.data.is_dir():
            raise PrttError(f"{job.data} is not a folder: this recipe needs one that holds {self.files.vcoco} and more")
        seen, unseen = (read_photos(job, job.data / path) for path in (self.files.vcoco_photos, self.files.pose_photos))
        labelled = [read_labels(job, job.data / path) for path in (self.files.vcoco, self.files.hake)]
        device = training_device()
        network = self._network(job).to(device)
        config = network.config

        paths = [photo_path(unseen, photo) for photo in unseen.photos]
        ranges = job.kept("ranges", lambda: calibrate(config.frozen, calibration_photos(paths)))
        cache = FeatureCache(job.work / "features", Backbones(config.frozen, ranges, device))
        pose = job.kept("pose", lambda: self._train_pose(job, network, seen, unseen, cache))
        network.pose.load_state_dict(substate(pose, "weights."))
        network.pose.requires_grad_(False)

        held_out, detected = (
            observe_all(network, cache, to_examples(d, config.verbs, OBJECTS), job) for d in (seen, unseen)
        )
        vcoco, hake = (to_examples(dataset, config.verbs, OBJECTS) for dataset in labelled)
        names = {photo.file_name for photo in seen.photos}
        vcoco = [example for example in vcoco if example.name not in names] or vcoco
        hake = [example for example in split_held_out(hake)[0] if len(example.pairs)]
        self._train_verbs(job, network, vcoco, hake, detected, PoseNoise(pose["estimated"], pose["labelled"]))

        frozen = config.frozen.model_copy(update={"image_side": self.final_side})
        network.config = config = config.model_copy(update={"frozen": frozen, "scoring": self.final_scoring})
        table = VerbTable(config, vocabulary_of(config, "vcoco"))
        scored = evaluate(seen, to_results([judge(network, sample) for sample in held_out], table, config), "sample")
        log.info("Sample mAP on the held-out photos, before SigLIP: %.1f", scored.headline)
        scoring = config.scoring.model_copy(update={"threshold": choose_thresholds(scored.outcomes)[0]})
        provenance = {"recipe": "default", "labels": "V-COCO trainval; HICO-DET train with HAKE's part states; COCO"}
        network.config = config.model_copy(update={"scoring": scoring, "provenance": provenance})
        return Model(network, ranges, job.kept("captions", lambda: _captions(config)))

    def _network(self, job: Job) -> Prtt:
        torch.manual_seed(self.labels.seed)
        verbs = tuple(verb for verb in self.model.verbs if verb not in self.without_verbs)
        network = Prtt(self.model.model_copy(update={"verbs": verbs}))
        network.detection_heads.load_state_dict(substate(pretrained_state(self.model.frozen.detr), "heads."))
        network.detection_heads.requires_grad_(False)
        if network.part_states is not None and network.part_states.semantics is not None:
            words = job.kept("words", lambda: {"words": bert_vectors(self.model.frozen.bert, table_phrases(OBJECTS))})
            network.part_states.semantics.set_words(words["words"])
        return network

    def _train_pose(
        self, job: Job, network: Prtt, seen: Dataset, unseen: Dataset, cache: FeatureCache
    ) -> dict[str, Tensor]:
        """The estimator's weights, and its answers for people it was not trained on."""
        first, second = (
            [(photo, photo_path(dataset, photo)) for photo in dataset.photos] for dataset in (unseen, seen)
        )
        training, held_out = split_held_out(first)
        train_pose(network.pose, gather_people(training + second, cache), job.limited(self.pose), job.work / "pose")
        people = gather_people(held_out, cache)
        estimated = estimate(network.pose, people)
        log.info("PCK on held-out people: %.1f", pck(estimated, people.keypoints, sides(people.boxes)))
        weights = {f"weights.{name}": value for name, value in network.pose.state_dict().items()}
        return weights | {"estimated": in_box_shares(estimated), "labelled": in_box_shares(people.keypoints)}

    def _train_verbs(
        self,
        job: Job,
        network: Prtt,
        vcoco: list[Example],
        hake: list[Example],
        detected: Sequence[Sample],
        pose: PoseNoise,
    ) -> None:
        config, rng = network.config, np.random.default_rng(self.labels.seed)
        derive_states(vcoco, hake, config.verbs)
        public_labels.add_equivalents(vcoco, config.verbs)
        borrow_keypoints([example for number, example in enumerate(hake) if number % 5 < 3], vcoco, rng)
        start_from_priors(network, vcoco, hake)

        objective = PairObjective(network, public_labels.label_sets(config))
        noise = DetectorNoise(detected, config.detections)
        sources = [Source(vcoco), Source(hake, passes=self.hake_passes, label_set=public_labels.HICO, clutter=vcoco)]
        Mixture(sources, job.limited(self.labels), noise, pose).fit(objective, job.work / "labels")

        taught = [model_labelled(network, example, pose, rng) for example, _ in with_progress(detected, "Labelling")]
        sources.append(Source(taught, [observation for _, observation in detected], passes=2))
        schedule = job.limited(self.photos).model_copy(update={"seed": self.labels.seed + 1})
        Mixture(sources, schedule, noise, pose).fit(objective, job.work / "photos")


def _captions(config: ModelConfig) -> dict[str, Tensor]:
    if config.appearance is None or not config.appearance.captions:
        return {}
    texts = sorted({caption(*key) for build in BUILT_IN.values() for key in build().entries})
    log.info("Embedding %d captions", len(texts))
    return dict(zip(texts, CaptionEncoder(config.frozen.siglip, training_device())(texts).half(), strict=True))
