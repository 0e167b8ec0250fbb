"""Fused activations, as the limits of an output's stored values."""

from __future__ import annotations

import math

import numpy as np

from tflite_py.errors import UnsupportedError
from tflite_py.graph.value import Value
from tflite_py.ops.site import Site
from tflite_py.tasks.quantized import scale, zero_point
from tflite_py.tensor_type import BYTES, FLOAT32

ACTIVATIONS = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0, math.inf),
    "RELU6": (0, 6),
    "RELU_N1_TO_1": (-1, 1),
    "RELU_0_TO_1": (0, 1),
}
_LARGEST_FLOAT = 3.4028234663852886e38


def fused_limits(op: Site, output: Value) -> tuple[float, float]:
    """As in LiteRT, an operator that can have an activation turns infinity into the largest float, even with none."""
    activation = op.options["fused_activation_function"]
    if activation not in ACTIVATIONS:
        raise UnsupportedError(f"the fused activation {activation}")
    return stored_limits(output, *ACTIVATIONS[activation])


def stored_limits(output: Value, low: float, high: float) -> tuple[float, float]:
    least, greatest = (-_LARGEST_FLOAT, _LARGEST_FLOAT) if output.element is FLOAT32 else output.element.limits
    if output.element in BYTES:
        low, high = (zero_point(output) + _steps(limit, output) for limit in (low, high))
    return max(least, low), min(greatest, high)


def _steps(real: float, output: Value) -> float:
    steps = real / float(scale(output))
    if abs(steps) > 256:
        return steps
    return int(float(np.float32(steps)) + math.copysign(0.5, steps))  # the quotient of floats, rounded away from zero
