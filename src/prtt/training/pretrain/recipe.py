"""The recipe of the shipped model: pose, the locator, the verbs, and last the calibrator and the phrase probes."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from prtt.core import vocabulary
from prtt.core.classes import OBJECTS
from prtt.core.errors import PrttError
from prtt.core.phrases import articles
from prtt.inference.pipeline import Pipeline
from prtt.model.config import FrozenConfig, ModelConfig, PairedDetectionsConfig
from prtt.model.detections import Detections
from prtt.model.detr import pretrained_state, substate
from prtt.model.folder import SHIPPED, Model
from prtt.model.network import Prtt
from prtt.model.pose import CropPoseEstimator
from prtt.model.scoring import ScoringConfig
from prtt.model.semantics import table_phrases
from prtt.model.settings import Settings
from prtt.nn.boxes import sides
from prtt.pretrained.language import CaptionEncoder, bert_vectors
from prtt.runtime.backbones import Backbones
from prtt.runtime.devices import to_device
from prtt.runtime.int8_ranges import calibrate, calibration_photos
from prtt.scoring.calibrator import Calibrator
from prtt.scoring.captions import Captions
from prtt.scoring.phrase_table import PhraseBank, PhraseTable
from prtt.training.data.datasets import read_labels, read_photos
from prtt.training.data.examples import Example, to_examples
from prtt.training.data.features import FeatureStore, in_32_bits
from prtt.training.data.observations import observe_all
from prtt.training.data.simulation import PoseNoise
from prtt.training.engine.job import Job, with_progress
from prtt.training.engine.schedule import Schedule
from prtt.training.engine.updates import training_device
from prtt.training.pose_loss import in_box_shares, pck
from prtt.training.pretrain import calibration
from prtt.training.pretrain.calibration import Case
from prtt.training.pretrain.locator import Sought, evident, share_found, sought_objects, train_locator
from prtt.training.pretrain.phrase_probes import fit_probes, labelled_statements
from prtt.training.pretrain.pose import crop_people, estimate, train_pose
from prtt.training.pretrain.verbs import VerbTraining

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
    vrd: Path = Path("labels/vrd_people.json")
    """Relations with objects that COCO lacks. No photo is read."""
    vcoco_photos: Path = Path("vcoco/train.json")
    """Some of `vcoco`, with photos. They train pose, and are held out from the verbs to fit the calibrator."""
    pose_photos: Path = Path("pose/train.json")
    """Photos that DETR never saw, with boxes and keypoints."""
    statements: Path | None = None
    """True and false statements about people, with their photos' paths. By default, those in the package."""


