"""Convolutions and fully connected layers."""

from __future__ import annotations

import numpy as np

from tflite_py.errors import UnsupportedError
from tflite_py.graph.shapes import agree, element_count, with_size
from tflite_py.graph.value import Value
from tflite_py.ops.limits import fused_limits
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site, check_quantized, check_scales
from tflite_py.tasks.convolution import Convolution
from tflite_py.tasks.copying import Copy
from tflite_py.tasks.depthwise import Depthwise
from tflite_py.tasks.quantized import Requantization, scale
from tflite_py.tasks.strided import View
from tflite_py.tasks.task import Task
from tflite_py.tasks.window import Axis, Window
from tflite_py.tensor_type import BYTES, FLOAT32, INT8, INT32, UINT8, UNKNOWN, Shape

TYPES = "float32; 8-bit, per tensor or per channel"


class _Layer:
    """The inputs that all three operators have, checked. `channel_axis` is that of the outputs in the weights."""

    def __init__(self, op: Site, input_rank: int | None, weights_rank: int, channel_axis: int) -> None:
        self.op, self.channel_axis = op, channel_axis
        self.source = op.input(0, FLOAT32, *BYTES, rank=input_rank)
        self.weights = op.input(1, self.source.element, rank=weights_rank)
        op.require(min(self.weights.shape) > 0, f"its weights must have a known size, and not none: {self.weights}")
        self.channels = self.weights.shape[channel_axis]
        bias_element = FLOAT32 if self.source.element is FLOAT32 else INT32
        self.bias = op.input(2, bias_element) if op.optional(2) else None
        if self.bias and not agree(element_count(self.bias.shape), self.channels):
            op.require(False, f"its bias is {self.bias}, for {self.channels} output channels")

    def declare_output(self, shape: Shape) -> None:
        self.output = self.op.output(shape, self.source.element)
        if self.source.element is not FLOAT32:
            check_quantized(self.source, self.output)
            quantization = check_scales(self.weights)
            count, axis = quantization.scales.size, quantization.axis
            if count > 1 and (count != self.channels or axis != self.channel_axis or quantization.zero_points.any()):
                raise UnsupportedError("per-channel weights that are not symmetric, or not along the output channels")
        self.limits = fused_limits(self.op, self.output)

    def slide(self) -> Window:
        """Declares the output of a window over NHWC images."""
        (batch, height, width, channels), (_, rows, columns, _), options = (
            self.source.shape,
            self.weights.shape,
            self.op.options,
        )
        y = Axis.sliding(height, rows, options["stride_h"], options["dilation_h_factor"], options["padding"])
        x = Axis.sliding(width, columns, options["stride_w"], options["dilation_w_factor"], options["padding"])
        self.declare_output((batch, y.outputs, x.outputs, self.channels))
        if self.weights.element is INT8 and self.weights.quantization and self.weights.quantization.zero_points.any():
            raise UnsupportedError("int8 weights with a zero point")
        return Window(y, x, channels)

    def inputs(self) -> list[Value]:
        zeros = np.zeros(self.channels, np.float32 if self.source.element is FLOAT32 else np.int32)
        return [self.source, self.weights, self.bias or Value.of(zeros)]

    def requantization(self, rounds_once: bool = False) -> Requantization | None:
        if self.source.element is FLOAT32:
            return None
        assert self.weights.quantization
        products = self.weights.quantization.scales.astype(np.float64) * float(scale(self.source))
        if self.source.element is UINT8 and not rounds_once:
            products = products.astype(np.float32).astype(np.float64)  # LiteRT's uint8 convolutions multiply floats
        return Requantization(products / float(scale(self.output)), rounds_once)


def _copied(tasks: list[Task], view: View, shape: Shape | None = None) -> Value:
    copy = Value(view.value.element, shape or view.shape, view.value.quantization)
    tasks.append(Copy.of(view, copy))
    return copy


