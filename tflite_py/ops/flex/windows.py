"""Convolutions with TensorFlow's filters, [rows, columns, inputs, outputs], and the gradients of those and of pools."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from tflite_py.errors import InvalidGraphError
from tflite_py.graph.shapes import agree, common_shape, scaled, total
from tflite_py.graph.value import Value
from tflite_py.ops.flex.attributes import attribute, check_channels_last, flex, integers
from tflite_py.ops.matmul import multiply
from tflite_py.ops.registry import Lowering
from tflite_py.ops.site import Site
from tflite_py.ops.transposed import spread_back
from tflite_py.tasks.indexed import spread
from tflite_py.tasks.linear import Arithmetic, Geometry, Weights, linear
from tflite_py.tasks.pooling import chosen_taps, unpool
from tflite_py.tasks.reduction import Fold, reduce
from tflite_py.tasks.strided import View
from tflite_py.tasks.term import Term
from tflite_py.tasks.window import Axis, Window
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import FLOAT32, UNKNOWN, Shape

_ZERO = Value.zeros(FLOAT32, ())
_NO_LIMITS = (-math.inf, math.inf)


def _window(op: Site, images: Shape, taps: Shape) -> Window:
    check_channels_last(op)
    strides, dilations, padding = (
        integers(op, "strides", 4),
        integers(op, "dilations", 4, 1),
        attribute(op, "padding", ""),
    )
    op.require(strides[::3] == dilations[::3] == [1, 1], "it cannot stride over the batch or the channels")
    margins = integers(op, "explicit_paddings", 8) if padding == "EXPLICIT" else None
    axes = []
    for i in (1, 2):
        size = total((images[i], *margins[2 * i : 2 * i + 2])) if margins else images[i]
        axis = Axis.sliding(size, taps[i - 1], strides[i], dilations[i], "VALID" if margins else padding)
        axes.append(axis._replace(size=images[i], padding=margins[2 * i]) if margins else axis)
    return Window(axes[0], axes[1], images[3])


def _geometry(op: Site, images: Shape, filters: Shape, is_depthwise: bool) -> tuple[Window, Shape]:
    """The forward window, and the shape of its results."""
    if op.guesses:
        return Window(Axis(1, 1), Axis(1, 1), 1), (UNKNOWN,) * 4
    if not agree(images[3], filters[2]) or 0 in filters:
        raise InvalidGraphError(f"filters of {list(filters)} do not fit images of {list(images)}")
    window = _window(op, images, filters)
    return window, (
        images[0],
        window.y.outputs,
        window.x.outputs,
        scaled(filters[3], filters[2] if is_depthwise else 1),
    )


def _gradient(op: Site, position: int, shape: Shape) -> Value:
    gradient = op.input(position, FLOAT32, rank=4)
    op.require(common_shape([gradient.shape, shape]), f"the gradient is {gradient}, but the results are {list(shape)}")
    return gradient


def _filter(work: Work, source: Value, weights: View, window: Window, output: Value, is_depthwise: bool) -> Value:
    geometry = Geometry(source.shape[0], window._replace(channels=source.shape[3]), is_depthwise)
    return linear(work, source, Weights(work.copy(weights), None, None), output, geometry, _NO_LIMITS)


def _convolve(op: Site, is_depthwise: bool) -> Lowering:
    source, filters = op.input(0, FLOAT32, rank=4), op.input(1, FLOAT32, rank=4)
    window, shape = _geometry(op, source.shape, filters.shape, is_depthwise)
    output = op.output(shape, FLOAT32)

    def lower(work: Work) -> Value:
        if not source.size:
            return work.fill(_ZERO, output)
        if not is_depthwise:
            return _filter(work, source, View.of(filters).transpose((3, 0, 1, 2)), window, output, False)
        repeated = View.of(source, (*source.shape, 1)).broadcast((*source.shape, filters.shape[3]))
        return _filter(work, work.copy(repeated, (*source.shape[:3], shape[3])), View.of(filters), window, output, True)

    return lower


def _stuffed(work: Work, gradient: Value, window: Window) -> tuple[Value, Window]:
    """With zeros between and around, so that the reversed filter slides over it to give the inputs' gradient."""
    y, x = (Axis(each.size + each.extent(1) - 1, each.size, each.taps, 1, each.dilation) for each in window[:2])
    starts = (0, *(each.extent(1) - 1 - each.padding for each in window[:2]), 0)
    shape = (gradient.shape[0], y.size, x.size, gradient.shape[3])
    return spread(work, gradient, _ZERO, starts, (1, window.y.stride, window.x.stride, 1), shape), Window(
        y, x, shape[3]
    )


