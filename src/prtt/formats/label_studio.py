"""Label Studio: tasks and a labelling config to correct boxes with, and its full JSON export as labels.

A relation links a person to an object, and its labels are the verbs. Verbs without an object are choices on the person.
"""

import json
import os
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import parse_qs, quote, unquote, urlsplit
from xml.etree import ElementTree

from pydantic import Field

from prtt.core.annotations import Dataset, Instance, Label, Photo
from prtt.core.boxes import Box
from prtt.core.classes import PERSON
from prtt.core.errors import PrttError
from prtt.core.files import write_text
from prtt.formats.fields import Name, Side, dataset_of, object_name
from prtt.formats.problems import Problems, validated
from prtt.media.images import image_size

_LOCAL_FILES = "/data/local-files/?d="
_IMAGE, _BOXES, _VERBS, _MARKS = "image", "box", "verbs", "marks"  # the names of the config's tags
_VERB_TAGS = (_VERBS, "verb", "actions", "action")
_UNLABELLED, _CROWD = "not labelled", "crowd"
_Percent = Annotated[float, Field(ge=-100, le=200)]  # a box may overhang


@dataclass(slots=True)
class _Value:
    x: _Percent | None = None
    y: _Percent | None = None
    width: _Percent | None = None
    height: _Percent | None = None
    rotation: float = 0
    points: list[tuple[_Percent, _Percent]] | None = None
    rectanglelabels: tuple[Name, ...] = ()
    polygonlabels: tuple[Name, ...] = ()
    labels: tuple[Name, ...] = ()
    choices: tuple[Name, ...] = ()


@dataclass(slots=True)
class _Result:
    """A region, one more control's answer for the region of the same id, or a relation."""

    type: str
    id: str | None = None
    from_name: str = ""
    original_width: Side | None = None
    original_height: Side | None = None
    value: dict[str, Any] = field(default_factory=dict)
    from_id: str | None = None
    to_id: str | None = None
    direction: Literal["right", "left", "bi"] = "right"
    labels: tuple[Name, ...] | None = None


@dataclass(slots=True)
class _Annotation:
    result: list[_Result]
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None


@dataclass(slots=True)
class _Task:
    data: dict[str, Any]
    id: int | None = None
    annotations: list[_Annotation] = field(default_factory=list)


def read_label_studio(content: object, path: Path) -> Dataset:
    """Only what a person submitted counts: a task's ground truth, or else its latest annotation."""
    photos, waiting, ignored = [], [], Counter[str]()
    with Problems(path) as problems:
        for number, task in enumerate(validated(list[_Task], content, path)):
            place = f"[{number}]" if task.id is None else f"task {task.id}"
            url = task.data.get(_IMAGE) or next((each for each in task.data.values() if isinstance(each, str)), None)
            name = validated(dict[str, Name], {_IMAGE: _file_name(url)}, f"{path}: {place}: data")[_IMAGE]
            if submitted := [each for each in task.annotations if not each.was_cancelled]:
                chosen = max(reversed(submitted), key=lambda each: (each.ground_truth, each.updated_at or ""))
                photos.append(_photo(name, chosen.result, f"{place} ({name})", problems, ignored))
            else:
                waiting.append(name)
    if not photos:
        raise PrttError(f"{path}: no task has an annotation: submit each one in Label Studio, then export as JSON")
    notes = [f"Answers to {tag!r}, which are no boxes or verbs, left out: {count}." for tag, count in ignored.items()]
    if waiting:
        notes.append(f"Tasks that were skipped or not submitted, left out: {len(waiting)}, such as {waiting[0]!r}.")
    return replace(dataset_of(photos), distinct=True, notes=tuple(notes))


def _file_name(url: object) -> object:
    if not isinstance(url, str) or not re.match(r"/data/|/tasks/|[a-z][a-z0-9]+://", url):
        return url
    try:
        parts = urlsplit(url)
    except ValueError:
        return url
    return parse_qs(parts.query)["d"][0] if "d" in parse_qs(parts.query) else unquote(parts.path)


