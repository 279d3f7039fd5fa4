"""A CSV file with one interaction per row."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from prtt.core.annotations import Dataset, Instance, Photo
from prtt.core.boxes import Box
from prtt.core.classes import PERSON
from prtt.core.errors import PrttError
from prtt.formats.fields import MAX_COORDINATE, PairList, dataset_of, object_name, spelling_key
from prtt.formats.problems import Problems
from prtt.formats.spreadsheet import Numbers, Sheet, read_sheet, write_sheet

_CORNERS = ("x1", "y1", "x2", "y2")
_EXTENTS = ("x", "y", "w", "h")
_TEXT = ("image", "verb", "object")
_MARKS = ("interactions_labelled", "iscrowd")  # of the row's person, or else of its object
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_SPELLINGS = {"xmin": "x1", "ymin": "y1", "xmax": "x2", "ymax": "y2", "width": "w", "height": "h"}
_COLUMNS = (
    {name: name for name in (*_TEXT, "width", "height", *_MARKS)}
    | {f"{owner}_{side}": f"{owner}_{side}" for owner in ("person", "object") for side in _CORNERS + _EXTENTS}
    | {f"{owner}_{word}": f"{owner}_{side}" for owner in ("person", "object") for word, side in _SPELLINGS.items()}
    | {"file_name": "image", "filename": "image", "action": "verb", "image_width": "width", "image_height": "height"}
)
"""Each accepted column name, and the name that it stands for."""
_BLANKS = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"}  # how R, pandas, SQL and people write no value


class _CellError(Exception):
    """The column and the cause."""


def read_pair_csv(path: Path) -> Dataset:
    sheet = read_sheet(path, _COLUMNS)
    positions = _positions(sheet, path)
    rows = []
    photos: dict[str, PairList] = {}
    with Problems(path) as problems:
        for line, cells in sheet.rows:
            if any(cells[len(sheet.columns) :]):
                problems.add(
                    f"line {line}", f"has more cells than the header; quote text that holds {sheet.delimiter!r}"
                )
            else:
                row = {name: cells[at] for name, at in positions.items() if at < len(cells)}
                rows.append((line, {name: cell for name, cell in row.items() if cell and cell.lower() not in _BLANKS}))
        _unify_spellings([row for _, row in rows])
        numbers = Numbers((cell for _, row in rows for name, cell in row.items() if name not in _TEXT), sheet.delimiter)
        for line, row in rows:
            try:
                _add_row(row, numbers, "person_w" in positions, photos)
            except _CellError as error:
                problems.add(f"line {line}, {error.args[0]}", error.args[1])
    return dataset_of([pairs.photo for pairs in photos.values()])


def write_pair_csv(dataset: Dataset, path: Path) -> None:
    header = ["image", "width", "height", *(f"person_{side}" for side in _CORNERS), "verb", "object"]
    header += [f"object_{side}" for side in _CORNERS]
    rows = [[photo.file_name, photo.width, photo.height, *row] for photo in dataset.photos for row in _rows_of(photo)]
    marked = any(_is_marked(instance) for photo in dataset.photos for instance in photo.instances)
    header += _MARKS if marked else ()
    write_sheet(path, [header, *(row[: len(header)] for row in rows)])


def _positions(sheet: Sheet, path: Path) -> dict[str, int]:
    """Where each known column is. Other columns are the user's own business."""
    names = [_COLUMNS.get(column) for column in sheet.columns]
    sides = _EXTENTS if "person_w" in names and "person_x2" not in names else _CORNERS
    required = ["image", "verb", *(f"person_{side}" for side in sides)]
    if any(name and name.startswith("object") for name in names):
        required += ["object", *(f"object_{side}" for side in sides)]
    elif strays := _object_columns_by_another_name(sheet.columns):
        wanted = ", ".join(f"object_{side}" for side in sides)
        raise PrttError(f"{path}: header: {', '.join(strays)} look like the object's: name them object, {wanted}")
    if missing := [name for name in required if name not in names]:
        raise PrttError(f"{path}: header: no column named {', '.join(missing)}")
    used = [*required, "width", "height", *_MARKS]
    if repeated := [name for name, count in Counter(names).items() if name in used and count > 1]:
        raise PrttError(f"{path}: header: two columns stand for {repeated[0]}")
    return {name: names.index(name) for name in used if name in names}


def _object_columns_by_another_name(columns: list[str]) -> list[str]:
    """A second box that has a name beside it, or is called like an object. A face's box, say, is neither."""
    unknown = [column for column in columns if column not in _COLUMNS]
    sides = "|".join([*_CORNERS, *_EXTENTS, *_SPELLINGS, "left", "top", "right", "bottom"])
    boxes = [column for column in unknown if re.fullmatch(rf".+?_?({sides})|({sides})_.+", column)]
    owners = [re.sub(rf"^({sides})_|_?({sides})$", "", column) for column in boxes]
    for owner, count in Counter(owners).items():
        its = [column for column in unknown if owner in column.split("_") or column.startswith(owner)]
        if count >= 4 and (len(its) > count or owner.startswith(("o", "item", "thing", "target", "tool"))):
            return its
    return []


