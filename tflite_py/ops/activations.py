"""The activation functions."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from tflite_py.graph.value import Value
from tflite_py.ops.site import ACTIVATIONS, Site
from tflite_py.ops.unary import libm, through_floats, unary
from tflite_py.tasks.fixed_point import LONG, SHORT, Scale, shift_right
from tflite_py.tasks.quantized import scale, steps_of, stored_in, stored_limits
from tflite_py.tasks.tables import exponent_of, logistic_16, tanh_16
from tflite_py.tasks.term import Term
from tflite_py.tensor_type import INT8, INT16, INT32, INT64


def _rectified(op: Site, source: Value, output: Value, name: str) -> Term:
    limits = stored_limits(output, *ACTIVATIONS[name])
    if op.scope.is_micro and name == "RELU6":  # Micro only clamps, whatever the output's scale
        return Term.of(source).wide().narrow(output.element, 0, stored_limits(source, 0, 6))
    return stored_in(output, Scale.of(op.scale(source) / op.scale(output)).apply(steps_of(source)), limits)


def _leaky_relu(op: Site, source: Value, output: Value) -> Term:
    x, slope = steps_of(source), np.float32(op.options["alpha"]) if op.scope.is_micro else op.options["alpha"]
    below = Scale.of(op.scale(source) * abs(slope) / op.scale(output)).apply(x if slope >= 0 else -x)
    return stored_in(output, (x < 0).select(below, Scale.of(op.scale(source) / op.scale(output)).apply(x)))


def _hard_swish(op: Site, source: Value, output: Value) -> Term:
    """In 16-bit fixed point: the input at the output's scale, times a gate that rises from -3 to 3."""
    if source.element is INT16:
        return through_floats(lambda _, x: x.apply("hard_swish"))(op, source, output)

    def short(real: np.float32) -> tuple[int, int]:
        multiplier, exponent = Scale.of(real)
        return min((multiplier + (1 << 15)) >> 16, 32767), exponent

    fine, fine_scale = steps_of(source, shift=7), scale(source) / np.float32(128)
    multiplier, exponent = short(fine_scale / scale(output))
    op.require(exponent <= 0, "its output's scale is too fine for its input's")
    gate_multiplier, gate_exponent = short(fine_scale / np.float32(3 / 32768))
    if gate_exponent > 0:
        gate = SHORT.shift(SHORT.multiply(SHORT.shift(fine, min(gate_exponent - 1, 16)), gate_multiplier), 1)
    else:
        gate = shift_right(SHORT.multiply(fine, gate_multiplier), -gate_exponent)
    product = ((gate + (1 << 15)) >> 1) * SHORT.multiply(fine, multiplier)
    truncated = (product + ((product >> 31) & 0x7FFF)) >> 15
    return stored_in(output, shift_right(truncated, -exponent))


def _sigmoid_argument(source: Value, is_tanh: bool) -> Term:
    """An int16 input as 3 * 4096ths."""
    exponent = exponent_of(float(scale(source)))
    if exponent == -12 or (is_tanh and exponent == -11):
        return steps_of(source) * (3 << exponent + 12)
    multiplier, shift = float(scale(source)) * 4096 * 3, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = 2 * multiplier, shift + 1
    return (steps_of(source) * int(multiplier) + (1 << shift >> 1)) >> shift


def _micro_sigmoid(source: Value, is_tanh: bool) -> Term:
    """Micro computes its int8 results in Q4 fixed point, where LiteRT goes through floats."""
    ratio, x = Scale.of(min(float(scale(source)) * 2**27, 2.0**30)), steps_of(source)
    radius = int(15 * 2.0 ** (27 - ratio.exponent))
    argument = ratio.apply(x.clamp(-radius, radius)).cast(INT64)
    steps = shift_right(LONG.tanh(argument, 4), 24) if is_tanh else shift_right(LONG.logistic(argument, 4), 23) - 128
    return (x <= -radius).select(Term.number(-128, INT32), (x < radius).select(steps.cast(INT32), 127)).narrow(INT8)


def _sigmoid(op: Site, source: Value, output: Value, is_tanh: bool) -> Term:
    if source.element is INT16:
        return (tanh_16 if is_tanh else logistic_16)(_sigmoid_argument(source, is_tanh)).cast(INT16)
    if op.scope.is_micro and source.element is INT8:
        return _micro_sigmoid(source, is_tanh)
    return through_floats(lambda _, x: libm("tanh", x) if is_tanh else 1 / (libm("exp", -x) + 1))(op, source, output)


def _gelu_argument(x: Term) -> Term:
    return (x + x * 0.044715 * x * x) * math.sqrt(2 / math.pi)


def _gelu(op: Site, x: Term) -> Term:
    return x * (_gelu_argument(x) * 2).apply("logistic") if op.options["approximate"] else x.apply("gelu")


def _gelu_by_libm(op: Site, x: Term) -> Term:
    if op.options["approximate"]:
        return x * 0.5 * (libm("tanh", _gelu_argument(x)) + 1)
    return x * 0.5 * libm("erfc", x * -math.sqrt(0.5))


def _clamp(_: Site, x: Term, name: str) -> Term:
    return x.clamp(*ACTIVATIONS[name])


for _name in ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"):
    unary(_name, partial(_clamp, name=_name), partial(_rectified, name=_name))
unary("LEAKY_RELU", lambda op, x: x.apply("prelu", op.options["alpha"]), _leaky_relu, "LeakyReluOptions")
unary("HARD_SWISH", quantized=_hard_swish)
unary("LOGISTIC", quantized=partial(_sigmoid, is_tanh=False))
unary("TANH", quantized=partial(_sigmoid, is_tanh=True))
unary("ELU", quantized=through_floats(lambda _, x: (x < 0).select(libm("expm1", x), x)))
unary("GELU", _gelu, through_floats(_gelu_by_libm), "GeluOptions")
