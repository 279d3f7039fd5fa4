"""A folder of photos for each action, with no boxes."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from unicodedata import normalize

from prtt.core.annotations import Dataset, Photo
from prtt.core.classes import PERSON
from prtt.core.errors import PrttError
from prtt.formats.fields import Name, spelling_key
from prtt.formats.paths import files_under, is_photo, subfolders
from prtt.formats.problems import Problems, validated
from prtt.formats.sources import opened

NEGATIVES = ("negatives", "negative", "none", "nothing", "other", "background")
"""Names for the folder of photos that show none of the actions."""

_NOT_ACTIONS = {"images", "photos", "labels", "annotations", "train", "val", "valid", "validation", "test"}


def has_action_folders(folder: Path) -> bool:
    """False for the folders of a dataset whose label file is missing."""
    inner = subfolders(folder)
    if any(spelling_key(each.name) in _NOT_ACTIONS for each in inner):
        return False
    return any(is_photo(file) for each in inner for file in files_under(each, depth=3))


def read_action_folders(folder: Path) -> Dataset:
    """A photo shows its folder's action and no other, unless the same file is in that action's folder too."""
    verbs: dict[str, str] = {}
    actions: dict[Path, set[str]] = {}
    empty, skipped = [], [file for file in files_under(folder, depth=0) if is_photo(file)]
    for inner in subfolders(folder):
        name = validated(dict[str, Name], {"folder name": normalize("NFC", inner.name)}, inner)["folder name"]
        files, key = list(files_under(inner)), spelling_key(name).strip()
        skipped += [file for file in files if not is_photo(file)]
        if not (photos := list(filter(is_photo, files))):
            empty.append(name)
        for file in photos:
            actions[file] = set() if key in NEGATIVES else {verbs.setdefault(key, name)}
    if not verbs:
        raise PrttError(f"{folder}: holds only negatives: add a folder of photos for each action")
    with Problems(folder) as problems:
        for same in _same_files(list(actions)):
            shown = set().union(*(actions[file] for file in same))
            if shown and (negative := next((file for file in same if not actions[file]), None)):
                problems.add(negative.relative_to(folder).as_posix(), f"is a negative, and also shows {min(shown)!r}")
            actions.update(dict.fromkeys(same, shown))
    notes = [f"Folders without photos, left out: {len(empty)}, such as {empty[0]!r}."] if empty else []
    if skipped:
        example = skipped[0].relative_to(folder).as_posix()
        notes.append(f"Files that are not photos in an action's folder, left out: {len(skipped)}, such as {example!r}.")
    return Dataset(
        [Photo(file.relative_to(folder).as_posix(), actions=tuple(sorted(its))) for file, its in actions.items()],
        tuple(verbs.values()),
        (PERSON,),
        image_dir=folder.absolute(),
        distinct=True,
        notes=tuple(notes),
    )


def _same_files(files: list[Path]) -> Iterator[list[Path]]:
    by_size, by_content = defaultdict(list), defaultdict(list)
    for file in filter(Path.is_file, files):
        by_size[file.stat().st_size].append(file)
    for file in (file for size, alike in by_size.items() if size and len(alike) > 1 for file in alike):
        with opened(file) as content:
            by_content[hashlib.sha256(content.read()).digest()].append(file)
    return (same for same in by_content.values() if len(same) > 1)