def _unify_spellings(rows: list[dict[str, str]]) -> None:
    """Typed by hand, one class comes in several spellings. The commonest stands for all."""
    for column in ("verb", "object"):
        names = [name for name, _ in Counter(row[column] for row in rows if column in row).most_common()]
        commonest = {spelling_key(name): name for name in reversed(names)}
        chosen = {name: commonest[spelling_key(name)] for name in names}
        for row in rows:
            if column in row:
                row[column] = chosen[row[column]]


def _add_row(row: dict[str, str], numbers: Numbers, extents: bool, photos: dict[str, PairList]) -> None:
    for column in _TEXT:
        if re.search(r"[\x00-\x1f\x7f-\x9f]", row.get(column, "")) or len(row.get(column, "")) > 1024:
            raise _CellError(column, "should be one line of text; is a quote not closed?")
    if "image" not in row:
        raise _CellError("image", "is empty; repeat the photo's name in each of its rows")
    if not re.search(r"\.\w{2,5}$", row["image"]):
        raise _CellError("image", f"{row['image']!r} is not a file name such as a.jpg; remove notes and totals")
    person, target = (_box(row, owner, numbers, extents) for owner in ("person", "object"))
    category = object_name(row["object"]) if "object" in row else None
    if target and not category:
        raise _CellError("object", "is empty, but the row has an object box")
    if category and not target:
        raise _CellError("object", f"{category!r} has no box; leave the name empty for a verb without an object")
    if "verb" in row and not person:
        raise _CellError("verb", f"{row['verb']!r} has no person box")
    name = row["image"].replace("\\", "/")
    pairs = photos.get(name) or photos.setdefault(name, PairList(Photo(name)))
    _set_size(pairs.photo, row, numbers)
    if person and "verb" in row:
        pairs.add(person, row["verb"], target, category)
    boxes = [pairs.instance(box, name) for box, name in ((person, PERSON), (target, category)) if box and name]
    for column in (column for column in _MARKS if boxes and column in row):
        if (value := _TRUTH.get(row[column].lower())) is None:
            raise _CellError(column, f"{row[column][:40]!r} is not true or false")
        setattr(pairs.photo.instances[boxes[0]], "crowd" if column == "iscrowd" else column, value)


def _box(row: dict[str, str], owner: str, numbers: Numbers, extents: bool) -> Box | None:
    columns = [f"{owner}_{side}" for side in (_EXTENTS if extents else _CORNERS)]
    if not any(column in row for column in columns):
        return None
    x1, y1, x2, y2 = (_number(row, column, numbers) for column in columns)
    if extents:
        x2, y2 = x1 + x2, y1 + y2
    if x2 < x1 or y2 < y1:
        cause = "is negative" if extents else "lies before the first corner; name widths and heights _w and _h"
        raise _CellError(columns[2 if x2 < x1 else 3], cause)
    return x1, y1, x2, y2


def _set_size(photo: Photo, row: dict[str, str], numbers: Numbers) -> None:
    for column in ("width", "height"):
        if column in row:
            value, earlier = _number(row, column, numbers), getattr(photo, column)
            if value < 1 or not value.is_integer():
                raise _CellError(column, f"{value:g} is not a number of pixels")
            if earlier not in (None, value):
                raise _CellError(column, f"is {value:g}, but {earlier} in an earlier row of this photo")
            setattr(photo, column, int(value))


def _number(row: dict[str, str], column: str, numbers: Numbers) -> float:
    try:
        value = numbers.parse(row.get(column, ""))
    except ValueError as error:
        raise _CellError(column, str(error)) from error
    if abs(value) > MAX_COORDINATE:
        raise _CellError(column, f"{value:g} is past the limit of {MAX_COORDINATE:,} pixels")
    return value


def _rows_of(photo: Photo) -> Iterator[list[str | float | None]]:
    """A row for each label, for each box in no label, and for each box with a mark."""
    for label in photo.labels:
        target = None if label.object is None else photo.instances[label.object]
        yield _row(photo.instances[label.person], label.verb, target)
    used = {position for label in photo.labels for position in (label.person, label.object)}
    alone = [i for at, i in enumerate(photo.instances) if at not in used or _is_marked(i)]
    for instance in alone:
        row = _row(instance, None, None) if instance.category == PERSON else _row(None, None, instance)
        yield [*row[:-2], None if instance.interactions_labelled else "false", "true" if instance.crowd else None]
    if not photo.labels and not alone:
        yield _row(None, None, None)


def _row(person: Instance | None, verb: str | None, target: Instance | None) -> list[str | float | None]:
    boxes = [[None] * 4 if i is None else [round(value, 6) for value in i.box] for i in (person, target)]
    return [*boxes[0], verb, None if target is None else target.category, *boxes[1], None, None]


def _is_marked(instance: Instance) -> bool:
    return instance.crowd or not instance.interactions_labelled
