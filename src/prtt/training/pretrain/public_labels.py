"""V-COCO's and HICO-DET's labels as two label sets of one network."""

from collections.abc import Sequence

import numpy as np

from prtt.core import vocabulary
from prtt.core.classes import NO_INTERACTION
from prtt.core.vocabulary import HICO_EQUIVALENT
from prtt.model.config import ModelConfig
from prtt.scoring.verb_table import key_mask
from prtt.training.data.examples import Example
from prtt.training.losses import LabelSet

HICO = 1
"""Its place among `label_sets`."""


def label_sets(config: ModelConfig) -> list[LabelSet]:
    """V-COCO labels whole scenes, so it also settles HICO-DET's equivalent verbs, and that a far object has none.

    HICO-DET's photos were chosen for showing their verb. Trained on them alone, a verb fires whenever its object does.
    """
    vcoco, hico = vocabulary.vcoco().entries, vocabulary.hico().entries
    shared = {(HICO_EQUIVALENT.get(verb, ""), name) for verb, name in vcoco if name} & set(hico)
    acts = [key for key in hico if key[0] != NO_INTERACTION]
    own, alike, any_act, all_hico = (
        key_mask(config.objects, config.verbs, keys).float() for keys in (vcoco, shared, acts, hico)
    )
    return [LabelSet(own + 0.5 * alike, own + 0.5 * any_act), LabelSet(0.5 * all_hico, 0.5 * all_hico)]


def add_equivalents(examples: Sequence[Example], verbs: Sequence[str]) -> None:
    """Mark HICO-DET's equivalent of each V-COCO verb, in place."""
    columns = [(verbs.index(a), verbs.index(b)) for a, b in HICO_EQUIVALENT.items() if a in verbs and b in verbs]
    for example in examples:
        for source, target in columns:
            example.verbs[:, target] = np.maximum(example.verbs[:, target], example.verbs[:, source])
