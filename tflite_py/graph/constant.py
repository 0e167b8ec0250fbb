"""Bytes that are known before the model runs, though perhaps not yet read or computed."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py._native.runtime import Storage, tensor_of

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Constant:
    size: int
    key: Hashable  # within a model, equal keys mean equal bytes
    depth = 0  # how many computations lie between this and stored bytes
    is_pattern = False  # if set, its size says nothing of how much the model holds

    def load(self) -> Storage:
        """A fresh copy that kernels may read."""
        raise NotImplementedError

    def read(self) -> memoryview:
        return memoryview(self.load())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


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


class Texts(Literal):
    """Strings, as their numbers. Whatever holds the constant or a copy of it keeps them alive."""

    def __init__(self, contents: NDArray[Any]) -> None:
        tensor = tensor_of(contents.ravel())
        self._texts = tensor.storage.texts
        super().__init__(tensor.view().tobytes())

    def load(self) -> Storage:
        storage = super().load()
        storage.texts = self._texts
        return storage


class Zeros(Constant):
    is_pattern = True

    def __init__(self, size: int) -> None:
        self.size, self.key = size, ("zeros", size)

    def load(self) -> Storage:
        return Storage(self.size)


class Computed(Constant):
    """The bytes of an array that a function makes on demand."""

    def __init__(self, key: Hashable, size: int, compute: Callable[[], NDArray[Any]]) -> None:
        self.key, self.size, self._compute = key, size, compute

    def load(self) -> Storage:
        storage = Storage(self.size)
        np.frombuffer(memoryview(storage), np.uint8)[:] = self._compute().reshape(-1).view(np.uint8)
        return storage


class Counting(Computed):
    """0, 1, 2, ... as int32."""

    is_pattern = True

    def __init__(self, count: int) -> None:
        super().__init__(("counting", count), 4 * count, lambda: np.arange(count, dtype=np.int32))
