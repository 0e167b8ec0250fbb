"""Functions of one element. An 8-bit one is a table, filled by the reference kernel's own arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from tflite_py import kernels
from tflite_py.graph.value import Value
from tflite_py.ops.limits import ACTIVATIONS, stored_limits
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site, check_quantized
from tflite_py.tasks.elementwise import Clamp, Lookup, Map
from tflite_py.tasks.fixed_point import Scale, high_multiply, round_away, shift_right
from tflite_py.tasks.quantized import scale, zero_point
from tflite_py.tasks.task import Task
from tflite_py.tensor_type import BYTES, FLOAT32

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tflite_py.tasks.fixed_point import Integers

    # From the steps above the input's zero point to those above the output's.
    StepFunction = Callable[[Site, "Integers", np.float32, np.float32], "Integers"]
    Floats = NDArray[np.float32]


def _unary(op: Site, of_floats: Callable[[Value, Value], Task], of_steps: StepFunction | None) -> Lowering:
    source = op.input(0, FLOAT32, *(BYTES if of_steps else ()))
    output = op.output(source.shape, source.element)
    check_quantized(source, output)

    def lower() -> list[Task]:
        if source.element is FLOAT32 or of_steps is None:
            return [of_floats(source, output)]
        steps = of_steps(op, Lookup.domain(source) - zero_point(source), scale(source), scale(output))
        return [Lookup.saturating(source, output, steps + zero_point(output))]

    return lower


def _register(name: str, of_steps: StepFunction | None = None, options: str | None = None) -> None:
    def rule(op: Site) -> Lowering:
        return _unary(op, partial(Map.of_floats, name.lower(), slope=op.options.get("alpha", 0)), of_steps)

    builtin(name, options, types="float32, 8-bit" if of_steps else "float32")(rule)


def _rectifier(op: Site, low: float, high: float) -> Lowering:
    def of_steps(op: Site, x: Integers, input_scale: np.float32, output_scale: np.float32) -> Integers:
        least, greatest = (int(limit) - zero_point(op.outputs[0]) for limit in stored_limits(op.outputs[0], low, high))
        return np.clip(Scale.of(input_scale / output_scale).apply(x), least, greatest)

    return _unary(op, partial(Clamp, low=low, high=high), of_steps)


def _through_floats(function: Callable[[Floats], Floats]) -> StepFunction:
    def of_steps(_: Site, x: Integers, input_scale: np.float32, output_scale: np.float32) -> Integers:
        return round_away(function(x.astype(np.float32) * input_scale) * (np.float32(1) / output_scale))

    return of_steps


def _exp(x: Floats) -> Floats:
    return np.array(kernels.unary.libm_exp(x.tolist()), np.float32)


def _logistic(x: Floats) -> Floats:
    return np.float32(1) / (np.float32(1) + _exp(-x))


def _tanh(x: Floats) -> Floats:
    return np.array(kernels.unary.libm_tanh(x.tolist()), np.float32)


def _leaky_relu(op: Site, x: Integers, input_scale: np.float32, output_scale: np.float32) -> Integers:
    slope = np.float32(op.options["alpha"])
    below = Scale.of(input_scale * abs(slope) / output_scale).apply(x)
    return np.where(x >= 0, Scale.of(input_scale / output_scale).apply(x), -below if slope < 0 else below)


def _hard_swish(op: Site, x: Integers, input_scale: np.float32, output_scale: np.float32) -> Integers:
    """In 16-bit fixed point: the input at the output's scale, times a gate that rises from -3 to 3."""

    def short(real: np.float32) -> tuple[int, int]:
        multiplier, exponent = Scale.of(real)
        return min((multiplier + (1 << 15)) >> 16, 32767), exponent

    def saturate(wide: Integers) -> Integers:
        return np.clip(wide, -32768, 32767)

    fine, fine_scale = x << 7, input_scale / np.float32(128)
    multiplier, exponent = short(fine_scale / output_scale)
    op.require(exponent <= 0, "its output's scale is too fine for its input's")
    gate_multiplier, gate_exponent = short(fine_scale / np.float32(3 / 32768))
    if gate_exponent > 0:
        gate = saturate(high_multiply(saturate(fine << (gate_exponent - 1)), gate_multiplier, 15) << 1)
    else:
        gate = shift_right(high_multiply(fine, gate_multiplier, 15), -gate_exponent)
    product = ((gate + (1 << 15)) >> 1) * high_multiply(fine, multiplier, 15)
    return shift_right(np.sign(product) * (np.abs(product) >> 15), -exponent)


for _name in ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"):
    _low, _high = ACTIVATIONS[_name]
    builtin(_name, types="float32, 8-bit")(partial(_rectifier, low=_low, high=_high))
for _name in ("ABS", "NEG", "RSQRT", "SQRT", "SQUARE"):
    _register(_name)
_register("EXP", _through_floats(_exp))
_register("LOGISTIC", _through_floats(_logistic))
_register("TANH", _through_floats(_tanh))
_register("HARD_SWISH", _hard_swish)
_register("LEAKY_RELU", _leaky_relu, "LeakyReluOptions")
