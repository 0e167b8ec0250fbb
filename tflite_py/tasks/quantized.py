"""How 8-bit values are described to the kernels: the structs of quantized.pxd and requantize.pxd."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tflite_py import kernels
from tflite_py.graph.value import Value
from tflite_py.tasks.fixed_point import split_multipliers
from tflite_py.tensor_type import INT8

if TYPE_CHECKING:
    from numpy.typing import NDArray

_TWICE, _TWICE_RECTIFIED, _ONCE = range(3)


def scale(value: Value) -> np.float32:
    assert value.quantization
    return np.float32(value.quantization.scales[0])


def zero_point(value: Value) -> int:
    return int(value.quantization.zero_points[0]) if value.quantization else 0


def byte_fields(value: Value) -> dict[str, int]:
    return {"zero_point": zero_point(value), "is_signed": value.element is INT8}


def range_fields(value: Value, low: float, high: float) -> dict[str, int]:
    return {"zero_point": zero_point(value), "low": int(low), "high": int(high)}


class Requantization(NamedTuple):
    """From 32-bit sums to the output's steps."""

    multipliers: NDArray[np.float64]  # one, or one a channel
    rounds_once: bool

    def table(self, channels: int, is_rectified: bool) -> tuple[Value, int]:
        """The scales as `requantize` reads them, and its rounding. Rectified outputs stay above their zero point."""
        lanes = kernels.packing.LANES
        reals = np.full(channels + -channels % (2 * lanes), 0.25)
        reals[:channels] = self.multipliers
        if self.rounds_once:
            # A sum of 1 already saturates at this scale, and a larger one could overflow.
            return Value.of(np.minimum(reals, 512.0)), _ONCE
        multipliers, exponents = split_multipliers(reals)
        table = np.empty((reals.size // lanes, 2, lanes), np.int32)
        table[:, 0], table[:, 1] = multipliers.reshape(-1, lanes), (exponents - (multipliers == 0)).reshape(-1, lanes)
        return Value.of(table), _TWICE_RECTIFIED if is_rectified and table[:, 1].max() < 0 else _TWICE
