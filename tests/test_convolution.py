import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from layers import conv, depthwise, weighted, window
from support import ACTIVATIONS, KINDS, Case, generators, values, widths

from tflite_py import Interpreter, Quantization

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


@pytest.mark.parametrize("activation", ["NONE", "RELU"])
@given(generators, st.sampled_from([(-15, 0), (-16, -14), (-3, 2), (-24, -9)]), st.booleans())
def test_sums_on_both_sides_of_each_rounding(activation, rng, exponents, makes_ties):
    """Each channel's 256 sums surround a value that is halfway between two steps, or the last that a float holds."""
    case, channels = Case(rng), 70
    x = case.given(np.arange(-128, 128, dtype=np.int8).reshape(1, 16, 16, 1), Quantization(0.3))
    ratios = 2.0 ** rng.integers(*exponents, channels, endpoint=True) * (
        0.5 if makes_ties else rng.uniform(0.5, 1, channels)
    )
    biases = np.clip((rng.integers(-255, 255, channels) + 0.5) / ratios, -(2**30), 2**30).astype(np.int32)
    biases[:2] = 2**24, -(2**24)
    step = np.float32(0.3 if makes_ties else 0.7)
    scales = Quantization(ratios * (float(step) / float(np.float32(0.3))))
    weights = case.builder.constant(np.ones((channels, 1, 1, 1), np.int8), scales)
    bias, options = case.builder.constant(biases, Quantization(scales.scales * 0.3)), window(activation=activation)
    outputs = [Quantization(step, zero_point) for zero_point in (-128, 5, 127)]
    case.check(*[case.op("CONV_2D", x, weights, bias, quantization=each, **options) for each in outputs])


@pytest.mark.parametrize("dtype", KINDS)
@given(generators, st.sampled_from([5, 64, 130, 257, 1500]), st.sampled_from([1, 2, 3, 7, 20, 150]), st.booleans())
def test_one_row(dtype, rng, depth, channels, per_channel):
    case = Case(rng)
    case.check(weighted(case, "FULLY_CONNECTED", case.input((1, depth), dtype), (channels, depth), per_channel))


@given(generators, st.sampled_from([32, 47, 64, 130]), st.sampled_from([32, 50, 80]), st.sampled_from([1, 3]))
def test_channels_of_zeros_are_passed_over(rng, depth, channels, size):
    case, shape = Case(rng), (1, int(rng.integers(1, 12)), int(rng.integers(6, 12)), depth)
    x = values(rng, shape) * (rng.random(depth) < 0.6) * (rng.random(shape) < rng.uniform(0.05, 1))
    case.check(conv(case, case.given(np.maximum(x, 0)), channels, size, stride=(size, 1)))


@pytest.mark.parametrize("stray", [np.nan, np.inf])
def test_zero_times_a_stray_weight_is_nan(stray):
    case, weights = Case(), np.ones((40, 1, 1, 64), np.float32)
    weights[37, 0, 0, 9] = stray
    x = np.zeros((1, 8, 8, 64), np.float32)
    y = Interpreter(case.build(case.op("CONV_2D", case.given(x), weights, np.zeros(40, np.float32))))(x)
    assert (np.isnan(y) == (np.arange(40) == 37)).all()


@pytest.mark.parametrize("channels", [16, 24])
@pytest.mark.parametrize("position", range(3))
def test_an_infinity_in_a_run_of_odd_length(channels, position):
    case, x = Case(), np.ones((1, 9, 9, 3), np.float32)
    x[0, 4, 4, position] = np.inf
    case.check(conv(case, case.given(x), channels, 3))


@given(generators, st.sampled_from([3, 5]), st.sampled_from([0, 100, 140, 255]))
def test_only_some_channels_have_weights_of_nine_bits(rng, size, zero_point):
    case, shape = Case(rng), (1, size, size, 150)
    weights = np.clip(rng.normal(zero_point, 15, shape), 0, 255).astype(np.uint8)
    weights[0, -1, 0, rng.integers(150)] = 255 * (zero_point < 128)
    inputs = (
        case.builder.constant(weights, Quantization(1, zero_point)),
        case.builder.constant(np.zeros(150, np.int32), Quantization(1)),
    )
    x, options = case.input((1, 5, 6, 150), "uint8", Quantization(1, 128)), window()
    case.check(
        case.op("DEPTHWISE_CONV_2D", x, *inputs, quantization=Quantization(300, 128), depth_multiplier=1, **options)
    )
