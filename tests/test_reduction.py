import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ACTIVATIONS, KINDS, Case, generators, quantization, shapes, widths

from tflite_py import Interpreter, Quantization


def probabilities(dtype):
    return None if dtype == "float32" else Quantization(1 / 256, np.iinfo(dtype).min)


@pytest.mark.parametrize("dtype", KINDS)
@pytest.mark.parametrize("operator", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
@given(generators, shapes(3, 3), widths, shapes(4, 4, largest=4), st.booleans(), st.sampled_from(ACTIVATIONS))
def test_pooling(operator, dtype, rng, images, channels, window, is_padded, activation):
    case = Case(rng)
    x = case.input((images[0], images[1] + window[0] - 1, 2 * images[2] + window[1] - 2, channels), dtype)
    options = dict(zip(["filter_height", "filter_width", "stride_h", "stride_w"], window, strict=True))
    padding = "SAME" if is_padded else "VALID"
    case.check(case.op(operator, x, padding=padding, fused_activation_function=activation, **options))


@pytest.mark.parametrize("dtype", KINDS)
@pytest.mark.parametrize("operator", ["MEAN", "SUM"])
@given(generators, shapes(0, 3), widths, st.lists(st.integers(-4, 3), min_size=1, max_size=3), st.booleans())
def test_sums(operator, dtype, rng, leading, last, axes, keep_dims):
    case, rank = Case(rng), len(leading) + 1
    axes = [axis % rank - rank * (axis < 0) for axis in axes]
    scaling = quantization(rng, dtype, 0.05 if operator == "MEAN" else 0.5)
    case.check(case.op(operator, case.input((*leading, last), dtype), axes, keep_dims=keep_dims, quantization=scaling))


@pytest.mark.parametrize("dtype", KINDS)
@given(generators, shapes(0, 2), widths, st.sampled_from([0.25, 1.0, 3.0]), st.sampled_from([0.003, 0.05, 1.0]))
def test_softmax(dtype, rng, leading, depth, beta, scale):
    case = Case(rng)
    x = case.input((*leading, depth), dtype, quantization(rng, dtype, scale))
    case.check(case.op("SOFTMAX", x, beta=beta, quantization=probabilities(dtype)))


def test_softmax_on_special_values():
    case = Case()
    rows = [[0, -np.inf, 1], [np.nan, 1, 2], [np.inf, 1, 2], [1e30, -1e30, 0], [-np.inf] * 3]
    case.check(case.op("SOFTMAX", case.given(np.array(rows, np.float32)), beta=1.0))


def test_softmax_over_many_equal_bytes_where_the_reference_aborts():
    case = Case()
    x = np.zeros((1, 5000), np.int8)
    net = Interpreter(case.build(case.op("SOFTMAX", case.given(x), beta=1.0, quantization=probabilities("int8"))))
    assert (net(x) == -128).all()
