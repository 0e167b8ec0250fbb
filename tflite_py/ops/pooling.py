"""Pooling. The integer forms work on stored values, so the input and the output share a quantization."""

from __future__ import annotations

import math
from functools import partial

from tflite_py.graph.value import Value
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site, check_quantized, is_quantized
from tflite_py.tasks.pooling import Pool
from tflite_py.tasks.term import Term
from tflite_py.tasks.window import Axis, Window
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import FLOAT32, QUANTIZED


def pooled(op: Site, source: Value) -> tuple[Window, Value]:
    """Declares the output."""
    (batch, height, width, channels), options = source.shape, op.options
    y = Axis.sliding(height, options["filter_height"], options["stride_h"], 1, options["padding"])
    x = Axis.sliding(width, options["filter_width"], options["stride_w"], 1, options["padding"])
    return Window(y, x, channels), op.rearranged(source, (batch, y.outputs, x.outputs, channels))


def _pool(op: Site, is_average: bool) -> Lowering:
    source = op.input(0, FLOAT32, *QUANTIZED, rank=4)
    window, output = pooled(op, source)
    check_quantized(*filter(is_quantized, [output]))
    limits = op.limits(output)
    return lambda work: work.add(Pool(source, output, window, limits, is_average))


builtin("AVERAGE_POOL_2D", "Pool2DOptions", types="float32, quantized")(partial(_pool, is_average=True))
builtin("MAX_POOL_2D", "Pool2DOptions", types="float32, quantized")(partial(_pool, is_average=False))


@builtin("L2_POOL_2D", "Pool2DOptions", types="float32")
def l2_pool(op: Site) -> Lowering:
    source = op.input(0, FLOAT32, rank=4)
    window, output = pooled(op, source)
    limits = op.limits(output)

    def lower(work: Work) -> None:
        squares = work.compute(Term.of(source) * Term.of(source), source.shape)
        means = work.add(Pool(squares, output.like(output.shape), window, (0, math.inf), is_average=True))
        work.compute(Term.of(means).apply("sqrt").clamp(*limits), output)

    return lower
