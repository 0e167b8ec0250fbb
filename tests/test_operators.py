"""The operators that have no file of their own, each held against LiteRT on seeded random cases."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from layers import weighted, window
from support import (
    BYTES,
    KINDS,
    Case,
    assert_matches,
    generators,
    needs_the_x86_reference,
    quantization,
    values,
    widths,
)

from tflite_py import Builder, Interpreter, Quantization

MOVABLE = ["float32", "int8", "uint8", "int16", "int32", "int64"]


def ints(*items):
    return np.array(items, np.int32)


def shape_of(rng, rank=None, largest=5):
    return tuple(rng.integers(1, largest + 1, rank or rng.integers(1, 5)).tolist())


def indices(case, below, shape, dtype="int32"):
    return case.given(case.rng.integers(0, below, shape).astype(dtype))


def tile(case, x):
    return case.op("TILE", x, ints(*shape_of(case.rng, len(x.shape), 3)))


def reverse(case, x):
    return case.op("REVERSE_V2", x, ints(case.rng.integers(len(x.shape))))


def gather(case, x):
    axis = int(case.rng.integers(len(x.shape)))
    return case.op("GATHER", x, indices(case, x.shape[axis], shape_of(case.rng, 2)), axis=axis)


def gather_nd(case, x):
    depth = case.rng.integers(1, len(x.shape) + 1)
    return case.op("GATHER_ND", x, indices(case, x.shape[:depth], (3, 2, depth), "int64"))


def broadcast_to(case, x):
    return case.op("BROADCAST_TO", x, ints(2, *(3 if size == 1 else size for size in x.shape)))


def mirror_pad(case, x):
    return case.op(
        "MIRROR_PAD",
        x,
        case.rng.integers(0, x.shape, (2, len(x.shape))).T.astype(np.int32),
        mode=case.rng.choice(["REFLECT", "SYMMETRIC"]),
    )


def select(case, x):
    return case.op(
        "SELECT_V2",
        case.input(x.shape[-1:], "bool"),
        x,
        case.input(x.shape[1:], x.dtype, x.quantization),
        quantization=x.quantization,
    )


def slice_from_data(case, x):
    sizes = [int(case.rng.integers(1, size + 1)) for size in x.shape]
    return case.op("SLICE", x, indices(case, np.subtract(x.shape, sizes) + 1, len(sizes)), ints(*sizes))


def slice_sized_by_data(case, x):
    return case.op("SLICE", x, ints(*[0] * len(x.shape)), case.given(ints(*case.rng.integers(1, np.add(x.shape, 1)))))


def subscript(case, x):
    return [x[..., ::-2] if len(x.shape) > 1 else x[::-2], x[-1], x[None, 1:9]][case.rng.integers(2 + (x.shape[0] > 1))]


def top_k(case, x):
    return case.multi_op("TOPK_V2", x, int(case.rng.integers(1, x.shape[-1] + 1)))


def top_of_many(case, x):
    many = case.given(np.round(values(case.rng, (2, 900)), case.rng.integers(4)))
    return [x, *case.multi_op("TOPK_V2", many, int(case.rng.choice([1, 7, 100, 600])))]


def unique(case, x):
    return case.multi_op("UNIQUE", x.reshape(-1), idx_out_type="INT32")


def unpack(case, x):
    return case.multi_op("UNPACK", x, num=x.shape[0], axis=0)


def matrix_diag(case, x):
    return case.op("MATRIX_DIAG", x)


def dilate(case, x):
    return case.op("DILATE", x, ints(*shape_of(case.rng, len(x.shape), 3)), np.array(1, x.dtype))


def update_slice(case, x):
    update = case.input(tuple(case.rng.integers(1, np.add(x.shape, 1)).tolist()), x.dtype, x.quantization)
    return case.op("DYNAMIC_UPDATE_SLICE", x, update, indices(case, 7, len(x.shape)))


def stablehlo_pad(case, x):
    low, high, gaps = case.rng.integers(0, 3, (3, len(x.shape)))
    return case.op(
        "STABLEHLO_PAD", x, np.array(2, x.dtype), edge_padding_low=low, edge_padding_high=high, interior_padding=gaps
    )


MOVES = {
    **dict.fromkeys((tile, gather_nd, slice_from_data, subscript), (*MOVABLE, "bool", "object")),
    gather: (*MOVABLE, "bool"),
    **dict.fromkeys(
        (reverse, broadcast_to, mirror_pad, select, slice_sized_by_data, top_k, top_of_many, unique, dilate), MOVABLE
    ),
    **dict.fromkeys((unpack, matrix_diag, update_slice, stablehlo_pad), ("float32", "int8", "int32")),
}


@pytest.mark.parametrize("move", MOVES)
@given(generators)
def test_moving_elements(move, rng):
    case, dtype = Case(rng), rng.choice([each for each in MOVES[move] if (move, each) != (tile, "int16")])
    outputs = move(case, case.input(shape_of(rng), dtype))
    case.check(*(outputs if isinstance(outputs, list) else [outputs]))


@pytest.mark.parametrize("operator", ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"])
@given(generators, st.sampled_from([*KINDS, "int32", "int64"]), widths)
def test_comparisons(operator, rng, dtype, width):
    case = Case(rng)
    x = case.input((3, width), dtype)
    case.check(case.op(operator, x, case.input((width,), dtype)), case.op(operator, x, x))


@pytest.mark.parametrize("operator", ["FLOOR_DIV", "FLOOR_MOD", "DIV", "BITWISE_XOR", "RIGHT_SHIFT"])
@given(generators, widths)
def test_integer_arithmetic(operator, rng, width):
    case = Case(rng)
    case.check(case.op(operator, case.input((2, width), "int32"), case.given(values(rng, width, "int32") // 25 | 1)))


@pytest.mark.parametrize(
    "operator",
    ["FLOOR", "CEIL", "ROUND", "SIN", "COS", "SIGN", "ELU", "GELU", "LOG", "LOG_SOFTMAX", "L2_NORMALIZATION"],
)
@given(generators, widths)
def test_float_functions(operator, rng, width):
    case = Case(rng)
    x = case.input((3, width))
    case.check(case.op(operator, abs(x) if operator == "LOG" else x))


@pytest.mark.parametrize(
    "operator", ["ADD", "SUB", "MUL", "TANH", "LOGISTIC", "SOFTMAX", "RELU", "ABS", "LEAKY_RELU", "EXP", "GELU"]
)
@pytest.mark.parametrize("seed", range(6))
def test_every_int16(operator, seed):
    """So many values tell a ratio of scales that was worked out in floats from one in doubles."""
    if operator == "EXP":
        needs_the_x86_reference()
    case = Case(rng := np.random.default_rng(seed))
    count = 2 if operator in ("ADD", "SUB", "MUL") else 1
    inputs = [case.given(rng.permutation(2**16).astype(np.int16).reshape(-1, 8)) for _ in range(count)]
    scaling = Quantization(2**-15) if operator in ("TANH", "LOGISTIC", "SOFTMAX") else quantization(rng, "int16", 0.2)
    case.check(case.op(operator, *inputs, quantization=scaling, **({"alpha": 0.3} if operator == "LEAKY_RELU" else {})))


NUMBERS = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "float16",
    "float32",
    "float64",
    "complex64",
]


@pytest.mark.parametrize("source", NUMBERS)
def test_casts(source):
    case = Case()
    x = case.given(np.abs(values(case.rng, 37, source)).astype(source))
    case.check(*(x.astype(target) for target in NUMBERS))


@pytest.mark.parametrize(
    ("source", "shape", "target", "expected"),
    [
        ("uint8", (8,), "uint64", ()),
        ("uint64", (), "uint8", (8,)),
        ("uint32", (4, 6), "uint8", (4, 6, 4)),
        ("float32", (3,), "int32", (3,)),
    ],
)
def test_bitcast(source, shape, target, expected):
    case = Case()
    y = case.op("BITCAST", case.given(np.asarray(values(case.rng, shape, source))), dtype=target)
    assert y.shape == expected
    case.check(y)


@pytest.mark.parametrize("operator", ["SUM", "MEAN", "REDUCE_MAX", "REDUCE_MIN"])
@given(generators, st.sampled_from(BYTES), widths, widths)
def test_bytes_along_an_axis(operator, rng, dtype, rows, columns):
    case = Case(rng)
    x = case.input((2, rows, columns), dtype)
    case.check(*(case.op(operator, x, axis, quantization=x.quantization) for axis in (1, 2)))


@given(generators, st.sampled_from(["int8", "int32", "int64", "float32"]), st.sampled_from([3, 127]), widths)
def test_unique_values_close_together_or_far_apart(rng, dtype, largest, width):
    case = Case(rng)
    x = case.given(rng.integers(-largest, largest, 4 * width).astype(dtype))
    case.check(*case.multi_op("UNIQUE", x, idx_out_type="INT32"))


@pytest.mark.parametrize("operator", ["ARG_MAX", "ARG_MIN"])
@given(generators, st.sampled_from(BYTES), widths, st.integers(0, 2), st.sampled_from([2, 256]))
def test_the_first_extreme_byte(operator, rng, dtype, width, axis, spread):
    case, shape = Case(rng), rng.permutation([2, 3, width])
    x = case.given((rng.integers(0, spread, shape) + rng.choice([0, 127, 128, 254])).astype(dtype))
    case.check(case.op(operator, x, axis, output_type="INT32"))


@pytest.mark.parametrize("count", [2**21, 2**21 + 1])
def test_the_largest_of_very_many_bytes_is_the_last(count):
    builder = Builder()
    builder.output("y", builder.op("ARG_MAX", builder.input("x", [count], "uint8"), 0))
    assert Interpreter(builder.build())((np.arange(count) == count - 1).astype(np.uint8)) == count - 1


@pytest.mark.parametrize("operator", ["SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "ARG_MAX", "ARG_MIN", "CUMSUM"])
@given(generators, st.sampled_from(["float32", "int32"]), widths)
def test_along_an_axis(operator, rng, dtype, width):
    case = Case(rng)
    x = case.input(
        tuple(rng.permutation([2, 3, min(width, 5) if operator == "REDUCE_PROD" else width]).tolist()), dtype
    )
    options = {"exclusive": rng.random() < 0.5, "reverse": rng.random() < 0.5} if operator == "CUMSUM" else {}
    options = {"output_type": "INT32"} if operator.startswith("ARG") else options
    case.check(case.op(operator, x, int(rng.integers(3)), **options))


@pytest.mark.parametrize("operator", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
@pytest.mark.parametrize("dtype", KINDS)
@given(generators, widths, st.sampled_from([{}, {"align_corners": True}, {"half_pixel_centers": True}]))
def test_resizing(operator, dtype, rng, channels, options):
    if (operator, dtype) == ("RESIZE_BILINEAR", "uint8"):
        needs_the_x86_reference()
    case = Case(rng)
    x = case.input((*shape_of(rng, 3), channels), dtype)
    case.check(case.op(operator, x, ints(*shape_of(rng, 2, 12)), quantization=x.quantization, **options))


@given(generators, st.sampled_from(KINDS), st.integers(1, 3))
def test_between_space_depth_and_batch(rng, dtype, block):
    case = Case(rng)
    x = case.input((2, 2 * block, 3 * block, 5), dtype)
    deep, many = (
        case.op("SPACE_TO_DEPTH", x, block_size=block),
        case.op("SPACE_TO_BATCH_ND", x, ints(block, block), [[block, 0], [0, block]]),
    )
    back = case.op("BATCH_TO_SPACE_ND", many, ints(block, block), [[1, 0], [0, 1]])
    case.check(deep, many, back, case.op("DEPTH_TO_SPACE", deep, block_size=block))


@given(generators, st.sampled_from(["float32", "int8"]), st.booleans(), st.booleans(), widths, widths)
def test_batch_matmul(rng, dtype, adj_x, adj_y, depth, columns):
    case, rows = Case(rng), int(rng.integers(1, 20))
    left = case.input((2, 1, *((depth, rows) if adj_x else (rows, depth))), dtype)
    shape = (*[3][: rng.integers(2)], *((columns, depth) if adj_y else (depth, columns)))
    right = (case.given if rng.random() < 0.5 else case.builder.constant)(
        values(rng, shape, dtype), quantization(rng, dtype)
    )
    case.check(
        case.op("BATCH_MATMUL", left, right, adj_x=adj_x, adj_y=adj_y, quantization=quantization(rng, dtype, 2.0))
    )


@given(generators, st.sampled_from(["SAME", "VALID"]), widths)
def test_transposed_convolution(rng, padding, channels):
    case, sizes, taps, strides = Case(rng), shape_of(rng, 2, 9), shape_of(rng, 2, 4), shape_of(rng, 2, 3)
    full = np.add(sizes, np.subtract(taps, 1) * (padding == "VALID"))
    x = case.input((2, *(-(-np.array(sizes) // strides)).tolist(), 3))
    weights, bias = values(rng, (channels, *taps, 3)), values(rng, channels)
    options = {"padding": padding, "stride_h": strides[0], "stride_w": strides[1]}
    case.check(case.op("TRANSPOSE_CONV", ints(2, *full, channels), weights, x, bias, **options))


@given(generators, st.sampled_from(["SAME", "VALID"]))
def test_volumes(rng, padding):
    case, strides = Case(rng), dict(zip(("stride_d", "stride_h", "stride_w"), shape_of(rng, 3, 2), strict=True))
    x, weights = case.input((2, 4, 5, 6, 3)), values(rng, (*shape_of(rng, 3, 3), 3, 5))
    y = case.op("CONV_3D", x, weights, values(rng, 5), padding=padding, **strides)
    case.check(y, case.op("CONV_3D_TRANSPOSE", ints(*x.shape), weights, y, padding=padding, **strides))


@given(generators, st.sampled_from(["float32", "int8"]), st.sampled_from([2, 3, 6]))
def test_grouped_convolution(rng, dtype, groups):
    case = Case(rng)
    case.check(
        weighted(
            case, "CONV_2D", case.input((1, 5, 4, 6), dtype), (12, 3, 3, 6 // groups), per_channel=True, **window()
        )
    )


@pytest.mark.parametrize("weight_type", ["int8", "int4"])
@given(generators, st.sampled_from(["float32", "int8", "int16"]), widths, st.booleans(), st.booleans())
def test_integer_weights_with_any_input(weight_type, rng, dtype, channels, is_per_channel, is_asymmetric):
    case, largest = Case(rng), 127 if weight_type == "int8" else 7
    x, scales = case.input((3, 32), dtype), rng.uniform(0.5, 2, channels if is_per_channel else 1) / largest
    weights = case.builder.constant(rng.integers(-largest, largest, (channels, 32)), Quantization(scales), weight_type)
    options = {"quantization": quantization(rng, dtype, 0.5), "asymmetric_quantize_inputs": is_asymmetric}
    case.check(case.op("FULLY_CONNECTED", x, weights, None, **options), tolerance=2e-3)


@given(generators, st.sampled_from(["SUM", "PROD", "MAX", "MIN"]))
def test_scattering(rng, fold):
    case = Case(rng)
    x, places = case.input((6, 3)), indices(case, 4, 6)
    case.check(
        case.op(f"UNSORTED_SEGMENT_{fold}", x, places, 5),
        case.op("SEGMENT_SUM", x, case.given(ints(0, 0, 1, 2, 2, 3))),
        case.op("SCATTER_ND", places.reshape(6, 1), x, ints(4, 3)),
        case.op("SPARSE_TO_DENSE", ints(0, 2, 5), ints(7), x[0], 9.0),
        case.op("ONE_HOT", places, 3, 1.0, -1.0, axis=int(rng.integers(-1, 2))),
        case.op("EMBEDDING_LOOKUP", places, x),
        case.op("REVERSE_SEQUENCE", x, indices(case, 4, 6), seq_dim=1, batch_dim=0),
        case.op("BUCKETIZE", x, boundaries=[-1, 0, 2]),
        case.op("WHERE", x > x[0, 0] - 1),
        *case.multi_op("HASHTABLE_LOOKUP", places, ints(0, 2, 3, 7, 8, 9), x),
    )


@pytest.mark.parametrize("shape", [(700,), (9, 1, 80), (3, 5, 7, 11)])
@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_where_of_many(shape, share):
    builder, x = Builder(), np.where(np.random.default_rng(0).random(shape) < share, np.nan, -0.0).astype(np.float32)
    builder.output("y", builder.op("WHERE", builder.input("x", shape)))
    np.testing.assert_array_equal(Interpreter(builder.build())(x), np.argwhere(x), strict=True)


@given(generators, st.sampled_from([1, 2, 4, 8]), st.sampled_from([2, 4, 8, 16, 64, 512]))
def test_fourier_transform(rng, height, width):
    case = Case(rng)
    y = case.op("RFFT2D", case.input((2, *shape_of(rng, 2, 20))), ints(height, width))
    case.check(y, case.op("REAL", y), case.op("IMAG", y), case.op("COMPLEX_ABS", y))


@given(generators, st.sampled_from(["STABLEHLO_ADD", "STABLEHLO_MAXIMUM"]))
def test_stablehlo_windows_and_indexing(rng, fold):
    case = Case(rng)
    x, body = case.input((6, 5)), case.builder.subgraph(lambda a, b: case.op(fold, a, b), 0.0, 0.0)
    sizes = {f"window_{name}": shape_of(rng, 2, 2) for name in ("dimensions", "strides", "dilations")}
    folded = case.op(
        "STABLEHLO_REDUCE_WINDOW",
        x,
        0.0,
        **sizes,
        base_dilations=[1, 2],
        padding=[1, 0, 0, 1],
        body_subgraph_index=body,
    )
    starts = indices(case, 6, (4, 1), "int64")
    rows = case.op(
        "STABLEHLO_GATHER",
        x,
        starts,
        offset_dims=[1],
        collapsed_slice_dims=[0],
        start_index_map=[0],
        index_vector_dim=1,
        slice_sizes=[1, 5],
    )
    numbers = {
        "update_window_dims": [1],
        "inserted_window_dims": [0],
        "scatter_dims_to_operand_dims": [0],
        "index_vector_dim": 1,
    }
    case.check(
        folded, rows, case.op("STABLEHLO_SCATTER", x, starts, rows, **numbers, update_computation_subgraph_index=body)
    )


def test_a_composite_runs_its_decomposition():
    case = Case()
    x = case.input((4,))
    body = case.builder.subgraph(lambda a: a * a + 1, x)
    case.check(
        case.op(
            "STABLEHLO_COMPOSITE", x, name="square", decomposition_subgraph_index=body, composite_attributes=b"\0\0\1"
        )
    )


def test_seeded_generators_give_literts_numbers():
    case, seeds = Case(), {"seed": 7, "seed2": 11}
    case.check(
        case.op("RANDOM_UNIFORM", ints(3, 7), **seeds),
        case.op("RANDOM_STANDARD_NORMAL", ints(21), **seeds),
        case.op("MULTINOMIAL", case.input((2, 5)), 9, **seeds),
        calls=3,
    )


@pytest.mark.parametrize("algorithm", ["PHILOX", "THREEFRY"])
def test_random_bits(algorithm):
    case = Case()
    state = case.input((2,), "uint64")
    case.check(
        *case.multi_op(
            "STABLEHLO_RNG_BIT_GENERATOR", state, algorithm=algorithm, output_shape=[3, 3], dtype=["uint64", "uint32"]
        )
    )


@pytest.mark.parametrize("kind", ["DENSE", "SPARSE"])
@pytest.mark.parametrize("width", [1, 3, 7, 12, 40])
def test_hash_projection(kind, width):
    case = Case()
    case.check(
        case.op("LSH_PROJECTION", case.input((3, 4)), case.input((5, width), "int32"), case.input((5,)), type=kind)
    )


@pytest.mark.parametrize("includes_all", [False, True])
def test_skip_grams(includes_all):
    case = Case()
    text = case.given(np.array([b"the quick  brown fox jumps"], object))
    case.check(case.op("SKIP_GRAM", text, ngram_size=3, max_skip_size=1, include_all_ngrams=includes_all))


@given(generators, st.sampled_from([0.0, 0.5]))
def test_suppression(rng, sigma):
    case, corners = Case(rng), rng.random((30, 2), np.float32)
    boxes, scores = case.given(np.hstack([corners, corners + 0.3])), case.given(rng.random(30, np.float32))
    case.check(*case.multi_op("NON_MAX_SUPPRESSION_V5", boxes, scores, 8, 0.4, 0.2, sigma))


@pytest.mark.parametrize("dtype", BYTES)
@given(generators, widths)
def test_normalising_bytes(dtype, rng, width):
    case = Case(rng)
    x, low = case.input((3, width), dtype), np.iinfo(dtype).min
    case.check(
        case.op("L2_NORMALIZATION", x, quantization=Quantization(1 / 128, low + 128)),
        case.op("LOG_SOFTMAX", x, quantization=Quantization(1 / 16, low + 255)),
    )


@pytest.mark.parametrize(
    ("make", "good", "bad", "cause"),
    [
        (lambda x: x._builder.op("GATHER", [10, 20], x), 1, 2, r"node 0 \(GATHER\): an index is out of range"),
        (lambda x: 40 // x, 2, 0, r"node 0 \(FLOOR_DIV\): an integer is divided by zero"),
    ],
)
def test_bad_data_names_the_node_and_leaves_the_interpreter_usable(make, good, bad, cause):
    case = Case()
    net = Interpreter(case.build(make(case.given(ints(0)))))
    with pytest.raises(RuntimeError, match=cause):
        net([bad])
    assert net([good]).tolist() == [20]


@given(generators, widths, st.sampled_from([4, 8, 32]), st.integers(1, 7), st.booleans())
def test_blockwise_weights(rng, channels, length, rows, is_asymmetric):
    """The inputs are exact in 8 bits with a zero point, so that only the sums' order differs from plain arithmetic."""
    builder, steps = Builder(), rng.integers(-8, 8, (channels, 3, length))
    scales, x = rng.uniform(0.5, 2, (channels, 3, 1)).astype(np.float16), rng.integers(-127, 128, (rows, 3, length))
    x[..., :2] = [-128, 127]
    weights = builder.constant(steps.reshape(channels, -1), Quantization(scales, block_size=length), "int4")
    y = builder.op(
        "FULLY_CONNECTED",
        builder.input("x", [rows, 3 * length]),
        weights,
        np.ones(channels, np.float32),
        asymmetric_quantize_inputs=is_asymmetric,
    )
    builder.output("y", y)
    actual = Interpreter(builder.build())(x.reshape(rows, -1).astype(np.float32))
    assert_matches(actual, (np.einsum("rbl,cbl->rc", x, steps * scales.astype(float)) + 1).astype(np.float32))
