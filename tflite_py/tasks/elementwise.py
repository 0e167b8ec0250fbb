"""Tasks whose every output element depends on the inputs at its own position."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py import kernels
from tflite_py.graph.value import Value
from tflite_py.tasks.fixed_point import Scale
from tflite_py.tasks.quantized import byte_fields, range_fields
from tflite_py.tasks.strided import View, joint_loops
from tflite_py.tasks.task import Clamping, Step, Task, whole
from tflite_py.tasks.window import Axis
from tflite_py.tensor_type import FLOAT32, INT32

if TYPE_CHECKING:
    from numpy.typing import NDArray

_NO_SCALE = Scale(0, 0)


class Elementwise(Task):
    def may_overwrite(self, source: Value) -> bool:
        return source.size == self.output.size and source.element.size == self.output.element.size

    def row_window(self, source: Value) -> Axis | None:
        return Axis(source.shape[1], source.shape[1]) if source.shape == self.output.shape else None

    def _over_elements(self, kernel: bytes, *tables: Value) -> list[Step]:
        return [Step(kernel, whole(*self.inputs, self.output, *tables), 0, self.output.size)]


class Map(Elementwise):
    """Any kernel from one input element to one output element."""

    def __init__(self, kernel: bytes, source: Value, output: Value) -> None:
        super().__init__([source], output)
        self.kernel = kernel

    @staticmethod
    def of_floats(function: str, source: Value, output: Value, slope: float = 0) -> Map:
        return Map(kernels.unary.floats(function, 0, 0, slope), source, output)

    def steps(self) -> list[Step]:
        return self._over_elements(self.kernel)


class Clamp(Elementwise, Clamping):
    def __init__(self, source: Value, output: Value, low: float, high: float) -> None:
        super().__init__([source], output)
        self.low, self.high = low, high

    def steps(self) -> list[Step]:
        return self._over_elements(kernels.unary.floats("clamp", self.low, self.high, 0))


class Lookup(Elementwise):
    """Any function of one byte. `table[b]` is the result for the input whose bits are b."""

    def __init__(self, source: Value, output: Value, table: NDArray[np.uint8]) -> None:
        super().__init__([source], output)
        self.table = table

    @staticmethod
    def domain(source: Value) -> NDArray[np.int64]:
        """The value of each of the 256 bytes, in the table's order."""
        return np.arange(256, dtype=np.uint8).astype(source.element.dtype).astype(np.int64)

    @staticmethod
    def saturating(source: Value, output: Value, results: NDArray[np.int64]) -> Lookup:
        return Lookup(source, output, np.clip(results, *output.element.limits).astype(np.uint8))

    def steps(self) -> list[Step]:
        return self._over_elements(kernels.unary.look_up(), Value.of(self.table))


class Binary(Elementwise, Clamping):
    """A function of two broadcast inputs. With bytes, `scales` are the left input's, the right's and the result's."""

    def __init__(
        self,
        function: str,
        inputs: list[Value],
        output: Value,
        limits: tuple[float, float] = (-math.inf, math.inf),
        scales: tuple[Scale, Scale, Scale] = (_NO_SCALE, _NO_SCALE, _NO_SCALE),
    ) -> None:
        super().__init__(inputs, output)
        self.function, self.scales = function, scales
        self.low, self.high = limits

    def steps(self) -> list[Step]:
        left, right = (View.of(value).broadcast(self.output.shape) for value in self.inputs)
        loops = joint_loops(left, right) or [(1, 0, 0)]
        if self.output.element is FLOAT32:
            return self._over_elements(kernels.binary.floats(self.function, loops, low=self.low, high=self.high))
        if self.output.element is INT32:
            limits = {"low": int(self.low), "high": int(self.high)}
            return self._over_elements(kernels.binary.integers(self.function, loops, **limits))
        fields: dict[str, Any] = {
            "left": byte_fields(left.value),
            "right": byte_fields(right.value),
            "left_scale": self.scales[0]._asdict(),
            "right_scale": self.scales[1]._asdict(),
            "scale": self.scales[2]._asdict(),
            "output": range_fields(self.output, self.low, self.high),
        }
        if self.function in ("maximum", "minimum"):  # these compare stored values, whatever they stand for
            for side in ("left", "right", "output"):
                fields[side]["zero_point"] = 0
        return self._over_elements(kernels.binary.quantized(self.function, loops, **fields))
