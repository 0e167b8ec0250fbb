"""What the functions of one element share."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tflite_py.graph.value import Value
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site, check_quantized
from tflite_py.tasks.quantized import real_of, scale, steps_of, stored_in, zero_point
from tflite_py.tasks.tables import interpolate, sample
from tflite_py.tasks.term import Term
from tflite_py.tensor_type import BFLOAT16, FLOAT16, FLOAT32, INT16, INT32, QUANTIZED, ElementType

NARROW_FLOATS = (FLOAT32, FLOAT16, BFLOAT16)

Function = Callable[[Site, Term], Term]
# From the input and the output, to the output's stored values. On bytes it only fills a table.
QuantizedFunction = Callable[[Site, Value, Value], Term]


def unary(
    name: str,
    function: Function | None = None,
    quantized: QuantizedFunction | None = None,
    options: str | None = None,
    others: tuple[ElementType, ...] = (),
) -> None:
    """`function` is the instruction of the operator's name by default. It takes floats, and `others`."""
    elements = (*NARROW_FLOATS, *others, *(QUANTIZED if quantized else ()))
    names = ["floats", *(element.name for element in others), *(["quantized"] if quantized else [])]

    @builtin(name, options, types=", ".join(names))
    def rule(op: Site) -> Lowering:
        source = op.input(0, *elements)
        output = op.output(source.shape, source.element)
        if quantized and source.element in QUANTIZED and (source.quantization or source.element not in others):
            check_quantized(source, output)
            return lambda work: work.compute(quantized(op, source, output), output)

        def result() -> Term:
            x = Term.of(source).wide()
            return (function(op, x) if function else x.apply(name.lower())).cast(output.element)

        return lambda work: work.compute(result(), output)


def through_floats(function: Function) -> QuantizedFunction:
    """As LiteRT tabulates a real function: exactly for 8 bits, and in 512 segments for 16."""

    def quantized(op: Site, source: Value, output: Value) -> Term:
        if source.element is INT16:
            inputs, results = ((float(scale(each)), zero_point(each)) for each in (source, output))
            table = sample(lambda x: function(op, x), inputs, results)
            return interpolate(steps_of(source) + zero_point(source), table).cast(INT16)
        steps = function(op, real_of(source)) * float(np.float32(1) / scale(output))
        return stored_in(output, steps.apply("round_away", result=INT32))

    return quantized


def libm(name: str, x: Term) -> Term:
    return x.apply(f"libm_{name}")
