"""The protocols by name."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from prtt.core.annotations import Dataset
from prtt.core.classes import HICO_UNSEEN
from prtt.core.errors import PrttError
from prtt.evaluation import generic, hico, vcoco
from prtt.evaluation.arrays import Scene
from prtt.evaluation.outcomes import Scoring


class Protocol(NamedTuple):
    description: str
    score: Callable[[Scene], Scoring]


PROTOCOLS = {
    "hico": Protocol("HICO-DET Default, official; 11-point AP", hico.score_default),
    "known-object": Protocol("HICO-DET Known-Object, official; 11-point AP", hico.score_known_object),
    "qpic": Protocol("HICO-DET as QPIC and CDN score it, not official; 11-point AP", hico.score_qpic),
    **{
        split: Protocol(f"HICO-DET Default, zero-shot split {split}; 11-point AP", partial(hico.score_zero_shot, split))
        for split in HICO_UNSEEN
    },
    "vcoco": Protocol("V-COCO, official; all-point AP", vcoco.score_official),
    "sample": Protocol("role AP on filled roles, easier than V-COCO's Scenario 1; all-point AP", vcoco.score_sample),
    "generic": Protocol("both boxes at IoU 0.5 and the object's name, per verb; all-point AP", generic.score_generic),
    "photo": Protocol("photos ranked by their best score for each verb, no boxes; all-point AP", generic.score_photos),
}


def protocol_name(name: str | None, dataset: Dataset) -> str:
    """The key in PROTOCOLS that `name` means for this dataset."""
    name = (name or "default").lower().replace("_", "-")
    if name == "official" and dataset.benchmark is None:
        raise PrttError("these labels are no benchmark's, so they have no official protocol: leave --protocol out")
    if name in ("default", "official"):
        return dataset.benchmark or ("photo" if dataset.photo_level else "generic")
    if name not in PROTOCOLS:
        raise PrttError(f"there is no protocol {name!r}: choose one of {', '.join(PROTOCOLS)}")
    if dataset.photo_level and name != "photo":
        raise PrttError(f"these labels have no boxes, which the protocol {name} needs: leave --protocol out")
    return name
