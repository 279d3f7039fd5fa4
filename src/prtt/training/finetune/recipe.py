"""The recipe that teaches a model a user's own actions and objects, from folders of photos or from boxes."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from pydantic import Field

from prtt.core.annotations import Dataset
from prtt.core.errors import PrttError
from prtt.core.phrases import noun
from prtt.core.taught import by_name
from prtt.core.vocabulary import noun_caption
from prtt.evaluation import Evaluation, evaluate
from prtt.inference.options import Requests
from prtt.inference.pipeline import Pipeline
from prtt.inference.taught import TaughtPipeline
from prtt.model.config import OwnVocabulary, TaughtConfig
from prtt.model.folder import SHIPPED, Model
from prtt.model.network import Prtt
from prtt.model.scoring import AppearanceConfig
from prtt.model.taught import patch_features
from prtt.runtime.backbones import Backbones
from prtt.scoring.captions import Captions
from prtt.training.data.datasets import photo_path, train_and_val
from prtt.training.data.examples import to_examples
from prtt.training.data.features import FeatureStore
from prtt.training.engine.job import Job, with_progress
from prtt.training.engine.updates import training_device
from prtt.training.finetune.objects import fit_basis
from prtt.training.finetune.samples import Samples, photo_samples
from prtt.training.finetune.teaching import Teaching
from prtt.training.finetune.verdict import described, fitted_thresholds
from prtt.training.validation import predictions

log = logging.getLogger(__name__)

_BASIS_PHOTOS = 60
_MIN_FOUND = 0.05


class FinetuneRecipe(Teaching):
    base: Path | None = None
    """The model folder to start from; by default the shipped model."""
    val_share: float = Field(0.25, gt=0, lt=1)
    """Held out to measure and to choose thresholds. The model that is saved then learns from these photos too."""

    def run(self, job: Job) -> Model:
        base = _loaded(self.base)
        job.depends_on(base.digest)
        train, val = train_and_val(job, self.val_share, self.schedule.seed, photo_level=True)
        sides = [train] if job.val else [train, val]
        labelled = _labelled(sides, job.data)
        verbs = len({verb for verb, _ in labelled})
        log.info("%d photos to train on, %d to validate, %d verbs", len(train.photos), len(val.photos), verbs)
        backbones = Backbones(base.network.config.frozen, base.ranges, training_device())
        untrained, model = (
            _extended(base, TaughtConfig(labelled=labelled, trained=x), backbones) for x in (False, True)
        )
        network, store = model.network, FeatureStore(job.work / "features", model.network, backbones)
        captions = Captions(network.config.frozen.siglip, model.captions, backbones.device)
        pipeline = Requests(model, backbones).make().pipeline
        assert isinstance(pipeline, TaughtPipeline) and pipeline.table.bank is not None

        self._fit_basis(network, store, train)
        samples = [_samples(pipeline, store, side) for side in sides]
        _check_found(job, sides, [photo for side in samples for photo in side])

        def teach(photos: Sequence[Samples], stage: str) -> None:
            assert pipeline.table.bank is not None
            limited = self.model_copy(update={"schedule": job.limited(self.schedule)})
            limited.teach(network, photos, train.photo_level, captions, pipeline.table.bank, job.work / stage)

        teach(samples[0], "objects")
        before, after = (
            _scored(each, store, val) for each in (Requests(untrained, backbones).make().pipeline, pipeline)
        )
        log.info("Held out: %s", described(before, after))
        if after.headline < before.headline:
            log.warning("warning: training scored worse than the names alone, so the model reports them untrained")
            model, thresholds = untrained, {}
        else:
            thresholds = fitted_thresholds(after, labelled)
            if len(sides) > 1:
                log.info("Learning from all %d photos", sum(len(side.photos) for side in sides))
                teach([*samples[0], *samples[1]], "objects-all")

        config = model.network.config
        provenance = {"recipe": "finetune", "base": base.digest, "labels": job.data.name}
        provenance["held_out"] = described(before, after)
        scoring = config.scoring.model_copy(update={"verb_thresholds": thresholds})
        model.network.config = config.model_copy(update={"scoring": scoring, "provenance": provenance})
        return model

    def _fit_basis(self, network: Prtt, store: FeatureStore, train: Dataset) -> None:
        if network.taught is None or network.taught.objects is None:
            return
        log.info("New object classes: %s", ", ".join(network.config.new_objects))
        photos = train.photos[:: -(-len(train.photos) // _BASIS_PHOTOS)]
        crops = (store.frozen(photo_path(train, photo)).scene.crops for photo in with_progress(photos, "Detecting"))
        torch.manual_seed(self.schedule.seed)
        if patches := [patch_features(each) for each in crops if each is not None]:
            fit_basis(network.taught.objects, patches)


def _loaded(folder: Path | None) -> Model:
    base = Model.load(folder or SHIPPED)
    config = base.network.config
    if not config.geometry:
        raise PrttError("finetune starts from a model with the paired-detections stage, such as the shipped one")
    if config.taught is not None:
        log.warning("warning: what %s was taught is replaced: to keep it, train on both sets of labels at once", folder)
    if base.calibrator:
        return base
    shipped = Model.load(SHIPPED)
    captions = shipped.captions if config.frozen.siglip == shipped.network.config.frozen.siglip else {}
    return replace(base, captions=captions, calibrator=shipped.calibrator)


def _labelled(sides: Sequence[Dataset], path: Path) -> tuple[tuple[str, str | None], ...]:
    """Each verb with each object that it has, in the order of the labels' verbs."""
    keys: dict[tuple[str, str | None], None] = {}
    for photo in (photo for side in sides for photo in side.photos):
        keys |= dict.fromkeys((verb, None) for verb in photo.actions or ())
        keys |= dict.fromkeys(
            (x.verb, None if x.object is None else photo.instances[x.object].category) for x in photo.labels
        )
    spellings: dict[str, str] = {}
    for name in (name for _, name in keys if name is not None):
        if (other := spellings.setdefault(noun(name), name)) != name:
            raise PrttError(f"{path}: {other!r} and {name!r} name the same object: use one, or names that differ more")
    return tuple(sorted(keys, key=lambda key: sides[0].verbs.index(key[0])))


