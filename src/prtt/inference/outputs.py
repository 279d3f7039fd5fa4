"""From the tensors of one photo to its instances and interactions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from prtt.core.body import PART_STATES, PARTS
from prtt.core.classes import PERSON
from prtt.core.instances import indexed
from prtt.core.interactions import Instance, Interaction
from prtt.model.detections import SURE
from prtt.model.network import Features, Outputs
from prtt.scoring.parts import reported_parts
from prtt.scoring.phrase_table import PhraseTable


class PairOutputs(NamedTuple):
    """The answer for a photo, as Q rows. The first seven are the outputs of an exported model."""

    scores: Tensor  # [Q, verbs], after NMS
    person_boxes: Tensor
    object_boxes: Tensor
    object_classes: Tensor
    part_points: Tensor  # [Q, 10, 3]: x, y, confidence
    part_weights: Tensor  # [Q, 10]: the chance that the part is used
    part_states: Tensor  # [Q, 10]: its likeliest state but `no_interaction`, counted inside its group
    person_index: Tensor
    object_index: Tensor  # -1 for no object, and for a located one


def pair_outputs(scores: Tensor, outputs: Outputs) -> PairOutputs:
    pairs, parts = outputs.pairs, outputs.parts
    if parts is None:
        weights = scores.new_zeros(len(scores), len(PARTS))
        points, states = weights[..., None].expand(-1, -1, 3), weights.long()
    else:
        states = torch.stack(
            [parts.state_logits[0, :, n, : len(its) - 1].argmax(-1) for n, its in enumerate(PART_STATES)], -1
        )
        points, weights = parts.points[0], parts.weight_logits[0].float().sigmoid()
    boxes = pairs.person_boxes[0], pairs.object_boxes[0]
    return PairOutputs(
        scores, *boxes, pairs.object_classes[0], points, weights, states, pairs.person_index[0], pairs.object_index[0]
    )


def describe(
    outputs: PairOutputs,
    features: Features,
    table: PhraseTable,
    top_k: int = 100,
    attention: Tensor | None = None,
    detected: Sequence[Instance] | None = None,
    list_all: bool = False,
) -> tuple[list[Instance], list[Interaction]]:
    """The `top_k` best scores above zero, best first, and the instances that they index.

    Args:
        attention: [Q, H, W].
        detected: the boxes that `features` were made from, if they are not DETR's.
        list_all: put all of those among the instances, in their order.
    """
    scores, people, things, classes, points, weights, states, persons, objects = (x.cpu().numpy() for x in outputs)
    rows, columns = np.nonzero(scores)
    order = np.argsort(-scores[rows, columns], kind="stable")[:top_k]
    rows, interactions = rows[order].tolist(), []
    for row, column in zip(rows, columns[order].tolist(), strict=True):
        name, verb, person, thing = table.objects[classes[row]], table.verbs[column], people[row], things[row]
        taught = table.vocabulary.name == "own" or (verb, name) in table.vocabulary.taught
        parts = reported_parts(verb, name, points[row], weights[row], states[row], person, thing, taught)
        interactions.append(
            Interaction(
                person_box=tuple(person.tolist()),
                object_box=None if name is None else tuple(thing.tolist()),
                object=name and table.vocabulary.spellings.get(name, name),
                verb=verb,
                score=float(scores[row, column]),
                parts=parts,
                attention=None if attention is None else attention[0, row].float().cpu().numpy(),
            )
        )
    if features.people is None or features.things is None:  # learned queries
        return indexed(interactions)

    assert features.people.rows is not None and features.things.rows is not None
    person_rows, thing_rows = features.people.rows[0].tolist(), features.things.rows[0].tolist()
    known = _detr_instances(features, table) if detected is None else dict(enumerate(detected))
    # Everyone first, then the rest as the interactions name them: a higher threshold only shortens the list.
    listed = [row for row, one in known.items() if list_all or (one.is_person and (one.score >= SURE or detected))]
    places = {row: place for place, row in enumerate(listed)}
    for number, (row, each) in enumerate(zip(rows, interactions, strict=True)):
        ends = [person_rows[persons[row]]]
        if each.object is not None and each.object_box is not None:
            ends.append(thing_rows[objects[row]] if objects[row] >= 0 else -1 - row)
            known.setdefault(ends[1], Instance(each.object, each.object_box, each.score))
        subject, *target = ((places.setdefault(end, len(places)), known[end]) for end in ends)
        each = replace(each, person_index=subject[0], person_box=subject[1].box, person_id=subject[1].id)
        for place, one in target:
            name = each.object if each.object in table.vocabulary.shown.values() else one.name
            each = replace(each, object_index=place, object_box=one.box, object_id=one.id, object=name)
        interactions[number] = each
    return [known[row] for row in places], interactions


def _detr_instances(features: Features, table: PhraseTable) -> dict[int, Instance]:
    assert features.things is not None and features.things.rows is not None
    boxes, classes, scores, rows = (x[0].tolist() for x in (*features.things[:3], features.things.rows))
    names = (table.objects[kind] or PERSON for kind in classes)
    return {
        row: Instance(table.vocabulary.labelled_as.get(name, name), tuple(box), score)
        for row, name, box, score in zip(rows, names, boxes, scores, strict=True)
        if score
    }
