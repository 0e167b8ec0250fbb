"""Sums, means and softmax."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from tflite_py import kernels
from tflite_py.graph.shapes import resolve_axis
from tflite_py.graph.value import Value
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site, check_quantized
from tflite_py.tasks.copying import Copy
from tflite_py.tasks.fixed_point import Scale, exp_of_negative
from tflite_py.tasks.general import Call
from tflite_py.tasks.quantized import byte_fields, range_fields, scale
from tflite_py.tasks.strided import View
from tflite_py.tasks.task import Task
from tflite_py.tensor_type import BYTES, FLOAT32, INT8

_EXP_INTEGER_BITS = 5


def _divided(ratio: Scale, count: int) -> Scale:
    """The reference folds a mean's division into the multiplier, and truncates."""
    shift = min(count.bit_length() - 1, 32, 31 + ratio.exponent)
    return Scale((ratio.multiplier << shift) // count, ratio.exponent - shift)


def _sum_kernel(source: Value, output: Value, count: int, inner: int, is_mean: bool) -> bytes:
    if source.element is FLOAT32:
        return kernels.reduction.sum_floats(count=count, inner=inner, divisor=count if is_mean else 1)
    ratio = Scale.of(float(scale(source)) / float(scale(output)))
    return kernels.reduction.sum_quantized(
        count=count,
        inner=inner,
        input=byte_fields(source),
        scale=(_divided(ratio, count) if is_mean and count else ratio)._asdict(),
        output=range_fields(output, *output.element.limits),
    )


def _sum(op: Site, is_mean: bool) -> Lowering:
    source = op.input(0, FLOAT32, *BYTES)
    shape = source.shape
    axes = {resolve_axis(axis, len(shape)) for axis in op.integers(1)} if shape else set()
    keeps = op.options["keep_dims"]
    output = op.output(
        tuple(1 if i in axes else n for i, n in enumerate(shape) if keeps or i not in axes), source.element
    )
    check_quantized(source, output)

    def lower() -> list[Task]:
        tasks: list[Task] = []
        summed = sorted(axis for axis in axes if shape[axis] != 1)
        count, inner = (
            math.prod(shape[axis] for axis in summed),
            math.prod(shape[summed[-1] + 1 :] if summed else shape),
        )
        gathered = source
        if count and summed and math.prod(shape[summed[0] :]) != count * inner:  # other axes lie between them
            before = [axis for axis in range(summed[-1]) if axis not in summed]
            view = View.of(source).transpose([*before, *summed, *range(summed[-1] + 1, len(shape))])
            gathered = Value(source.element, view.shape, source.quantization)
            tasks.append(Copy.of(view, gathered))
        return [
            *tasks,
            Call(_sum_kernel(source, output, count, inner, is_mean), [gathered], output, output.size // inner),
        ]

    return lower


builtin("MEAN", "ReducerOptions", inputs=2, types="float32, 8-bit")(partial(_sum, is_mean=True))
builtin("SUM", "ReducerOptions", inputs=2, types="float32, 8-bit")(partial(_sum, is_mean=False))


def _exponentials(step: float) -> Value:
    """exp(-step * distance) for each distance below a row's maximum; zero where that leaves the fixed-point range."""
    fraction_bits = 31 - _EXP_INTEGER_BITS
    ratio = Scale.of(min(step * 2**fraction_bits, 2.0**31 - 1))
    radius = ((2**_EXP_INTEGER_BITS - 1) << fraction_bits) >> max(ratio.exponent, 0)
    distances = np.arange(256, dtype=np.int64)
    exponentials = exp_of_negative(ratio.apply(-np.minimum(distances, radius)))
    return Value.of(np.where(distances <= radius, exponentials, 0).astype(np.int32))


@builtin("SOFTMAX", "SoftmaxOptions", types="float32, 8-bit")
def softmax(op: Site) -> Lowering:
    source, beta = op.input(0, FLOAT32, *BYTES), op.options["beta"]
    op.require(source.shape, "its input must have at least one dimension")
    output = op.output(source.shape, *((FLOAT32,) if source.element is FLOAT32 else (source.element, *BYTES)))
    check_quantized(source, output)
    op.require(source.element is FLOAT32 or beta > 0, f"beta must be positive, not {beta}")

    def lower() -> list[Task]:
        depth = source.shape[-1]
        if source.element is FLOAT32:
            return [Call(kernels.softmax.floats(depth=depth, beta=beta), [source], output, source.size // depth)]
        low, high = output.element.limits  # as in LiteRT, the output counts 256ths, whatever it declares
        fields = {"zero_point": low, "low": low, "high": high}
        kernel = kernels.softmax.quantized(depth=depth, is_signed=source.element is INT8, output=fields)
        extra = _exponentials(beta * float(scale(source))), Value.scratch(4 * depth)
        return [Call(kernel, [source], output, source.size // depth, extra)]

    return lower
