"""What a tensor holds: an element type, a shape and a quantization."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tflite_py.errors import InvalidArgumentError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

Shape = tuple[int, ...]
UNKNOWN = -1  # a dimension that only the inputs will decide


class ElementType:
    """One of the format's tensor types.

    `size` is the bytes that an element takes here: one for those of a few bits, which are unpacked when
    they are read; eight for a string, which is kept as a number (see texts.pxi); and none for a handle.
    `kind` is numpy's letter, "s" for strings, or empty.
    """

    def __init__(self, name: str, kind: str = "", bits: int = 0) -> None:
        self.name, self.kind, self.bits, self.size = name, kind, bits, -(-bits // 8)
        self.is_integer = kind in ("i", "u")
        self.limits = (-(1 << bits - 1), (1 << bits - 1) - 1) if kind == "i" else (0, (1 << bits) - 1)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return _element_named, (self.name,)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.kind == "s" or not self.size:
            return np.dtype(object)
        if self.name in _NARROW_FLOATS:
            import ml_dtypes

            scalar: type[np.generic] = getattr(ml_dtypes, self.name)
            return np.dtype(scalar)
        return np.dtype("?" if self.kind == "b" else f"{self.kind}{self.size}")

    @cached_property
    def stored(self) -> np.dtype[Any]:
        return np.dtype(np.int64) if self.kind == "s" else self.dtype

    @staticmethod
    def of(dtype: DTypeLike | ElementType) -> ElementType:
        """From anything that numpy takes as a type, or from the format's own name for one."""
        if isinstance(dtype, ElementType):
            return dtype
        if isinstance(dtype, str) and dtype in ELEMENT_TYPES:
            return ELEMENT_TYPES[dtype]
        try:
            return _of_dtype(np.dtype(dtype))
        except (KeyError, TypeError):
            raise InvalidArgumentError(f"a tensor cannot hold values of type {dtype}") from None


def _element_named(name: str) -> ElementType:
    return ELEMENT_TYPES[name]


@lru_cache(64)
def _of_dtype(dtype: np.dtype[Any]) -> ElementType:
    return STRING if dtype.kind in "OSUT" else ELEMENT_TYPES[dtype.name]


_NARROW_FLOATS = {"bfloat16": 16, "float8_e4m3fn": 8, "float8_e5m2": 8}
ELEMENT_TYPES = {
    element.name: element
    for element in (
        *(ElementType(f"float{bits}", "f", bits) for bits in (16, 32, 64)),
        *(ElementType(name, "f", bits) for name, bits in _NARROW_FLOATS.items()),
        *(ElementType(f"int{bits}", "i", bits) for bits in (2, 4, 8, 16, 32, 64)),
        *(ElementType(f"uint{bits}", "u", bits) for bits in (4, 8, 16, 32, 64)),
        *(ElementType(f"complex{bits}", "c", bits) for bits in (64, 128)),
        ElementType("bool", "b", 8),
        ElementType("string", "s", 64),
        ElementType("resource"),
        ElementType("variant"),
    )
}
FLOAT16, BFLOAT16, FLOAT32, FLOAT64 = map(_element_named, ("float16", "bfloat16", "float32", "float64"))
INT8, INT16, INT32, INT64 = map(_element_named, ("int8", "int16", "int32", "int64"))
UINT8, UINT16, UINT32, UINT64 = map(_element_named, ("uint8", "uint16", "uint32", "uint64"))
COMPLEX64, COMPLEX128, BOOL, STRING = map(_element_named, ("complex64", "complex128", "bool", "string"))
RESOURCE, VARIANT = map(_element_named, ("resource", "variant"))

BYTES = (INT8, UINT8)
QUANTIZED = (INT8, UINT8, INT16)
SUB_BYTES = tuple(map(_element_named, ("int4", "int2", "uint4")))
FLOATS = (FLOAT32, FLOAT16, BFLOAT16, FLOAT64)
INTEGERS = (INT32, INT64, INT16, INT8, UINT8, UINT16, UINT32, UINT64)
REALS = (*FLOATS, *INTEGERS)


