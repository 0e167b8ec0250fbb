"""One rule for each operator. It validates, infers the outputs, and says which tasks compute them."""

from tflite_py.ops import (
    activations,
    arithmetic,
    convolution,
    joining,
    pooling,
    quantization,
    reduction,
    reshaping,
    slicing,
    variables,
)
from tflite_py.ops.registry import OPERATORS

__all__ = [
    "OPERATORS",
    "activations",
    "arithmetic",
    "convolution",
    "joining",
    "pooling",
    "quantization",
    "reduction",
    "reshaping",
    "slicing",
    "variables",
]
