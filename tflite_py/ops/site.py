"""One use of an operator, as its rule sees it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tflite_py._native.runtime import MAX_RANK
from tflite_py.errors import InvalidGraphError, UnsupportedError
from tflite_py.graph.graph import Graph, Node
from tflite_py.graph.shapes import resolve_axis
from tflite_py.graph.value import Value, VariableKey
from tflite_py.tasks.quantized import scale, stored_limits
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import INT16, INT32, INT64, QUANTIZED, UNKNOWN, ElementType, Quantization, Shape, TensorType

if TYPE_CHECKING:
    from numpy.typing import NDArray

ACTIVATIONS = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0, math.inf),
    "RELU6": (0, 6),
    "RELU_N1_TO_1": (-1, 1),
    "RELU_0_TO_1": (0, 1),
}
_MOST_DECIDING_VALUES = 1 << 16


class Declared(NamedTuple):
    """What the file, or the script that builds the model, says of an output. A script may leave any of it out."""

    element: ElementType | None = None
    shape: Shape | None = None
    quantization: Quantization | None = None


class NeedsValue(Exception):
    """An input that decides a shape is only known at run time. The rule is called again once it is."""

    def __init__(self, position: int) -> None:
        self.position = position


class NotStatic(Exception):
    """A subgraph cannot be made part of its caller's program."""


class Scope:
    """What the nodes of one program share."""

    def __init__(self, graph: Graph, variables: dict[VariableKey, Value], is_micro: bool = False) -> None:
        self.graph = graph
        self.variables = variables  # the storage of each initialised one, at this point in the graph
        self.is_micro = is_micro  # whether to round as TFLite Micro does

    def trace(self, subgraph: int, arguments: Sequence[Value], work: Work) -> list[Value]:
        """Adds a subgraph's tasks, and returns its results."""
        raise NotStatic


