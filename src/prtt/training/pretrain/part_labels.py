"""Completing each dataset from the other: HAKE has part states but no keypoints, and V-COCO the reverse."""

from collections.abc import Sequence

import numpy as np

from prtt.core.body import PARTS
from prtt.core.boxes import area
from prtt.core.errors import PrttError
from prtt.core.vocabulary import HICO_EQUIVALENT
from prtt.training.data.examples import NO_OBJECT, Example, with_idle_states

_HANDS = [index for index, part in enumerate(PARTS) if part.group == "hand"]
_FEET = [index for index, part in enumerate(PARTS) if part.group == "foot"]
# The nearest HICO-DET verb for the V-COCO classes that have no exact equivalent.
_NEAREST = HICO_EQUIVALENT | {"look_obj": "inspect", "eat_instr": "lift", "work_on_computer_instr": "type_on"}


def derive_states(examples: Sequence[Example], hake: Sequence[Example], verbs: Sequence[str]) -> None:
    """Give V-COCO's pairs the mean part states of HAKE's pairs with the same verb and object, in place."""
    labelled = [(x, row) for x in hake for row in range(len(x.pairs)) if not np.isnan(x.states[row, 0, 0])]
    if not labelled:
        raise PrttError("files.hake has no part states: give HAKE's instance-level file")
    all_verbs = np.array([x.verbs[row] for x, row in labelled], np.float32)
    all_states = np.array([x.states[row] for x, row in labelled], np.float32)
    classes = np.array([x.classes[x.pairs[row, 1]] for x, row in labelled])
    # A pair's states are the union over its verbs, so pairs with fewer verbs say more about each.
    weights = all_verbs / all_verbs.sum(1, keepdims=True) ** 4
    usual: dict[tuple[int, int], np.ndarray | None] = {}

    def usual_states(column: int, kind: int) -> np.ndarray | None:
        if (column, kind) not in usual:
            nearest = _NEAREST.get(verbs[column])
            share = weights[:, verbs.index(nearest)] if nearest in verbs else np.zeros(len(weights))
            if np.count_nonzero(share * (classes == kind)) >= 10:
                share = share * (classes == kind)
            rows = np.flatnonzero(share)
            usual[column, kind] = np.average(all_states[rows], 0, share[rows]) if len(rows) else None
        return usual[column, kind]

    for example in examples:
        for row, (_, thing) in enumerate(example.pairs):
            if thing != NO_OBJECT:
                columns = np.flatnonzero(example.verbs[row]).tolist()
                found = [usual_states(column, example.classes[thing]) for column in columns]
                if known := [states for states in found if states is not None]:
                    example.states[row] = np.max(known, 0)
        assign_sides(example)


def assign_sides(example: Example) -> None:
    """Give a pair's hand states to the hands that are at the object, and a kick to the nearer foot."""
    for states, (person, thing) in zip(example.states, example.pairs, strict=True):
        if np.isnan(states[0, 0]):
            continue
        box, reach = example.boxes[thing], 0.12 * np.sqrt(area(example.boxes[person]))
        small = area(box) < 0.15 * area(example.boxes[person])
        for sides in (_HANDS, _FEET) if small else (_HANDS,):
            points = example.keypoints[person, [PARTS[side].keypoints[0] for side in sides]]
            if points[:, 2].any():
                gap = np.linalg.norm(points[:, :2] - np.clip(points[:, :2], box[:2], box[2:]), axis=1)
                gap = np.where(points[:, 2] > 0, gap, 2 * reach)
                either = np.minimum(1, states[sides].max(0) + 0.5 * states[sides].min(0))
                states[sides] = either * (gap <= max(gap.min(), reach))[:, None]
        with_idle_states(states)


def borrow_keypoints(examples: Sequence[Example], donors: Sequence[Example], rng: np.random.Generator) -> None:
    """Give each person the pose of a donor who stands to an object of the same class in the most similar way.

    Otherwise the mere presence of keypoints would tell the network that HICO-DET's verbs are not being asked.
    """
    layouts: dict[int, list[np.ndarray]] = {}
    poses: dict[int, list[np.ndarray]] = {}
    for donor in donors:
        for seen in (donor, donor.mirrored()):
            for person, thing in seen.pairs:
                if thing != NO_OBJECT and seen.keypoints[person, :, 2].sum() >= 4:
                    box, pose = seen.boxes[person], seen.keypoints[person].copy()
                    pose[:, :2] = (pose[:, :2] - box[:2]) / (box[2:] - box[:2])
                    layouts.setdefault(seen.classes[thing], []).append(_layout(seen, person, thing))
                    poses.setdefault(seen.classes[thing], []).append(pose)
    if not layouts:
        return
    stacked = {kind: np.array(rows) for kind, rows in layouts.items()}
    everyone = np.concatenate(list(stacked.values()))[::8], [pose for kind in stacked for pose in poses[kind]][::8]
    for example in examples:
        for person, thing in example.pairs[::-1]:
            kind = example.classes[thing]
            known, their_poses = (stacked[kind], poses[kind]) if len(poses.get(kind, ())) >= 100 else everyone
            distance = np.abs(known - _layout(example, person, thing)).sum(1) + 0.3 * rng.random(len(known))
            box, pose = example.boxes[person], their_poses[distance.argmin()]
            example.keypoints[person] = np.column_stack([box[:2] + pose[:, :2] * (box[2:] - box[:2]), pose[:, 2]])
        assign_sides(example)


def _layout(example: Example, person: int, thing: int) -> np.ndarray:
    box = example.boxes[person]
    size = np.maximum(box[2:] - box[:2], 1)
    corners = np.arcsinh(2 * (example.boxes[thing].reshape(2, 2) - box[:2]) / size - 1) * [0.5, 1]
    return np.array([*corners.ravel(), 2 * np.log(size[0] / size[1]), box[3] > 0.97 * example.size[1]], np.float32)