class DefaultRecipe(VerbTraining):
    files: DataFiles = DataFiles()
    model: ModelConfig = ModelConfig(
        objects=OBJECTS,
        verbs=vocabulary.SHIPPED_VERBS,
        features="crops",
        frozen=FrozenConfig(image_side=832),
        pair_stage=PairedDetectionsConfig(label_sets=2),
    )
    pose: Schedule = Schedule(epochs=7, learning_rate=3e-3, batch_size=24, weight_decay=0.1, clip=5)
    pose_views: PositiveInt = 3
    """Crops of each person: as a prediction takes it, then mirrored and shifted ones."""
    locator: Schedule = Schedule(epochs=20, learning_rate=4e-3, clip=2)
    reticence: float = Field(1.8, ge=0)
    """Log odds that `everyday` takes off standing about and clothes, which say too little to risk being wrong."""
    final_side: int = Field(928, ge=128, le=2000)
    """The finished model's `frozen.image_side`. Small objects gain from more pixels than training needs."""
    final_scoring: ScoringConfig = ScoringConfig(
        object_power=0.5, nms_overlap=0.8, soft_overlap=0.4, rivalry=0.5, threshold=0.4
    )
    """The finished model's. It trusts weak detections less than training does, where they are simulated."""
    without_verbs: tuple[str, ...] = ()
    """Verbs to keep from the model, for testing how well fine-tuning learns new ones."""

    def run(self, job: Job) -> Model:
        self._check(job)
        verbs = tuple(verb for verb in self.model.verbs if verb not in self.without_verbs)
        seen, unseen = (
            to_examples(read_photos(job, job.data / x), verbs, OBJECTS)
            for x in (self.files.vcoco_photos, self.files.pose_photos)
        )
        vcoco, hake, vrd = (read_labels(job, job.data / x) for x in (self.files.vcoco, self.files.hake, self.files.vrd))
        own = self.files.statements
        files = [calibration.STATEMENTS, calibration.REPORTED] if own is None else [job.data / own]
        statements, all_statements = (calibration.read_statements(x, job.data) for x in (files[:1], files))

        frozen, device = self.model.frozen, training_device()
        texts = job.kept("captions", partial(_captions, frozen.siglip, job.max_steps))
        captions = Captions(frozen.siglip, texts, device)
        network = self._network(job, verbs, captions).to(device)
        ranges = job.kept(
            "ranges", lambda: calibrate(frozen, calibration_photos([x.path for x in unseen if x.path], job.max_steps))
        )
        store = FeatureStore(job.work / "features", network, Backbones(frozen, ranges, device, maps=False))
        pose = _trained(job, "pose", network.pose, partial(self._train_pose, job, store, seen, unseen))
        _trained(job, "locator", network.locator, partial(self._train_locator, job, store, captions, unseen))

        held_out = {example.name for example in seen}
        scenes, parts = (to_examples(dataset, verbs, OBJECTS) for dataset in (vcoco, hake))
        scenes = [example for example in scenes if example.name not in held_out] or scenes
        parts = [example for example in split_held_out(parts)[0] if len(example.pairs)]
        detected = observe_all(store, unseen)
        self.train_verbs(
            job, network, captions, scenes, parts, vrd, detected, PoseNoise(pose["estimated"], pose["labelled"])
        )

        provenance = {
            "recipe": "default",
            "labels": "V-COCO trainval; HICO-DET train with HAKE's part states; COCO; VRD",
        }
        network.config = network.config.model_copy(update={"scoring": self.final_scoring, "provenance": provenance})
        cases = list(calibration_cases(store, captions, seen, statements, unseen))
        model = Model(network, ranges, texts, calibration.fit_calibrator(cases, self.reticence))
        frozen = frozen.model_copy(update={"image_side": self.final_side})
        network.config = network.config.model_copy(update={"frozen": frozen})
        store = FeatureStore(job.work / "final-features", network, Backbones(frozen, ranges, device, maps=False))
        return with_checks(model, list(calibration_cases(store, captions, [], all_statements, unseen)), captions)

    def _check(self, job: Job) -> None:
        if not job.data.is_dir():
            raise PrttError(f"{job.data} is not a folder: this recipe needs one that holds {self.files.vcoco} and more")
        if job.val is not None:
            raise PrttError(
                "the default recipe holds out its own photos: leave --val out, and score with `prtt evaluate`"
            )
        if not self.model.on_crops or self.model.parts is None:
            raise PrttError(
                "the default recipe trains part states on crops: leave model.features and model.parts as they are"
            )
        if self.model.pose_model is not None:
            raise PrttError(
                "the default recipe trains the built-in pose estimator, and learns its errors: "
                "set pose_model in the finished model's config.json instead"
            )

    def _network(self, job: Job, verbs: tuple[str, ...], captions: Captions) -> Prtt:
        torch.manual_seed(self.labels.seed)
        network = Prtt(self.model.model_copy(update={"verbs": verbs}))
        assert network.names is not None
        network.names.fit(captions.embed([vocabulary.noun_caption(name) for name in articles()]))
        network.detection_heads.load_state_dict(substate(pretrained_state(self.model.frozen.detr), "heads."))
        network.detection_heads.requires_grad_(False)
        if network.part_states is not None and network.part_states.semantics is not None:
            words = job.kept("words", lambda: {"words": bert_vectors(self.model.frozen.bert, table_phrases(OBJECTS))})
            network.part_states.semantics.set_words(words["words"])
        return network

    def _train_pose(
        self, job: Job, store: FeatureStore, seen: list[Example], unseen: list[Example]
    ) -> dict[str, Tensor]:
        """Gives the estimator's answers for people that it was not trained on."""
        (training, held_out), estimator = split_held_out(unseen), store.network.pose
        assert isinstance(estimator, CropPoseEstimator)
        crop = partial(crop_people, backbones=store.backbones, folder=job.work / "people")
        train_pose(estimator, crop(training + seen, views=self.pose_views), job.limited(self.pose), job.work / "pose")
        people = crop(held_out, views=1)
        estimated = estimate(estimator, people)
        log.info("PCK on held-out people: %.1f", pck(estimated, people.keypoints, sides(people.boxes)))
        return {"estimated": in_box_shares(estimated), "labelled": in_box_shares(people.keypoints)}

    def _train_locator(
        self, job: Job, store: FeatureStore, captions: Captions, examples: list[Example]
    ) -> dict[str, Tensor]:
        network, backbones = store.network, store.backbones
        assert network.locator is not None
        table = PhraseTable(network, vocabulary.hico(), (), PhraseBank(captions), captions).to(backbones.device)

        def find(example: Example) -> dict[str, Tensor]:
            assert example.path is not None
            features = in_32_bits(to_device(store.frozen(example.path), backbones.device))
            return sought_objects(example, features, backbones.siglip_head, table)

        photos = [Sought(**job.kept(f"sought/{x.key}", partial(find, x))) for x in with_progress(examples, "Detecting")]
        training, held_out = (
            evident(Sought._make(map(torch.cat, zip(*x, strict=True)))) for x in split_held_out(photos)
        )
        train_locator(network.locator, training, job.limited(self.locator), job.work / "locator")
        log.info("Held-out objects located from their names: %.1f%%", share_found(network.locator, held_out))
        return {}


