"""Each rewrite fires where it should and not where it must not. Case.check compares both ways with LiteRT."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from layers import conv, depthwise, pad, weighted
from support import KINDS, Case, generators, operators_run, quantization, values

from tflite_py import Quantization
from tflite_py.passes import chaining, specialising

SPATIAL = [[0, 0], [2, 1], [0, 3], [0, 0]]


def test_a_residual_and_its_activation_join_the_convolution():
    case = Case()
    x = case.op("NEG", case.input((2, 5, 5, 11)))
    y = case.op("RELU6", case.op("ADD", x, conv(case, x, 11, 3)))
    assert operators_run(case.check(y)) == ["NEG", "CONV_2D"]


def test_a_residual_stays_apart_after_an_activation_or_with_broadcasting():
    case = Case()
    x = case.input((1, 5, 5, 11))
    outputs = case.op("ADD", conv(case, x, 11, activation="RELU"), x), case.op("ADD", conv(case, x, 11), 1.0)
    assert operators_run(case.check(*outputs)) == ["CONV_2D", "ADD"] * 2


def curved(case, y, curve):
    if curve == "PRELU":
        return case.op(curve, y, values(case.rng, y.shape[3]))
    return case.op(curve, y, **({"alpha": 0.2} if curve == "LEAKY_RELU" else {}))


@pytest.mark.parametrize("curve", ["PRELU", "LEAKY_RELU", "HARD_SWISH"])
@given(generators, st.sampled_from([1, 2, 8, 24, 70]), st.sampled_from([1, 3]), st.sampled_from([1, 12]))
def test_a_curve_joins_the_convolution_however_that_is_computed(curve, rng, channels, size, side):
    case = Case(rng)
    y = conv(case, case.input((1, side, side, 20)), channels, size)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(specialising, "LEAST_PRODUCTS", 0)
        assert operators_run(case.check(curved(case, y + case.input(y.shape), curve))) == ["CONV_2D"]


def test_nothing_joins_a_convolution_after_its_curve():
    case = Case()
    x = case.input((1, 5, 5, 5))
    first, second, third = (curved(case, conv(case, x, 5), "HARD_SWISH") for _ in range(3))
    by_row = case.op("PRELU", conv(case, x, 5), values(case.rng, (5, 1)))
    net = case.check(first + x, case.op("RELU", second), curved(case, third, "PRELU"), by_row)
    assert [name for name in operators_run(net) if name != "CONV_2D"] == ["PRELU", "ADD", "RELU", "PRELU"]


@pytest.mark.parametrize(("has_bias", "expected"), [(False, []), (True, ["ADD"])])
def test_a_constant_for_each_channel_becomes_the_bias(has_bias, expected):
    case = Case()
    y = weighted(case, "FULLY_CONNECTED", case.input((3, 9)), (20, 9), bias=has_bias)
    y = case.op("ADD", y, values(case.rng, 20), fused_activation_function="RELU")
    assert operators_run(case.check(y)) == ["FULLY_CONNECTED", *expected]


@pytest.mark.parametrize("is_dynamic_range", [False, True])
@pytest.mark.parametrize(("batch", "turns", "is_in_order"), [(1, 7, True), (3, 7, True), (2, 4, True), (1, 7, False)])
def test_a_loop_projects_all_its_rows_beforehand(is_dynamic_range, batch, turns, is_in_order):
    """Unless it picks them at will, as from a table of embeddings."""
    case = Case()
    rows, picks = case.input((7, batch, 12)), case.given(np.arange(7, dtype=np.int32)[::-1].copy())

    def layer(x):
        weights = values(case.rng, (10, x.shape[1]), "int8")
        quantized = case.builder.constant(weights, Quantization(0.002))
        return case.op("FULLY_CONNECTED", x, quantized if is_dynamic_range else weights * np.float32(0.002), None)

    def turn(i, state):
        row = case.op("GATHER", rows, i if is_in_order else case.op("GATHER", picks, i))
        return i + 1, case.op("TANH", layer(row) + layer(state))

    _, y = case.builder.while_loop(lambda i, _: i < turns, turn, [0, np.zeros((batch, 10), np.float32)])
    labels = case.check(y, tolerance=0.02 if is_dynamic_range else 1e-5)._plan.labels
    loop_starts = max(i for i, label in enumerate(labels) if "LESS" in label)
    assert any("FULLY_CONNECTED" in label for label in labels[:loop_starts]) == is_in_order


def test_a_value_with_another_reader_is_not_fused_away():
    case = Case()
    y = conv(case, case.input((1, 5, 5, 3)), 4)
    assert operators_run(case.check(y, case.op("RELU", y))) == ["CONV_2D", "RELU"]


def test_byte_functions_become_one_table():
    case = Case()
    y = case.input((300,), "int8")
    for operator in ("HARD_SWISH", "TANH", "RELU"):
        y = case.op(operator, y, quantization=quantization(case.rng, "int8", 0.02))
    assert len(operators_run(case.check(y))) == 1


@pytest.mark.parametrize("dtype", KINDS)
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_spatial_padding_joins_the_window(dtype, padding):
    case = Case()
    x = case.input((1, 6, 7, 5), dtype)
    outputs = [
        conv(case, pad(case, x, SPATIAL), 4, padding=padding),
        conv(case, pad(case, x, SPATIAL), 4, 3, stride=(2, 2), padding=padding),
        depthwise(case, pad(case, x, SPATIAL), padding=padding),
    ]
    assert "PAD" not in operators_run(case.check(*outputs))


def test_other_padding_stays():
    case = Case()
    x = case.input((1, 6, 7, 5))
    deeper, ones = pad(case, x, [[0, 0], [1, 1], [1, 1], [0, 1]]), case.op("PADV2", x, SPATIAL, 1.0)
    assert operators_run(case.check(conv(case, deeper, 4), conv(case, ones, 4)))[:2] == ["PAD", "PADV2"]


def test_constants_are_folded_however_deep_and_dead_nodes_dropped():
    case = Case()
    x, constant = case.input((3,)), case.op("DEQUANTIZE", np.array([1, 2, 3], np.float16))
    for _ in range(1200):
        constant = case.op("ADD", constant, 0.5)
    case.op("TANH", x)
    assert operators_run(case.check(case.op("MUL", x, constant))) == ["MUL"]


def test_reshapes_slices_and_concatenations_become_addressing():
    case = Case()
    top = case.op("SLICE", case.op("RESHAPE", case.input((24,)), [6, 4]), [1, 0], [2, 4])
    y = case.op("CONCATENATION", case.op("NEG", top), case.op("ABS", top))
    net = case.check(y)
    assert (operators_run(net), net._plan.arena_bytes) == (["NEG", "ABS"], 0)


def test_an_inverted_bottleneck_never_holds_its_wide_images():
    case = Case()
    x = case.input((1, 64, 64, 8))
    y = conv(case, depthwise(case, conv(case, x, 48, activation="RELU6"), activation="RELU6"), 8)
    assert case.check(case.op("ADD", x, y))._plan.arena_bytes < 64 * 64 * 48 * 4 // 2


@pytest.mark.parametrize("dtype", KINDS)
@given(generators, st.integers(20, 45), st.lists(st.integers(0, 5), min_size=2, max_size=5), st.integers(1, 6))
def test_chains_of_any_layers_and_any_band(dtype, rng, height, kinds, band_rows):
    case = Case(rng)
    y = case.input((1, height, 9, 5), dtype)
    for kind in kinds:
        size, stride = int(rng.choice([1, 2, 3, 5])), (int(rng.choice([1, 1, 2, 3])), 1)
        if kind == 0:
            y = conv(case, y, 7, size, stride=stride, dilation=(int(rng.integers(1, 3)), 1))
        elif kind == 1:
            y = depthwise(case, y, size, stride=stride)
        elif kind == 2:
            y = case.op("MAX_POOL_2D", y, filter_height=size, filter_width=2, stride_h=stride[0], stride_w=1)
        elif kind == 3:
            y = case.op("HARD_SWISH", y, quantization=y._value.quantization)
        elif kind == 4:
            other = case.input(y.shape if size % 2 else y.shape[3:], dtype)
            y = case.op("ADD", other, y, quantization=quantization(rng, dtype, 1.0))
        else:
            y = conv(case, pad(case, y, [[0, 0], [7, 7], [0, 0], [0, 0]]), 6, size)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chaining, "LARGE_IMAGE_BYTES", 0)
        patch.setattr(chaining, "_fits", lambda members: True)
        patch.setattr(chaining, "_chain", lambda members: chaining.Chain(members, band_rows))
        case.check(y)


@given(generators, st.lists(st.integers(0, 7), min_size=3, max_size=30))
def test_shared_memory_in_random_stateful_graphs(rng, kinds):
    """Windows on variables, values computed in place and outputs that alias: none may see a later write."""
    case = Case(rng)
    variables = [case.builder.variable(name, values(rng, (4, 3))) for name in "ab"]
    pool = [case.input((4, 3)), variables[0].read()]

    def pick():
        return pool[-1 - min(int(rng.exponential(2)), len(pool) - 1)]

    for kind in kinds:
        variable = variables[rng.integers(2)]
        if kind == 0:
            variable.assign(pick())
        elif kind == 1:
            pool.append(variable.read())
        elif kind == 2:
            pool.append(case.op("RESHAPE", pick(), [4, 3]))
        elif kind == 3:
            pool.append(case.op("SLICE", case.op("CONCATENATION", pick(), pick()), [int(rng.integers(5)), 0], [4, 3]))
        elif kind == 4:
            pool.append(case.op("SUB", pick(), case.op("SLICE", pick(), [int(rng.integers(4)), 0], [1, 3])))
        elif kind == 5:
            pool.append(case.op("CONCATENATION", *case.multi_op("SPLIT", 0, pick(), num_splits=2)[::-1]))
        else:
            pool.append(case.op("ADD", pick(), pick()) if kind == 6 else case.op("RELU6", pick()))
    outputs = [case.op("RESHAPE", value, [4, 3]) for value in (pool[-1], pick(), pick())]
    case.check(*outputs, *[variable.read() for variable in variables], calls=3)


@pytest.mark.parametrize("dtype", KINDS)
@given(
    generators,
    st.sampled_from([1, 2, 3, 8, 17, 64, 80, 128]),
    st.sampled_from([1, 3, 16, 37]),
    st.sampled_from([1, 3, 3, 5]),
    st.booleans(),
)
def test_convolutions_computed_another_way(dtype, rng, channels, depth, size, has_strays):
    case, shape = (
        Case(rng),
        (int(rng.integers(1, 3)), int(rng.integers(11, 20)), int(rng.choice([12, 14, 18, 24, 26])), depth),
    )
    x = values(rng, shape, dtype)
    if has_strays and dtype == "float32":
        x[0, 5, 6, 0] = np.nan
    y = conv(
        case,
        case.given(x),
        channels,
        size,
        stride=(1, int(rng.choice([1, 1, 2]))),
        padding=rng.choice(["SAME", "VALID"]),
    )
    if dtype == "float32":
        y = case.op("RELU6", y + case.input(y.shape)) if rng.random() < 0.5 else y
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(specialising, "LEAST_PRODUCTS", 0)
        case.check(y)


@given(generators, st.integers(2, 5), st.integers(1, 40), st.booleans())
def test_attention_runs_a_head_at_a_time(rng, heads, length, is_transposed):
    case = Case(rng)
    queries, keys, values = (case.input((2, heads, length, 6)) for _ in range(3))
    scores = (
        case.op("BATCH_MATMUL", queries, keys, adj_y=True)
        if is_transposed
        else queries @ case.op("TRANSPOSE", keys, [0, 1, 3, 2])
    )
    weights = case.op("SOFTMAX", scores * 0.1 + case.input((2, 1, 1, length)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chaining, "LARGE_IMAGE_BYTES", 0)
        net = case.check(weights.reshape(-1, length, length) @ values.reshape(-1, length, 6))
    assert sum("SOFTMAX" in label for label in net._plan.labels) == 2 * heads


@pytest.mark.parametrize("depth", [32, 33])
def test_a_narrow_product_of_two_inputs(depth):
    case = Case()
    case.check(case.input((3, 70, depth)) @ case.input((3, depth, 20)))
