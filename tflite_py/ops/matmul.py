"""Batched matrix products."""

from __future__ import annotations

import math

import numpy as np

from tflite_py import kernels
from tflite_py.errors import InvalidGraphError, UnsupportedError
from tflite_py.graph.shapes import agree, broadcast
from tflite_py.graph.value import Value
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site, check_channels, check_quantized
from tflite_py.tasks.convolution import Convolution, suits_pairs
from tflite_py.tasks.linear import Arithmetic, Geometry, Weights, linear
from tflite_py.tasks.quantized import stored_limits, zero_of
from tflite_py.tasks.strided import View
from tflite_py.tasks.window import Axis, Window
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import BFLOAT16, FLOAT16, FLOAT32, INT8, INT16, INT32, Shape

_FLOATS = (FLOAT32, FLOAT16, BFLOAT16)
_MANY_ROWS = 64
_NO_LIMITS = (-math.inf, math.inf)


def _swapped(view: View) -> View:
    rank = len(view.shape)
    return view.transpose((*range(rank - 2), rank - 1, rank - 2))


def multiply(work: Work, left: View, right: View, output: Value, arithmetic: Arithmetic) -> Value:
    """[..., rows, depth] times [..., depth, columns]. A view that is its value's transpose is read as it lies."""
    batch, (rows, depth), columns = output.shape[:-2], left.shape[-2:], right.shape[-1]
    if not depth:
        return work.fill(zero_of(output), output)
    source = work.copy(left.broadcast((*batch, rows, depth)))
    if math.prod(right.shape[:-2]) == 1:
        geometry, matrices = Geometry.rows(math.prod(batch) * rows, depth), right.shape[:-2]
    else:
        window = Window(Axis(rows, rows), Axis(1, 1), depth)
        geometry, matrices = Geometry(math.prod(batch), window, has_weights_per_image=True), batch
    right = right.broadcast((*matrices, depth, columns))
    is_float = source.element is right.value.element is output.element is FLOAT32
    repays_packing = rows >= _MANY_ROWS and columns % kernels.packing.LANES and suits_pairs(columns, 1, depth, True)
    if is_float and not right.value.constant and right.steps[-1] == FLOAT32.size and not repays_packing:
        inputs = [source, work.copy(right), Value.zeros(FLOAT32, (columns,))]
        task = Convolution(inputs, output, geometry.batch, geometry.window, _NO_LIMITS, None)
        task.has_weights_per_image, task.has_weights_in_columns = geometry.has_weights_per_image, True
        return work.add(task)
    quantization = right.value.quantization if right.value.element.is_integer else None
    weights = Weights(work.copy(_swapped(right)), None, quantization.scales[:, np.newaxis] if quantization else None)
    return linear(
        work, source, weights, output, geometry, _NO_LIMITS if is_float else stored_limits(output), arithmetic
    )


def _matrices(shape: Shape, is_transposed: bool) -> Shape:
    if len(shape) < 2:
        raise InvalidGraphError(f"its inputs must have at least two dimensions, not {list(shape)}")
    return (*shape[:-2], shape[-1], shape[-2]) if is_transposed else shape


@builtin("BATCH_MATMUL", "BatchMatMulOptions", inputs=2, types="floats; dynamic range; int8, to int8 or int32; int16")
def batch_matmul(op: Site) -> Lowering:
    left, options = op.input(0, *_FLOATS, INT8, INT16), op.options
    right = op.input(1, *{INT8: (INT8,), INT16: (INT8, INT16)}.get(left.element, (*_FLOATS, INT8)))
    a, b = _matrices(left.shape, options["adj_x"]), _matrices(right.shape, options["adj_y"])
    op.require(agree(a[-1], b[-2]), f"{left} and {right} cannot be multiplied")
    shape = (*broadcast(a[:-2], b[:-2]), a[-2], b[-1])
    output = op.output(shape, left.element, *((INT32,) if left.element is INT8 else ()))
    if right.element.is_integer and output.element is not INT32:
        check_quantized(left, output)
        if check_channels(right, len(b) - 1 - options["adj_y"]).block_size:
            raise UnsupportedError("blockwise weights")
    arithmetic = Arithmetic(multiplies_scales_as_floats=True, is_symmetric=not options["asymmetric_quantize_inputs"])

    def lower(work: Work) -> None:
        views = []
        for value, is_transposed in zip(op.all_inputs(), (options["adj_x"], options["adj_y"]), strict=True):
            # For int32 results, the reference multiplies the stored values.
            view = View.of(work.reshape(value, Value(INT8, value.shape)) if output.element is INT32 else value)
            views.append(_swapped(view) if is_transposed else view)
        multiply(work, views[0], views[1], output, arithmetic)

    return lower