def _photo(name: str, results: list[_Result], place: str, problems: Problems, ignored: Counter[str]) -> Photo:
    photo, positions = Photo(name), dict[str | None, int]()
    answers: dict[str | None, list[tuple[_Result, _Value]]] = {}
    for number, each in enumerate(results):
        if each.type in ("rectanglelabels", "rectangle", "polygonlabels", "polygon", "labels", "choices"):
            value = validated(_Value, each.value, f"{problems.path}: {place}: region {each.id!r}")
            answers.setdefault(each.id or f"#{number}", []).append((each, value))
        elif each.type != "relation":
            ignored[each.from_name] += 1
    for region, its in answers.items():
        instance = _instance(photo, its, f"{place}: region {region!r}", problems)
        for each, value in its:
            if instance and each.from_name == _MARKS:
                instance.crowd = _CROWD in value.choices
                instance.interactions_labelled = _UNLABELLED not in value.choices
            elif instance and instance.category == PERSON and each.from_name in _VERB_TAGS:
                photo.labels += [Label(len(photo.instances), None, verb) for verb in value.choices]
            elif value.choices:
                ignored[each.from_name] += 1
        if instance:
            positions[region] = len(photo.instances)
            photo.instances.append(instance)
    for relation in (each for each in results if each.type == "relation"):
        if relation.from_id in positions and relation.to_id in positions:
            _link(photo, positions[relation.from_id], positions[relation.to_id], relation, place, problems)
        else:
            problems.add(place, f"the relation from {relation.from_id!r} to {relation.to_id!r} does not join two boxes")
    return photo


def _instance(photo: Photo, answers: list[tuple[_Result, _Value]], place: str, problems: Problems) -> Instance | None:
    """None for answers about the whole photo, and after a problem."""
    result, value = max(answers, key=lambda answer: _percent_box(answer[1]) is not None)
    names = [name for _, each in answers for name in (*each.rectanglelabels, *each.polygonlabels, *each.labels)]
    if (box := _percent_box(value)) is None:
        if result.type.startswith(("rectangle", "polygon")):
            problems.add(place, "has no x, y, width and height")
    elif len(set(names)) != 1:
        problems.add(place, f"a box needs one label, and this has {len(set(names))}")
    elif value.rotation % 360:
        problems.add(place, f"the {names[0]} box is rotated by {value.rotation:g} degrees: draw it upright")
    elif not (result.original_width and result.original_height):
        problems.add(place, "has no original_width and original_height, which its percentages need")
    else:
        photo.width, photo.height = width, height = result.original_width, result.original_height
        x1, y1, x2, y2 = (round(each * side / 100, 3) for each, side in zip(box, (width, height) * 2, strict=True))
        return Instance((x1, y1, x2, y2), object_name(names[0]))
    return None


def _percent_box(value: _Value) -> Box | None:
    if value.points:
        xs, ys = zip(*value.points, strict=True)
    elif value.x is None or value.y is None or value.width is None or value.height is None:
        return None
    else:
        xs, ys = (value.x, value.x + value.width), (value.y, value.y + value.height)
    return min(xs), min(ys), max(xs), max(ys)


def _link(photo: Photo, start: int, end: int, relation: _Result, place: str, problems: Problems) -> None:
    """The arrow says who acts only between two people. Otherwise it is the person, whichever way it was drawn."""
    pairs = [(a, b) for a, b in ((start, end), (end, start)) if photo.instances[a].category == PERSON]
    if len(pairs) == 2 and relation.direction != "bi":
        pairs = [pairs[relation.direction == "left"]]
    what = f"the relation between {photo.instances[start].category} and {photo.instances[end].category}"
    if not pairs:
        problems.add(place, f"{what} needs a box labelled 'person' at one end")
    elif not relation.labels:
        problems.add(place, f"{what} has no verb: choose one in the Relations panel")
    photo.labels += [Label(person, target, verb) for person, target in pairs for verb in relation.labels or ()]


def config_path(path: Path) -> Path:
    return path.with_suffix(".xml")


