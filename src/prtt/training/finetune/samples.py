"""What each labelled photo gives the taught layers to learn from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from prtt.inference.taught import TaughtPipeline
from prtt.model.crops import in_window
from prtt.model.detections import PERSON_CLASS
from prtt.model.network import Features
from prtt.nn.boxes import areas, iou, shared_area
from prtt.runtime.devices import map_tensors, to_device
from prtt.scoring.regions import surroundings
from prtt.training.data.examples import NO_OBJECT, Example
from prtt.training.data.features import in_32_bits
from prtt.training.data.observations import Observation, match

_IN_CROP = 0.4  # of an object's area, for its person's crop to show it
_SURE_STRANGER = 0.9  # the score from which a person whom the labels lack counts as doing none of the verbs
_UNMATCHED = NO_OBJECT - 1


class PairSamples(NamedTuple):
    inputs: Tensor  # [Q, ...], from `TaughtPipeline.inputs`
    slots: Tensor  # [Q]: the object's place among the taught ones, or -1 for no object
    weights: Tensor  # [Q]: see `Rows`
    targets: Tensor  # [Q, verbs]


class PersonSamples(NamedTuple):
    """N people, with the first three as `ObjectHead` takes them."""

    patches: Tensor
    people: Tensor
    around: Tensor
    boxes: Tensor  # [N, C, 4]: their object of each new class, as shares of the crop; zeros for none


class ObjectSamples(NamedTuple):
    embeddings: Tensor  # [N, 768], of labelled or detected boxes
    targets: Tensor  # [N, C]


class Samples(NamedTuple):
    """Of one photo."""

    pairs: PairSamples
    people: PersonSamples | None = None
    objects: ObjectSamples | None = None


@torch.no_grad()
def photo_samples(
    pipeline: TaughtPipeline, stored: Features, example: Example, actions: Sequence[bool] | None
) -> Samples | None:
    """`actions` are the labels of a photo without boxes. None if nobody is detected."""
    device = pipeline.slots.device
    features = in_32_bits(to_device(stored, device))
    crops, people = features.scene.crops, features.people
    if crops is None or people is None:
        return None
    outputs, around = pipeline.detected(features), surroundings(crops, people, features.scene.extent)
    pairs = outputs.pairs
    alone = pairs.object_classes[0] == pipeline.table.no_object
    if actions is not None:
        # Photos are mostly framed around the one who acts.
        rows, weights = pairs.valid[0] & alone, (areas(people.boxes).sqrt() * people.scores)[0, pairs.person_index[0]]
        inputs, weights = pipeline.inputs(features, outputs, around)[rows], weights[rows] / weights.max()
        targets = inputs.new_tensor(actions).expand(len(inputs), -1)
        return Samples(PairSamples(inputs.half(), torch.full_like(weights, -1).long(), weights, targets))

    persons, known, things = (torch.from_numpy(x).to(device) for x in _matched(example, stored))
    boxes, classes, links = (torch.from_numpy(x).to(device) for x in (example.boxes, example.classes, example.pairs))
    ends = torch.where(alone, NO_OBJECT, things[pairs.object_index[0]])
    counted = (persons >= 0) | (people.scores[0] >= _SURE_STRANGER)
    rows = torch.where(
        alone,
        counted[pairs.person_index[0]],
        # A box of a new class comes from no detection here.
        pipeline.slots[pairs.object_classes[0]] >= 0,
    )
    extra: tuple[PersonSamples | None, ObjectSamples | None] = None, None
    labelled = ((persons >= 0) & known).nonzero()[:, 0]
    if len(pipeline.new_classes) and len(labelled):
        windows = crops.windows[0, crops.owners[0, labelled]]
        shown = shared_area(boxes, windows[:, None]) >= _IN_CROP * areas(boxes)  # [people, boxes]
        kinds = classes[:, None] == pipeline.new_classes  # [boxes, C]
        linked = (persons[labelled, None] == links[:, 0]).float() @ (
            links[:, 1:] == torch.arange(len(boxes), device=device)
        ).float() > 0
        extra = (
            _people(pipeline, features, labelled, around, boxes, (shown & linked)[..., None] & kinds),
            _objects(pipeline, features, labelled, boxes, shown, kinds),
        )
        person, box = (shown & kinds.any(1)).nonzero().T
        if len(box):  # someone else's helmet teaches what "wear" is not
            valid = torch.ones_like(box, dtype=torch.bool)
            outputs = pipeline.with_pairs(features, outputs, labelled[person], classes[box], boxes[box], valid)
            pairs, ends, rows = outputs.pairs, torch.cat([ends, box]), torch.cat([rows, valid])
    person = pairs.person_index[0]
    rows = rows & pairs.valid[0] & known[person]
    is_link = (torch.stack([persons[person], ends], 1)[:, None] == links).all(2)
    targets = is_link.float() @ torch.from_numpy(example.verbs).to(device).float()
    inputs, slots = pipeline.inputs(features, outputs, around).half(), pipeline.slots[pairs.object_classes[0]]
    found = PairSamples(inputs, slots, torch.ones_like(targets[:, 0]), targets)
    return Samples(map_tensors(lambda x: x[rows], found), *extra)


def _matched(example: Example, stored: Features) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each detected person's labelled box, whether their verbs are known, and each detection's box of its class."""
    people, things, observation = stored.people, stored.things, Observation.of(stored)
    assert people is not None and people.rows is not None and things is not None and things.rows is not None
    found, known = match(example, observation)
    named = np.append(example.classes, -1)[found] == observation.classes
    found, row = np.where(named, found, _UNMATCHED), (things.rows == people.rows.T).int().argmax(1).numpy()
    return found[row], known[row], found


def _people(
    pipeline: TaughtPipeline, features: Features, chosen: Tensor, around: Tensor, boxes: Tensor, theirs: Tensor
) -> PersonSamples:
    """`theirs` is [people, boxes, C]. Of a person's several objects of one class, the largest is learned."""
    crops, people, taught = features.scene.crops, features.people, pipeline.network.taught
    assert crops is not None and people is not None and taught is not None and taught.objects is not None
    owners = crops.owners[0, chosen]
    windows, largest = crops.windows[0, owners], (theirs * areas(boxes)[:, None]).argmax(1)
    shares = in_window(boxes[largest], windows[:, None]).clamp(0, 1) * theirs.any(1)[..., None]
    patches = taught.objects.reduced(crops)[owners].half()
    return PersonSamples(patches, in_window(people.boxes[0, chosen], windows), around[chosen], shares)


def _objects(
    pipeline: TaughtPipeline, features: Features, chosen: Tensor, boxes: Tensor, shown: Tensor, kinds: Tensor
) -> ObjectSamples:
    """The labelled boxes in those people's crops, and as negatives the detected objects that no label covers."""
    things, crops = features.things, features.scene.crops
    assert things is not None and crops is not None
    others = things.boxes[(things.scores >= 0.5) & (things.classes != PERSON_CLASS)]
    others = others[iou(others[:, None], boxes).amax(1) < 0.1]
    near = shared_area(others, crops.windows[0, crops.owners[0, chosen], None]) >= _IN_CROP * areas(others)
    person, box = torch.cat([shown, near], 1).nonzero().T
    targets = torch.cat([kinds, kinds.new_zeros(len(others), kinds.shape[1])])[box].float()
    return ObjectSamples(pipeline.embed_objects(features, chosen[person], torch.cat([boxes, others])[box]), targets)
