"""Convolutions and fully connected layers."""

from __future__ import annotations

from collections.abc import Sequence

from tflite_py.errors import UnsupportedError
from tflite_py.graph.shapes import agree, element_count, with_size
from tflite_py.graph.value import Value
from tflite_py.ops.layers import TYPES, Layer
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site
from tflite_py.tasks.copying import Pad
from tflite_py.tasks.linear import Geometry, linear
from tflite_py.tasks.strided import View
from tflite_py.tasks.term import Term
from tflite_py.tasks.window import Axis, Window
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import FLOAT32, UINT8, UNKNOWN, Quantization

_MOST_GROUPS = 4096


def _slide(layer: Layer) -> Window:
    """Declares the output of a window over NHWC images."""
    (batch, height, width, channels), (_, rows, columns, _) = layer.source.shape, layer.kernel.shape
    options = layer.op.options
    y = Axis.sliding(height, rows, options["stride_h"], options["dilation_h_factor"], options["padding"])
    x = Axis.sliding(width, columns, options["stride_w"], options["dilation_w_factor"], options["padding"])
    layer.declare_output((batch, y.outputs, x.outputs, layer.channels))
    return Window(y, x, channels)


def _grouped(work: Work, layer: Layer, window: Window, groups: int) -> None:
    """Each group of channels is a convolution of its own."""
    weights, parts = layer.weights(), []
    depth, count = window.channels // groups, layer.channels // groups
    geometry = Geometry(layer.source.shape[0], window._replace(channels=depth))
    for start in range(0, layer.channels, count):
        own = weights._replace(
            values=work.copy(View.of(weights.values).slice(0, start, count)),
            bias=weights.bias and work.copy(View.of(weights.bias, (layer.channels,)).slice(0, start, count)),
            scales=None if weights.scales is None else weights.channel_scales(layer.channels)[start : start + count],
        )
        if (whole := own.values.quantization) and whole.scales.size > 1:
            own.values.quantization = Quantization(whole.scales[start:][:count], whole.zero_points[start:][:count])
        source = work.copy(View.of(layer.source).slice(3, start // count * depth, depth))
        part = layer.output.like(with_size(layer.output.shape, 3, count))
        parts.append(linear(work, source, own, part, geometry, layer.limits, layer.arithmetic()))
    work.join(parts, 3, layer.output)


def _depthwise(work: Work, layer: Layer, window: Window, kernel: Value) -> None:
    source, weights = layer.source, layer.weights()._replace(values=kernel)
    copies, geometry = layer.channels // window.channels, Geometry(source.shape[0], window)
    if window.channels == 1:  # every output sees every input, as in a dense convolution
        weights = weights._replace(values=work.copy(View.of(kernel).transpose((3, 1, 2, 0))))
    else:
        geometry = Geometry(source.shape[0], window._replace(channels=layer.channels), is_depthwise=True)
        if copies > 1:
            repeated = View.of(source, (*source.shape, 1)).broadcast((*source.shape, copies))
            source = work.copy(repeated, with_size(source.shape, 3, layer.channels))
    linear(work, source, weights, layer.output, geometry, layer.limits, layer.arithmetic())


@builtin("CONV_2D", "Conv2DOptions", inputs=(2, 3), types=TYPES)
def conv_2d(op: Site) -> Lowering:
    layer = Layer(op, (4, 4), channel_axis=0)
    window, depth = _slide(layer), layer.kernel.shape[3]
    if UNKNOWN not in (window.channels, depth, layer.channels):
        fits = window.channels and window.channels % depth == 0 and layer.channels % (window.channels // depth) == 0
        op.require(fits, f"weights {layer.kernel} do not fit {layer.source}")

    def lower(work: Work) -> None:
        groups = window.channels // depth
        if groups == 1:
            geometry = Geometry(layer.source.shape[0], window)
            linear(work, layer.source, layer.weights(), layer.output, geometry, layer.limits, layer.arithmetic())
        elif depth == 1:
            _depthwise(work, layer, window, work.copy(View.of(layer.kernel).transpose((3, 1, 2, 0))))
        elif groups <= _MOST_GROUPS:
            _grouped(work, layer, window, groups)
        else:
            raise UnsupportedError(f"more than {_MOST_GROUPS} groups")

    return lower


@builtin("DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions", inputs=(2, 3), types=TYPES)
def depthwise_conv_2d(op: Site) -> Lowering:
    layer = Layer(op, (4, 4), channel_axis=3)
    window = _slide(layer)
    fits = layer.kernel.shape[0] == 1 and window.channels and layer.channels % window.channels == 0
    op.require(fits or UNKNOWN in layer.kernel.shape, f"weights {layer.kernel} do not fit {layer.source}")
    return lambda work: _depthwise(work, layer, window, layer.kernel)


def _unshuffled(work: Work, kernel: Value) -> Value:
    """An old layout for Arm: tiles of 4 by 16, with the sign bit flipped."""
    channels, depth = kernel.shape
    tiles = View.of(kernel, (channels // 4, depth // 16, 4, 16)).transpose((0, 2, 1, 3))
    return work.compute((Term.of(tiles).wide() ^ 128).cast(UINT8), kernel.like(kernel.shape))


@builtin("FULLY_CONNECTED", "FullyConnectedOptions", inputs=(2, 3), types=f"{TYPES} or per block")
def fully_connected(op: Site) -> Lowering:
    if op.options["quant_spec"]:
        raise UnsupportedError("a quant_spec")
    layer = Layer(op, (None, 2), channel_axis=0)
    shape, depth, size = layer.source.shape, layer.kernel.shape[1], element_count(layer.source.shape)
    rows = UNKNOWN if UNKNOWN in (size, depth) else size // depth
    keeps_shape, is_shuffled = op.options["keep_num_dims"], op.options["weights_format"] != "DEFAULT"
    fits = (shape and agree(shape[-1], depth)) if keeps_shape else agree(size, rows * depth) or rows == UNKNOWN
    op.require(fits, f"weights {layer.kernel} do not fit {layer.source}")
    layer.declare_output((*shape[:-1], layer.channels) if keeps_shape else (rows, layer.channels))
    if is_shuffled:
        is_tiled = layer.kernel.element is UINT8 and layer.channels % 4 == depth % 16 == 0
        op.require(is_tiled, f"{layer.kernel} cannot be shuffled weights")
        op.output((0,), UINT8)  # LiteRT's workspace
    like_convolution = layer.arithmetic()
    arithmetic = like_convolution._replace(
        rounds_once=not (op.scope.is_micro or is_shuffled or layer.kernel.element.size > 1),
        multiplies_scales_as_floats=op.scope.is_micro and like_convolution.is_symmetric,
        is_symmetric=not op.options["asymmetric_quantize_inputs"],
    )

    def lower(work: Work) -> None:
        weights = layer.weights()._replace(values=_unshuffled(work, layer.kernel)) if is_shuffled else layer.weights()
        linear(work, layer.source, weights, layer.output, Geometry.rows(rows, depth), layer.limits, arithmetic)

    return lower


def convolve_volumes(work: Work, layer: Layer, source: Value, kernel: View, axes: Sequence[Axis]) -> None:
    """The taps along the depth become more channels of a flat convolution. The kernel is [out, d, h, w, in]."""
    (batch, _, height, width, channels), (z, y, x) = source.shape, axes
    margins = [(0, 0), (z.padding, z.padded_size - z.padding - z.size), (0, 0), (0, 0), (0, 0)]
    padded = source.like(with_size(source.shape, 1, z.padded_size))
    work.add(Pad(source, Value.zeros(FLOAT32, ()), margins, padded))
    slices = View.of(padded).windows(1, z).transpose((0, 1, 3, 4, 2, 5))
    stacked = work.copy(slices, (batch * z.outputs, height, width, z.taps * channels))
    weights = work.copy(kernel.transpose((0, 2, 3, 1, 4)), (layer.channels, y.taps, x.taps, z.taps * channels))
    geometry = Geometry(batch * z.outputs, Window(y, x, z.taps * channels))
    linear(work, stacked, layer.weights()._replace(values=weights), layer.output, geometry, layer.limits)


@builtin("CONV_3D", "Conv3DOptions", inputs=(2, 3), types="float32")
def conv_3d(op: Site) -> Lowering:
    source, kernel = op.input(0, FLOAT32), op.input(1, FLOAT32)
    layer, options = Layer(op, (5, 5), channel_axis=4), op.options
    op.require(agree(source.shape[4], kernel.shape[3]), f"weights {kernel} do not fit {source}")
    axes = [
        Axis.sliding(size, taps, options[f"stride_{name}"], options[f"dilation_{name}_factor"], options["padding"])
        for name, size, taps in zip("dhw", source.shape[1:], kernel.shape, strict=False)
    ]
    layer.declare_output((source.shape[0], *(axis.outputs for axis in axes), layer.channels))
    return lambda work: convolve_volumes(work, layer, source, View.of(kernel).transpose((4, 0, 1, 2, 3)), axes)
