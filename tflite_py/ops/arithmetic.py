"""Arithmetic on two broadcast inputs."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce

from tflite_py.errors import InvalidGraphError, UnsupportedError
from tflite_py.graph.shapes import broadcast, common_shape
from tflite_py.graph.value import Value
from tflite_py.ops.registry import ANY_NUMBER, Lowering, builtin
from tflite_py.ops.site import Site, check_quantized, is_quantized
from tflite_py.tasks.byte_arithmetic import BYTE_HEADROOM, byte_extreme, byte_product, byte_sum
from tflite_py.tasks.complex import interleave, parts_of
from tflite_py.tasks.fixed_point import LONG, Scale, leading_zeros, rescale, shift_right
from tflite_py.tasks.quantized import scale, steps_of, stored_in
from tflite_py.tasks.tables import exponent_of
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import (
    BFLOAT16,
    BOOL,
    BYTES,
    COMPLEX64,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT16,
    INT32,
    INT64,
    INTEGERS,
    REALS,
    UINT64,
    ElementType,
)

_NARROW_FLOATS = (FLOAT32, FLOAT16, BFLOAT16)
_ORDERED = tuple(element for element in REALS if element is not UINT64)

Function = Callable[[Term, Term, tuple[float, float]], Term]
# From the inputs and the output, to the steps above the output's zero point.
QuantizedFunction = Callable[[Site, Value, Value, Value], Term]


def operands(op: Site, elements: tuple[ElementType, ...]) -> tuple[Value, Value]:
    left = op.input(0, *elements)
    return left, op.same_type(1, left)


def _at_common_scale(left: Value, right: Value, output: Value, headroom: int) -> tuple[Term, Term, float]:
    """Both inputs in steps of the returned scale, which is 2^headroom times finer than twice the coarser one's."""
    common = 2 * max(float(scale(left)), float(scale(right)))

    def rescaled(value: Value) -> Term:
        ratio = float(scale(value)) / common
        if ratio == 0.5:
            return steps_of(value, output.shape, headroom - 1)
        return Scale.of(ratio).apply(steps_of(value, output.shape, headroom))

    return rescaled(left), rescaled(right), common / 2**headroom


def _sum(op: Site, left: Value, right: Value, output: Value, function: str) -> Term:
    if output.element is INT16 and op.options["pot_scale_int16"] and not op.scope.is_micro:
        a, b, result = (exponent_of(float(scale(value))) for value in (left, right, output))
        if a is not None and b is not None and result == max(a, b) and result - min(a, b) < 32:
            shifted = shift_right(steps_of(right, output.shape), result - b)
            return shift_right(steps_of(left, output.shape), result - a).arithmetic(function, shifted)
    x, y, step = _at_common_scale(left, right, output, 15 if output.element is INT16 else BYTE_HEADROOM)
    return Scale.of(step / float(scale(output))).apply(x.arithmetic(function, y))


def _product_scale(left: Value, right: Value, output: Value) -> Scale:
    return Scale.of(float(scale(left)) * float(scale(right)) / float(scale(output)))


def _product(_: Site, left: Value, right: Value, output: Value) -> Term:
    product = steps_of(left, output.shape) * steps_of(right, output.shape)
    if output.element is not left.element:  # the last step of an old quantized LSTM: from Q0 to Q0
        return shift_right((product + (1 << 14)) >> 15, 8)
    return _product_scale(left, right, output).apply(product)


def _quotient(op: Site, left: Value, right: Value, output: Value) -> Term:
    """By the divisor's reciprocal, with both sides first shifted to fill 32 bits."""
    a, b = steps_of(left, output.shape), steps_of(right, output.shape)
    a, b = a * (b / abs(b)), abs(b)  # this reports a zero
    b_room, a_room = leading_zeros(b), leading_zeros(a ^ (a >> 31)) - 1
    reciprocal = LONG.reciprocal((b.cast(INT64) << b_room.cast(INT64)) - (1 << 31)).cast(INT32)
    ratio = Scale.of(op.scale(left) / (op.scale(right) * op.scale(output)))
    exponent = b_room - a_room + (ratio.exponent - 31)
    steps = rescale(rescale(a, reciprocal, a_room), Term.number(ratio.multiplier, INT32), exponent)
    return (exponent >= -31).select(steps, 0)


def _squared_difference(_: Site, left: Value, right: Value, output: Value) -> Term:
    a, b, step = _at_common_scale(left, right, output, 0 if output.element is INT16 else 7)
    difference = a - b
    return Scale.of(step * step / float(scale(output))).apply(difference * difference)


def _prelu(_: Site, source: Value, slopes: Value, output: Value) -> Term:
    x = steps_of(source, output.shape)
    input_scale, slope_scale, output_scale = (float(scale(value)) for value in (source, slopes, output))
    below = Scale.of(input_scale * slope_scale / output_scale).apply(x * steps_of(slopes, output.shape))
    return (x < 0).select(below, Scale.of(input_scale / output_scale).apply(x))


def _complex_product(work: Work, left: Value, right: Value, output: Value) -> None:
    (a, b), (c, d) = parts_of(work, left, output.shape), parts_of(work, right, output.shape)
    interleave(work, a * c - b * d, a * d + b * c, output)


