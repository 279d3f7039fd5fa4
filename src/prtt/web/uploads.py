"""Clips that are read where the form's parser put them: in a file without a name, which not even a kill leaves."""

import io
import os
from typing import IO, Any

from prtt.video import Clip


class NamelessClip(Clip):
    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file = file
        super().__init__(os.devnull, name=name)

    def open_file(self) -> io.BufferedReader:
        return io.BufferedReader(_Cursor(self._file))


class _Cursor(io.RawIOBase):
    """A position of its own in a file that several readers take turns with."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._file.seek(self._position)
        self._position = self._file.seek(offset, whence)
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._position)
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
