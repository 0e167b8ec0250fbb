"""Conversions between real values and stored ones."""

from __future__ import annotations

from tflite_py import kernels
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site, check_quantized
from tflite_py.tasks.elementwise import Lookup, Map
from tflite_py.tasks.fixed_point import Scale
from tflite_py.tasks.quantized import byte_fields, range_fields, scale, zero_point
from tflite_py.tasks.task import Task
from tflite_py.tensor_type import BYTES, FLOAT16, FLOAT32


@builtin("QUANTIZE", types="float32 or 8-bit, to 8-bit")
def quantize(op: Site) -> Lowering:
    source = op.input(0, FLOAT32, *BYTES)
    output = op.output(source.shape, *BYTES)
    check_quantized(source, output)

    def lower() -> list[Task]:
        if source.element is FLOAT32:
            fields = range_fields(output, *output.element.limits)
            return [Map(kernels.conversion.quantize(scale=float(scale(output)), output=fields), source, output)]
        ratio = Scale.of(float(scale(source)) / float(scale(output)))
        steps = ratio.apply(Lookup.domain(source) - zero_point(source))
        return [Lookup.saturating(source, output, steps + zero_point(output))]

    return lower


@builtin("DEQUANTIZE", types="8-bit or float16, to float32")
def dequantize(op: Site) -> Lowering:
    source = op.input(0, FLOAT16, *BYTES)
    output = op.output(source.shape, FLOAT32)
    check_quantized(source)
    if source.element is FLOAT16:
        return lambda: [Map(kernels.conversion.widen_halves(), source, output)]
    return lambda: [
        Map(kernels.conversion.dequantize(scale=float(scale(source)), input=byte_fields(source)), source, output)
    ]
