"""One use of an operator, as its rule sees it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tflite_py._native.runtime import MAX_RANK
from tflite_py.errors import InvalidGraphError, UnsupportedError
from tflite_py.graph.value import Value, VariableKey
from tflite_py.tensor_type import BYTES, INT32, INT64, ElementType, Quantization, Shape

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Declared(NamedTuple):
    """What the file, or the script that builds the model, says of an output. A script may leave any of it out."""

    element: ElementType | None
    shape: Shape | None
    quantization: Quantization | None


class Site:
    """A rule raises InvalidGraphError for what is wrong, and UnsupportedError for what is merely missing."""

    def __init__(
        self,
        inputs: list[Value | None],
        options: dict[str, Any],
        declared: Iterator[Declared],
        variables: dict[VariableKey, Value],
    ) -> None:
        self.inputs, self.options = inputs, options
        self.variables = variables  # the storage of each initialised one, at this point in the graph
        self.outputs: list[Value] = []
        self._declared = declared

    @staticmethod
    def require(condition: object, problem: str) -> None:
        if not condition:
            raise InvalidGraphError(problem)

    def optional(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def input(self, position: int, *elements: ElementType, rank: int | None = None) -> Value:
        """An input that has one of these element types or, if none is named, any plain type."""
        value = self.optional(position)
        if value is None:
            raise InvalidGraphError(f"input {position} is missing")
        if value.element not in elements if elements else not value.element.size:
            raise UnsupportedError(f"{value.element} for input {position}")
        if rank is not None and len(value.shape) != rank:
            raise InvalidGraphError(f"input {position} must have {rank} dimensions, but is {value}")
        return value

    def same_type(self, position: int, first: Value) -> Value:
        value = self.input(position)
        if value.element is not first.element:
            raise InvalidGraphError(f"its inputs must have one type, but are {first} and {value}")
        return value

    def integer_array(self, position: int) -> NDArray[Any]:
        """An input whose values decide a shape."""
        value = self.input(position, INT32, INT64)
        if not value.constant:
            raise UnsupportedError(f"input {position} is only known at run time")
        return value.array()

    def integers(self, position: int, count: int | None = None) -> list[int]:
        values: list[int] = self.integer_array(position).ravel().tolist()
        if count is not None and len(values) != count:
            raise InvalidGraphError(f"input {position} must have {count} values, not {len(values)}")
        return values

    def next_declared(self) -> Declared:
        declared = next(self._declared, None)
        if declared is None:
            raise InvalidGraphError(f"it has more outputs than the {len(self.outputs)} that the model lists")
        return declared

    def output(self, shape: Shape, *elements: ElementType, declared: Declared | None = None) -> Value:
        """Adds the next output. It has the declared one of these element types, or else the first."""
        element, _, quantization = declared or self.next_declared()
        if element is not None and element not in elements:
            raise UnsupportedError(f"{element} for output {len(self.outputs)}")
        if len(shape) > MAX_RANK:
            raise UnsupportedError(f"{len(shape)} dimensions, where the limit is {MAX_RANK}")
        self.outputs.append(Value(element or elements[0], shape, quantization))
        return self.outputs[-1]

    def rearranged(self, source: Value, shape: Shape, declared: Declared | None = None) -> Value:
        """Adds an output that holds stored values of `source`, and so has its quantization by default."""
        output = self.output(shape, source.element, declared=declared)
        output.quantization = output.quantization or source.quantization
        return output


def check_quantized(*values: Value) -> None:
    """Each 8-bit value has one usable scale and zero point."""
    for value in values:
        if value.element in BYTES and check_scales(value).scales.size > 1:
            raise UnsupportedError(f"per-channel quantization of {value}")


def check_scales(value: Value) -> Quantization:
    quantization = value.quantization
    if quantization is None:
        raise UnsupportedError(f"{value} without a quantization")
    low, high = value.element.limits
    scales, zero_points = quantization.scales, quantization.zero_points
    if scales.size == 1:
        is_usable = 0 < scales.item() < np.inf and low <= zero_points.item() <= high
    else:
        is_usable = 0 <= scales.min() <= scales.max() < np.inf and low <= zero_points.min() <= zero_points.max() <= high
    if not is_usable:
        raise InvalidGraphError(f"{value} has a scale that is not positive and finite, or a zero point out of range")
    return quantization
