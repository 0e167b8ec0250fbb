"""Folds over some axes."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from tflite_py import kernels
from tflite_py.graph.value import Value
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site, check_quantized, is_quantized
from tflite_py.tasks import control
from tflite_py.tasks.copying import Gather
from tflite_py.tasks.fixed_point import Scale
from tflite_py.tasks.general import Call
from tflite_py.tasks.quantized import byte_fields, range_fields, scale, steps_of, stored_in, zero_of
from tflite_py.tasks.reduction import Fold, gathered, neutral, reduce, reduced_shape, running_sum
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import BOOL, BYTES, FLOAT32, INT32, INT64, REALS, UINT64, ElementType

_ORDERED = tuple(element for element in REALS if element is not UINT64)


def _quantized_sum(work: Work, source: Value, axes: set[int], output: Value, is_mean: bool) -> Value:
    source, count, inner = gathered(work, source, axes)
    ratio = Scale.of(float(scale(source)) / float(scale(output)))
    if is_mean:  # the reference folds the division into the multiplier, and truncates
        shift = min(count.bit_length() - 1, 32, 31 + ratio.exponent)
        ratio = Scale((ratio.multiplier << shift) // count, ratio.exponent - shift)
    if source.element.size > 1:
        sums = reduce(work, work.compute(steps_of(source), (output.size // inner, count, inner)), [1], Fold.SUM)
        return work.compute(stored_in(output, ratio.apply(Term.of(sums))), output)
    fields = {"input": byte_fields(source), "output": range_fields(output, *output.element.limits)}
    kernel = kernels.reduction.sum_quantized(count=count, inner=inner, scale=ratio._asdict(), **fields)
    return work.add(Call(kernel, [source], output, output.size // inner))


def _quantized_product(work: Work, source: Value, axes: set[int], output: Value) -> Value:
    """Each factor is followed by an equal share of the rescaling, so the order matters."""
    source, count, inner = gathered(work, source, axes)
    ratio = Scale.of(float(scale(source)) / float(scale(output)) ** (1 / count))
    factors = work.compute(steps_of(source), (output.size // inner, count, inner))

    def factor(work: Work, position: Value) -> Value:
        return work.add(Gather(factors, position, 1, 0, Value(INT32, (output.size,))))

    def multiply(work: Work, carried: list[Value]) -> list[Value]:
        position, total = carried
        product = Term.of(total).cast(INT64) * Term.of(factor(work, position)).cast(INT64)
        return [work.compute(Term.of(position) + 1, ()), work.compute(ratio.apply_wide(product), total.shape)]

    def has_more(work: Work, carried: list[Value]) -> Value:
        return work.compute((Term.of(carried[0]) < count).narrow(BOOL), ())

    initial = [Value.of(np.array(1, np.int32)), factor(work, Value.zeros(INT32, ()))]
    _, total = control.loop(work, initial, has_more, multiply)
    return work.compute(stored_in(output, ratio.apply_wide(Term.of(total).cast(INT64))), output)


def _reduce(op: Site, elements: tuple[ElementType, ...], fold: Fold, is_mean: bool) -> Lowering:
    source = op.input(0, *elements)
    axes = set(op.axes(1, len(source.shape))) if source.shape else set()
    shape = reduced_shape(source.shape, axes, op.options["keep_dims"])
    rescales = is_quantized(source) and fold in (Fold.SUM, Fold.PRODUCT)
    output = op.output(shape, source.element) if rescales else op.rearranged(source, shape)
    check_quantized(*((source, output) if rescales else ()))

    def lower(work: Work) -> Value:
        count = math.prod(source.shape[axis] for axis in axes)
        if not count:
            if is_mean and output.element.kind == "f":
                return work.compute(Term.number(math.nan, FLOAT32).cast(output.element), output)
            return work.fill(zero_of(output) if fold is Fold.SUM else neutral(fold, output.element), output)
        if rescales:
            if fold is Fold.PRODUCT:
                return _quantized_product(work, source, axes, output)
            return _quantized_sum(work, source, axes, output, is_mean)
        if source.element in BYTES and fold in (Fold.MAXIMUM, Fold.MINIMUM):
            return work.reshape(reduce(work, source, axes, fold), output)
        wide = work.cast(source, INT64) if is_mean and source.element.is_integer else work.widen(source)
        if is_mean and wide.element is not FLOAT32:
            return work.compute((Term.of(reduce(work, wide, axes, fold)) / count).cast(output.element), output)
        return work.cast(reduce(work, wide, axes, fold, count if is_mean else 1), output)

    return lower


for _name, _fold in zip(("SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"), Fold, strict=True):
    _rule = partial(_reduce, elements=_ORDERED, fold=_fold, is_mean=False)
    builtin(_name, "ReducerOptions", inputs=2, types="real, quantized")(_rule)
builtin("MEAN", "ReducerOptions", inputs=2, types="real, quantized")(
    partial(_reduce, elements=_ORDERED, fold=Fold.SUM, is_mean=True)
)
for _name, _fold in (("REDUCE_ANY", Fold.MAXIMUM), ("REDUCE_ALL", Fold.MINIMUM)):
    builtin(_name, "ReducerOptions", inputs=2, types="bool")(
        partial(_reduce, elements=(BOOL,), fold=_fold, is_mean=False)
    )


@builtin("CUMSUM", "CumsumOptions", inputs=2, types="real")
def cumsum(op: Site) -> Lowering:
    source, options = op.input(0, *REALS), op.options
    (axis,), output = op.axes(1, len(source.shape), 1), op.rearranged(source, source.shape)
    return lambda work: work.cast(
        running_sum(work, work.widen(source), axis, options["exclusive"], options["reverse"]), output
    )
