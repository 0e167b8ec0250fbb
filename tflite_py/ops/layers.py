"""What convolutions and matrix products share: their types, and how their integers are rounded."""

from __future__ import annotations

from tflite_py.errors import UnsupportedError
from tflite_py.graph.shapes import agree, element_count
from tflite_py.graph.value import Value
from tflite_py.ops.site import Site, check_channels, check_quantized
from tflite_py.tasks.linear import Arithmetic, Weights
from tflite_py.tensor_type import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    INT8,
    INT16,
    INT32,
    INT64,
    QUANTIZED,
    SUB_BYTES,
    UINT8,
    Shape,
)

TYPES = "floats; dynamic range; 8-bit; int16; weights of 2 to 16 bits, per tensor or per channel"
_FLOATS = (FLOAT32, FLOAT16, BFLOAT16)
_SIGNED = (INT8, *SUB_BYTES[:2])


class Layer:
    """A linear operator's inputs, checked. `channel_axis` is that of the outputs in the weights."""

    def __init__(
        self, op: Site, ranks: tuple[int | None, int], channel_axis: int, positions: tuple[int, int, int] = (0, 1, 2)
    ) -> None:
        self.op, (source_at, weights_at, bias_at) = op, positions
        self.source = source = op.input(source_at, *_FLOATS, *QUANTIZED, rank=ranks[0])
        is_float = source.element.kind == "f"
        allowed = {UINT8: (UINT8,), INT8: _SIGNED, INT16: (*_SIGNED, INT16)}.get(source.element)
        self.kernel = op.input(weights_at, *(allowed or (*_FLOATS, *_SIGNED, UINT8)), rank=ranks[1])
        op.require(0 not in self.kernel.shape, f"its weights cannot be empty: {self.kernel}")
        self.channel_axis, self.channels = channel_axis, self.kernel.shape[channel_axis]
        self.bias = op.input(bias_at, *(_FLOATS if is_float else (INT32, INT64))) if op.optional(bias_at) else None
        if self.bias and not agree(element_count(self.bias.shape), self.channels):
            op.require(False, f"its bias is {self.bias}, for {self.channels} output channels")
        if self.kernel.element.is_integer:
            quantization = check_channels(self.kernel, channel_axis)
            if not is_float and quantization.scales.size > 1 and quantization.zero_points.any():
                raise UnsupportedError("per-channel weights that are not symmetric")
            if not is_float and quantization.block_size:
                raise UnsupportedError("blockwise weights with integer inputs")

    def declare_output(self, shape: Shape) -> Value:
        element = self.source.element
        self.output = self.op.output(shape, element, *(_FLOATS if element.kind == "f" else (INT16, INT32)))
        if element.kind != "f":
            if self.output.element is INT32 and element.size > 1:
                raise UnsupportedError("int32 results of int16 inputs")
            check_quantized(self.source, self.output)
        self.limits = self.op.limits(self.output)
        return self.output

    def weights(self) -> Weights:
        bias = self.bias
        if bias and bias.shape != (self.channels,) and bias.constant:
            bias = Value(bias.element, (self.channels,), constant=bias.constant)
        return Weights.of(self.kernel, bias, self.channel_axis)

    def arithmetic(self) -> Arithmetic:
        """As the convolutions have it."""
        is_narrow = self.bias.element is INT32 if self.bias else self.op.options.get("quantized_bias_type") == "INT32"
        is_per_tensor = not self.kernel.quantization or self.kernel.quantization.scales.size == 1
        return Arithmetic(has_wide_sums=not is_narrow, is_symmetric=is_per_tensor)
