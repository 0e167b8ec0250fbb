"""A tensor while a program is being planned."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tflite_py.graph.constant import Constant, Counting, Literal, Texts, Zeros
from tflite_py.tensor_type import INT32, STRING, UINT8, ElementType, Quantization, Shape, TensorType

if TYPE_CHECKING:
    from numpy.typing import NDArray


class VariableKey(NamedTuple):
    """`kind` is "resource", "tensor" (is_variable), "keys" or "values" (of a hash table), "random" or "local"."""

    kind: str
    container: str
    name: str


class Fact(NamedTuple):
    """A value that needs no memory between programs: a constant, or a handle."""

    type: TensorType
    constant: Constant | None = None
    variable: VariableKey | None = None


class Value:
    """Written once, by one task, unless it is a variable's storage. Compared by identity."""

    __slots__ = ("constant", "element", "entries", "nbytes", "quantization", "shape", "size", "variable")

    def __init__(
        self,
        element: ElementType,
        shape: Shape,
        quantization: Quantization | None = None,
        constant: Constant | None = None,
        variable: VariableKey | None = None,
    ) -> None:
        self.element, self.shape, self.quantization, self.constant = element, shape, quantization, constant
        self.variable = variable  # the one that this is the storage of, or the handle to
        self.entries: list[int | None] | None = None  # of a short vector of integers, where some are constants
        self.size = math.prod(shape)
        self.nbytes = self.size * element.size

    @staticmethod
    def of(array: NDArray[Any], quantization: Quantization | None = None) -> Value:
        element = ElementType.of(array.dtype)
        content = Texts(array) if element is STRING else Literal(array.astype(element.dtype, copy=False).tobytes())
        return Value(element, array.shape, quantization, content)

    @staticmethod
    def zeros(element: ElementType, shape: Shape, quantization: Quantization | None = None) -> Value:
        return Value(element, shape, quantization, Zeros(math.prod(shape) * element.size))

    @staticmethod
    def counting(count: int) -> Value:
        return Value(INT32, (count,), constant=Counting(count))

    @staticmethod
    def scratch(nbytes: int) -> Value:
        return Value(UINT8, (nbytes,))

    def like(self, shape: Shape) -> Value:
        """Another value with the same element type and quantization."""
        return Value(self.element, shape, self.quantization)

    @property
    def type(self) -> TensorType:
        return TensorType(self.element, self.shape, self.quantization)

    def array(self) -> NDArray[Any]:
        assert self.constant
        return np.frombuffer(self.constant.read(), self.element.stored, self.size).reshape(self.shape)

    def __repr__(self) -> str:
        return str(self.type)
