"""V-COCO's, HICO-DET's and VRD's labels as three label sets of one network."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from prtt.core import vocabulary
from prtt.core.annotations import Dataset
from prtt.core.classes import NO_INTERACTION
from prtt.core.phrases import noun
from prtt.core.vocabulary import HICO_EQUIVALENT
from prtt.scoring.phrase_table import key_mask
from prtt.training.data.examples import Example
from prtt.training.losses import LabelSet

HICO, VRD = 1, 2
"""Their places among `label_sets`."""
_VRD_VERBS = ("wear", "hold", "sit_on", "ride", "carry", "stand_on")


def label_sets(classes: Sequence[str | None], verbs: Sequence[str]) -> list[LabelSet]:
    """V-COCO labels whole scenes, so it also settles HICO-DET's equivalent verbs, and that a far object has none.

    HICO-DET's photos were chosen for showing their verb. Trained on them alone, a verb fires whenever its object does.
    VRD teaches a few general verbs with the objects that follow "no object" in `classes`, which have only a name.
    """
    vcoco, hico = vocabulary.vcoco().entries, vocabulary.hico().entries
    shared = {(HICO_EQUIVALENT.get(verb, ""), name) for verb, name in vcoco if name} & set(hico)
    acts = [key for key in hico if key[0] != NO_INTERACTION]
    by_name = [(verb, name) for verb in _VRD_VERBS for name in classes[classes.index(None) + 1 :]]
    own, alike, any_act, all_hico, vrd = (
        key_mask(classes, verbs, keys).float() for keys in (vcoco, shared, acts, hico, by_name)
    )
    return [
        LabelSet(own + 0.5 * alike, own + 0.5 * any_act),
        LabelSet(0.5 * all_hico, 0.5 * all_hico, HICO),
        LabelSet(0.5 * vrd, 0.5 * vrd, HICO),
    ]


def in_our_words(vrd: Dataset) -> Dataset:
    """VRD's `phone` is `cell phone`, and its `sit on` is `sit_on`."""
    photos = [
        replace(
            photo,
            instances=[replace(one, category=noun(one.category)) for one in photo.instances],
            labels=[replace(label, verb=label.verb.replace(" ", "_")) for label in photo.labels],
        )
        for photo in vrd.photos
    ]
    return replace(vrd, photos=photos, objects=tuple(dict.fromkeys(map(noun, vrd.objects))))


def add_equivalents(examples: Sequence[Example], verbs: Sequence[str]) -> None:
    """Mark HICO-DET's equivalent of each V-COCO verb, in place."""
    columns = [(verbs.index(a), verbs.index(b)) for a, b in HICO_EQUIVALENT.items() if a in verbs and b in verbs]
    for example in examples:
        for source, target in columns:
            example.verbs[:, target] = np.maximum(example.verbs[:, target], example.verbs[:, source])
