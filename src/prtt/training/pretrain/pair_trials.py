"""Table 3 on the shipped model's pair stage, where a row trains in a minute on a CPU."""

from dataclasses import replace
from pathlib import Path

import torch
from pydantic import Field, PositiveFloat

from prtt.core.classes import OBJECTS, VCOCO_VERBS
from prtt.core.errors import PrttError
from prtt.core.vocabulary import SHIPPED_VERBS, vcoco
from prtt.evaluation import evaluate
from prtt.inference.pipeline import Pipeline
from prtt.model.config import ModelConfig
from prtt.model.folder import SHIPPED, Model
from prtt.model.network import Prtt
from prtt.model.pose import CropPoseEstimator
from prtt.model.settings import Settings
from prtt.runtime.backbones import Backbones
from prtt.scoring.captions import Captions
from prtt.scoring.phrase_table import PhraseTable, key_mask
from prtt.training.ablation import Score, Trial, row_config
from prtt.training.data.datasets import photo_path, read_labels, read_photos
from prtt.training.data.examples import Example, start_from_priors, to_examples
from prtt.training.data.features import FeatureStore
from prtt.training.data.mixture import Mixture, Source
from prtt.training.data.observations import observe_all
from prtt.training.data.simulation import DetectorNoise, PoseNoise
from prtt.training.engine.job import Job
from prtt.training.engine.schedule import Schedule
from prtt.training.engine.updates import training_device
from prtt.training.losses import LabelSet, PairObjective
from prtt.training.pose_loss import in_box_shares
from prtt.training.pretrain.part_labels import derive_states
from prtt.training.pretrain.pose import crop_people, estimate
from prtt.training.pretrain.recipe import DataFiles, split_held_out
from prtt.training.validation import predictions


class PairStudy(Settings):
    """The default recipe cut down to V-COCO's verbs. The detector and the pose estimator are the base's, frozen."""

    files: DataFiles = DataFiles()
    base: Path | None = None
    """By default the shipped model."""
    schedule: Schedule = Schedule(epochs=2, learning_rate=3e-3, batch_size=16)
    photo_passes: PositiveFloat = 1.5
    """Over `files.vcoco_photos` in each epoch, which passes once over the labels without photos."""
    features: Path | None = Field(None, repr=False)
    """A folder of frozen features that an earlier run left."""

    def trials(self, job: Job, test: Path | None) -> Trial:
        base = Model.load(self.base or SHIPPED)
        if not (isinstance(base.network.pose, CropPoseEstimator) and base.network.config.objects == OBJECTS):
            raise PrttError(f"{self.base} is not a model of this release's default recipe: leave base out")
        job.depends_on(base.digest)
        seen, unseen = (read_photos(job, job.data / path) for path in (self.files.vcoco_photos, self.files.pose_photos))
        scored = read_photos(job, test or job.data / "vcoco" / "val.json", validation=True)
        labels, hake = (read_labels(job, job.data / path) for path in (self.files.vcoco, self.files.hake))

        with_photos = {photo.file_name for photo in seen.photos}
        labels = replace(labels, photos=[x for x in labels.photos if x.file_name not in with_photos] or labels.photos)
        pictured, bare, donors = (to_examples(dataset, SHIPPED_VERBS, OBJECTS) for dataset in (seen, labels, hake))
        derive_states([*pictured, *bare], donors, SHIPPED_VERBS)
        for example in (*pictured, *bare):
            example.verbs = example.verbs[:, [SHIPPED_VERBS.index(verb) for verb in VCOCO_VERBS]]

        frozen = Backbones(base.network.config.frozen, base.ranges, training_device())
        store = FeatureStore(self.features or job.work / "features", base.network.to(frozen.device), frozen)
        posed = to_examples(unseen, VCOCO_VERBS, OBJECTS)
        photos, detected = (observe_all(store, examples) for examples in (pictured, posed))
        tested = [(photo.file_name, store.read(photo_path(scored, photo))) for photo in scored.photos]
        people = crop_people(split_held_out(posed)[1], frozen, store.folder / "people", views=1)
        captions = Captions(frozen.config.siglip, base.captions, frozen.device)
        pose = PoseNoise(in_box_shares(estimate(base.network.pose, people)), in_box_shares(people.keypoints))
        noise = DetectorNoise(detected, base.network.config.detections)
        examples, seen_in = zip(*((x, found) for x, found in photos if found.crops is not None), strict=True)
        sources = [Source(bare), Source(examples, seen_in, self.photo_passes)]
        allowed = key_mask([*OBJECTS, None], VCOCO_VERBS, vcoco().entries).float()

        def trial(row: str, seed: int) -> Score:
            torch.manual_seed(seed)
            network = _network(row_config(_for_vcoco(base.network.config), row), base.network, bare)
            mixture = Mixture(sources, job.limited(self.schedule).model_copy(update={"seed": seed}), noise, pose)
            table = PhraseTable(network, vcoco(), captions=captions)
            mixture.fit(
                PairObjective(network, [LabelSet(allowed, allowed)], table.classes), job.work / f"{row}-seed{seed}"
            )
            results = predictions(Pipeline(network, frozen, table).to(frozen.device), tested)
            return Score("sample", evaluate(scored, results, "sample").headline)

        return trial


def _for_vcoco(config: ModelConfig) -> ModelConfig:
    stage = config.detections.model_copy(update={"label_sets": 1})
    return config.model_copy(update={"verbs": VCOCO_VERBS, "vocabularies": ("vcoco",), "pair_stage": stage})


@torch.no_grad()
def _network(config: ModelConfig, base: Prtt, examples: list[Example]) -> Prtt:
    """Its detection heads are never run, since the base's features stand in for them."""
    network = Prtt(config)
    for name in ("names", "pose", "locator"):
        network.get_submodule(name).requires_grad_(False).load_state_dict(base.get_submodule(name).state_dict())
    network.detection_heads.requires_grad_(False)
    if network.part_states is not None and network.part_states.semantics is not None:
        assert base.part_states is not None and base.part_states.semantics is not None
        network.part_states.semantics.set_words(base.part_states.semantics.words)
    start_from_priors(network, examples)
    return network