def with_checks(model: Model, cases: Sequence[Case], captions: Captions) -> Model:
    """With the box check and the phrase probes, which `everyday` applies after the calibrator."""
    cases, calibrator = [case for case in cases if case.candidates.evidence is not None], Calibrator(model.calibrator)
    probes = fit_probes(labelled_statements(cases, calibrator), captions)
    weights = model.calibrator | calibration.fit_box_check(cases, calibrator)
    return replace(model, calibrator=weights, phrase_probes=probes)


def calibration_cases(
    store: FeatureStore,
    captions: Captions,
    vcoco: Sequence[Example],
    statements: dict[Path, list[calibration.Statements]],
    boxed: Sequence[Example],
) -> Iterator[Case]:
    """V-COCO's photos with DETR's boxes and with their labelled ones, and the photos of the statements.

    Some of the latter are among the `boxed` photos.
    """
    network, backbones, bank = store.network.eval(), store.backbones, PhraseBank(captions)
    on_vcoco, on_everyday = (
        Pipeline(network, backbones, PhraseTable(network, each, (), bank, captions)).to(backbones.device).eval()
        for each in (vocabulary.vcoco(), vocabulary.everyday())
    )
    with_boxes = FeatureStore(store.folder / "given", network, backbones)

    @torch.no_grad()
    def case(
        pipeline: Pipeline, photo: Path | None, labeller: calibration.Labeller, given: Detections | None = None
    ) -> Case:
        assert photo is not None
        features = in_32_bits(to_device((store if given is None else with_boxes).read(photo, given), backbones.device))
        return Case(pipeline, pipeline.candidates(features, given=given is not None), labeller)

    for example in with_progress([x for x in vcoco if len(x.pairs)], "Scoring V-COCO's photos"):
        boxes, classes = torch.from_numpy(example.boxes)[None], torch.from_numpy(example.classes)[None]
        for given in (None, Detections(boxes, classes, torch.ones(classes.shape))):
            yield case(on_vcoco, example.path, partial(calibration.by_boxes, example), given)
    table = on_everyday.table
    usual, examples = table.locate_from, {example.path: example for example in boxed}
    for photo, people in with_progress(list(statements.items()), "Scoring the statements"):
        # Every labelled object is located, however unlikely, as it is when a user types it.
        labelled = usual.new_tensor([any(key in each.truth for each in people) for key in table.vocabulary.entries])
        table.locate_from = usual.masked_fill((labelled > 0) & usual.isfinite(), -torch.inf)
        labeller = partial(calibration.by_statements, people, examples.get(photo))
        yield case(on_everyday, photo, labeller)._replace(boxed=examples.get(photo))


def _trained(job: Job, name: str, part: nn.Module | None, train: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
    """Train a part of the network, or load it from an earlier run, and freeze it. Gives what `train` gave."""
    assert part is not None
    kept = job.kept(name, lambda: train() | {f"weights.{key}": value for key, value in part.state_dict().items()})
    part.load_state_dict(substate(kept, "weights."))
    part.eval().requires_grad_(False)
    return kept


def _captions(source: str, max_steps: int | None) -> dict[str, Tensor]:
    """A trial run takes the shipped model's, which saves minutes."""
    texts, shipped = vocabulary.stored_captions(), None if max_steps is None else Model.load(SHIPPED)
    if shipped is not None and shipped.network.config.frozen.siglip == source:
        return shipped.captions
    log.info("Embedding %d captions", len(texts))
    return dict(zip(texts, CaptionEncoder(source, training_device(), bulk=True)(texts).half(), strict=True))