class Site:
    """A rule raises InvalidGraphError for what is wrong, and UnsupportedError for what is merely missing."""

    UNDECLARED = Declared()
    origin: tuple[int, Node] | None = None  # the subgraph and the node, in a loaded model
    guesses = False  # if set, a stand-in takes the place of a value that is not known: see `Operator.outline`
    intermediates: Sequence[Quantization | None] = ()
    identity = ""  # unique in the model
    label = ""  # for messages
    output_count = 1  # as the file has it
    passes_values_on = False  # if set, the outputs are results that other nodes made, and not new values

    def __init__(
        self, inputs: list[Value | None], options: dict[str, Any], declared: Iterator[Declared], scope: Scope
    ) -> None:
        self.inputs, self.options, self.scope = inputs, options, scope
        self.outputs: list[Value] = []
        self.updates: dict[int, Value] = {}  # the new value of each input that holds the operator's state
        self._declared = declared

    def require(self, condition: object, problem: str) -> None:
        if not condition and not self.guesses:
            raise InvalidGraphError(problem)

    def optional(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def input(self, position: int, *elements: ElementType, rank: int | None = None) -> Value:
        """An input that has one of these element types or, if none is named, any that has values."""
        value = self.optional(position)
        if value is None:
            raise InvalidGraphError(f"input {position} is missing")
        if value.element not in elements if elements else not value.element.size:
            raise UnsupportedError(f"{value.element} for input {position}")
        if rank is not None and len(value.shape) != rank:
            raise InvalidGraphError(f"input {position} must have {rank} dimensions, but is {value}")
        return value

    def all_inputs(self) -> list[Value]:
        values = [value for value in self.inputs if value]
        if len(values) < len(self.inputs):
            raise InvalidGraphError(f"input {self.inputs.index(None)} is missing")
        return values

    def same_type(self, position: int, first: Value) -> Value:
        value = self.input(position)
        if value.element is not first.element:
            raise InvalidGraphError(f"its inputs must have one type, but are {first} and {value}")
        return value

    def scalar(self, position: int, *elements: ElementType) -> Value:
        value = self.input(position, *elements)
        self.require(all(size in (1, UNKNOWN) for size in value.shape), f"input {position} must be one value: {value}")
        return value

    def known(self, position: int, *elements: ElementType) -> NDArray[Any]:
        """An input whose values decide a shape."""
        value = self.input(position, *elements)
        if value.size > _MOST_DECIDING_VALUES:
            raise InvalidGraphError(f"input {position} is too large to describe a shape: {value}")
        if not value.constant:
            raise NeedsValue(position)
        return value.array()

    def integers(self, position: int, count: int | None = None, stand_in: Sequence[int] = (1,) * 64) -> list[int]:
        value = self.input(position, INT32, INT64, INT16)
        if self.guesses and not value.constant:
            return list(stand_in[: abs(value.size) if count is None else count])
        values: list[int] = self.known(position).ravel().tolist()
        if count is not None and len(values) != count:
            raise InvalidGraphError(f"input {position} must have {count} values, not {len(values)}")
        return values

    def partly_known(self, position: int) -> list[int | None]:
        """A short vector of integers, with None for those that only a run will tell."""
        value = self.input(position, INT32, INT64, rank=1)
        if value.constant:
            return list(self.integers(position))
        if value.size > 2 * MAX_RANK:
            raise InvalidGraphError(f"input {position} has more values than a tensor has dimensions: {value}")
        if value.size < 0:
            if not self.guesses:
                raise NeedsValue(position)
            return [None] * len(self.input(0).shape)
        return list(value.entries or [None] * value.size)

    def sizes(self, position: int, count: int | None = None) -> Shape:
        sizes = self.integers(position, count)
        self.require(min(sizes, default=0) >= 0, f"a size cannot be negative: {sizes}")
        return tuple(sizes)

    def axes(self, position: int, rank: int, count: int | None = None) -> list[int]:
        return [resolve_axis(axis, rank) for axis in self.integers(position, count, range(rank))]

    def limits(self, output: Value) -> tuple[float, float]:
        """The fused activation, as limits on the output's stored values."""
        activation = self.options.get("fused_activation_function", "NONE")
        if activation not in ACTIVATIONS:
            raise UnsupportedError(f"the fused activation {activation}")
        return stored_limits(output, *ACTIVATIONS[activation])

    def scale(self, value: Value) -> Any:
        """In the precision in which the reference works out a ratio of scales: double, but float in Micro."""
        return scale(value) if self.scope.is_micro else float(scale(value))

    def next_declared(self) -> Declared:
        declared = next(self._declared, None)
        if declared is None:
            raise InvalidGraphError(f"it has more outputs than the {len(self.outputs)} that the model lists")
        return declared

    def declared_outputs(self) -> list[TensorType]:
        """For an operator that has no rule of its own. They are still to be added."""
        declared = [self.next_declared() for _ in range(self.output_count)]
        self._declared = iter(declared)
        types = [
            TensorType(element, shape, scaling) for element, shape, scaling in declared if element and shape is not None
        ]
        self.require(len(types) == len(declared), "it needs a shape rule")
        return types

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


def is_quantized(value: Value) -> bool:
    return value.element in QUANTIZED and value.quantization is not None


def check_quantized(*values: Value) -> None:
    """Each value of 8 or 16 bits has one usable scale and zero point."""
    for value in values:
        if value.element.is_integer and value.element.size <= 2 and check_scales(value).scales.size > 1:
            raise UnsupportedError(f"per-channel quantization of {value.element}")


def check_scales(value: Value) -> Quantization:
    quantization = value.quantization
    if quantization is None:
        raise UnsupportedError(f"{value.element} without a quantization")
    low, high = value.element.limits
    scales, zero_points = quantization.scales, quantization.zero_points
    if scales.size == 1:
        is_usable = 0 < scales.item() < math.inf and low <= zero_points.item() <= high
    else:
        is_usable = 0 <= scales.min() <= scales.max() < math.inf
        is_usable &= not zero_points.any() or low <= zero_points.min() <= zero_points.max() <= high
    if not is_usable:
        raise InvalidGraphError(f"{value} has a scale that is not positive and finite, or a zero point out of range")
    return quantization


def check_channels(value: Value, axis: int) -> Quantization:
    """The value has one scale, one for each position along `axis`, or one for each block of its rows."""
    quantization = check_scales(value)
    if quantization.block_size:
        if axis or len(value.shape) != 2 or quantization.scales.size * quantization.block_size != value.size:
            raise UnsupportedError("blockwise quantization of anything but a matrix")
    elif quantization.scales.size > 1 and (
        quantization.axis != axis or value.shape[axis:][:1] != quantization.scales.shape
    ):
        raise UnsupportedError("per-channel quantization that is not along the output channels")
    return quantization
