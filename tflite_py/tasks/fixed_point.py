"""The integer arithmetic of LiteRT's reference kernels, which is gemmlowp's, as terms.

A real multiplier is kept as a 31-bit fraction and a power of two (Jacob et al. 2018, arXiv:1712.05877).
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tflite_py import kernels
from tflite_py.errors import InvalidGraphError
from tflite_py.tasks.term import Term
from tflite_py.tensor_type import INT32, INT64

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Integers = NDArray[np.int64]


def check_ratio(real: float, limit: float = 2.0**31 - 1) -> None:
    if not 0 <= real < limit:
        raise InvalidGraphError(f"the scales of its tensors are too far apart: their ratio is {real:.3g}")


class Scale(NamedTuple):
    """multiplier * 2^(exponent - 31)"""

    multiplier: int
    exponent: int

    @staticmethod
    def of(real: float | np.floating[Any]) -> Scale:
        check_ratio(float(real), math.inf)
        return Scale(*kernels.packing.split_scale(float(real)))

    def apply(self, x: Term) -> Term:
        """From int32, rounding twice."""
        if self.exponent > 30:  # the reference's shift is undefined here, and any result but zero saturates
            return x.clamp(-1, 1) << 30
        return (
            x if self == (1 << 30, 1) else x.apply("rescale_right" if self.exponent < 0 else "rescale", parameters=self)
        )

    def apply_wide(self, x: Term) -> Term:
        return rescale_wide(x, Term.number(self.multiplier, INT64), Term.number(self.exponent, INT64))


def split_multipliers(reals: NDArray[np.float64]) -> tuple[Integers, Integers]:
    """`Scale.of` for an array."""
    check_ratio(reals.max())
    multipliers, exponents = np.array([kernels.packing.split_scale(real) for real in reals.tolist()], np.int64).T
    return multipliers, exponents


def rescale(x: Term, multiplier: Term, exponent: Term | int) -> Term:
    return x.apply("rescale_each", multiplier, exponent)


def rescale_wide(x: Term, multiplier: Term, exponent: Term) -> Term:
    """From int64 to int32. The multiplier keeps only 15 bits, and the product rounds once."""
    short, shift = ((multiplier + (1 << 15)) >> 16).minimum(0x7FFF), 15 - exponent
    return ((x * short + (Term.number(1, INT64) << (shift - 1))) >> shift).cast(INT32)


def shift_right(x: Term, bits: int) -> Term:
    """Ties round away from zero."""
    if not bits:
        return x
    return (x + (1 << bits - 1) + (x >> x.element.bits - 1)) >> bits


def leading_zeros(x: Term) -> Term:
    return x.cast(INT32).apply("leading_zeros").cast(x.element)


class Fixed(NamedTuple):
    """Numbers of 16 or 32 bits, held in terms twice as wide. Qn has n integer bits besides its sign."""

    bits: int

    @property
    def largest(self) -> int:
        return (1 << self.bits - 1) - 1

    def constant(self, real: float, integer_bits: int = 0) -> int:
        wide = round(real * 2 ** (31 - integer_bits))
        return wide if self.bits == 32 else int(math.copysign((abs(wide) + (1 << 15)) >> 16, wide))

    def multiply(self, a: Term, b: Term | int) -> Term:
        return (a * b + (1 << self.bits - 2)) >> self.bits - 1

    def saturate(self, x: Term) -> Term:
        return x.clamp(-self.largest - 1, self.largest)

    def shift(self, x: Term, left: int) -> Term:
        return self.saturate(x << left) if left > 0 else shift_right(x, -left)

    def exp(self, x: Term, integer_bits: int) -> Term:
        """Of x <= 0, in Q0: a series on the last quarter, times a factor for each higher bit."""
        fraction_bits = self.bits - 1 - integer_bits
        quarter = 1 << fraction_bits - 2
        low_part = (x & quarter - 1) - quarter
        near = self.shift(low_part, integer_bits) + self.constant(1 / 8)  # the series is taken around -1/8
        square = self.multiply(near, near)
        cube, fourth = self.multiply(square, near), self.multiply(square, square)
        series = shift_right(self.multiply(shift_right(fourth, 2) + cube, self.constant(1 / 3)) + square, 1)
        centre = self.constant(math.exp(-1 / 8))
        result = self.saturate(self.multiply(near + series, centre) + centre)
        rest = low_part - x
        for power in range(-2, min(integer_bits, 5)):
            is_set = (rest & 1 << fraction_bits + power).cast(INT32)
            result = is_set.select(self.multiply(result, self.constant(math.exp(-(2.0**power)))), result)
        if integer_bits > 5:
            result = (x >= -(32 << fraction_bits)).select(result, 0)
        return (x < 0).select(result, self.largest)

    def _twice_reciprocal(self, x: Term) -> Term:
        """2 / (1 + x) in Q2, for x in [0, 1): three of Newton's steps from 48/17 - 32/17 * (1 + x) / 2."""
        half = (x + self.largest + 1) >> 1
        estimate = self.multiply(half, self.constant(-32 / 17, 2)) + self.constant(48 / 17, 2)
        for _ in range(3):
            error = self.constant(1, 2) - self.multiply(half, estimate)
            estimate = estimate + self.shift(self.multiply(estimate, error), 2)
        return estimate

    def reciprocal(self, x: Term) -> Term:
        """1 / (1 + x), all in Q0."""
        return self.shift(self._twice_reciprocal(x), 1)

    def logistic(self, x: Term, integer_bits: int) -> Term:
        upper = self.reciprocal(self.exp(-abs(x), integer_bits))
        return (x < 0).select(self.largest - upper, (x > 0).select(upper, self.constant(0.5)))

    def tanh(self, x: Term, integer_bits: int) -> Term:
        size = self.shift(self._twice_reciprocal(self.exp(-abs(x), integer_bits + 1)) - self.constant(1, 2), 2)
        return (x < 0).select(-size, (x > 0).select(size, 0))


