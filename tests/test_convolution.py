import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from layers import conv, depthwise, weighted, window
from support import ACTIVATIONS, KINDS, Case, generators, widths

from tflite_py import Quantization

pairs = st.tuples(*[st.sampled_from([1, 1, 1, 2, 2, 3])] * 2)
gains = st.sampled_from([1, 1, 1, 30, 3000])  # the last makes multipliers above one


@st.composite
def geometries(draw):
    taps = draw(st.tuples(*[st.sampled_from([1, 2, 3, 3, 4, 5, 9])] * 2))
    stride, dilation, padding = draw(pairs), draw(pairs), draw(st.sampled_from(["SAME", "VALID"]))
    least = [(n - 1) * d + 1 if padding == "VALID" else 1 for n, d in zip(taps, dilation, strict=True)]
    size = [n + draw(st.sampled_from([0, 0, 1, 2, 5, 8, 20])) for n in least]
    options = window(stride, dilation, padding, draw(st.sampled_from(ACTIVATIONS)))
    return (draw(st.integers(1, 2)), *size), taps, options


@pytest.mark.parametrize("dtype", KINDS)
@given(generators, geometries(), widths, widths, st.booleans(), gains)
def test_conv_2d(dtype, rng, geometry, channels, out_channels, per_channel, gain):
    (images, taps, options), case = geometry, Case(rng)
    x = case.input((*images, channels), dtype)
    case.check(weighted(case, "CONV_2D", x, (out_channels, *taps, channels), per_channel, gain=gain, **options))


@pytest.mark.parametrize("dtype", KINDS)
@given(generators, geometries(), widths, st.sampled_from([1, 1, 1, 2, 3]), st.booleans(), gains)
def test_depthwise_conv_2d(dtype, rng, geometry, channels, copies, per_channel, gain):
    (images, taps, options), case = geometry, Case(rng)
    x, shape = case.input((*images, channels), dtype), (1, *taps, channels * copies)
    case.check(weighted(case, "DEPTHWISE_CONV_2D", x, shape, per_channel, gain=gain, **options))


@pytest.mark.parametrize("dtype", KINDS)
@given(
    generators, st.integers(1, 110), widths, widths, st.booleans(), st.booleans(), gains, st.sampled_from(ACTIVATIONS)
)
def test_fully_connected(dtype, rng, rows, depth, channels, per_channel, bias, gain, activation):
    case = Case(rng)
    x = case.input((1, rows, depth), dtype)
    options = {"fused_activation_function": activation, "keep_num_dims": rows % 2}
    case.check(weighted(case, "FULLY_CONNECTED", x, (channels, depth), per_channel, bias, gain=gain, **options))


@pytest.mark.parametrize("dtype", KINDS)
@pytest.mark.parametrize("size", [3, 5])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2)])
def test_depthwise_at_every_tile_width(dtype, size, stride, dilation):
    case = Case()
    geometry = {"stride": (stride, stride), "dilation": (dilation, dilation)}
    case.check(*[depthwise(case, case.input((1, 3, width, 19), dtype), size, **geometry) for width in range(1, 36)])


@pytest.mark.parametrize("dtype", KINDS)
def test_images_of_several_bands(dtype):
    case = Case()
    x = case.input((2, 61, 47, 20), dtype)
    case.check(conv(case, x, 9, 3), conv(case, x, 9), depthwise(case, x), depthwise(case, x, 5, stride=(2, 2)))


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_groups(dtype):
    case = Case()
    x = case.input((2, 6, 5, 12), dtype)
    case.check(weighted(case, "CONV_2D", x, (15, 3, 3, 4), per_channel=True, **window()))


@pytest.mark.parametrize("dtype", KINDS)
@pytest.mark.parametrize(
    ("operator", "shape"),
    [("CONV_2D", (9, 3, 3, 6)), ("DEPTHWISE_CONV_2D", (1, 3, 3, 6)), ("FULLY_CONNECTED", (21, 6))],
)
def test_weights_that_change_between_calls(dtype, operator, shape):
    case = Case()
    options = window() if len(shape) == 4 else {}
    case.check(weighted(case, operator, case.input((1, 5, 5, 6), dtype), shape, constant=False, **options), calls=2)


@pytest.mark.parametrize("activation", ["NONE", "RELU"])
def test_extreme_sums_do_not_saturate(activation):
    """Full-scale products, and the huge biases and tiny scales that a converter gives dead channels."""
    case, depth = Case(), 64
    x = case.given(np.array([127, -128], np.int8).repeat(depth).reshape(1, 1, 2, depth), Quantization(1, -128))
    scales = np.array([2e-5, 2e-5, 4e-8, 4e-8, 1e-9, 1e-12], np.float32)
    weights = np.array([127, -127, 1, 1, 1, 1], np.int8).repeat(depth).reshape(6, 1, 1, depth)
    biases = np.array([0, 0, 2**31 - 10**5, 10**5 - 2**31, 2**31 - 10**5, 2**30], np.int32)
    inputs = case.builder.constant(weights, Quantization(scales)), case.builder.constant(biases, Quantization(scales))
    case.check(case.op("CONV_2D", x, *inputs, quantization=Quantization(1, 3), **window(activation=activation)))


def test_nan_and_infinity_follow_the_reference():
    case = Case()
    x = np.ones((1, 6, 6, 3), np.float32)
    x[0, 0, 0, 0], x[0, 5, 5, 1] = np.nan, np.inf
    x = case.given(x)
    case.check(conv(case, x, 5, 3), conv(case, x, 5, activation="RELU6"), depthwise(case, x, activation="RELU"))
