import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ACTIVATIONS, BYTES, KINDS, Case, generators, quantization, shapes, widths

from tflite_py import Interpreter, Quantization

RECTIFIERS = ["RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"]
TABLES = [*RECTIFIERS, "HARD_SWISH", "LEAKY_RELU", "LOGISTIC", "TANH"]
SPECIAL = np.array([0.0, -0.0, np.nan, np.inf, -np.inf, 1e-20, -1e-20, 88, -87, 200, -200, 3, -3], np.float32)


def every_byte(dtype):
    return np.arange(259).astype(dtype)


@st.composite
def broadcastable(draw):
    shape = (*draw(shapes(max_rank=3)), draw(widths))

    def part():
        return tuple(size if draw(st.integers(0, 3)) else 1 for size in shape[draw(st.integers(0, len(shape))) :])

    return draw(st.permutations([draw(st.sampled_from([shape, part()])), part()]))


@pytest.mark.parametrize("dtype", [*KINDS, "int32"])
@pytest.mark.parametrize("operator", ["ADD", "SUB", "MUL"])
@given(generators, broadcastable(), st.sampled_from(ACTIVATIONS))
def test_arithmetic(operator, dtype, rng, pair, activation):
    case = Case(rng)
    inputs, scaling = [case.input(shape, dtype) for shape in pair], quantization(rng, dtype, 0.2)
    case.check(case.op(operator, *inputs, quantization=scaling, fused_activation_function=activation))


@pytest.mark.parametrize(
    ("operator", "dtype"),
    [("DIV", "float32"), ("SQUARED_DIFFERENCE", "float32")]
    + [(operator, dtype) for operator in ("MAXIMUM", "MINIMUM") for dtype in (*KINDS, "int32")],
)
@given(generators, broadcastable())
def test_other_binary_operators(operator, dtype, rng, pair):
    case = Case(rng)
    case.check(case.op(operator, *[case.input(shape, dtype) for shape in pair]))


@given(generators, widths)
def test_prelu(rng, channels):
    case = Case(rng)
    case.check(case.op("PRELU", case.input((2, 3, 2, channels)), case.input((1, 1, channels))))


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("operator", ["ADD", "SUB", "MUL"])
def test_every_pair_of_bytes(operator, dtype):
    case = Case()
    a, b = case.given(every_byte(dtype)[:, None]), case.given(every_byte(dtype))
    case.check(*[case.op(operator, a, b, quantization=quantization(case.rng, dtype, 0.2)) for _ in range(8)])


@pytest.mark.parametrize("operator", ["ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"])
def test_binary_operators_on_special_values(operator):
    case = Case()
    case.check(case.op(operator, case.given(SPECIAL[:, None]), case.given(SPECIAL)))


@pytest.mark.parametrize("operator", [*TABLES, "ABS", "EXP", "NEG", "RSQRT", "SQRT", "SQUARE"])
def test_float_functions(operator):
    case = Case()
    options = {"alpha": 0.2} if operator == "LEAKY_RELU" else {}
    arrays = [SPECIAL, *(case.rng.normal(0, 3, size).astype(np.float32) for size in (1, 16, 77))]
    case.check(*[case.op(operator, case.given(array), **options) for array in arrays])


@pytest.mark.parametrize(
    ("operator", "exact"), [("EXP", np.exp), ("TANH", np.tanh), ("LOGISTIC", lambda x: 1 / (1 + np.exp(-x)))]
)
def test_relative_error_of_approximations(operator, exact):
    case = Case()
    magnitudes = np.geomspace(1e-12, 87, 20_000, dtype=np.float32)
    x = np.concatenate([magnitudes, -magnitudes])
    actual = Interpreter(case.build(case.op(operator, case.given(x))))(x)
    np.testing.assert_allclose(actual, exact(x.astype(np.float64)), rtol=4e-7)


@pytest.mark.parametrize(
    ("operator", "exact", "largest"),
    [("SIN", np.sin, 1e30), ("COS", np.cos, 1e30), ("GELU", np.vectorize(lambda x: x * math.erfc(-x / 2**0.5) / 2), 4)],
)
def test_absolute_error_of_approximations(operator, exact, largest):
    case, magnitudes = (
        Case(),
        np.concatenate([np.geomspace(1e-12, largest, 9000), np.linspace(0, min(largest, 2e4), 9000)]),
    )
    x = np.concatenate([magnitudes, -magnitudes]).astype(np.float32)
    actual = Interpreter(case.build(case.op(operator, case.given(x))))(x)
    np.testing.assert_allclose(actual, exact(x.astype(np.float64)), rtol=2e-7, atol=6e-7)


def test_complex_magnitudes_neither_overflow_nor_vanish():
    case, parts = Case(), np.array([0, 1e-37, 3e-25, 1, 4e25, 2e38, np.inf])
    x = np.empty((7, 7), np.complex64)
    x.real, x.imag = parts, -parts[:, None]
    actual = Interpreter(case.build(case.op("COMPLEX_ABS", case.given(x))))(x)
    np.testing.assert_allclose(actual, abs(x.astype(np.complex128)), rtol=2e-7)


@pytest.mark.parametrize(
    ("operator", "dtype"), [(name, dtype) for name in TABLES for dtype in BYTES] + [("EXP", "int8")]
)
@given(generators, st.sampled_from([0.002, 0.05, 0.4]), st.sampled_from([0.1, 0.5, 2.0, -0.3]))
def test_byte_functions(operator, dtype, rng, scale, alpha):
    case = Case(rng)
    scale = min(scale, 0.02) if operator == "EXP" else scale  # the reference's cast overflows beyond
    x = case.given(every_byte(dtype), quantization(rng, dtype, scale))
    fixed = {"LOGISTIC": Quantization(1 / 256, np.iinfo(dtype).min)}
    options = {"alpha": alpha} if operator == "LEAKY_RELU" else {}
    case.check(case.op(operator, x, quantization=fixed.get(operator) or quantization(rng, dtype, scale), **options))


@pytest.mark.parametrize("source", KINDS)
@pytest.mark.parametrize("target", BYTES)
@given(generators, widths)
def test_quantize(source, target, rng, size):
    case, scaling = Case(rng), quantization(rng, target)
    ties = ((np.arange(-300, 300) + 0.5) * scaling.scales).astype(np.float32)
    inputs = case.input((size,), source), case.given(ties if source == "float32" else every_byte(source))
    case.check(*[case.op("QUANTIZE", x, dtype=target, quantization=scaling) for x in inputs])


def test_quantize_saturates():
    case = Case()
    x = np.array([1e30, -1e30, np.inf, -np.inf, np.nan], np.float32)
    net = Interpreter(case.build(case.op("QUANTIZE", case.given(x), quantization=Quantization(0.1, 5))))
    assert net(x).tolist() == [127, -128, 127, -128, -128]


@pytest.mark.parametrize("dtype", BYTES)
def test_dequantize(dtype):
    case = Case()
    case.check(case.op("DEQUANTIZE", case.given(every_byte(dtype))))


def test_every_float16_widens_exactly():
    case = Case()
    halves = np.arange(2**16 + 3).astype(np.uint16).view(np.float16)
    net = Interpreter(case.build(case.op("DEQUANTIZE", case.given(halves))))
    with np.errstate(invalid="ignore"):  # on Arm, numpy reports a signalling NaN
        expected = halves.astype(np.float32)
    np.testing.assert_array_equal(net(halves), expected)
