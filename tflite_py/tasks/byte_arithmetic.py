"""Sums and products of 8-bit values as one instruction each (byte_arithmetic.pxd), where their scales allow."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tflite_py.graph.value import Value
from tflite_py.tasks.fixed_point import Scale
from tflite_py.tasks.quantized import extreme_flip, scale, zero_point
from tflite_py.tasks.term import Table, Term

BYTE_HEADROOM = 20  # the bits by which the reference shifts the terms of a sum
# In the last place of a weighted sum. Rounding the weights accounts for 255, and the reference's roundings for 32.
_MARGIN = 384
_GAINS = (2**-8, 2**4)  # from an input's steps to the output's


def _instruction(
    name: str,
    inputs: Sequence[Value],
    output: Value,
    limits: tuple[float, float],
    ratio: Scale,
    terms: Sequence[tuple[int, int, int]] = ((0, 0, 0),) * 2,
    fraction_bits: int = 0,
) -> Term:
    flips = [128 * (value.element.kind == "i") for value in inputs]
    described = [
        n
        for value, flip, term in zip(inputs, flips, terms, strict=True)
        for n in (flip, zero_point(value) + flip, *term)
    ]
    recipe = np.array(
        [*described, *ratio, zero_point(output), *limits, BYTE_HEADROOM, fraction_bits, _MARGIN], np.int32
    )
    return Term(output.element, name, (*(Term.of(value, output.shape) for value in inputs), Table(Value.of(recipe))))


def byte_sum(left: Value, right: Value, output: Value, limits: tuple[float, float], sign: int) -> Term | None:
    scales, result = [float(scale(left)), float(scale(right))], float(scale(output))
    if not all(_GAINS[0] <= each / result <= _GAINS[1] for each in scales):
        return None
    common, bits = 2 * max(scales), 22 - max(0, math.ceil(math.log2(sum(scales) / result)))
    terms = [
        (*Scale.of(each / common), round(each / result * 2**bits) * s)
        for each, s in zip(scales, (1, sign), strict=True)
    ]
    return _instruction(
        "add_bytes", (left, right), output, limits, Scale.of(common / 2**BYTE_HEADROOM / result), terms, bits
    )


def byte_product(left: Value, right: Value, output: Value, limits: tuple[float, float], ratio: Scale) -> Term | None:
    return _instruction("mul_bytes", (left, right), output, limits, ratio) if ratio.exponent < 0 else None


def byte_extreme(left: Term, right: Term, is_maximum: bool) -> Term:
    return Term(left.element, "choose_bytes", (left, right), (extreme_flip(left.element, is_maximum),))
