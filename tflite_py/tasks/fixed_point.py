"""The integer arithmetic of LiteRT's reference kernels, on int64 arrays, for multipliers and tables.

A real multiplier is kept as a 31-bit fraction and a power of two (Jacob et al. 2018, arXiv:1712.05877).
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tflite_py.errors import InvalidGraphError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Integers = NDArray[np.int64]

_LARGEST_MULTIPLIER = 2.0**31 - 1


class Scale(NamedTuple):
    """multiplier * 2^(exponent - 31)"""

    multiplier: int
    exponent: int

    @staticmethod
    def of(real: float | np.floating[Any]) -> Scale:
        multipliers, exponents = split_multipliers(np.array([real], np.float64))
        return Scale(int(multipliers[0]), int(exponents[0]))

    def apply(self, x: Integers) -> Integers:
        product = high_multiply(x << max(self.exponent, 0), self.multiplier)
        return shift_right(product, max(-self.exponent, 0))


def split_multipliers(reals: NDArray[np.float64]) -> tuple[Integers, Integers]:
    if not reals.max() <= _LARGEST_MULTIPLIER:
        raise InvalidGraphError(f"the scales of its tensors are too far apart: their ratio is {reals.max():.3g}")
    fractions, exponents = np.frexp(reals)
    multipliers = (fractions * 2.0**31 + 0.5).astype(np.int64)
    carries = multipliers >> 31
    exponents = exponents + carries
    vanishes = exponents < -31
    return np.where(vanishes, 0, multipliers >> carries), np.where(vanishes, 0, exponents)


def high_multiply(a: Integers, b: Integers | int, fraction_bits: int = 31) -> Integers:
    return (a * b + (1 << (fraction_bits - 1))) >> fraction_bits


def shift_right(x: Integers, bits: int) -> Integers:
    """Ties round away from zero."""
    return (x + (1 << (bits - 1)) - (x < 0)) >> bits if bits else x


def round_away(x: NDArray[np.float32]) -> Integers:
    """C's roundf. Values far outside any quantized range saturate."""
    wide = np.clip(x.astype(np.float64), -(2.0**31), 2.0**31)
    return np.trunc(wide + np.copysign(0.5, wide)).astype(np.int64)


def exp_of_negative(x: Integers) -> Integers:
    """gemmlowp's exp, from 26 fraction bits to 31: a series on the last quarter, times a factor for each higher bit."""
    quarter = 1 << 24
    low_part = (x & (quarter - 1)) - quarter
    near = (low_part << 5) + (1 << 28)  # the series is taken around -1/8
    square = high_multiply(near, near)
    cube, fourth = high_multiply(square, near), high_multiply(square, square)
    series = shift_right(high_multiply(shift_right(fourth, 2) + cube, _fraction(1 / 3)) + square, 1)
    centre = _fraction(math.exp(-1 / 8))
    result = centre + high_multiply(near + series, centre)
    for bit in range(7):
        factor = _fraction(math.exp(-(2.0 ** (bit - 2))))
        result = np.where((low_part - x) & (quarter << bit), high_multiply(result, factor), result)
    return np.where(x == 0, 2**31 - 1, result)


def _fraction(real: float) -> int:
    return round(real * 2**31)
