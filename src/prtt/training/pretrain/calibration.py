"""Fitting the calibrator, on labels that the verbs were not trained on.

V-COCO's labels say which boxes and verbs are right. `statements.csv` says which phrases of daily life are true of a
person: it is model-labelled, from the pictures, and holds what earlier scorings proposed for each, and some
phrases drawn at random.
"""

import csv
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from prtt.core.boxes import iou_matrix
from prtt.core.classes import OBJECTS
from prtt.core.errors import PrttError
from prtt.core.vocabulary import Key
from prtt.inference.pipeline import Candidates, Pipeline
from prtt.model.detections import PERSON_CLASS
from prtt.model.pairs import Pairs
from prtt.runtime.devices import to_device
from prtt.scoring.calibrator import Calibrator, as_matrix
from prtt.scoring.evidence import KINDS
from prtt.training.data.examples import NO_OBJECT, Example

STATEMENTS = Path(__file__).with_name("statements.csv")
_VERDICTS = {"true": 1.0, "unsure": 0.25, "false": 0.0}
_MATCH, _ON = 0.5, 0.3  # IoU
_PREFERENCE = ("network", "interaction", "object_score", "person_score")
_PENALTY, _KIND_PENALTY = 0.3, 2.0


class Statements(NamedTuple):
    box: tuple[float, ...]  # of the person
    truth: dict[Key, float]


class Targets(NamedTuple):
    """For N cells."""

    truth: np.ndarray  # NaN where the labels do not say
    label: np.ndarray  # equal for the cells that state one fact, of which only the best is to be reported


Labeller = Callable[[Pipeline, Candidates], Targets]


class Case(NamedTuple):
    pipeline: Pipeline
    candidates: Candidates
    labeller: Labeller


def read_statements(path: Path, data: Path) -> dict[Path, list[Statements]]:
    """By photo, which the file names relative to `data`. A cell lists `verb:object|verb:object`."""
    photos: dict[Path, list[Statements]] = {}
    if not path.is_file():
        raise PrttError(f"{path}: no such file of statements")
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            said = (
                (each.split(":"), truth) for name, truth in _VERDICTS.items() for each in row[name].split("|") if each
            )
            box = tuple(float(row[name]) for name in ("x1", "y1", "x2", "y2"))
            photos.setdefault(data / row["photo"], []).append(
                Statements(box, {(verb, name or None): x for (verb, name), x in said})
            )
    if missing := [photo for photo in photos if not photo.is_file()]:
        raise PrttError(f"{path} names {len(missing)} photos that are not there, such as {missing[0]}")
    return photos


def by_statements(
    people: Sequence[Statements], example: Example | None, pipeline: Pipeline, candidates: Candidates
) -> Targets:
    """Where an `example` has COCO's boxes of the photo, a statement about such an object also needs a real box."""
    (rows, entries), pairs, evidence = to_device(
        (candidates.cells, candidates.outputs.pairs, candidates.evidence), torch.device("cpu")
    )
    overlap = iou_matrix(pairs.person_boxes[0].numpy(), [person.box for person in people])[rows.numpy()]
    truth, label = np.full(len(rows), np.nan), np.full(len(rows), -1)
    real = np.ones(len(rows), bool) if example is None else _real(example, pairs)[rows.numpy()]
    numbers = {key: number for number, key in enumerate(pipeline.table.vocabulary.entries)}
    for number, person in enumerate(people):
        mine = (overlap.argmax(1) == number) & (overlap[:, number] >= _MATCH)
        for key, value in person.truth.items():
            cells = np.flatnonzero(mine & (entries.numpy() == numbers.get(key, -1)))
            truth[cells[~real[cells]]] = 0
            cells = cells[real[cells]]
            if value and evidence is not None and len(cells):
                # The label does not say which box is meant, so it goes to the one that the network prefers.
                cells = cells[[int(torch.stack([evidence[name][cells] for name in _PREFERENCE]).sum(0).argmax())]]
            truth[cells], label[cells] = value, number * len(numbers) + numbers.get(key, 0)
    return Targets(truth, label)


def _real(example: Example, pairs: Pairs) -> np.ndarray:
    """[Q]: false where the object is of one of COCO's classes, and lies on no labelled box of it."""
    classes = pairs.object_classes[0].numpy()
    on_one = (iou_matrix(pairs.object_boxes[0].numpy(), example.boxes) >= _ON) & (classes[:, None] == example.classes)
    return on_one.any(1) | (classes >= len(OBJECTS))