def _at_once(name: str, left: Value, right: Value, output: Value, limits: tuple[float, float]) -> Term | None:
    if left.element not in BYTES or name not in ("ADD", "SUB", "MUL"):
        return None
    if name == "MUL":
        return byte_product(left, right, output, limits, _product_scale(left, right, output))
    return byte_sum(left, right, output, limits, 1 if name == "ADD" else -1)


def binary(
    name: str,
    function: str | Function,
    elements: tuple[ElementType, ...],
    types: str,
    options: str | None = None,
    quantized: QuantizedFunction | None = None,
) -> None:
    def plain(a: Term, b: Term, limits: tuple[float, float]) -> Term:
        return a.arithmetic(function, b, limits) if isinstance(function, str) else function(a, b, limits)

    @builtin(name, options, inputs=2, types=types + ", quantized" * bool(quantized))
    def rule(op: Site) -> Lowering:
        left = op.input(0, *elements, *((*BYTES, INT16) if quantized else ()))
        right = op.input(1, *BYTES, INT16) if name == "PRELU" and is_quantized(left) else op.same_type(1, left)
        shape = broadcast(left.shape, right.shape)
        if quantized and (is_quantized(left) or left.element not in elements):
            output = op.output(shape, left.element, *(BYTES if name == "MUL" and left.element is INT16 else ()))
            check_quantized(left, right, output)
            limits = op.limits(output)
            return lambda work: work.compute(
                _at_once(name, left, right, output, limits)
                or stored_in(output, quantized(op, left, right, output), limits),
                output,
            )
        output = op.rearranged(left, shape)
        if left.element is COMPLEX64:
            return lambda work: _complex_product(work, left, right, output)
        # Integers wrap, and an activation comes afterwards.
        activation = op.options.get("fused_activation_function")
        is_clamped = activation and (activation != "NONE" or left.element is FLOAT32)
        bounds = op.limits(Value(left.element, shape)) if is_clamped else (-math.inf, math.inf)

        def result() -> Term:
            a, b = Term.of(left, shape), Term.of(right, shape)
            if function in ("maximum", "minimum") and left.element in BYTES:
                return byte_extreme(a, b, function == "maximum")
            return plain(a.wide(), b.wide(), bounds).cast(output.element)

        return lambda work: work.compute(result(), output)


def _floor_div(a: Term, b: Term, _: tuple[float, float]) -> Term:
    if a.element.kind == "f":
        return (a.cast(FLOAT64) / b.cast(FLOAT64)).apply("floor")
    return a.arithmetic("floor_div", b)


def _squared(a: Term, b: Term, _: tuple[float, float]) -> Term:
    if a.element is FLOAT32:
        return a.apply("squared_difference", b)
    difference = a - b
    return difference * difference


def _power(a: Term, b: Term, _: tuple[float, float]) -> Term:
    """Small whole exponents are common, and far cheaper as products."""
    exponent = b.number_held()
    if exponent not in (2, 3, 4):
        return a.arithmetic("pow", b)
    square = a * a
    return square if exponent == 2 else square * (a if exponent == 3 else square)


binary("ADD", "add", REALS, "real", "AddOptions", partial(_sum, function="add"))
binary("SUB", "sub", REALS, "real", "SubOptions", partial(_sum, function="sub"))
binary("MUL", "mul", (*REALS, COMPLEX64), "real, complex64", "MulOptions", _product)
binary("DIV", "div", (*FLOATS, INT32, INT64), "floats, float64, int32, int64", "DivOptions", _quotient)
binary("SQUARED_DIFFERENCE", _squared, (*FLOATS, INT32), "floats, float64, int32", quantized=_squared_difference)
binary("PRELU", "prelu", _NARROW_FLOATS, "floats", quantized=_prelu)
binary("FLOOR_DIV", _floor_div, _ORDERED, "real")
binary("FLOOR_MOD", "floor_mod", (*_NARROW_FLOATS, *INTEGERS[:-1]), "floats, integers")
binary("POW", _power, (*_NARROW_FLOATS, INT32, INT64), "floats, int32, int64")
binary("ATAN2", "atan2", FLOATS, "floats, float64")
for _name in ("MAXIMUM", "MINIMUM"):  # these compare stored values, whatever they stand for
    binary(_name, _name.lower(), _ORDERED, "real, quantized")
    binary(f"STABLEHLO_{_name}", _name.lower(), (*_ORDERED, BOOL), "real, bool")
binary("STABLEHLO_ADD", "add", (*REALS, BOOL), "real, bool")
binary("STABLEHLO_MULTIPLY", "mul", (*REALS, BOOL), "real, bool")


@builtin("ADD_N", inputs=ANY_NUMBER, types="real")
def add_n(op: Site) -> Lowering:
    first = op.input(0, *REALS)
    if is_quantized(first):
        raise UnsupportedError("quantized inputs")
    terms = [op.same_type(position, first) for position in range(len(op.inputs))]
    shape = common_shape(term.shape for term in terms)
    if shape is None:
        raise InvalidGraphError(f"its inputs must have one shape, but are {terms}")
    output = op.output(shape, first.element)

    def lower(work: Work) -> None:
        total = reduce(lambda a, b: work.compute(Term.of(a) + Term.of(b), shape), map(work.widen, terms))
        work.cast(total, output)

    return lower
