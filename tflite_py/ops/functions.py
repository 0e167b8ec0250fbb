"""Mathematical functions of one element."""

from __future__ import annotations

import numpy as np

from tflite_py.graph.value import Value
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site
from tflite_py.ops.unary import libm, through_floats, unary
from tflite_py.tasks.fixed_point import Scale, inverse_sqrt, rescale
from tflite_py.tasks.quantized import real_of, scale, steps_of, stored_in, zero_point
from tflite_py.tasks.term import Term
from tflite_py.tensor_type import FLOAT32, FLOAT64, INT8, INT16, INT32, INT64

_RSQRT_SHIFT = 20


def _abs(op: Site, source: Value, output: Value) -> Term:
    return stored_in(output, Scale.of(op.scale(source) / op.scale(output)).apply(abs(steps_of(source))))


def _log(op: Site, x: Term) -> Term:
    output = op.outputs[0]
    return (x > 0).select(
        libm("log", x), float(np.float32(output.element.limits[0] - zero_point(output)) * scale(output))
    )


def _sqrt(_: Site, source: Value, output: Value) -> Term:
    return stored_in(output, (real_of(source).apply("sqrt") / float(scale(output))).cast(INT32))


def _rsqrt(op: Site, source: Value, output: Value) -> Term:
    if source.element is INT16:
        largest = float(np.float32(32767) * scale(output))
        return through_floats(lambda _, x: (x > 0).select(x.apply("rsqrt"), largest))(op, source, output)
    x = steps_of(source)
    multiplier, exponent = inverse_sqrt(x)
    ratio = Scale.of(1 / float(np.sqrt(scale(source)) * scale(output)))
    root = rescale(Term.number(1, INT32), multiplier, exponent + _RSQRT_SHIFT)
    steps = rescale(root, Term.number(ratio.multiplier, INT32), ratio.exponent - _RSQRT_SHIFT)
    return stored_in(output, (x > 0).select(steps, 255))


unary("ABS", lambda _, x: abs(x), _abs, others=(INT32, INT64, INT16))
unary("NEG", lambda _, x: -x, others=(INT32, INT64, INT16, INT8))
unary("SIGN", lambda _, x: ((x > 0) - (x < 0)).cast(x.element), others=(FLOAT64, INT32, INT64))
unary("SQUARE", lambda _, x: x * x, others=(INT32,))
unary("SQRT", quantized=_sqrt)
unary("RSQRT", quantized=_rsqrt)
unary("EXP", quantized=through_floats(lambda _, x: libm("exp", x)))
unary("LOG", quantized=through_floats(_log))
unary("CEIL", lambda _, x: -(-x).apply("floor"))
for _name in ("FLOOR", "ROUND", "SIN", "COS"):
    unary(_name)


@builtin("FAKE_QUANT", "FakeQuantOptions", types="float32")
def fake_quant(op: Site) -> Lowering:
    """The range is first nudged, so that zero is a step."""
    source, options = op.input(0, FLOAT32), op.options
    output = op.output(source.shape, FLOAT32)
    op.require(2 <= options["num_bits"] <= 16, f"num_bits cannot be {options['num_bits']}")
    op.require(-np.inf < options["min"] < options["max"] < np.inf, "its range is empty or not finite")
    first, last = np.float32(options["narrow_range"]), np.float32(2 ** options["num_bits"] - 1)
    step = (np.float32(options["max"]) - np.float32(options["min"])) / (last - first)
    zero = np.float32(np.floor(np.clip(np.float64(first - np.float32(options["min"]) / step), first, last) + 0.5))
    low, high = float((first - zero) * step), float((last - zero) * step)

    def result() -> Term:
        steps = (Term.of(source).clamp(low, high) - low) * float(np.float32(1) / step)
        return steps.apply("round_away", result=INT32).cast(FLOAT32) * float(step) + low

    return lambda work: work.compute(result(), output)