def write_label_studio(dataset: Dataset, path: Path, image_url: str | None = None) -> Path | None:
    """Write tasks whose predictions are the labels, and the labelling config beside them.

    Photos are at `image_url` followed by their names in the labels. Without it they are Label Studio's local files,
    and the folder to add as its storage is returned; the document root must be that folder's parent.
    """
    if name := next((name for name in (*dataset.verbs, *dataset.objects) if re.search(r"\$\w", name)), None):
        raise PrttError(f"Label Studio would take the $ in {name!r} for a variable: rename it")
    files, storage = [dataset.path_of(photo) for photo in dataset.photos], None
    if image_url is not None:
        urls = [f"{image_url.rstrip('/')}/{quote(os.fsencode(photo.file_name))}" for photo in dataset.photos]
    elif dataset.image_dir is None:
        raise PrttError(f"Label Studio needs the photos, such as {dataset.photos[0].file_name}: give --images")
    else:
        whole = [Path(os.path.abspath(file)) for file in files if file]  # noqa: PTH100 (links stay)
        storage = Path(os.path.commonpath([file.parent for file in whole]))
        urls = [_LOCAL_FILES + quote(os.fsencode(file.relative_to(storage.parent).as_posix())) for file in whole]
    tasks = [
        {"data": {_IMAGE: url}, "predictions": [{"model_version": "prtt", "result": _results(photo, file)}]}
        for photo, file, url in zip(dataset.photos, files, urls, strict=True)
    ]
    write_text(path, json.dumps(tasks) + "\n")
    write_text(config_path(path), _config(dataset))
    return storage


def _results(photo: Photo, file: Path | None) -> list[dict[str, Any]]:
    if photo.width and photo.height:
        width, height = photo.width, photo.height
    elif file is None:
        raise PrttError(f"Label Studio's boxes are in percent, and the size of {photo.file_name} is unknown")
    else:
        width, height = image_size(file)
    verbs: dict[tuple[int, int | None], list[str]] = {}
    for label in photo.labels:
        verbs.setdefault((label.person, label.object), []).append(label.verb)
    results: list[dict[str, Any]] = []
    for at, instance in enumerate(photo.instances):
        sides = zip(instance.box, (width, height) * 2, strict=True)
        x1, y1, x2, y2 = (min(max(100 * each / side, 0), 100) for each, side in sides)
        box = {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "rotation": 0}
        region = {"id": f"box{at}", "to_name": _IMAGE, "original_width": width, "original_height": height}
        answers = [
            (_BOXES, "rectanglelabels", [instance.category]),
            (_VERBS, "choices", verbs.get((at, None))),
            (_MARKS, "choices", [_CROWD] * instance.crowd + [_UNLABELLED] * (not instance.interactions_labelled)),
        ]
        results += [
            region | {"from_name": tag, "type": kind, "value": box | {kind: names}}
            for tag, kind, names in answers
            if names
        ]
    return results + [
        {"type": "relation", "from_id": f"box{person}", "to_id": f"box{target}", "direction": "right", "labels": names}
        for (person, target), names in verbs.items()
        if target is not None
    ]


def _config(dataset: Dataset) -> str:
    view = ElementTree.Element("View")

    def add(tag: str, child: str, values: tuple[str, ...], **attributes: str) -> None:
        parent = ElementTree.SubElement(view, tag, attributes)
        parent.extend([ElementTree.Element(child, value=value) for value in values])

    labels = [label for photo in dataset.photos for label in photo.labels]
    only_linked = {x.verb for x in labels} - {x.verb for x in labels if x.object is None}
    per_region = {"toName": _IMAGE, "perRegion": "true", "choice": "multiple", "showInline": "true"}
    ElementTree.SubElement(view, "Image", name=_IMAGE, value=f"${_IMAGE}", zoom="true", zoomControl="true")
    add("RectangleLabels", "Label", dataset.objects, name=_BOXES, toName=_IMAGE, canRotate="false")
    add("Relations", "Relation", dataset.verbs)
    if alone := tuple(verb for verb in dataset.verbs if verb not in only_linked):
        add("Choices", "Choice", alone, name=_VERBS, **per_region, whenTagName=_BOXES, whenLabelValue=PERSON)
    add("Choices", "Choice", (_UNLABELLED, _CROWD), name=_MARKS, **per_region)
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode") + "\n"
