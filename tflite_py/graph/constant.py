"""Bytes that are known before the model runs, though perhaps not yet read or computed."""

from __future__ import annotations

from collections.abc import Hashable

from tflite_py._native.runtime import Storage


class Constant:
    size: int
    key: Hashable  # within a model, equal keys mean equal bytes
    depth = 0  # how many computations lie between this and stored bytes

    def load(self) -> Storage:
        """A fresh copy that kernels may read."""
        raise NotImplementedError

    def read(self) -> memoryview:
        return memoryview(self.load())


class Literal(Constant):
    def __init__(self, content: bytes) -> None:
        self._content = self.key = content
        self.size = len(content)

    def load(self) -> Storage:
        storage = Storage(self.size)
        memoryview(storage)[:] = self._content
        return storage

    def read(self) -> memoryview:
        return memoryview(self._content)
