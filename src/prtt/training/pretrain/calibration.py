"""Fitting the calibrator, on labels that the verbs were not trained on.

V-COCO's labels say which boxes and verbs are right. `statements.csv` says which phrases of daily life are true of a
person: it is model-labelled, from the pictures, and holds what earlier scorings proposed for each, and some
phrases drawn at random. `reported_statements.csv` holds what the fitted calibrator then said of more people. Its own
scores chose those, so they teach only the checks that come after it.
"""

import csv
from collections.abc import Callable, Iterable, Sequence
from itertools import starmap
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
from prtt.scoring.box_check import is_checked
from prtt.scoring.calibrator import Calibrator, as_matrix
from prtt.scoring.evidence import KINDS
from prtt.training.data.examples import NO_OBJECT, Example

STATEMENTS, REPORTED = (Path(__file__).with_name(name) for name in ("statements.csv", "reported_statements.csv"))
_VERDICTS = {"true": 1.0, "unsure": 0.25, "false": 0.0}
_MATCH, _ON = 0.5, 0.3  # IoU
_PREFERENCE = ("network", "interaction", "object_score", "person_score")
_PENALTY, _KIND_PENALTY = 0.3, 2.0
_WORTH_CHECKING = 0.05


class Statements(NamedTuple):
    box: tuple[float, ...]  # of the person
    truth: dict[Key, float]


class Targets(NamedTuple):
    """For N cells."""

    truth: np.ndarray  # NaN where the labels do not say
    label: np.ndarray  # equal for the cells that state one fact, of which only the best is to be reported


class _Samples(NamedTuple):
    evidence: dict[str, Tensor]
    kinds: Tensor
    truth: np.ndarray


Labeller = Callable[[Pipeline, Candidates], Targets]


class Case(NamedTuple):
    pipeline: Pipeline
    candidates: Candidates
    labeller: Labeller
    boxed: Example | None = None
    """For statements about a photo that was not chosen for what people do in it: its labelled boxes."""


def read_statements(paths: Sequence[Path], data: Path) -> dict[Path, list[Statements]]:
    """By photo, which the files name relative to `data`. A cell lists `verb:object|verb:object`."""
    photos: dict[Path, dict[tuple[float, ...], dict[Key, float]]] = {}
    for path in paths:
        if not path.is_file():
            raise PrttError(f"{path}: no such file of statements")
        with path.open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                said = ((x.split(":"), truth) for name, truth in _VERDICTS.items() for x in row[name].split("|") if x)
                box = tuple(float(row[name]) for name in ("x1", "y1", "x2", "y2"))
                known = photos.setdefault(data / row["photo"], {}).setdefault(box, {})
                known.update({(verb, name or None): truth for (verb, name), truth in said})
        if missing := [photo for photo in photos if not photo.is_file()]:
            raise PrttError(f"{path} names {len(missing)} photos that are not there, such as {missing[0]}")
    return {photo: list(starmap(Statements, people.items())) for photo, people in photos.items()}


def by_statements(
    people: Sequence[Statements], example: Example | None, pipeline: Pipeline, candidates: Candidates
) -> Targets:
    """Where an `example` has COCO's boxes of the photo, a statement about such an object also needs a real box."""
    (rows, entries), pairs, evidence = to_device(
        (candidates.cells, candidates.outputs.pairs, candidates.evidence), torch.device("cpu")
    )
    overlap = iou_matrix(pairs.person_boxes[0].numpy(), [person.box for person in people])[rows.numpy()]
    truth, label = np.full(len(rows), np.nan), np.full(len(rows), -1)
    real = np.ones(len(rows), bool)
    if example is not None:
        real = ((_fit(example, pairs) >= _ON) | (pairs.object_classes[0].numpy() >= len(OBJECTS)))[rows.numpy()]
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


def _fit(example: Example, pairs: Pairs) -> np.ndarray:
    """[Q]: each object's IoU with the nearest labelled box of its class."""
    same = pairs.object_classes[0].cpu().numpy()[:, None] == example.classes
    return (iou_matrix(pairs.object_boxes[0].cpu().numpy(), example.boxes) * same).max(1, initial=0)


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
    labelled = ((x.candidates, x.candidates.evidence or {}, x.labeller(x.pipeline, x.candidates).truth) for x in cases)
    own = _fitted("own", starmap(_statements, labelled))
    first = Calibrator(own | {"rivals.own": torch.ones(len(KINDS))})
    rivals = _fitted("rivals", (_statements(*after_nms(case, first)) for case in cases))
    rivals["rivals.background"] = torch.full((len(KINDS),), -reticence)
    return own | rivals


@torch.no_grad()
def fit_box_check(cases: Sequence[Case], calibrator: Calibrator) -> dict[str, Tensor]:
    """The weights of the calibrator's third regression, or none if no photo has labelled boxes."""
    boxes = [_boxes(case, calibrator.to(case.candidates.valid.device)) for case in cases if case.boxed is not None]
    return _fitted("box", boxes, len(OBJECTS), bias_stiffness=1.0) if boxes else {}


def after_nms(case: Case, calibrator: Calibrator) -> tuple[Candidates, dict[str, Tensor], np.ndarray]:
    """What reaches the second pass, its evidence, and its truth, where a repeat of a better statement is false."""
    case.pipeline.calibrator = calibrator.to(case.candidates.valid.device)
    kept, evidence, _ = case.pipeline.rivalry(case.candidates)
    evidence["background"] = 0 * evidence["background"]  # reticence is a choice, and is not fitted
    truth, label = case.labeller(case.pipeline, kept)
    order = (-evidence["own"].masked_fill(~kept.valid, -torch.inf)).argsort(stable=True).cpu().numpy()
    best = np.isin(np.arange(len(label)), order[np.unique(label[order], return_index=True)[1]])
    return kept, evidence, np.where(best, truth, 0 * truth)


def _statements(candidates: Candidates, evidence: dict[str, Tensor], truth: np.ndarray) -> _Samples:
    assert candidates.kinds is not None
    return _Samples(evidence, candidates.kinds, np.where(candidates.valid.cpu().numpy(), truth, np.nan))


def _boxes(case: Case, calibrator: Calibrator) -> _Samples:
    """Those that something might be said of. A box that is only roughly right counts half."""
    found, pairs = case.candidates, case.candidates.outputs.pairs
    assert case.boxed is not None and found.boxes is not None
    likely = found.valid & (calibrator("own", found.kinds, found.evidence).sigmoid() > _WORTH_CHECKING)
    classes, fit = pairs.object_classes[0], _fit(case.boxed, pairs)
    used = is_checked(classes) & (torch.bincount(found.cells.rows[likely], minlength=len(classes)) > 0)
    return _Samples(found.boxes, classes, np.where(used.cpu().numpy(), (fit >= _ON) / 2 + (fit >= _MATCH) / 2, np.nan))


def _fitted(
    name: str, photos: Iterable[_Samples], count: int = len(KINDS), bias_stiffness: float = 0.02
) -> dict[str, Tensor]:
    """Ridge logistic regression. The `count` kinds share their weights, as far as their labels allow."""
    parts = []
    for evidence, kinds, truth in photos:
        names, targets = ("bias", *evidence), torch.from_numpy(truth).float()
        parts.append([x.cpu()[~targets.isnan()] for x in (as_matrix(evidence, names), kinds, targets)])
    x, kinds, targets = (torch.cat(field) for field in zip(*parts, strict=True))
    shared, own = torch.zeros(len(names), requires_grad=True), torch.zeros(count, len(names), requires_grad=True)
    stiffness = torch.tensor([bias_stiffness] + [1.0] * (len(names) - 1))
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
