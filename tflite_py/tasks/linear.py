"""One linear layer, for every mix of types: which tasks compute it."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tflite_py import kernels
from tflite_py.errors import UnsupportedError
from tflite_py.graph.shapes import with_size
from tflite_py.graph.value import Value
from tflite_py.tasks.blockwise import BLOCK_MULTIPLE, multiply_blocks
from tflite_py.tasks.convolution import Convolution, Scaling
from tflite_py.tasks.depthwise import Depthwise
from tflite_py.tasks.fixed_point import rescale, rescale_wide, split_multipliers
from tflite_py.tasks.general import Several
from tflite_py.tasks.quantized import Requantization, scale, stored_limits, zero_point
from tflite_py.tasks.task import Step, whole
from tflite_py.tasks.term import Term
from tflite_py.tasks.window import Axis, Window
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import FLOAT32, FLOAT64, INT8, INT32, INT64, SUB_BYTES, UINT8, Quantization, Shape

if TYPE_CHECKING:
    from numpy.typing import NDArray

_LONGEST_WIDE_SUM = 1 << 16  # of products of bytes, which must not overflow 32 bits


class Weights(NamedTuple):
    """`scales` has one entry, or a row for each output channel with a column for each block. Floats have none."""

    values: Value
    bias: Value | None
    scales: NDArray[np.float32] | None

    @staticmethod
    def of(values: Value, bias: Value | None = None, channel_axis: int = 0) -> Weights:
        if not values.quantization or values.element.kind == "f":
            return Weights(values, bias, None)
        scales = values.quantization.scales
        return Weights(values, bias, scales.reshape(values.shape[channel_axis] if scales.size > 1 else 1, -1))

    def channel_scales(self, channels: int) -> NDArray[np.float32]:
        assert self.scales is not None
        return np.broadcast_to(self.scales, (channels, self.scales.shape[1]))


class Geometry(NamedTuple):
    batch: int
    window: Window
    is_depthwise: bool = False
    has_weights_per_image: bool = False

    @staticmethod
    def rows(count: int, depth: int) -> Geometry:
        return Geometry(count, Window(Axis(1, 1), Axis(1, 1), depth))


class Arithmetic(NamedTuple):
    """The details in which the reference kernels differ."""

    rounds_once: bool = False
    multiplies_scales_as_floats: bool = False
    has_wide_sums: bool = True  # where the inputs have 16 bits
    is_symmetric: bool = False  # where float inputs are quantized at run time


def linear(
    work: Work,
    source: Value,
    weights: Weights,
    output: Value,
    geometry: Geometry,
    limits: tuple[float, float] | None = None,
    arithmetic: Arithmetic = Arithmetic(),
) -> Value:
    """The output's last axis is its channels. An int32 output gets the sums themselves."""
    limits = limits or stored_limits(output)
    if source.element.kind == "f":
        if source.element is FLOAT32 and output.element is FLOAT32:
            return _of_floats(work, source, weights, output, geometry, limits, arithmetic.is_symmetric)
        wide = linear(work, work.cast(source, FLOAT32), weights, Value(FLOAT32, output.shape), geometry, limits)
        return work.cast(wide, output)
    if output.element is INT32:
        return _filter(work, source, weights.values, weights.bias, output, geometry, limits)
    assert weights.scales is not None
    products = weights.scales[:, 0].astype(np.float64) * float(scale(source))
    if arithmetic.multiplies_scales_as_floats:
        products = products.astype(np.float32).astype(np.float64)
    requantization = Requantization(products / float(scale(output)), arithmetic.rounds_once)
    if source.element.size == weights.values.element.size == output.element.size == 1:
        return _filter(work, source, weights.values, weights.bias, output, geometry, limits, requantization)
    sums = _wide_sums(work, source, weights, output.shape, geometry)
    steps = _rescaled(sums, requantization, output.shape, arithmetic.has_wide_sums and source.element.size > 1)
    return work.compute(steps.narrow(output.element, zero_point(output), limits), output)


def _filter(
    work: Work,
    source: Value,
    weights: Value,
    bias: Value | None,
    output: Value,
    geometry: Geometry,
    limits: tuple[float, float],
    requantization: Requantization | None = None,
) -> Value:
    bias_element = FLOAT32 if weights.element is FLOAT32 else INT32
    inputs = [source, weights, work.cast(bias, bias_element) if bias else Value.zeros(bias_element, output.shape[-1:])]
    if geometry.is_depthwise:
        return work.add(Depthwise(inputs, output, geometry.batch, geometry.window, limits, requantization))
    task = Convolution(inputs, output, geometry.batch, geometry.window, limits, requantization)
    task.has_weights_per_image = geometry.has_weights_per_image
    return work.add(task)


def _planes(work: Work, value: Value) -> list[tuple[Value, int]]:
    """Bytes, each with the shift that puts it back in the value."""
    if value.element.size == 1:
        return [(value, 0)]
    x, zero = Term.of(value).wide(), zero_point(value)
    return [
        (work.compute((x >> 8).cast(INT8), Value(INT8, value.shape, Quantization(1, zero >> 8))), 8),
        (work.compute(x.cast(UINT8), Value(UINT8, value.shape, Quantization(1, zero & 255))), 0),
    ]


