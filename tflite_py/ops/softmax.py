"""Softmax and its logarithm, over the last axis."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from tflite_py import kernels
from tflite_py.graph.value import Value
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site, check_quantized
from tflite_py.ops.unary import NARROW_FLOATS, libm
from tflite_py.tasks import fixed_point
from tflite_py.tasks.fixed_point import LONG, Scale, leading_zeros, shift_right
from tflite_py.tasks.general import Call
from tflite_py.tasks.quantized import scale
from tflite_py.tasks.reduction import Fold, reduce
from tflite_py.tasks.tables import interpolate, sample
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import BYTES, FLOAT32, INT8, INT16, INT32, INT64, QUANTIZED

_EXP_INTEGER_BITS = 5
_SUM_INTEGER_BITS = 12


def _over_rows(work: Work, rows: Value, fold: Fold) -> Value:
    return reduce(work, rows, [len(rows.shape) - 1], fold)


def _below_maximum(work: Work, source: Value) -> Term:
    source = source if source.element in BYTES else work.widen(source)
    return Term.of(source).wide() - Term.of(work.widen(_over_rows(work, source, Fold.MAXIMUM)), source.shape)


def _exp_argument(step: float) -> tuple[Scale, int]:
    """From steps to Q5, and the most steps that stay within its range."""
    fraction_bits = 31 - _EXP_INTEGER_BITS
    ratio = Scale.of(min(step * 2**fraction_bits, 2.0**31 - 1))
    return ratio, ((2**_EXP_INTEGER_BITS - 1) << fraction_bits) >> max(ratio.exponent, 0)


@lru_cache(32)
def _exponentials(step: float) -> Value:
    """exp(-step * distance) in Q0, for each distance below a row's maximum; zero where that is out of range."""
    (ratio, radius), distance = _exp_argument(step), Term.of(Value.counting(256))
    exponentials = LONG.exp(ratio.apply(-distance.minimum(radius)).cast(INT64), _EXP_INTEGER_BITS).cast(INT32)
    return Work().compute((distance <= radius).select(exponentials, 0), (256,))


def _looked_up(work: Work, distances: Term, function: Term) -> Term:
    """`function` has a value for each distance below a row's maximum."""
    return distances.take(work.compute(function.cast(INT32), (256,)))


def _sums(work: Work, source: Value, step: float) -> tuple[Term, Term]:
    """The distances below the maximum, and each row's sum of their exponentials in Q12."""
    distances = Term.of(work.compute(-_below_maximum(work, source), source.shape))
    shares = _looked_up(work, distances, shift_right(Term.of(_exponentials(step)).cast(INT64), _SUM_INTEGER_BITS))
    shares = shares if source.shape[-1] < 2**_SUM_INTEGER_BITS else shares.cast(INT64)
    total = _over_rows(work, work.compute(shares, source.shape), Fold.SUM)
    return distances, Term.of(total).cast(INT64).minimum(2**31 - 1)


def _for_each_row(work: Work, term: Term, source: Value) -> Term:
    return Term.of(work.compute(term, (*source.shape[:-1], 1)), source.shape)


def _bytes_to_words(work: Work, source: Value, output: Value, step: float) -> Value:
    distances, total = _sums(work, source, step)
    room = leading_zeros(total)
    reciprocal = _for_each_row(work, LONG.reciprocal((total << room) - (1 << 31)), source)
    shift = _for_each_row(work, (_SUM_INTEGER_BITS + 31 - 16) - room, source)
    share = LONG.multiply(distances.take(_exponentials(step)).cast(INT64), reciprocal)
    steps = (share + (Term.number(1, INT64) << (shift - 1))) >> shift
    return work.compute(steps.cast(INT32).narrow(INT16, -32768), output)


@lru_cache(2)
def _word_tables(is_micro: bool) -> tuple[Value, Value]:
    """exp on [-10, 0], and 1 / (1 + x) on [0, 1]."""
    kind, results = np.float32 if is_micro else np.float64, (2 / 65535, 0)
    exponentials = sample(lambda x: libm("exp", x) if is_micro else x.apply("exp"), (10 / 65535, 32767), results, kind)
    return exponentials, sample(lambda x: 1 / (x + 1), (1 / 65535, -32768), results, kind)


