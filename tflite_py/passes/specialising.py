"""Puts a cheaper way of computing in the place of some convolutions."""

from __future__ import annotations

import copy

from tflite_py import kernels
from tflite_py.graph.value import Value
from tflite_py.tasks.control import AreModerate, Guarded
from tflite_py.tasks.convolution import Convolution, cost_in_lines
from tflite_py.tasks.copying import Pad
from tflite_py.tasks.quantized import zero_of
from tflite_py.tasks.strided import View
from tflite_py.tasks.task import Task
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import BOOL

LEAST_PRODUCTS = 400_000  # below this, the gain does not repay the planning
# Winograd's weights are four times as many, and few tiles would wait for them, unless they stay in the cache.
_LEAST_TILES, _LEAST_TILES_IN_CACHE, _CACHED_BYTES = 9, 4, 768 * 1024


def _winograd(task: Convolution) -> Task | None:
    (y, x, depth), channels, lanes = task.window, task.out_channels, kernels.packing.LANES
    if not task.is_float or {axis[2:5] for axis in (y, x)} != {(3, 1, 1)}:
        return None
    from tflite_py.tasks.winograd import Winograd, tile_count

    # In multiply-adds of vectors; the transforms take as long as some hundreds.
    tiles, inputs, outputs = tile_count(task.window), -(-depth // lanes), -(-channels // lanes)
    cost = tiles * (outputs * (40 * depth + 200) + 250 * inputs)
    is_cheaper = cost < 0.7 * y.outputs * x.outputs * _plain_cost(task)
    least = _LEAST_TILES if 4 * task.inputs[1].nbytes > _CACHED_BYTES else _LEAST_TILES_IN_CACHE
    return Winograd(task) if tiles >= least and is_cheaper else None


def _cost(task: Convolution, pixels: int) -> float:
    """Of one output pixel, if so many neighbours are computed as one."""
    (y, x, depth), vectors = task.window, -(-pixels * task.out_channels // kernels.packing.LANES)
    groups = y.taps * -(-x.extent(pixels) * depth // (1 if task.is_float else kernels.packing.DOT_GROUP))
    return (groups * (vectors + 0.25) + 8 * vectors + 8) / pixels


def _plain_cost(task: Convolution) -> float:
    y, x, depth = task.window
    in_lines = cost_in_lines(task.out_channels, y.taps, x.taps * depth) + 8
    return min(_cost(task, 1), in_lines) if task.is_float else _cost(task, 1)


def _widened(task: Convolution) -> Task | None:
    """Too few channels to fill a vector: those of several neighbouring pixels are those of one, with a wider window."""
    (y, x, depth), channels, lanes = task.window, task.out_channels, kernels.packing.LANES
    if 2 * channels > lanes or x.dilation > 1 or x.outputs == 1:
        return None
    pixels = min((n for n in range(1, 2 * lanes + 1) if x.outputs % n == 0), key=lambda n: _cost(task, n))
    if _cost(task, pixels) > 0.75 * _plain_cost(task):
        return None
    work, (source, weights, bias, *others), margin = Work(task.label), task.inputs, (pixels - 1) * x.stride
    weights = work.reshape(weights, (channels, y.taps, x.taps, depth))
    padded = weights.like((channels, y.taps, x.taps + 2 * margin, depth))
    view = View.of(work.add(Pad(weights, zero_of(weights), [(0, 0), (0, 0), (margin, margin), (0, 0)], padded)))
    shape = (pixels, channels, y.taps, x.extent(pixels), depth)
    shifted = work.copy(View(padded, margin * view.steps[2], shape, (-x.stride * view.steps[2], *view.steps)))
    wide = copy.copy(task)

    def for_each_pixel(vector: Value) -> Value:
        return work.copy(View.of(vector, (channels,)).broadcast((pixels, channels))) if vector.size else vector

    wide.inputs, wide.slopes = [source, shifted, for_each_pixel(bias), *others], for_each_pixel(task.slopes)
    wide.out_channels = pixels * channels
    wide.window = task.window._replace(
        x=x._replace(outputs=x.outputs // pixels, taps=x.extent(pixels), stride=pixels * x.stride)
    )
    return None if work.tasks else wide


def _specialised(task: Task) -> list[Task]:
    if not isinstance(task, Convolution) or task.scaling or task.has_weights_in_columns or task.has_weights_per_image:
        return [task]
    if task.products < LEAST_PRODUCTS or not all(value.constant for value in task.inputs[1:3]):
        return [task]
    quick = _widened(task) or _winograd(task)
    if not (quick and task.is_float):
        return [quick or task]
    # Both ways would spread a NaN or an infinity to outputs that do not depend on it.
    test = AreModerate(task.inputs[:1], Value(BOOL, ()))
    test.label, task.is_seldom_run = task.label, True
    return [test, Guarded(test.output, quick, task)]


def specialise(tasks: list[Task]) -> list[Task]:
    return [each for task in tasks for each in _specialised(task)]