def _wide_sums(work: Work, source: Value, weights: Weights, shape: Shape, geometry: Geometry) -> Term:
    """Exact 64-bit sums of 16-bit values, from the byte kernels: one product for each pair of bytes."""
    y, x, channels = geometry.window
    longest = _LONGEST_WIDE_SUM // weights.values.element.size
    if y.taps * x.taps * (1 if geometry.is_depthwise else channels) > longest:
        raise UnsupportedError(f"a 16-bit layer whose outputs each sum more than {longest:,} products")
    total = Term.of(weights.bias, shape).cast(INT64) if weights.bias else None
    weight_planes = _planes(work, weights.values)
    for inputs, input_shift in _planes(work, source):
        for plane, weight_shift in weight_planes:
            sums = _filter(work, inputs, plane, None, Value(INT32, shape), geometry, INT32.limits)
            part = Term.of(sums).cast(INT64) << input_shift + weight_shift
            total = part if total is None else total + part
    assert total
    return total


def _rescaled(sums: Term, requantization: Requantization, shape: Shape, is_wide: bool) -> Term:
    def each_channel(array: NDArray[np.generic]) -> Term:
        return Term.of(Value.of(array), shape)

    if requantization.rounds_once:
        product = sums.cast(FLOAT64) * each_channel(requantization.multipliers)
        return product.apply("round_away", result=INT64).clamp(*INT32.limits).cast(INT32)
    multipliers, exponents = split_multipliers(requantization.multipliers)
    if is_wide:
        return rescale_wide(sums, each_channel(multipliers), each_channel(exponents))
    return rescale(
        sums.cast(INT32), each_channel(multipliers.astype(np.int32)), each_channel(exponents.astype(np.int32))
    )


def dequantized(work: Work, weights: Weights, channel_axis: int) -> Value:
    values = weights.values
    if weights.scales is None:
        return work.cast(values, FLOAT32)
    channels, blocks = weights.scales.shape
    shape: Shape
    scale_shape: Shape
    if blocks > 1:
        shape, scale_shape = (channels, blocks, values.size // weights.scales.size), (channels, blocks, 1)
    else:
        shape, scale_shape = values.shape, with_size((1,) * len(values.shape), channel_axis, channels)
    steps = Term.of(_signed(work, values)).wide()
    if values.quantization and values.element is not UINT8 and values.quantization.zero_points.any():
        steps = steps - Term.of(Value.of(values.quantization.zero_points.astype(np.int32).reshape(scale_shape)), shape)
    return work.compute(
        steps.cast(FLOAT32) * Term.of(Value.of(weights.scales.reshape(scale_shape)), shape), values.shape
    )


def _signed(work: Work, values: Value) -> Value:
    """Old converters wrote the symmetric weights of a float layer as uint8, and meant int8."""
    return work.reshape(values, Value(INT8, values.shape)) if values.element is UINT8 else values


def _of_floats(
    work: Work,
    source: Value,
    weights: Weights,
    output: Value,
    geometry: Geometry,
    limits: tuple[float, float],
    is_symmetric: bool,
) -> Value:
    values = weights.values
    has_offsets = values.quantization and values.element is not UINT8 and values.quantization.zero_points.any()
    channels, blocks, window = (
        output.shape[-1],
        1 if weights.scales is None else weights.scales.shape[1],
        geometry.window,
    )
    has_odd_blocks = blocks > 1 and (values.element not in SUB_BYTES[:2] or window.channels // blocks % BLOCK_MULTIPLE)
    if weights.scales is None or values.element.size > 1 or has_offsets or has_odd_blocks or any(geometry[2:]):
        floats = dequantized(work, weights, len(values.shape) - 1 if geometry.is_depthwise else 0)
        return _filter(work, source, floats, weights.bias, output, geometry, limits)
    bias = work.cast(weights.bias, FLOAT32) if weights.bias else Value.zeros(FLOAT32, (channels,))
    is_pointwise = window.y.is_identity and window.x.is_identity
    length = window.channels if is_pointwise else source.size // geometry.batch
    # With blockwise weights, LiteRT gives the inputs a zero point whatever the options say.
    quantized, rows = _quantized_rows(work, source, length, is_symmetric and blocks == 1)
    if blocks > 1:
        return multiply_blocks(work, quantized, rows, values, weights.scales, bias, output, limits)
    task = Convolution([quantized, _signed(work, values), bias], output, geometry.batch, window, limits, None)
    task.scale_by(Scaling(rows, Value.of(weights.channel_scales(channels).ravel()), is_pointwise, is_symmetric))
    return work.add(task)


def _quantized_rows(work: Work, source: Value, length: int, is_symmetric: bool) -> tuple[Value, ...]:
    """The int8 values, and the scale and zero point of each run of `length`."""
    key = source, length, is_symmetric
    if key not in work.shared:
        count = source.size // length
        work.shared[key] = outputs = Value(INT8, source.shape), Value(FLOAT32, (count, 2))
        kernel = kernels.scaling.quantize_rows(length=length, is_symmetric=is_symmetric)
        work.add(Several(Step(kernel, whole(source, *outputs), 0, count, cost=source.size // 4), [source], outputs))
    return work.shared[key]


def dense(
    work: Work,
    source: Value,
    weights: Weights,
    output: Value | None = None,
    arithmetic: Arithmetic = Arithmetic(),
) -> Value:
    """Each row of the last axis, times [channels, depth] weights. By default, gives float32 or the int32 sums."""
    channels, depth = weights.values.shape
    output = output or Value(FLOAT32 if source.element.kind == "f" else INT32, (*source.shape[:-1], channels))
    return linear(work, source, weights, output, Geometry.rows(source.size // depth, depth), None, arithmetic)