def by_boxes(example: Example, pipeline: Pipeline, candidates: Candidates) -> Targets:
    """As V-COCO's evaluator: both boxes must fit a labelled pair, and unlabelled people do not count."""
    (rows, entries), pairs = to_device((candidates.cells, candidates.outputs.pairs), torch.device("cpu"))
    table, people = pipeline.table, np.flatnonzero(example.classes == PERSON_CLASS)
    rows, verbs = rows.numpy(), table.sources[:, 0].cpu()[entries].numpy()
    overlap = iou_matrix(pairs.person_boxes[0].numpy(), example.boxes[people])
    nearest, fits = people[overlap.argmax(1)][rows], overlap.max(1)[rows] >= _MATCH
    alone, things = (
        (pairs.object_classes[0] == table.no_object).numpy()[rows],
        iou_matrix(pairs.object_boxes[0].numpy(), example.boxes)[rows],
    )
    truth, label = np.where(example.known[nearest], 0.0, np.nan), np.full(len(rows), -1)
    for number, ((person, thing), its) in enumerate(zip(example.pairs, example.verbs, strict=True)):
        right = (
            fits
            & (nearest == person)
            & (its[verbs] > 0)
            & (alone if thing == NO_OBJECT else ~alone & (things[:, thing] >= _MATCH))
        )
        truth[right], label[right] = 1, number * len(its) + verbs[right]
    return Targets(truth, label)


@torch.no_grad()
def fit_calibrator(cases: Sequence[Case], reticence: float) -> dict[str, Tensor]:
    """The weights of both passes. `reticence` is in log odds: see `DefaultRecipe`."""
    cases = [case for case in cases if case.candidates.evidence is not None]
    own = _fitted(
        "own", ((x.candidates, x.candidates.evidence or {}, x.labeller(x.pipeline, x.candidates).truth) for x in cases)
    )
    first = Calibrator(own | {"rivals.own": torch.ones(len(KINDS))})

    def second(case: Case) -> tuple[Candidates, dict[str, Tensor], np.ndarray]:
        case.pipeline.calibrator = first.to(case.candidates.valid.device)
        kept, evidence, _ = case.pipeline.rivalry(case.candidates)
        del evidence["background"]
        truth, label = case.labeller(case.pipeline, kept)
        order = (-evidence["own"].masked_fill(~kept.valid, -torch.inf)).argsort(stable=True).cpu().numpy()
        best = np.isin(np.arange(len(label)), order[np.unique(label[order], return_index=True)[1]])
        return kept, evidence, np.where(best, truth, 0 * truth)

    return own | _fitted("rivals", map(second, cases)) | {"rivals.background": torch.full((len(KINDS),), -reticence)}


def _fitted(name: str, photos: Iterable[tuple[Candidates, dict[str, Tensor], np.ndarray]]) -> dict[str, Tensor]:
    """Ridge logistic regression. The kinds share their weights, as far as their labels allow."""
    parts = []
    for candidates, evidence, truth in photos:
        assert candidates.kinds is not None
        names, targets = ("bias", *evidence), torch.from_numpy(truth).float()
        known = candidates.valid.cpu() & ~targets.isnan()
        parts.append((as_matrix(evidence, names).cpu()[known], candidates.kinds.cpu()[known], targets[known]))
    x, kinds, targets = (torch.cat(field) for field in zip(*parts, strict=True))
    shared, own = torch.zeros(len(names), requires_grad=True), torch.zeros(len(KINDS), len(names), requires_grad=True)
    stiffness = torch.tensor([0.02] + [1.0] * (len(names) - 1))  # each kind is free to have its own bias
    optimiser = torch.optim.LBFGS([shared, own], max_iter=400, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        logits = (x @ (shared + own).T).gather(1, kinds[:, None])[:, 0]
        value = F.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
        value = value + _PENALTY * shared.square().sum() + _KIND_PENALTY * (stiffness * own.square()).sum()
        value.backward()
        return value

    optimiser.step(loss)
    return {
        f"{name}.{key}": weights.contiguous() for key, weights in zip(names, (shared + own).detach().T, strict=True)
    }