class Quantization:
    """real = scale * (stored - zero_point), for the whole tensor or for each position along `axis`.

    With a `block_size`, there is one for each run of so many elements instead.
    """

    __slots__ = ("_key", "axis", "block_size", "scales", "zero_points")

    def __init__(self, scale: ArrayLike, zero_point: ArrayLike = 0, axis: int = 0, block_size: int = 0) -> None:
        scales, zero_points = np.asarray(scale, np.float32), np.asarray(zero_point, np.int64)
        if not scales.size or zero_points.size not in (1, scales.size):
            raise InvalidArgumentError(f"a quantization has {scales.size} scales and {zero_points.size} zero points")
        self.axis, self.block_size = axis, block_size
        self._key = (scales.tobytes(), zero_points.tobytes() * (scales.size // zero_points.size), axis, block_size)
        self.scales = np.frombuffer(self._key[0], np.float32)
        self.zero_points = np.frombuffer(self._key[1], np.int64)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quantization) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        if self.scales.size == 1:
            return f"Quantization({self.scales[0]!s}, {self.zero_points[0]})"
        extent = f"block_size={self.block_size}" if self.block_size else f"axis={self.axis}"
        return f"Quantization({self.scales.tolist()}, {self.zero_points.tolist()}, {extent})"


class TensorType(NamedTuple):
    element: ElementType
    shape: Shape
    quantization: Quantization | None = None

    @staticmethod
    def of(array: NDArray[Any]) -> TensorType:
        return TensorType(ElementType.of(array.dtype), array.shape)

    @staticmethod
    def describe(
        dtype: DTypeLike | ElementType, shape: Sequence[int | None], quantization: Quantization | None = None
    ) -> TensorType:
        """From a script's words for one. None or -1 is an unknown dimension."""
        try:
            sizes = tuple(UNKNOWN if size is None else operator.index(size) for size in shape)
        except TypeError:
            raise InvalidArgumentError(f"a shape is a sequence of ints and None, not {shape!r}") from None
        if min(sizes, default=0) < UNKNOWN or max(sizes, default=0) >= 2**31:
            raise InvalidArgumentError(f"a tensor cannot have the shape {list(sizes)}")
        return TensorType(ElementType.of(dtype), sizes, quantization)

    @staticmethod
    def coerce(answer: object) -> TensorType:
        """From what a script's shape rule returned."""
        if not isinstance(answer, tuple) or len(answer) not in (2, 3):
            raise InvalidArgumentError(f"a shape rule gives a TensorType or (dtype, shape), not {answer!r}")
        return TensorType.describe(*answer)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.element.size

    def admits(self, other: TensorType) -> bool:
        """Whether `other` has this element type and this shape, but for the unknown dimensions."""
        return self.element is other.element and shape_admits(self.shape, other.shape)

    def bitcast(self, element: ElementType) -> TensorType:
        """The same bytes as another element type. A wider one uses up the last axis, and a narrower one adds one."""
        if any(each.kind in ("s", "b", "") or each.bits < 8 for each in (self.element, element)):
            raise InvalidArgumentError(f"{self} cannot be read as {element}: only whole-byte numbers can")
        if element.size <= self.element.size:
            parts = self.element.size // element.size
            return TensorType(element, (*self.shape, parts) if parts > 1 else self.shape)
        parts = element.size // self.element.size
        if self.shape[-1:] not in ((parts,), (UNKNOWN,)):
            raise InvalidArgumentError(f"{self} cannot be read as {element}: its last dimension must be {parts}")
        return TensorType(element, self.shape[:-1])

    def __str__(self) -> str:
        return f"{self.element}{list(self.shape)}"


def shape_admits(pattern: Shape, shape: Shape) -> bool:
    return len(pattern) == len(shape) and all(a in (b, UNKNOWN) for a, b in zip(pattern, shape, strict=True))


def as_array(value: object, element: ElementType | None = None) -> NDArray[Any]:
    """Arrays keep their type. Python's numbers have none, so they take `element` if that loses nothing."""
    if not isinstance(value, (int, float, complex, str, bytes, list, tuple)) or isinstance(value, np.generic):
        return np.asarray(value)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InvalidArgumentError(f"the value is not a rectangular array: {error}") from None
    if array.dtype.kind in "SU":
        return np.array(value, object)  # numpy's own string types drop trailing NULs
    if element is not None and not array.size:
        return array.astype(element.dtype)
    first = value
    while isinstance(first, (list, tuple)) and first:
        first = first[0]
    if isinstance(first, (np.ndarray, np.generic)) and first.dtype == array.dtype and element is None:
        return array
    if isinstance(first, int) and array.dtype.kind == "f" and np.abs(array).max() >= 2**63:
        exact = np.array(value, object)  # numpy makes floats of ints that no one integer type holds
        if all(isinstance(item, int) for item in exact.flat) and (element is None or element.is_integer):
            return exact.astype(np.uint64) if exact.min() >= 0 and exact.max() < 2**64 else exact
    if element is not None and array.dtype.kind in {"f": "iuf", "c": "iufc"}.get(element.kind, ""):
        target = element.dtype
    elif array.dtype.kind in "iu":
        narrow = array.astype(element.dtype if element is not None and element.is_integer else np.int32)
        return narrow if np.array_equal(narrow, array) else array
    else:
        target = {"f": np.dtype(np.float32), "c": np.dtype(np.complex64)}.get(array.dtype.kind, array.dtype)
    with np.errstate(over="ignore"):
        return array.astype(target, copy=False)
