"""Transposed convolutions."""

from __future__ import annotations

from collections import defaultdict
from itertools import product

import numpy as np

from tflite_py.errors import UnsupportedError
from tflite_py.graph.shapes import agree
from tflite_py.graph.value import Value
from tflite_py.ops.convolution import convolve_volumes
from tflite_py.ops.layers import TYPES, Layer
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site
from tflite_py.tasks.copying import Copy, Move
from tflite_py.tasks.indexed import spread
from tflite_py.tasks.linear import Arithmetic, Geometry, Weights, linear
from tflite_py.tasks.quantized import zero_of
from tflite_py.tasks.strided import View
from tflite_py.tasks.window import Axis, Window
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import FLOAT32, Shape

_MOST_PHASES = 4096


def _phases(forward: Axis) -> dict[int, range]:
    """Position i * stride + phase of the padded output meets only taps phase, phase + stride, ... By their count."""
    found: dict[int, list[int]] = defaultdict(list)
    for phase in range(forward.stride):
        found[len(range(phase, forward.taps, forward.stride))].append(phase)
    return {taps: range(phases[0], phases[-1] + 1) for taps, phases in found.items()}


def _backward(forward: Axis, taps: int) -> tuple[Axis, int]:
    """The ordinary window of some phases, and the i of its first output."""
    first, last = forward.padding // forward.stride, (forward.padding + forward.size - 1) // forward.stride
    first = min(first, max(taps, 1) - 1)
    return Axis(forward.outputs, last - first + 1, max(taps, 1), padding=max(taps, 1) - 1 - first), first


def _phase_weights(work: Work, weights: Weights, forward: Window, taps: Shape, phases: tuple[range, ...]) -> Weights:
    """As [phase, phase, channel] by [row, column, input], with the taps in reverse."""
    channels, *_, depth = weights.values.shape
    count = len(phases[0]) * len(phases[1])
    shape = (count * channels, *(max(n, 1) for n in taps), depth)
    if 0 in taps:
        values = work.fill(zero_of(weights.values), weights.values.like(shape))
    else:
        view = View.of(weights.values)
        y_step, x_step = view.steps[1:3]
        last = [group[0] + (n - 1) * axis.stride for group, n, axis in zip(phases, taps, forward[:2], strict=True)]
        steps = y_step, x_step, view.steps[0], -forward.y.stride * y_step, -forward.x.stride * x_step, view.steps[3]
        sizes = (*map(len, phases), channels, *taps, depth)
        values = work.copy(View(view.value, last[0] * y_step + last[1] * x_step, sizes, steps), shape)
    bias = weights.bias and work.copy(View.of(weights.bias, (channels,)).broadcast((count, channels)), shape[:1])
    return Weights(
        values, bias, None if weights.scales is None else np.tile(weights.channel_scales(channels), (count, 1))
    )