def _words(work: Work, op: Site, source: Value, output: Value) -> Value:
    exp_table, reciprocal_table = _word_tables(op.scope.is_micro)
    beta = op.options["beta"]
    step = float(scale(source)) * beta if op.scope.is_micro else float(scale(source) * np.float32(beta))
    argument = Scale.of(step / (10 / 65535)).apply(_below_maximum(work, source)) + 32767
    exponentials = work.compute(interpolate(argument.clamp(*INT16.limits), exp_table), source.shape)
    total = Term.of(_over_rows(work, exponentials, Fold.SUM))
    room = leading_zeros(total)
    normalised = (((total.cast(INT64) << (room - 1).cast(INT64)) + (1 << 13)) >> 14).cast(INT32) - (3 << 15)
    reciprocal = _for_each_row(work, interpolate(normalised.clamp(*INT16.limits), reciprocal_table), source)
    shift = _for_each_row(work, 31 - room, source)
    steps = (Term.of(exponentials) * reciprocal + (Term.number(1, INT32) << (shift - 1))) >> shift
    return work.compute(steps.narrow(INT16, 0, (0, 32767)), output)


def float_softmax(work: Work, source: Value, beta: float = 1) -> Value:
    depth, source = source.shape[-1], work.cast(source, FLOAT32)
    kernel = kernels.softmax.floats(depth=depth, beta=beta)
    task = Call(kernel, [source], source.like(source.shape), source.size // depth, cost_per_byte=0.1)
    task.works_in_place = True
    return work.add(task)


@builtin("SOFTMAX", "SoftmaxOptions", types="floats, quantized")
def softmax(op: Site) -> Lowering:
    source, beta = op.input(0, *NARROW_FLOATS, *QUANTIZED), op.options["beta"]
    op.require(source.shape, "its input must have at least one dimension")
    output = op.output(source.shape, source.element, *(QUANTIZED if source.element in BYTES else ()))
    check_quantized(source, output)
    op.require(source.element.kind == "f" or beta > 0, f"beta must be positive, not {beta}")

    def lower(work: Work) -> Value:
        if source.element.kind == "f":
            return work.cast(float_softmax(work, source, beta), output)
        if source.element is INT16:
            return _words(work, op, source, output)
        step, depth = beta * float(scale(source)), source.shape[-1]
        if output.element is INT16:
            return _bytes_to_words(work, source, output, step)
        low, high = output.element.limits  # as in LiteRT, the output counts 256ths, whatever it declares
        fields = {"zero_point": low, "low": low, "high": high}
        kernel = kernels.softmax.quantized(depth=depth, is_signed=source.element is INT8, output=fields)
        return work.add(Call(kernel, [source], output, source.size // depth, [_exponentials(step)], 4 * depth, 1))

    return lower


def float_log_softmax(work: Work, source: Value) -> Term:
    shifted = Term.of(work.compute(_below_maximum(work, source), source.shape))
    total = _over_rows(work, work.compute(shifted.apply("exp"), source.shape), Fold.SUM)
    return shifted - _for_each_row(work, Term.of(total).apply("log"), source)


def _byte_log_softmax(work: Work, source: Value) -> Term:
    """In sixteenths, up to the type's largest value."""
    step, (low, high) = float(scale(source)), source.element.limits
    (ratio, radius), (distance, total) = _exp_argument(step), _sums(work, source, step)
    log_total = work.compute(
        fixed_point.log(total, _SUM_INTEGER_BITS, _EXP_INTEGER_BITS).cast(INT32), (*source.shape[:-1], 1)
    )
    back = Scale.of(2.0 ** (31 - ratio.exponent) / ratio.multiplier)
    least = _for_each_row(work, back.apply(Term.of(log_total) + -(2**31)).maximum(-radius - 1), source)
    # The difference overflows only for distances that are not chosen.
    difference = _looked_up(work, distance, ratio.apply(-Term.of(Value.counting(256)))) - Term.of(
        log_total, source.shape
    )
    return (-distance > least).select(shift_right(difference, 22) + high, low).narrow(source.element)


@builtin("LOG_SOFTMAX", types="floats, 8-bit")
def log_softmax(op: Site) -> Lowering:
    source = op.input(0, *NARROW_FLOATS, *BYTES)
    op.require(source.shape, "its input must have at least one dimension")
    output = op.output(source.shape, source.element)
    check_quantized(source, output)
    if source.element in BYTES:
        op.require(scale(source) > 2**-26, "its input's scale is too fine")
        return lambda work: work.compute(_byte_log_softmax(work, source), output)
    return lambda work: work.compute(float_log_softmax(work, source).cast(output.element), output)