def _extended(base: Model, taught: TaughtConfig, backbones: Backbones) -> Model:
    """`base` with room for `taught`, and with the captions that it needs, so that it never loads the text model."""
    config = base.network.config
    changes = {
        "taught": taught,
        "appearance": (config.appearance or AppearanceConfig()).model_copy(update={"probe": False}),
    }
    config = config.model_copy(
        update=changes | ({"vocabularies": ("everyday",)} if isinstance(config.vocabularies, OwnVocabulary) else {})
    )
    network = Prtt(config)
    kept = {name: x for name, x in base.network.state_dict().items() if not name.startswith(("taught.", "probe."))}
    network.load_state_dict(network.state_dict() | kept)
    texts = [entry.caption for entry in by_name(taught.labelled, config.objects).values() if entry.caption]
    texts += [noun_caption(noun(name)) for name in (*config.objects[1:], *config.new_objects)]
    embedded = Captions(config.frozen.siglip, base.captions, backbones.device).embed(texts).half()
    captions = base.captions | dict(zip(texts, embedded, strict=True))
    return replace(base, network=network.to(backbones.device).eval(), captions=captions, digest="")


def _samples(pipeline: TaughtPipeline, store: FeatureStore, dataset: Dataset) -> list[Samples]:
    """Of the photos in which someone is detected."""
    taught, table = pipeline.network.config.taught, pipeline.table
    assert taught is not None
    examples, found = to_examples(dataset, taught.verbs, dataset.objects), []
    # A labelled class that nobody acts on may have no number. All that matters then is that it is no person.
    known = {noun(name): number for number, name in enumerate(table.objects) if name is not None}
    numbers = np.array([known.get(noun(name), table.no_object) for name in dataset.objects])
    for photo, example in with_progress(list(zip(dataset.photos, examples, strict=True)), "Detecting"):
        actions = None if photo.actions is None else [verb in photo.actions for verb in taught.verbs]
        example = replace(example, classes=numbers[example.classes])
        found.append(photo_samples(pipeline, store.read(photo_path(dataset, photo)), example, actions))
    return [samples for samples in found if samples is not None]


def _check_found(job: Job, sides: Sequence[Dataset], samples: Sequence[Samples]) -> None:
    """No verb can be right for a pair whose person is not detected, or whose object is out of reach."""
    photos = [photo for side in sides for photo in side.photos]
    if sides[0].photo_level:
        found = sum(bool(x.pairs.targets.any()) for x in samples) / sum(bool(photo.verbs) for photo in photos)
        what, advice = "a person in {:.0%} of the actions' photos", "an action is learned from the person who does it"
    else:
        pairs = sum(len({(x.person, x.object) for x in photo.labels}) for photo in photos)
        found = sum(int(x.pairs.targets.any(1).sum()) for x in samples) / pairs
        what, advice = "{:.0%} of the labelled pairs", "look at the boxes with `prtt data stats --sheet`"
    if not found or (found < _MIN_FOUND and job.max_steps is None):
        raise PrttError(f"{job.data}: the detector finds only {what.format(found)}, too few to learn from: {advice}")
    log.info("The detector finds %s", what.format(found))


def _scored(pipeline: Pipeline, store: FeatureStore, val: Dataset) -> Evaluation:
    photos = ((x.file_name, store.read(photo_path(val, x))) for x in with_progress(val.photos, "Validating"))
    return evaluate(val, predictions(pipeline, photos), "photo" if val.photo_level else "generic")