def _grouped(layer: _Layer, window: Window, groups: int) -> list[Task]:
    """Each group of channels is a convolution of its own."""
    tasks: list[Task] = []
    parts, (source, weights, bias), requantization = [], layer.inputs(), layer.requantization()
    depth, count = window.channels // groups, layer.channels // groups
    for start in range(0, layer.channels, count):
        inputs = [
            _copied(tasks, View.of(source).slice(3, start // count * depth, depth)),
            _copied(tasks, View.of(weights).slice(0, start, count)),
            _copied(tasks, View.of(bias, (layer.channels,)).slice(0, start, count)),
        ]
        part = Value(layer.output.element, with_size(layer.output.shape, 3, count), layer.output.quantization)
        own = requantization and requantization._replace(
            multipliers=np.broadcast_to(requantization.multipliers, layer.channels)[start : start + count]
        )
        tasks.append(Convolution(inputs, part, source.shape[0], window._replace(channels=depth), layer.limits, own))
        parts.append(View.of(part))
    return [*tasks, Copy.joining(parts, 3, layer.output)]


@builtin("CONV_2D", "Conv2DOptions", inputs=(2, 3), types=TYPES)
def conv_2d(op: Site) -> Lowering:
    layer = _Layer(op, 4, 4, channel_axis=0)
    window = layer.slide()
    groups, rest = (1, 0) if window.channels == UNKNOWN else divmod(window.channels, layer.weights.shape[3])
    op.require(
        groups and not rest and layer.channels % groups == 0, f"weights {layer.weights} do not fit {layer.source}"
    )
    if groups > 1:
        return lambda: _grouped(layer, window, groups)
    batch = layer.source.shape[0]
    return lambda: [Convolution(layer.inputs(), layer.output, batch, window, layer.limits, layer.requantization())]


@builtin("DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions", inputs=(2, 3), types=TYPES)
def depthwise_conv_2d(op: Site) -> Lowering:
    layer = _Layer(op, 4, 4, channel_axis=3)
    window = layer.slide()
    fits = layer.weights.shape[0] == 1 and window.channels and layer.channels % window.channels == 0
    op.require(fits, f"weights {layer.weights} do not fit {layer.source}")

    def lower() -> list[Task]:
        tasks: list[Task] = []
        (source, weights, bias), requantization = layer.inputs(), layer.requantization()
        batch, copies = source.shape[0], layer.channels // window.channels
        if window.channels == 1:  # every output sees every input, as in a dense convolution
            inputs = [source, _copied(tasks, View.of(weights).transpose((3, 1, 2, 0))), bias]
            return [*tasks, Convolution(inputs, layer.output, batch, window, layer.limits, requantization)]
        if copies > 1:
            repeated = View.of(source, (*source.shape, 1)).broadcast((*source.shape, copies))
            source = _copied(tasks, repeated, with_size(source.shape, 3, layer.channels))
        widened = window._replace(channels=layer.channels)
        return [*tasks, Depthwise([source, weights, bias], layer.output, batch, widened, layer.limits, requantization)]

    return lower


@builtin("FULLY_CONNECTED", "FullyConnectedOptions", inputs=(2, 3), types=TYPES)
def fully_connected(op: Site) -> Lowering:
    if op.options["weights_format"] != "DEFAULT" or op.options["quant_spec"]:
        raise UnsupportedError("shuffled weights or a quant_spec")
    layer = _Layer(op, None, 2, channel_axis=0)
    shape, depth, size = layer.source.shape, layer.weights.shape[1], element_count(layer.source.shape)
    rows = UNKNOWN if size == UNKNOWN else size // depth
    keeps_shape = op.options["keep_num_dims"]
    fits = (shape and agree(shape[-1], depth)) if keeps_shape else agree(size, rows * depth) or rows == UNKNOWN
    op.require(fits, f"weights {layer.weights} do not fit {layer.source}")
    layer.declare_output((*shape[:-1], layer.channels) if keeps_shape else (rows, layer.channels))
    window = Window(Axis(1, 1), Axis(1, 1), depth)
    return lambda: [
        Convolution(layer.inputs(), layer.output, rows, window, layer.limits, layer.requantization(rounds_once=True))
    ]
