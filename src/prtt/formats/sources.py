"""Opening label files, plain or compressed, within a size limit."""

import gc
import gzip
import json
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from prtt.core.errors import PrttError

MAX_BYTES = 1 << 30  # after unpacking; COCO's largest instances file has under half of this


def suffix_of(path: Path) -> str:
    """The suffix that tells the content: `.jsonl` for `a.JSONL.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix.replace(".tgz", ".tar")


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked if it ends in `.gz`. A failure to read them becomes a PrttError."""
    try:
        with gzip.open(path) if path.suffix.lower() in (".gz", ".tgz") else path.open("rb") as file:
            yield cast(IO[bytes], file)
    except (OSError, EOFError, zlib.error, tarfile.TarError) as error:
        raise PrttError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def read_bytes(path: Path) -> bytes:
    """The content of a file, or of the first JSON file in a tar archive."""
    with opened(path) as file:
        _check_size(path, path.stat().st_size)
        content = _json_member(path, file) if suffix_of(path) == ".tar" else file.read(MAX_BYTES + 1)
    _check_size(path, len(content))
    return content


def read_text(path: Path, encoding_name: str = "UTF-8") -> str:
    """`encoding_name` is what the program that saves such a file calls UTF-8."""
    advice = f"not UTF-8 text: save the file as {encoding_name}"
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise PrttError(f"{path}: line {line}: {advice}") from error
    if "\0" in text:
        raise PrttError(f"{path}: {advice}")
    return text


def read_json(path: Path) -> Any:
    return parse_json(read_bytes(path), path)


def parse_json(content: bytes, path: Path, line: int | None = None) -> Any:
    """`line` is the place of `content` in a file that has one JSON value a line."""
    source = f"{path}: line {line}" if line else path
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise PrttError(f"{path}: the file is empty") from error
        place = f"line {line or error.lineno}, column {error.colno}"
        raise PrttError(f"{path}: {place}: not valid JSON: {error.msg}") from error
    except UnicodeDecodeError as error:
        raise PrttError(f"{source}: not UTF-8 text: save the file as UTF-8") from error
    except (RecursionError, ValueError) as error:
        raise PrttError(f"{source}: the JSON is nested too deeply or holds an overlong number") from error


@contextmanager
def collector_paused() -> Iterator[None]:
    """Reading makes millions of objects and no cycles, which the garbage collector would scan again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _json_member(path: Path, file: IO[bytes]) -> bytes:
    with tarfile.open(fileobj=file, mode="r:") as archive:
        for member in archive:
            _check_size(path, member.offset_data + member.size)
            name = Path(member.name).name
            if name.lower().endswith((".jpg", ".mat")):
                raise PrttError(f"{path}: this archive holds a whole dataset: unpack it and give the folder")
            if member.isfile() and name.endswith(".json") and not name.startswith("."):
                return cast(IO[bytes], archive.extractfile(member)).read()
    raise PrttError(f"{path}: the archive holds no JSON file")


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise PrttError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB for a label file")
