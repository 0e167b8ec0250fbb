"""How quantized values are described to the kernels: as terms, and as the structs of byte_tile.pxd."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tflite_py import kernels
from tflite_py.graph.constant import Literal
from tflite_py.graph.value import Value
from tflite_py.tasks.fixed_point import check_ratio
from tflite_py.tasks.term import Term
from tflite_py.tensor_type import FLOAT32, INT32, UINT8, ElementType, Shape

if TYPE_CHECKING:
    from numpy.typing import NDArray

_LARGEST_FLOAT = 3.4028234663852886e38


def scale(value: Value) -> np.float32:
    assert value.quantization
    return np.float32(value.quantization.scales[0])


def zero_point(value: Value) -> int:
    return int(value.quantization.zero_points[0]) if value.quantization else 0


def zero_of(value: Value) -> Value:
    """One element that stands for zero."""
    if value.element.is_integer and zero_point(value):
        return Value.of(np.array(zero_point(value)).astype(value.element.dtype))
    return Value.zeros(value.element, ())


def steps_of(value: Value, shape: Shape | None = None, shift: int = 0) -> Term:
    """The stored values less their zero point."""
    return Term.of(value, shape).centred(zero_point(value), shift)


def real_of(value: Value) -> Term:
    """The real values, as float32."""
    if value.element.kind == "f" or not value.quantization:
        return Term.of(value).cast(FLOAT32)
    steps, step = steps_of(value), Term.number(float(scale(value)), FLOAT32)
    if steps.instruction == "widen_uint8":
        return Term(FLOAT32, "dequantize_uint8", (*steps.operands, step), steps.parameters)
    return steps.cast(FLOAT32) * step


def quantized_in(output: Value, reals: Term) -> Term:
    step, zero = float(scale(output)), float(zero_point(output))
    if output.element.size > 1:
        return stored_in(output, (reals / step).apply("round_away", result=INT32))
    low, high = output.element.limits
    return reals.apply("quantize", step, result=output.element, parameters=(low - zero, high - zero, zero))


def stored_in(output: Value, steps: Term, limits: tuple[float, float] | None = None) -> Term:
    return steps.narrow(output.element, zero_point(output), limits)


def stored_limits(output: Value, low: float = -math.inf, high: float = math.inf) -> tuple[float, float]:
    """From real limits. As in LiteRT, an operator that can have an activation never gives a float32 infinity."""
    element = output.element
    if element.kind == "f":
        return (max(-_LARGEST_FLOAT, low), min(_LARGEST_FLOAT, high)) if element is FLOAT32 else (low, high)
    if output.quantization and element.size <= 2:
        low, high = (zero_point(output) + _steps(limit, output) for limit in (low, high))
    return max(element.limits[0], low), min(element.limits[1], high)


def _steps(real: float, output: Value) -> float:
    steps = real / float(scale(output))
    if abs(steps) > 65536:
        return steps
    return int(float(np.float32(steps)) + math.copysign(0.5, steps))  # the quotient of floats, rounded away from zero


def byte_fields(value: Value) -> dict[str, int]:
    return {"zero_point": zero_point(value), "is_signed": value.element.kind == "i"}


def range_fields(value: Value, low: float, high: float) -> dict[str, int]:
    return {"zero_point": zero_point(value), "low": int(low), "high": int(high)}


class Requantization(NamedTuple):
    """From 32-bit sums to the output's steps."""

    multipliers: NDArray[np.float64]  # repeated for as many channels as there are
    rounds_once: bool

    def table(self, channels: int, is_rectified: bool) -> tuple[Value, int]:
        """The scales as `Rounding` describes them, and which. Rectified outputs stay above their zero point."""
        if not self.rounds_once:
            check_ratio(self.multipliers.max())
        table, rounding = kernels.packing.scale_table(
            self.multipliers.tobytes(), channels, self.rounds_once, is_rectified
        )
        return Value(UINT8, (len(table),), constant=Literal(table)), rounding


def extreme_flip(element: ElementType, is_maximum: bool) -> int:
    """What to xor bytes with, so that the one that is wanted is the largest unsigned one."""
    return (0x80 if element.kind == "i" else 0) ^ (0 if is_maximum else 0xFF)
