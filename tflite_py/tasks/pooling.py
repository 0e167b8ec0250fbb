"""Maximum and average pooling, and the way back from a maximum."""

from __future__ import annotations

import numpy as np

from tflite_py import kernels
from tflite_py.graph.shapes import with_size
from tflite_py.graph.value import Value
from tflite_py.tasks.indexed import SKIP_NEGATIVE, Put, Slices, spread
from tflite_py.tasks.quantized import zero_of
from tflite_py.tasks.reduction import Fold, position_of_extreme
from tflite_py.tasks.strided import View
from tflite_py.tasks.task import Clamping, Step, each_image
from tflite_py.tasks.term import Term
from tflite_py.tasks.window import Axis, Window
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import FLOAT32, INT8, INT32, Shape


class Pool(Clamping):
    def __init__(
        self, source: Value, output: Value, window: Window, limits: tuple[float, float], is_average: bool
    ) -> None:
        super().__init__([source], output)
        self.window, self.is_average = window, is_average
        self.low, self.high = limits

    def row_window(self, source: Value) -> Axis:
        return self.window.y

    def steps(self) -> list[Step]:
        kernel = kernels.pooling.pool(
            window=self.window.fields(),
            is_average=self.is_average,
            element_bytes=self.output.element.size,
            is_signed=self.output.element is INT8,
            low=self.low,
            high=self.high,
        )
        batch = self.output.shape[0]
        operands = each_image(self.inputs[0], batch), each_image(self.output, batch)
        cost = self.output.nbytes * self.window.y.taps * self.window.x.taps // 32
        return [Step(kernel, operands, 0, self.window.y.outputs, batch, cost=cost)]


def _coordinates(axis: Axis, along: int, shape: Shape) -> Term:
    """Where each output's window starts."""
    numbers = View.of(Value.counting(axis.outputs), with_size((1, 1, 1, 1), along, axis.outputs))
    return Term.of(numbers, shape) * axis.stride - axis.padding


def chosen_taps(work: Work, source: Value, window: Window) -> Value:
    """Which tap of its window, counted row by row, holds each maximum. The first of equals wins."""
    (y, x, channels), batch = window, source.shape[0]
    lowest, shape = Value.of(np.array(-np.inf, np.float32)), (batch, y.padded_size, x.padded_size, channels)
    padded = (
        source if shape == source.shape else spread(work, source, lowest, (0, y.padding, x.padding, 0), (1,) * 4, shape)
    )
    taps = View.of(padded).windows(2, x).windows(1, y).transpose((0, 1, 2, 4, 3, 5))
    rows = work.copy(taps, (batch * y.outputs, y.taps * x.taps, x.outputs * channels))
    return position_of_extreme(work, rows, 1)


def unpool(work: Work, source: Value, taps: Value, window: Window, output: Value, fold: Fold | None = None) -> Value:
    """Puts each value at one tap of its window, among zeros."""
    (y, x, channels), shape, tap = window, source.shape, Term.of(taps)
    if (y.taps, x.taps, 0, 0) == (
        y.stride,
        x.stride,
        y.padding,
        x.padding,
    ) and output.size == source.size * y.taps * x.taps:
        tiled = (shape[0] * y.outputs, y.taps, x.outputs, x.taps, channels)
        values, places = (
            Term.of(View.of(each, (tiled[0], 1, x.outputs, 1, channels)), tiled) for each in (source, taps)
        )
        numbers = View.of(Value.counting(y.taps * x.taps), (y.taps, 1, x.taps, 1))
        return work.compute(places.equals(Term.of(numbers, tiled)).select(values, 0), output)
    down = ((tap.cast(FLOAT32) + 0.5) / x.taps).cast(INT32)
    row, column = _coordinates(y, 1, shape) + down, _coordinates(x, 2, shape) + tap - down * x.taps
    image = Term.of(View.of(Value.counting(shape[0]), (shape[0], 1, 1, 1)), shape)
    place = ((image * y.size + row) * x.size + column) * channels + Term.of(Value.counting(channels), shape)
    is_inside = (row >= 0) & (row < y.size) & (column >= 0) & (column < x.size)
    zeros, targets = work.fill(zero_of(output), (output.size,)), work.compute(is_inside.select(place, -1), shape)
    return work.add(Put(Slices.rows(zeros, targets, 1, source.size, SKIP_NEGATIVE), source, output, fold))
