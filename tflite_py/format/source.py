"""Where a model's bytes come from.

A file is neither mapped nor kept in memory: weights are read from it straight into their packed
home. So truncating or overwriting it cannot crash or change an interpreter.
"""

from __future__ import annotations

import os
import stat
import time
import weakref
from io import FileIO
from typing import TYPE_CHECKING, Protocol

from tflite_py.errors import FailedPreconditionError, failure_to_open

if TYPE_CHECKING:
    from typing_extensions import Buffer

# The coarsest clock that file systems keep. A file younger than this could change again and keep its time stamp.
_TIME_STAMP_RESOLUTION_NS = 2 * 10**9


class Source(Protocol):
    size: int

    def read_into(self, target: memoryview, offset: int) -> None: ...


class BytesSource:
    def __init__(self, content: Buffer) -> None:
        self._content = memoryview(bytes(content))  # a copy, unless it is already immutable
        self.size = len(self._content)

    def read_into(self, target: memoryview, offset: int) -> None:
        target[:] = self._content[offset : offset + len(target)]


class FileSource:
    def __init__(self, file: FileIO, status: os.stat_result) -> None:
        self._file, self._stamp = file, (status.st_size, status.st_mtime_ns)
        self.size = status.st_size
        weakref.finalize(self, file.close)

    def read_into(self, target: memoryview, offset: int) -> None:
        descriptor = self._file.fileno()
        while target and (count := os.preadv(descriptor, [target], offset)):
            target, offset = target[count:], offset + count
        status = os.fstat(descriptor)
        if target or (status.st_size, status.st_mtime_ns) != self._stamp:
            raise FailedPreconditionError(f"{self._file.name!r} has changed since it was loaded: load it again")


def open_path(path: str | os.PathLike[str]) -> Source:
    try:
        file = FileIO(os.fspath(path))
    except OSError as error:
        raise failure_to_open("the model", os.fspath(path), error) from None
    status = os.fstat(file.fileno())
    if stat.S_ISREG(status.st_mode) and abs(time.time_ns() - status.st_mtime_ns) > _TIME_STAMP_RESOLUTION_NS:
        return FileSource(file, status)
    with file:
        return BytesSource(file.readall())


def read_bytes(source: Source, offset: int, size: int) -> bytes:
    content = bytearray(size)
    source.read_into(memoryview(content), offset)
    return bytes(content)
