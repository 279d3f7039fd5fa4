"""The finished part of a run, kept beside its output until the run ends, so that a rerun can continue.

Results are filed under the model, the options and the state of the source file. After any change they are simply
not found, which is why they cannot be stale.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from prtt.core.errors import PrttError

# The exclusive lock is what keeps two runs from writing one output.
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA wal_autocheckpoint = 100;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS finished (key TEXT PRIMARY KEY, drawings TEXT, outcome TEXT);
CREATE TABLE IF NOT EXISTS lines (key TEXT, line TEXT);
CREATE INDEX IF NOT EXISTS lines_by_key ON lines (key);
COMMIT;
"""


class Journal:
    """Without a database, or for a source without a key, it remembers nothing."""

    def __init__(self, database: sqlite3.Connection | None, settings: object) -> None:
        self._database, self._settings = database, json.dumps(settings, default=str)

    def key(self, name: str, given: object = None) -> str | None:
        """To be taken before the file is read. `given` is whatever else this one file's result depends on."""
        if self._database is None or (state := _state(Path(name))) is None:
            return None
        return hashlib.sha256(json.dumps([self._settings, name, state, given]).encode()).hexdigest()

    def has(self, key: str | None, drawings: Sequence[Path]) -> bool:
        return any(self._run("SELECT 1 FROM finished WHERE key = ? AND drawings = ?", key, _states(drawings)))

    def lines(self, key: str | None) -> Iterator[list[str]]:
        """For each result, its text in each output."""
        return (json.loads(line) for (line,) in self._run("SELECT line FROM lines WHERE key = ? ORDER BY rowid", key))

    def outcome(self, key: str | None) -> Any:
        return json.loads(next(self._run("SELECT * FROM finished WHERE key = ?", key))[-1])

    def begin(self, key: str | None) -> None:
        self._run("DELETE FROM finished WHERE key = ?", key)
        self._run("DELETE FROM lines WHERE key = ?", key)

    def add(self, key: str | None, texts: Sequence[str]) -> None:
        self._run("INSERT INTO lines VALUES (?, ?)", key, json.dumps(texts))

    def finish(self, key: str | None, drawings: Sequence[Path], outcome: object) -> None:
        self._run("INSERT INTO finished VALUES (?, ?, ?)", key, _states(drawings), json.dumps(outcome))
        if self._database is not None:
            self._database.commit()

    def _run(self, statement: str, key: str | None, *values: str) -> Iterator[Any]:
        if self._database is None or key is None:
            return iter(())
        return self._database.execute(statement, (key, *values))


@contextmanager
def open_journal(output: Path | None, settings: object) -> Iterator[Journal]:
    """The journal of the run that writes `output`. It is removed when the block succeeds, or if it holds nothing."""
    if output is None:
        yield Journal(None, settings)
        return
    path = output.resolve().with_name(f".{output.resolve().name}.progress")
    needed = True
    try:
        with closing(_connect(path, output)) as database:
            try:
                yield Journal(database, settings)
                needed = False
            finally:
                needed = needed and any(database.execute("SELECT 1 FROM finished LIMIT 1"))
    except sqlite3.Error as error:
        reason = "another run is writing it" if error.sqlite_errorcode == sqlite3.SQLITE_BUSY else error
        raise PrttError(f"cannot write {output}: {reason}") from error
    finally:
        if not needed:
            _remove(path)


def _connect(path: Path, output: Path, *, retry: bool = True) -> sqlite3.Connection:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PrttError(f"cannot write {output}: {error.strerror}") from error
    database = sqlite3.connect(path, timeout=0)
    try:
        database.executescript(_SCHEMA)
    except sqlite3.Error as error:
        database.close()
        if not retry or error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise
        _remove(path)  # a damaged journal costs only time
        return _connect(path, output, retry=False)
    return database


def _remove(path: Path) -> None:
    for file in (path.with_name(f"{path.name}-wal"), path):
        file.unlink(missing_ok=True)


def _states(paths: Sequence[Path]) -> str:
    return json.dumps([_state(path) for path in paths])


def _state(path: Path) -> tuple[str, int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    # The change time catches a replacement that keeps the size and modification time, as `cp -p` can.
    return (str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns) if path.is_file() else None