def spread_back(
    work: Work,
    source: Value,
    weights: Weights,
    output: Value,
    forward: Window,
    limits: tuple[float, float] | None = None,
    arithmetic: Arithmetic = Arithmetic(),
) -> None:
    """The transpose of the convolution `forward`, which would take the output to the source.

    The phases with the same number of taps are one ordinary convolution, so nothing is multiplied by a stuffed zero.
    """
    if forward.y.stride * forward.x.stride > _MOST_PHASES:
        raise UnsupportedError(f"strides whose product is over {_MOST_PHASES}")
    (batch, *_, depth), channels, moves = source.shape, output.shape[3], []
    for (y_taps, y_phases), (x_taps, x_phases) in product(_phases(forward.y).items(), _phases(forward.x).items()):
        (y, y_first), (x, x_first) = _backward(forward.y, y_taps), _backward(forward.x, x_taps)
        own = _phase_weights(work, weights, forward, (y_taps, x_taps), (y_phases, x_phases))
        results = output.like((batch, y.outputs, x.outputs, own.values.shape[0]))
        linear(work, source, own, results, Geometry(batch, Window(y, x, depth)), limits, arithmetic)
        for number, phases in enumerate(product(y_phases, x_phases)):
            part, target = View.of(results).slice(3, number * channels, channels), View.of(output)
            for axis, (along, phase, first) in enumerate(zip(forward[:2], phases, (y_first, x_first), strict=True), 1):
                start = (phase - along.padding) % along.stride
                count = len(range(start, along.size, along.stride))
                part = part.slice(axis, (start + along.padding) // along.stride - first, count)
                target = target.slice(axis, start, count, along.stride)
            if 0 not in target.shape:
                moves.append(Move.between(part, target))
    work.add(Copy(output, moves))


def forward_axis(op: Site, size: int, inputs: int, taps: int, stride: int, dilation: int, padding: str) -> Axis:
    axis = Axis.sliding(size, taps, stride, dilation, padding)
    op.require(agree(axis.outputs, inputs), f"an output of {size} does not go with an input of {inputs}")
    return axis._replace(stride=stride)


def transposed_2d(layer: Layer, shape: Shape) -> Lowering:
    op, source, kernel = layer.op, layer.source, layer.kernel
    fits = (
        agree(shape[0], source.shape[0]) and agree(shape[3], layer.channels) and agree(source.shape[3], kernel.shape[3])
    )
    op.require(fits, f"weights {kernel} do not take {source} to {list(shape)}")
    y, x = (
        forward_axis(op, shape[i], source.shape[i], kernel.shape[i], op.options[stride], 1, op.options["padding"])
        for i, stride in ((1, "stride_h"), (2, "stride_w"))
    )
    output = layer.declare_output(shape)
    op.require(0 not in source.shape[1:] or 0 in shape, f"{source} is empty")
    arithmetic = layer.arithmetic()._replace(is_symmetric=False)
    return lambda work: spread_back(work, source, layer.weights(), output, Window(y, x, 0), layer.limits, arithmetic)


@builtin("TRANSPOSE_CONV", "TransposeConvOptions", inputs=(3, 4), types=TYPES)
def transpose_conv(op: Site) -> Lowering:
    layer = Layer(op, (4, 4), channel_axis=0, positions=(2, 1, 3))
    return transposed_2d(layer, tuple(op.integers(0, 4, (1, 1 << 20, 1 << 20, 1))) if op.guesses else op.sizes(0, 4))


@builtin("CONV_3D_TRANSPOSE", "Conv3DOptions", inputs=(3, 4), types="float32")
def conv_3d_transpose(op: Site) -> Lowering:
    """Zeros go between and around the inputs, and the reversed kernel slides over them."""
    kernel, source, options = op.input(1, FLOAT32), op.input(2, FLOAT32), op.options
    layer = Layer(op, (5, 5), channel_axis=3, positions=(2, 1, 3))
    shape = tuple(op.integers(0, 5, (1 << 10,) * 5)) if op.guesses else op.sizes(0, 5)
    fits = (
        agree(shape[0], source.shape[0]) and agree(shape[4], layer.channels) and agree(source.shape[4], kernel.shape[4])
    )
    op.require(fits, f"weights {kernel} do not take {source} to {list(shape)}")
    forward = [
        forward_axis(
            op, size, inputs, taps, options[f"stride_{name}"], options[f"dilation_{name}_factor"], options["padding"]
        )
        for name, size, inputs, taps in zip("dhw", shape[1:], source.shape[1:], kernel.shape, strict=False)
    ]
    layer.declare_output(shape)

    def lower(work: Work) -> None:
        weights = View.of(kernel).transpose((3, 0, 1, 2, 4))
        for axis in (1, 2, 3):
            weights = weights.reversed(axis)
        axes = [Axis(each.size + each.extent(1) - 1, each.size, each.taps, 1, each.dilation) for each in forward]
        starts = (0, *(each.extent(1) - 1 - each.padding for each in forward), 0)
        sizes = (shape[0], *(axis.size for axis in axes), source.shape[4])
        stuffed = spread(work, source, zero_of(source), starts, (1, *(each.stride for each in forward), 1), sizes)
        convolve_volumes(work, layer, stuffed, weights, axes)

    return lower
