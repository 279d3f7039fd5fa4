"""Predictions as JSON Lines, one line per photo or frame."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import FiniteFloat

from prtt.core.annotations import Dataset, Photo
from prtt.core.errors import PrttError
from prtt.core.interactions import Instance, Interaction, PartState
from prtt.formats.fields import Coordinate, FourNumbers, Index, Name, PairList, Side, dataset_of, object_name
from prtt.formats.problems import Problems, validated
from prtt.formats.sources import collector_paused, opened, parse_json
from prtt.result import Result

MAX_LINE_BYTES = 64 << 20  # about 300,000 interactions in one photo


@dataclass(slots=True)
class _Part:
    part: str
    state: str
    score: FiniteFloat
    point: tuple[Coordinate, Coordinate]


@dataclass(slots=True)
class _Interaction:
    person_box: FourNumbers
    object_box: FourNumbers | None
    object: Name | None
    verb: Name
    score: FiniteFloat
    parts: tuple[_Part, ...] = ()
    person_id: int | None = None
    object_id: int | None = None
    person_index: Index | None = None
    object_index: Index | None = None


@dataclass(slots=True)
class _Instance:
    box: FourNumbers
    name: Name
    score: FiniteFloat
    id: int | None = None


@dataclass(slots=True)
class _Line:
    image: str
    width: Side
    height: Side
    interactions: list[_Interaction]
    frame: int | None = None
    time: FiniteFloat | None = None
    instances: tuple[_Instance, ...] = ()


def read_predictions(path: Path | str) -> list[Result]:
    """Read a `.jsonl` or `.jsonl.gz` file, as `prtt predict --jsonl` writes it."""
    with collector_paused():
        return list(iter_predictions(Path(path)))


def iter_predictions(path: Path) -> Iterator[Result]:
    """As `read_predictions`, holding one line in memory at a time."""
    if path.suffix.lower() in (".pkl", ".pickle", ".mat"):
        raise PrttError(f"{path}: predictions must be JSON Lines, as `prtt predict --jsonl` writes them")
    with opened(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
            if len(line) > MAX_LINE_BYTES:
                raise PrttError(f"{path}: line {number}: longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
            if line.strip():
                record = validated(_Line, parse_json(line, path, number), f"{path}: line {number}")
                with Problems(path) as problems:
                    result = _result(record, f"line {number}", problems)
                yield result


def as_dataset(results: Iterable[Result], threshold: float = 0.0) -> Dataset:
    """Predictions that score at least `threshold` as labels, for a person to correct."""
    photos = []
    for result in results:
        if result.frame is not None:
            raise PrttError(f"{result.image}: frame {result.frame}: labels need photos; save the frames as files")
        name = validated(dict[str, Name], {"image": result.image}, "the predictions")["image"]
        photos.append(_draft(Photo(name, result.width, result.height), result, threshold))
    return dataset_of(photos)


def _draft(photo: Photo, result: Result, threshold: float) -> Photo:
    """Idle people and given boxes stay, since linking a box is quicker than drawing it."""
    pairs = PairList(photo)
    kept = [found for found in result.interactions if found.score >= threshold]
    for found in kept:
        pairs.add(found.person_box, found.verb, found.object_box, found.object)
    named, linked = ({found.object_index for found in some} for some in (result.interactions, kept))
    for index, each in enumerate(result.instances):
        # A linked box is there already, perhaps under a typed name that is not the detector's.
        if index not in linked and (each.is_person or each.score >= threshold or index not in named):
            pairs.instance(each.box, object_name(each.name))
    return photo


def _result(line: _Line, place: str, problems: Problems) -> Result:
    interactions = []
    for number, found in enumerate(line.interactions):
        if (found.object is None) != (found.object_box is None):
            problems.add(f"{place}: interactions[{number}].object", "must be null exactly when object_box is null")
        parts = tuple([PartState(p.part, p.state, p.score, p.point) for p in found.parts])
        name, ids = found.object and object_name(found.object), (found.person_id, found.object_id)
        rows = found.person_index, found.object_index
        if any(row is not None and row >= len(line.instances) for row in rows):
            problems.add(f"{place}: interactions[{number}]", f"points past the {len(line.instances)} instances")
        interactions.append(
            Interaction(found.person_box, found.object_box, name, found.verb, found.score, parts, *ids, None, *rows)
        )
    instances = [Instance(each.name, each.box, each.score, each.id) for each in line.instances]
    return Result(line.image, line.width, line.height, interactions, line.frame, line.time, instances)
