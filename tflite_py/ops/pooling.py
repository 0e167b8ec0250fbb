"""Pooling. The 8-bit forms work on stored values, so the input and the output share a quantization."""

from __future__ import annotations

from functools import partial

from tflite_py.ops.limits import fused_limits
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site, check_quantized
from tflite_py.tasks.pooling import Pool
from tflite_py.tasks.window import Axis, Window
from tflite_py.tensor_type import BYTES, FLOAT32


def _pool(op: Site, is_average: bool) -> Lowering:
    source, options = op.input(0, FLOAT32, *BYTES, rank=4), op.options
    batch, height, width, channels = source.shape
    y = Axis.sliding(height, options["filter_height"], options["stride_h"], 1, options["padding"])
    x = Axis.sliding(width, options["filter_width"], options["stride_w"], 1, options["padding"])
    output = op.rearranged(source, (batch, y.outputs, x.outputs, channels))
    check_quantized(output)
    limits = fused_limits(op, output)
    return lambda: [Pool(source, output, Window(y, x, channels), limits, is_average)]


builtin("AVERAGE_POOL_2D", "Pool2DOptions", types="float32, 8-bit")(partial(_pool, is_average=True))
builtin("MAX_POOL_2D", "Pool2DOptions", types="float32, 8-bit")(partial(_pool, is_average=False))
