"""Folds and orderings along axes (reduction.pyx and ordering.pyx), on the four types that have arithmetic."""

from __future__ import annotations

import enum
import math
from collections.abc import Collection

import numpy as np

from tflite_py import kernels
from tflite_py.graph.shapes import with_size
from tflite_py.graph.value import Value
from tflite_py.tasks.general import Call
from tflite_py.tasks.quantized import extreme_flip
from tflite_py.tasks.strided import View
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import BOOL, BYTES, FLOAT32, FLOAT64, INT32, INT64, ElementType, Shape

NUMBERS = (FLOAT32, FLOAT64, INT32, INT64)
_RUNNING_SUM, _ARG_MAX, _ARG_MIN, _TOP, _SEARCH = range(5)
_MOST_BYTES_SEARCHED = 1 << 21  # POSITION_BITS in reduction.pyx


class Fold(enum.IntEnum):
    SUM = 0
    PRODUCT = 1
    MAXIMUM = 2
    MINIMUM = 3


def neutral(fold: Fold, element: ElementType) -> Value:
    """What a fold of nothing gives. As in LiteRT, the extremes of floats are finite."""
    largest = float(np.nextafter(*np.array([np.inf, 0], element.dtype))) if element.kind == "f" else 0
    low, high = (-largest, largest) if largest else (0, 1) if element is BOOL else element.limits
    return Value.of(np.array((0, 1, low, high)[fold], element.dtype))


def reduced_shape(shape: Shape, axes: Collection[int], keeps_axes: bool = True) -> Shape:
    return tuple(1 if axis in axes else n for axis, n in enumerate(shape) if keeps_axes or axis not in axes)


def gathered(work: Work, source: Value, axes: Collection[int]) -> tuple[Value, int, int]:
    """The values as [outer, count, inner], with the middle axis made of `axes`; and that count and inner."""
    shape = source.shape
    folded = sorted(axis for axis in axes if shape[axis] != 1)
    count, inner = math.prod(shape[axis] for axis in folded), math.prod(shape[folded[-1] + 1 :] if folded else shape)
    if folded and math.prod(shape[folded[0] :]) != count * inner:  # other axes lie between them
        before = [axis for axis in range(folded[-1]) if axis not in folded]
        source = work.copy(View.of(source).transpose([*before, *folded, *range(folded[-1] + 1, len(shape))]))
    return source, count, inner


def reduce(work: Work, source: Value, axes: Collection[int], fold: Fold, divisor: int = 1) -> Value:
    """The axes are kept, and must not be empty. Only float32 takes a divisor, and bytes have only extremes."""
    output = Value(source.element, reduced_shape(source.shape, axes))
    source, count, inner = gathered(work, source, axes)
    if source.element in BYTES:
        flip = extreme_flip(source.element, fold is Fold.MAXIMUM)
        kernel = kernels.reduction.extreme_bytes(count=count, inner=inner, flip=flip)
    else:
        number = NUMBERS.index(source.element)
        kernel = kernels.reduction.reduce(count=count, inner=inner, fold=fold, number=number, divisor=divisor)
    return work.add(Call(kernel, [source], output, output.size // inner))


def mean(work: Work, source: Value, axis: int = -1) -> Value:
    return reduce(work, source, [axis % len(source.shape)], Fold.SUM, source.shape[axis])


def _order(work: Work, job: int, inputs: list[Value], axis: int, output: Value, **fields: int) -> Value:
    shape = inputs[0].shape
    kernel = kernels.ordering.order(
        job, NUMBERS.index(inputs[0].element), shape[axis], math.prod(shape[axis + 1 :]), **fields
    )
    return work.add(Call(kernel, inputs[:1], output, math.prod(shape[:axis]), others=inputs[1:]))


def running_sum(work: Work, source: Value, axis: int, is_exclusive: bool = False, is_reversed: bool = False) -> Value:
    output = source.like(source.shape)
    return _order(work, _RUNNING_SUM, [source], axis, output, is_exclusive=is_exclusive, is_reversed=is_reversed)


def _ordered(work: Work, source: Value) -> Value:
    """Floats hold the short integers exactly, and have the vector kernels."""
    return work.cast(source, FLOAT32) if source.element.size <= 2 else work.widen(source)


def position_of_extreme(work: Work, source: Value, axis: int, is_maximum: bool = True) -> Value:
    output, count = Value(INT32, with_size(source.shape, axis, 1)), source.shape[axis]
    if source.element in BYTES and count <= _MOST_BYTES_SEARCHED:
        inner, flip = math.prod(source.shape[axis + 1 :]), extreme_flip(source.element, is_maximum)
        kernel = kernels.reduction.position_of_extreme_byte(count=count, inner=inner, flip=flip)
        return work.add(Call(kernel, [source], output, math.prod(source.shape[:axis])))
    return _order(work, _ARG_MAX if is_maximum else _ARG_MIN, [_ordered(work, source)], axis, output)


def top(work: Work, source: Value, count: int) -> Value:
    """The positions of the greatest along the last axis, best first. Of equals, the earlier is better."""
    output = Value(INT32, (*source.shape[:-1], count))
    return _order(work, _TOP, [_ordered(work, source)], len(source.shape) - 1, output, picks=count)


def search(work: Work, rising: Value, values: Value) -> Value:
    """For each value, how many of `rising` do not exceed it. If that has rows, each serves its share of the values."""
    picks = values.size // math.prod(rising.shape[:-1])
    return _order(work, _SEARCH, [rising, values], len(rising.shape) - 1, Value(INT32, values.shape), picks=picks)