def _to_inputs(op: Site, is_depthwise: bool) -> Lowering:
    images, filters = op.sizes(0, 4), op.input(1, FLOAT32, rank=4)
    window, shape = _geometry(op, images, filters.shape, is_depthwise)
    gradient, output = _gradient(op, 2, shape), op.output(images, FLOAT32)

    def lower(work: Work) -> Value:
        if not gradient.size:
            return work.fill(_ZERO, output)
        is_plain = all(each.dilation == 1 and each.padding < each.taps for each in window[:2])
        if is_plain and not is_depthwise and op.options["padding"] != "EXPLICIT":
            weights = Weights(work.copy(View.of(filters).transpose((2, 0, 1, 3))), None, None)
            y, x = (axis._replace(stride=n) for axis, n in zip(window[:2], op.options["strides"][1:], strict=False))
            spread_back(work, gradient, weights, output, Window(y, x, 0), _NO_LIMITS)
            return output
        (source, backward), flipped = _stuffed(work, gradient, window), View.of(filters).reversed(0).reversed(1)
        if not is_depthwise:
            return _filter(work, source, flipped.transpose((2, 0, 1, 3)), backward, output, False)
        each = _filter(work, source, flipped, backward, Value(FLOAT32, (*images[:3], shape[3])), True)
        return work.reshape(reduce(work, work.reshape(each, (output.size, filters.shape[3])), [1], Fold.SUM), output)

    return lower


def _to_filters(op: Site, is_depthwise: bool) -> Lowering:
    source, filters = op.input(0, FLOAT32, rank=4), op.sizes(1, 4)
    window, shape = _geometry(op, source.shape, filters, is_depthwise)
    gradient, output = _gradient(op, 2, shape), op.output(filters, FLOAT32)

    def lower(work: Work) -> Value:
        if not (gradient.size and source.size):
            return work.fill(_ZERO, output)
        (y, x, channels), pixels = window, math.prod(shape[:3])
        sizes = (shape[0], y.padded_size, x.padded_size, channels)
        padded = (
            source
            if sizes == source.shape
            else spread(work, source, _ZERO, (0, y.padding, x.padding, 0), (1,) * 4, sizes)
        )
        patches = View.of(padded).windows(2, x).windows(1, y).transpose((0, 1, 3, 2, 4, 5))
        if is_depthwise:
            each = (*shape[:3], *filters)
            inputs = patches._replace(shape=(*patches.shape, 1), steps=(*patches.steps, 0))
            product = Term.of(inputs, each) * Term.of(View.of(gradient, (*shape[:3], 1, 1, *filters[2:])), each)
            return work.reshape(reduce(work, work.compute(product, (pixels, output.size)), [0], Fold.SUM), output)
        # The patches serve as weights in columns, so that only the smaller two matrices are transposed.
        columns = View.of(work.copy(patches, (pixels, output.size // filters[3])))
        rows = View.of(gradient, (pixels, filters[3])).transpose((1, 0))
        result = multiply(work, rows, columns, Value(FLOAT32, (filters[3], columns.shape[1])), Arithmetic())
        return work.copy(View.of(result).transpose((1, 0)), output)

    return lower


for _name, _is_depthwise in (("Conv2D", False), ("DepthwiseConv2dNative", True)):
    flex(_name, 2)(partial(_convolve, is_depthwise=_is_depthwise))
    flex(f"{_name}BackpropInput", 3)(partial(_to_inputs, is_depthwise=_is_depthwise))
    flex(f"{_name}BackpropFilter", 3)(partial(_to_filters, is_depthwise=_is_depthwise))


def _pooled(op: Site, images: Shape, position: int) -> tuple[Window, Value, Value]:
    """The forward window, the gradient of its results, and the output."""
    _, rows, columns, depth = integers(op, "ksize", 4)
    op.require(depth == 1, "it cannot pool over the channels")
    window, shape = _geometry(op, images, (rows, columns, images[3] or 1, 1), is_depthwise=True)
    op.require(
        op.options.get("padding") != "EXPLICIT" or all(x.padding < x.taps for x in window[:2]),
        "its padding is too wide",
    )
    return window, _gradient(op, position, shape), op.output(images, FLOAT32)


@flex("MaxPoolGrad", 3)
def max_pool_grad(op: Site) -> Lowering:
    source = op.input(0, FLOAT32, rank=4)
    window, gradient, output = _pooled(op, source.shape, 2)

    def lower(work: Work) -> Value:
        if not gradient.size:
            return work.fill(_ZERO, output)
        return unpool(work, gradient, chosen_taps(work, source, window), window, output, Fold.SUM)

    return lower


def _taps_inside(axis: Axis) -> Value:
    starts = np.arange(axis.outputs) * axis.stride - axis.padding
    return Value.of((np.minimum(starts + axis.taps, axis.size) - np.maximum(starts, 0)).astype(np.float32))


@flex("AvgPoolGrad", 2)
def average_pool_grad(op: Site) -> Lowering:
    window, gradient, output = _pooled(op, op.sizes(0, 4), 1)

    def lower(work: Work) -> Value:
        if not gradient.size:
            return work.fill(_ZERO, output)
        (y, x, channels), shape = window, gradient.shape
        counts = Term.of(View.of(_taps_inside(y), (y.outputs, 1, 1)), shape) * Term.of(
            View.of(_taps_inside(x), (x.outputs, 1)), shape
        )
        source, backward = _stuffed(work, work.compute(Term.of(gradient) / counts, shape), window)
        ones = View.of(Value.of(np.ones((), np.float32))).broadcast((1, y.taps, x.taps, channels))
        return _filter(work, source, ones, backward, output, True)

    return lower
