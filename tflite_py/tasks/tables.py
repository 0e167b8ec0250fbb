"""Functions of a 16-bit value, by the tables that LiteRT and TFLite Micro use."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py.graph.value import Value
from tflite_py.tasks.fixed_point import SHORT
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import INT32

if TYPE_CHECKING:
    from numpy.typing import NDArray

_SEGMENTS = 512
# The 256 samples of 65536 * logistic(i / 24) are nudged to suit linear interpolation. These are their steps.
_LOGISTIC_STEPS = """
683 682 680 680 676 674 670 667 661 657 651 645 638 632 624 616 608 599 591 581 572 562 552 542 532 521 511 500 489
478 467 456 446 434 424 412 402 391 381 370 360 349 340 329 320 310 300 291 283 273 264 256 248 240 231 224 216 209
202 195 188 182 175 169 162 158 151 146 140 136 130 126 121 117 112 108 104 100 96 93 89 86 82 79 76 74 70 68 65 62 60
58 56 53 51 49 48 45 44 42 40 38 38 35 34 33 32 30 29 28 27 26 24 24 23 22 20 21 19 18 18 17 17 15 15 15 14 13 13 12
12 11 11 11 10 9 9 9 9 8 7 8 7 7 7 6 6 6 5 6 5 5 5 4 4 5 4 3 4 4 3 3 3 3 3 3 3 2 3 2 2 2 3 1 2 2 2 2 1 2 1 2 1 1 2 1 1
1 1 1 1 1 1 1 1 0 1 1 1 0 1 1 0 1 0 1 0 1 0 1 0 0 1 0 1 0 0 1 0 0 0 1 0 0 0 1 0 0 0 0 1 0 0 0 0 0 1 0 0 0 0 0 0 0 1 0
0 0 0 0 0 0 0 0 1
"""


def evaluate(function: Callable[[Term], Term], array: NDArray[Any]) -> Value:
    """A constant: the function of each element."""
    return Work().compute(function(Term.of(Value.of(array))), array.shape)


def _round_away(x: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.trunc(x.astype(np.float64) + np.copysign(0.5, x)), x.dtype)


def sample(
    function: Callable[[Term], Term], source: tuple[Any, int], output: tuple[Any, int], kind: type[Any] = np.float32
) -> Value:
    """A table for `interpolate`, from a real function and two (scale, zero point) pairs.

    Each sample is moved by half of the error at the middle of its segment.
    """
    ends = np.array([-32768, 32767])
    (low, high), (bottom, top) = (
        (np.float32(scale) * (ends - zero_point).astype(np.float32)).astype(kind)
        for scale, zero_point in (source, output)
    )
    step, factor = (high - low) / kind(_SEGMENTS), kind(65536) / (top - bottom)
    starts = low + np.arange(_SEGMENTS + 1, dtype=kind) * step
    reals = evaluate(function, np.concatenate([starts, starts[:-1] + step / kind(2), [high]])).array() * factor
    samples, middles = _round_away(reals[:_SEGMENTS]), _round_away(reals[_SEGMENTS + 1 : -1])
    errors = _round_away((reals[1 : _SEGMENTS + 1] + samples) / kind(2)) - middles
    entries = np.append(samples - _round_away(errors / kind(2)), _round_away(reals[-1:]))
    return Value.of(np.nan_to_num(entries, nan=32767).clip(-32768, 32767).astype(np.int32))


def interpolate(x: Term, table: Value) -> Term:
    """From an int16's value to another's."""
    index = (x >> 7) + _SEGMENTS // 2
    base = index.take(table)
    slope = ((index + 1).take(table) - base) << 16 >> 16
    return (base + ((slope * (x & 127) + 64) >> 7)) << 16 >> 16


@cache
def _logistic_samples() -> Value:
    return Value.of(np.cumsum([32768, *map(int, _LOGISTIC_STEPS.split())], dtype=np.int32))


def _logistic_curve(x: Term, bits: int, ceiling: int) -> Term:
    index, table = abs(x) >> bits, _logistic_samples()
    base = index.take(table)
    return (index < 255).select((base << bits) + (abs(x) & (1 << bits) - 1) * ((index + 1).take(table) - base), ceiling)


def logistic_16(x: Term) -> Term:
    """From x * 3 * 4096 to Q0."""
    curve = _logistic_curve(x, 9, 0x7FFF << 10)
    return (x < 0).select((1 << 25) + 511 - curve, curve + 512) >> 10


def tanh_16(x: Term) -> Term:
    curve = _logistic_curve(x, 8, 0xFFFF << 8) - (1 << 23)
    return (x < 0).select(127 - curve, curve + 128) >> 8


def exponent_of(scale: float) -> int | None:
    """The n for which a scale is 2^n, as near as LiteRT asks, if there is one."""
    exponent = math.log2(scale)
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None


def _gemmlowp(x: Term, is_tanh: bool, integer_bits: int) -> Term:
    return (SHORT.tanh if is_tanh else SHORT.logistic)(x, integer_bits)


def _interpolated(x: Term, is_tanh: bool, integer_bits: int) -> Term:
    shift = integer_bits - 3
    return (tanh_16 if is_tanh else logistic_16)(
        x * 3 << shift if shift >= 0 else (x * 3 + (1 << -shift - 1)) >> -shift
    )


@cache
def _of_every_word(curve: Callable[[Term, bool, int], Term], is_tanh: bool, integer_bits: int) -> Value:
    every = Term.of(Value.counting(65536)) - 32768
    return Work().compute(curve(every, is_tanh, integer_bits), Value(INT32, (65536,)))


def gemmlowp_16(x: Term, is_tanh: bool, integer_bits: int = 3) -> Term:
    """The logistic function or tanh, to Q0, as LiteRT's integer LSTM has them."""
    return (x + 32768).take(_of_every_word(_gemmlowp, is_tanh, integer_bits))


def interpolated_16(x: Term, is_tanh: bool, integer_bits: int = 3) -> Term:
    """The same, as TFLite Micro's has them."""
    return (x + 32768).take(_of_every_word(_interpolated, is_tanh, integer_bits))
