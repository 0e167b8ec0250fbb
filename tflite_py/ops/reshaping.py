"""Operators that give the same elements another shape or order."""

from __future__ import annotations

import math

import numpy as np

from tflite_py.graph.constant import Literal
from tflite_py.graph.shapes import agree, element_count, resolve_axis
from tflite_py.graph.value import Value
from tflite_py.ops.registry import Lowering, builtin, nothing
from tflite_py.ops.site import Site
from tflite_py.tasks.strided import View
from tflite_py.tensor_type import INT32, INT64, UNKNOWN, Shape


def _reshaped(op: Site, source: Value, shape: Shape) -> Lowering:
    output = op.rearranged(source, shape)
    return lambda work: work.reshape(source, output)


@builtin("RESHAPE", "ReshapeOptions", inputs=(1, 2))
def reshape(op: Site) -> Lowering:
    source, sizes = op.input(0), op.optional(1)
    if sizes and len(sizes.shape) == 1 and sizes.element in (INT32, INT64):
        shape = op.integers(1)
    else:
        shape = list(op.options["new_shape"] or ())
        shape = [] if shape == [0] else shape  # how old converters wrote a scalar
    problem = f"{source} cannot take the shape {shape}"
    op.require(shape.count(-1) <= 1 and min(shape, default=0) >= -1, problem)
    size = element_count(source.shape)
    if -1 in shape and size != UNKNOWN:
        rest = -math.prod(shape)
        # With no elements, TensorFlow matches the dimensions that are not zero.
        shape[shape.index(-1)] = (
            size // rest if rest else math.prod(filter(None, source.shape)) // -math.prod(filter(None, shape))
        )
    op.require(agree(size, element_count(tuple(shape))), problem)
    return _reshaped(op, source, tuple(shape))


@builtin("SQUEEZE", "SqueezeOptions")
def squeeze(op: Site) -> Lowering:
    source = op.input(0)
    axes = {resolve_axis(axis, len(source.shape)) for axis in op.options["squeeze_dims"] or ()}
    op.require(all(agree(source.shape[axis], 1) for axis in axes), f"{source} cannot lose the axes {sorted(axes)}")
    return _reshaped(
        op, source, tuple(n for axis, n in enumerate(source.shape) if (axis not in axes if axes else n != 1))
    )


@builtin("EXPAND_DIMS", inputs=2)
def expand_dims(op: Site) -> Lowering:
    source = op.input(0)
    (axis,) = op.axes(1, len(source.shape) + 1, count=1)
    return _reshaped(op, source, (*source.shape[:axis], 1, *source.shape[axis:]))


@builtin("TRANSPOSE", inputs=2)
def transpose(op: Site) -> Lowering:
    source = op.input(0)
    rank = len(source.shape)
    order = op.axes(1, rank, count=rank)
    op.require(len(set(order)) == rank, f"{order} is not a permutation")
    output = op.rearranged(source, tuple(source.shape[axis] for axis in order))
    return lambda work: work.copy(View.of(source).transpose(order), output)


@builtin("SHAPE", "ShapeOptions")
def shape(op: Site) -> Lowering:
    sizes = op.input(0).shape
    output = op.output((len(sizes),), INT64 if op.options["out_type"] == "INT64" else INT32)
    if UNKNOWN not in sizes:
        output.constant = Literal(np.array(sizes, output.element.dtype).tobytes())
    return nothing
