"""Where datasets keep their label files and photos."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from prtt.core.annotations import Dataset
from prtt.core.errors import PrttError
from prtt.formats import hico_mat, yolo
from prtt.formats.action_folders import has_action_folders
from prtt.formats.paths import PathIndex, files_under, is_photo, steps, subfolders
from prtt.formats.sources import suffix_of

CSV_SUFFIXES = (".csv", ".tsv")

_LABEL_FOLDERS = (
    "",
    "annotations",
    "Annotations",
    "labels",
    "vcoco",
    "data/vcoco",
    "hicodet",
    "hico_20160224_det",
    "hico-det-instance-level",
    "Annotations/hico-det-instance-level",
)
_IMAGE_FOLDERS = (
    "images",
    "",
    "photos",
    "hico_20160224_det/images",
    "images/hico_20160224_det/images",
    "mscoco2014",
    "coco/images",
    "coco",
)
_NOT_LABELS = re.compile(
    r"^[.~]|\.names\.json$|image-level|^instances_vcoco_all|^(instances|captions|person_keypoints)_(train|val)201[47]"
    r"|^hico_20160224_det\.|^notes\.json$"
)
_OFFICIAL = re.compile(r"anno_bbox\.mat|vcoco_(train|val|trainval|test)\.json")
_SPLIT_WORD = re.compile(r"(?<![a-z])(trainval|train|val|test)(?:ing|id|idation)?(?![a-z])")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_SEARCH_DEPTH = 3  # folders below the labels, where nothing says that the photos are there
_BENCHMARK_PHOTO = re.compile(r"(?:HICO|COCO)_([a-z]+\d{4})_")


def split_name(text: str) -> str:
    """`train` for `train2015`, `val` for `labels_validation`. Text without such a word is its own name."""
    words = _SPLIT_WORD.findall(text.lower().replace("trainval_hico", "train"))
    return words[-1] if words else text


def find_splits(path: Path) -> dict[str, Path]:
    """The label file, or the folder of action folders, of each split. Official files win over converted copies."""
    if not os.path.exists(path):  # noqa: PTH110 (never raises)
        raise PrttError(f"{path}: no such file or folder")
    if not path.is_dir():
        file = path.with_name("anno_bbox.mat") if path.name == "anno.mat" else path
        return dict.fromkeys(_splits_in(file), file)
    candidates = defaultdict(list)
    files = _label_files(path)
    for file in [file for file in files if _OFFICIAL.fullmatch(file.name)] or files:
        for split in _splits_in(file):
            candidates[split].append(file)
    if not candidates:
        if names := yolo.names_file(path):
            return {names.stem: names}
        for inner in subfolders(path):  # as Roboflow exports them
            if _SPLIT_WORD.fullmatch(inner.name.lower()):
                for file in _label_files(inner) or [inner] * has_action_folders(inner):
                    candidates[split_name(inner.name)].append(file)
    if not candidates:
        if has_action_folders(path):
            return {split_name(path.absolute().name): path}
        raise PrttError(
            f"{path}: no label file (.json, .csv, data.yaml or anno_bbox.mat) in this folder or its annotations/, "
            "and no folder of photos for each action"
        )
    splits: dict[str, Path] = {}
    for split, files in candidates.items():
        splits |= {split: files[0]} if len(files) == 1 else {file.relative_to(path).as_posix(): file for file in files}
    return splits


def locate_photos(dataset: Dataset, labels: Path, images: Path | None = None) -> None:
    """Set `image_dir`. A photo that is not where its name says is found by the end of its path, and renamed."""
    names = [photo.file_name for photo in dataset.photos]
    folder = dataset.image_dir = find_image_dir(names, labels, images)
    present = set() if folder is None else set(_present(names, folder))
    # Where its neighbours are in place, a photo is missing, and a namesake elsewhere is another photo.
    settled = {tuple(steps(name)[:-1]) for name in present}
    lost = [name for name in dict.fromkeys(names) if tuple(steps(name)[:-1]) not in settled]
    if not lost or (images is None and dataset.benchmark and not any(len(steps(name)) > 1 for name in lost)):
        return
    taken = {os.path.normpath(folder.absolute() / name) for name in present if folder}
    found, ambiguous = _search(lost, labels, images, taken)
    dataset.ambiguous = tuple(ambiguous)
    if found:
        dataset.image_dir = folder = folder or Path(os.path.commonpath([file.parent for file in found.values()]))
        for photo in dataset.photos:
            if photo.file_name in found:
                photo.file_name = Path(os.path.relpath(found[photo.file_name], folder)).as_posix()


def _search(names: list[str], labels: Path, images: Path | None, taken: set[str]) -> tuple[dict[str, Path], list[str]]:
    """The file of each name that has exactly one, and a message for each name that is in doubt."""
    home = (bases := _homes(labels))[0]
    roots = [images.absolute()] if images else [*(base / x for base in bases for x in ("images", "photos")), home]
    for root in roots:
        files: list[Path] = []
        with suppress(PrttError):  # a folder past the limit is no dataset's own
            every = files_under(root, _SEARCH_DEPTH) if root == home and not images else files_under(root)
            files = [file for file in every if is_photo(file) and os.path.normpath(file) not in taken]
        exact, loose = PathIndex(map(str, files)), PathIndex(_loosely(str(file)) for file in files)
        matches = {name: its for name in names if (its := exact.matches(name) or loose.matches(_loosely(name)))}
        if matches:
            break
    claims = Counter(its[0] for its in matches.values() if len(its) == 1)
    found, ambiguous = {}, []
    for name, (first, *others) in matches.items():
        if others:
            ambiguous.append(f"{name}: could be {files[first]} or {files[others[0]]}: give their folder as --images")
        elif claims[first] > 1:
            ambiguous.append(
                f"{name}: {claims[first]} photos of the labels could be {files[first]}: keep their folders"
            )
        else:
            found[name] = files[first]
    return found, ambiguous


def _loosely(path: str) -> str:
    """Without what Windows ignores, and what Label Studio changes in the name of an upload."""
    *folders, name = steps(path.casefold()) or [""]
    return "/".join([*folders, re.sub(r"[^\w.-]", "", _UPLOAD_PREFIX.sub("", name).replace(" ", "_"))])


def find_image_dir(file_names: Sequence[str], labels: Path, images: Path | None = None) -> Path | None:
    """The folder that holds the most of these photos: in or under `images` if given, else near the label file."""
    match = _BENCHMARK_PHOTO.match(file_names[0]) if file_names else None
    home = _homes(labels)[0]
    if images is not None:
        bases = [images]
    elif match:
        bases = [home, *home.parents[:2]]
    else:
        bases = _homes(labels)
    leaves = dict.fromkeys(["", match[1] if match else labels.stem, split_name(labels.stem)])
    leaves[labels.stem.removeprefix("instances_")] = None  # CVAT's subsets
    best, most = None, 0
    for folder in (base / middle / leaf for base in bases for middle in _IMAGE_FOLDERS for leaf in leaves):
        if (count := len(_present(file_names, folder))) > most:
            best, most = folder, count
        if most == len(file_names):
            break
    return best


def _homes(labels: Path) -> list[Path]:
    """The folders that the labels' paths may start from. Those of predictions start where the command was run."""
    home = Path(os.path.abspath(labels)).parent  # noqa: PTH100 (links stay)
    homes = [home, home.parent] if home.name in _LABEL_FOLDERS else [home]
    return [*homes, Path.cwd()] if suffix_of(labels) == ".jsonl" else homes


