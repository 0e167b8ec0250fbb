"""A tensor while a program is being planned."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py.graph.constant import Constant, Literal
from tflite_py.tensor_type import UINT8, ElementType, Quantization, Shape, TensorType

if TYPE_CHECKING:
    from numpy.typing import NDArray

VariableKey = tuple[str, str]  # container and shared name


class Value:
    """Written once, by one task, unless it is a variable's storage. Compared by identity."""

    __slots__ = ("constant", "element", "quantization", "shape", "variable")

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

    @staticmethod
    def of(array: NDArray[Any]) -> Value:
        return Value(ElementType.of(array.dtype), array.shape, constant=Literal(array.tobytes()))

    @staticmethod
    def scratch(nbytes: int) -> Value:
        return Value(UINT8, (nbytes,))

    @property
    def type(self) -> TensorType:
        return TensorType(self.element, self.shape, self.quantization)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.element.size

    def array(self) -> NDArray[Any]:
        assert self.constant
        return np.frombuffer(self.constant.read(), self.element.dtype, self.size).reshape(self.shape)

    def __repr__(self) -> str:
        return str(self.type)
