"""MediaPipe's custom operators. Their options are C structs of 32-bit integers."""

from __future__ import annotations

import struct
from functools import partial
from typing import Any

from tflite_py.errors import InvalidGraphError
from tflite_py.format.schema import ENUMS
from tflite_py.graph.shapes import common_shape
from tflite_py.ops.layers import Layer
from tflite_py.ops.pooling import pooled
from tflite_py.ops.registry import Lowering, custom
from tflite_py.ops.site import Site
from tflite_py.ops.transposed import transposed_2d
from tflite_py.tasks.pooling import Pool, chosen_taps, unpool
from tflite_py.tasks.term import Term
from tflite_py.tasks.window import Axis, Window
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import FLOAT32, INT32, UNKNOWN

_POOL_FIELDS = ("padding", "stride_w", "stride_h", "filter_width", "filter_height", "fused_activation_function")


def _struct(content: bytes, count: int) -> dict[str, Any]:
    if len(content) < 4 * count:
        raise InvalidGraphError(f"its options need {4 * count} bytes, and have {len(content)}")
    options: dict[str, Any] = dict(zip(_POOL_FIELDS, struct.unpack_from(f"<{count}i", content), strict=False))
    activations = dict(enumerate(ENUMS["ActivationFunctionType"][1]))
    options["padding"] = {1: "SAME", 2: "VALID"}.get(options["padding"])
    options["fused_activation_function"] = activations.get(options.get("fused_activation_function", 0))
    return options


def _enlarged(op: Site, size: int, taps: int, stride: int) -> int:
    """The least output that the forward window would bring back to `size`, or for SAME padding an even multiple."""
    if size == UNKNOWN:
        return size
    op.require(size > 0 and stride > 0, "its input is empty, or a stride is not positive")
    return size * stride if op.options["padding"] == "SAME" else (size - 1) * stride + taps


@custom("Convolution2DTransposeBias", partial(_struct, count=3), inputs=3, types="float32")
def transposed_with_bias(op: Site) -> Lowering:
    source = op.input(0, FLOAT32)
    layer = Layer(op, (4, 4), channel_axis=0)
    strides = op.options["stride_h"], op.options["stride_w"]
    sizes = map(partial(_enlarged, op), source.shape[1:3], layer.kernel.shape[1:3], strides)
    return transposed_2d(layer, (source.shape[0], *sizes, layer.channels))


@custom("MaxPoolingWithArgmax2D", partial(_struct, count=6), types="float32")
def max_pool_with_argmax(op: Site) -> Lowering:
    """The second output is each maximum's place in its window, plus a tenth so that it survives a narrow float."""
    source = op.input(0, FLOAT32, rank=4)
    window, output = pooled(op, source)
    places, limits = op.output(output.shape, FLOAT32), op.limits(output)

    def lower(work: Work) -> None:
        work.add(Pool(source, output, window, limits, is_average=False))
        work.compute(Term.of(chosen_taps(work, source, window)).cast(FLOAT32) + 0.1, places)

    return lower


@custom("MaxUnpooling2D", partial(_struct, count=6), inputs=2, types="float32")
def max_unpool(op: Site) -> Lowering:
    source, places, options = op.input(0, FLOAT32, rank=4), op.input(1, FLOAT32), op.options
    op.require(common_shape([source.shape, places.shape]), f"{places} does not go with {source}")
    sides = zip(source.shape[1:3], ("height", "width"), "hw", strict=True)
    windows = [(size, options[f"filter_{side}"], options[f"stride_{letter}"]) for size, side, letter in sides]
    y, x = (Axis.sliding(_enlarged(op, *each), *each[1:], 1, options["padding"]) for each in windows)
    output = op.output((source.shape[0], y.size, x.size, source.shape[3]), FLOAT32)
    return lambda work: unpool(work, source, work.cast(places, INT32), Window(y, x, source.shape[3]), output)