def _label_files(folder: Path) -> list[Path]:
    files: dict[str, Path] = {}
    for subfolder in _LABEL_FOLDERS:
        for name in sorted(_listing(folder / subfolder)):
            file = folder / subfolder / name
            kind = name == "anno_bbox.mat" or suffix_of(file) in (".json", ".tar", *CSV_SUFFIXES)
            # One copy of each name: `annotations` and `Annotations` are one folder on some systems.
            if kind and not _NOT_LABELS.search(name) and file.is_file():
                files.setdefault(name, file)
    unpacked = {file.parent.name for file in files.values()}
    return [file for name, file in files.items() if name.removesuffix(".tar.gz") not in unpacked]


def _splits_in(file: Path) -> Sequence[str]:
    if suffix_of(file) == ".mat":
        return hico_mat.SPLITS
    return ["train" if "instance-level" in file.name else split_name(file.stem)]


def _present(file_names: Sequence[str], folder: Path) -> list[str]:
    if not (entries := _listing(folder)):
        return []
    return [name for name in file_names if name in entries or ("/" in name and os.path.isfile(folder / name))]  # noqa: PTH113


def _listing(folder: Path) -> set[str]:
    try:
        with os.scandir(folder) as entries:
            return {entry.name for entry in entries}
    except OSError:
        return set()
