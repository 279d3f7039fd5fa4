"""Training the pair stage, the PSFE and the category decoder: on labels without pixels, then on photos too."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from prtt.core.annotations import Dataset
from prtt.core.vocabulary import hico
from prtt.model.network import Prtt
from prtt.model.settings import Settings
from prtt.scoring.captions import Captions
from prtt.scoring.phrase_table import PhraseTable
from prtt.training.data.examples import Example, start_from_priors, to_examples
from prtt.training.data.mixture import Mixture, Source
from prtt.training.data.observations import Sample
from prtt.training.data.simulation import DetectorNoise, PoseNoise
from prtt.training.engine.job import Job, with_progress
from prtt.training.engine.schedule import Schedule
from prtt.training.losses import PairObjective
from prtt.training.pretrain import public_labels
from prtt.training.pretrain.model_labels import model_labelled
from prtt.training.pretrain.part_labels import borrow_keypoints, derive_states


class VerbTraining(Settings):
    labels: Schedule = Schedule(epochs=16, learning_rate=3e-3)
    """Samples without pixels."""
    photos: Schedule = Schedule(epochs=3, learning_rate=5e-4)
    """The same, joined by model-labelled photos."""
    hake_passes: float = Field(0.15, gt=0)
    """The share of HAKE's labels in each epoch."""
    vrd_passes: float = Field(0.3, gt=0)
    class_dropout: float = Field(0.12, ge=0, lt=1)
    """The share of the classes that a batch knows by name alone, as a user's own classes are known."""

    def train_verbs(
        self,
        job: Job,
        network: Prtt,
        captions: Captions,
        vcoco: list[Example],
        hake: list[Example],
        vrd: Dataset,
        detected: Sequence[Sample],
        pose: PoseNoise,
    ) -> None:
        config, rng, vrd = network.config, np.random.default_rng(self.labels.seed), public_labels.in_our_words(vrd)
        table = PhraseTable(network, hico(), vrd.objects, captions=captions)
        named = [example for example in to_examples(vrd, config.verbs, table.objects) if len(example.pairs)]
        derive_states(vcoco, hake, config.verbs)
        public_labels.add_equivalents(vcoco, config.verbs)
        borrow_keypoints([x for examples in (hake, named) for n, x in enumerate(examples) if n % 5 < 3], vcoco, rng)
        start_from_priors(network, vcoco, hake)

        label_sets = public_labels.label_sets(table.objects, config.verbs)
        objective = PairObjective(network, label_sets, table.classes, self.class_dropout)
        noise = DetectorNoise(detected, config.detections)
        sources = [
            Source(vcoco),
            Source(hake, passes=self.hake_passes, label_set=public_labels.HICO, clutter=vcoco),
            Source(named, passes=self.vrd_passes, label_set=public_labels.VRD),
        ]
        Mixture(sources, job.limited(self.labels), noise, pose).fit(objective, job.work / "labels")

        seen = [(example, found) for example, found in detected if found.crops is not None]
        taught = [model_labelled(network, table.classes, x, pose, rng) for x, _ in with_progress(seen, "Labelling")]
        sources.append(Source(taught, [found for _, found in seen], passes=2))
        schedule = job.limited(self.photos).model_copy(update={"seed": self.labels.seed + 1})
        Mixture(sources, schedule, noise, pose).fit(objective, job.work / "photos")