SHORT, LONG = Fixed(16), Fixed(32)


def inverse_sqrt(x: Term) -> tuple[Term, Term]:
    """From int32, to the multiplier and the exponent of 1 / sqrt(x): five of Newton's steps from one, in Q3."""
    is_large = (x >= 1 << 29).cast(INT64)
    reduced = x.cast(INT64) >> is_large * 2
    pairs = ((leading_zeros(reduced) - 1) >> 1) - 1
    half = shift_right((reduced << pairs * 2) >> 1, 1)
    estimate = Term.number(1 << 28, INT64)
    for _ in range(5):
        cube = LONG.shift(LONG.multiply(LONG.multiply(estimate, estimate), estimate), 6)
        estimate = LONG.shift(LONG.multiply(estimate, 3 << 27) - LONG.multiply(half, cube), 3)
    exponent = pairs - is_large - 11
    multiplier = LONG.multiply(estimate, LONG.constant(math.sqrt(0.5))) << exponent.maximum(0)
    return (x > 1).select(multiplier.cast(INT32), 2**31 - 1), (x > 1).select(exponent.minimum(0).cast(INT32), 0)


def log(x: Term, input_bits: int, output_bits: int) -> Term:
    """Of an int64 that holds x >= 1. A power of two comes out, and a rational function around 2^-1/4 does the rest."""
    root, one = 2**0.25, Term.number(1, INT64)
    sqrt_half, fraction_bits = LONG.constant(math.sqrt(0.5)), 30 - output_bits
    quarter = 1 << fraction_bits - 2
    a_room, b_room = leading_zeros(x), leading_zeros(LONG.multiply(x, sqrt_half)) - 1
    a = LONG.shift(LONG.multiply(x << (a_room - 1), sqrt_half), 1)
    r = a.minimum(LONG.saturate(x << b_room))
    power = (((input_bits - a_room) << fraction_bits) + quarter).maximum(
        ((input_bits - b_room) << fraction_bits) - quarter
    )
    p, q = (r + LONG.constant(1 / root) + one) >> 1, (r - LONG.constant(1 / root)) * 2
    square = LONG.multiply(q, q)
    numerator = LONG.multiply(q, r) + LONG.multiply(LONG.multiply(q, square), LONG.constant(11 / 240 * root))
    inner = q + LONG.multiply(square, LONG.constant(root / 20)) + LONG.constant(2 / root - root)
    inverse = LONG.reciprocal(LONG.multiply(p, inner) + LONG.multiply(q, LONG.constant(root / 4)))
    fraction = LONG.multiply(shift_right(numerator, output_bits + 1), inverse)
    return LONG.shift(LONG.multiply(power, LONG.constant(math.log(2))) + fraction, 1)
