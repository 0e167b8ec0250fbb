"""What a tensor holds: an element type, a shape and a quantization."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tflite_py.errors import InvalidArgumentError
from tflite_py.format.schema import ENUMS

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

Shape = tuple[int, ...]
UNKNOWN = -1  # a dimension that only the inputs will decide


class ElementType:
    """One of the format's tensor types. `dtype` is None where numpy has no fixed-size equal."""

    __slots__ = ("dtype", "name", "size")

    def __init__(self, name: str, dtype: DTypeLike | None = None) -> None:
        self.name = name
        self.dtype = None if dtype is None else np.dtype(dtype)
        self.size = 0 if self.dtype is None else self.dtype.itemsize

    def __repr__(self) -> str:
        return self.name

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        bits = 8 * self.size
        return (0, 2**bits - 1) if self.name.startswith("u") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)

    @staticmethod
    def of(dtype: DTypeLike) -> ElementType:
        try:
            return _BY_DTYPE[np.dtype(dtype).newbyteorder("=")]
        except (KeyError, TypeError):
            raise InvalidArgumentError(f"a tensor cannot hold values of type {dtype}") from None


_BEYOND_NUMPY = {"string", "resource", "variant", "int4", "uint4", "int2", "bfloat16", "float8_e4m3fn", "float8_e5m2"}
ELEMENT_TYPES = {
    name: ElementType(name, None if name in _BEYOND_NUMPY else name) for name in map(str.lower, ENUMS["TensorType"][1])
}
_BY_DTYPE = {element.dtype: element for element in ELEMENT_TYPES.values() if element.size}

FLOAT32, FLOAT16, INT8, UINT8, INT32, INT64, RESOURCE = (
    ELEMENT_TYPES[name] for name in ("float32", "float16", "int8", "uint8", "int32", "int64", "resource")
)
BYTES = (INT8, UINT8)


class Quantization:
    """real = scale * (stored - zero_point), for the whole tensor or for each position along `axis`."""

    __slots__ = ("_key", "axis", "scales", "zero_points")

    def __init__(self, scale: ArrayLike, zero_point: ArrayLike = 0, axis: int = 0) -> None:
        scales, zero_points = np.asarray(scale, np.float32), np.asarray(zero_point, np.int64)
        if not scales.size or zero_points.size not in (1, scales.size):
            raise InvalidArgumentError(f"a quantization has {scales.size} scales and {zero_points.size} zero points")
        self.axis = axis
        self._key = (scales.tobytes(), zero_points.tobytes() * (scales.size // zero_points.size), axis)
        self.scales = np.frombuffer(self._key[0], np.float32)
        self.zero_points = np.frombuffer(self._key[1], np.int64)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quantization) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        if self.scales.size == 1:
            return f"Quantization({self.scales[0]!s}, {self.zero_points[0]})"
        return f"Quantization({self.scales.tolist()}, {self.zero_points.tolist()}, axis={self.axis})"


class TensorType(NamedTuple):
    element: ElementType
    shape: Shape
    quantization: Quantization | None = None

    @staticmethod
    def of(array: NDArray[Any]) -> TensorType:
        return TensorType(ElementType.of(array.dtype), array.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.element.size

    def admits(self, other: TensorType) -> bool:
        """Whether `other` has this element type and this shape, but for the unknown dimensions."""
        return self.element is other.element and shape_admits(self.shape, other.shape)

    def __str__(self) -> str:
        return f"{self.element}{list(self.shape)}"


def shape_admits(pattern: Shape, shape: Shape) -> bool:
    return len(pattern) == len(shape) and all(a in (b, UNKNOWN) for a, b in zip(pattern, shape, strict=True))


def as_array(value: object, element: ElementType | None = None) -> NDArray[Any]:
    """Arrays keep their type. Python's numbers have none, so they take `element` if that loses nothing."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InvalidArgumentError(f"the value is not a rectangular array: {error}") from None
    if not isinstance(value, (int, float, list, tuple)) or isinstance(value, np.generic):
        return array
    if array.dtype.kind in "if" and element is not None and element.name.startswith("float"):
        return array.astype(element.dtype)
    if array.dtype.kind == "i":
        narrow = array.astype(element.dtype if element is not None and "int" in element.name else np.int32)
        return narrow if np.array_equal(narrow, array) else array
    return array.astype(np.float32) if array.dtype == np.float64 else array
