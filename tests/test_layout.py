import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import Case, generators, quantization, shapes, widths

import tflite_py
from tflite_py import Interpreter

dtypes = st.sampled_from(["float32", "int8", "uint8", "int64"])


@given(generators, shapes(1, 4), widths, dtypes, st.data())
def test_transpose(rng, leading, last, dtype, data):
    case = Case(rng)
    order = data.draw(st.permutations(range(len(leading) + 1)))
    case.check(case.op("TRANSPOSE", case.input((*leading, last), dtype), order))


def test_reshapes():
    case = Case()
    x = case.input((2, 1, 3, 1))
    case.check(
        case.op("RESHAPE", x, [-1, 2]),
        case.op("RESHAPE", x, new_shape=[6]),
        case.op("RESHAPE", case.input((6,)), case.op("SHAPE", x, out_type="INT32")),
        case.op("SQUEEZE", x),
        case.op("SQUEEZE", x, squeeze_dims=[-1]),
        case.op("EXPAND_DIMS", x, -2),
        case.op("SHAPE", x, out_type="INT64"),
    )


@given(generators, shapes(1, 4), st.lists(widths, min_size=1, max_size=4), dtypes, st.integers(-4, 3))
def test_concatenation_and_pack(rng, shape, sizes, dtype, axis):
    case, axis = Case(rng), axis % len(shape)
    shared = None if dtype == "uint8" else quantization(rng, dtype)  # uint8 parts are rescaled
    parts = [case.input((*shape[:axis], size, *shape[axis + 1 :]), dtype, shared) for size in sizes]
    case.check(
        case.op("CONCATENATION", *parts, axis=axis - len(shape)),
        case.op("PACK", parts[0], parts[0], axis=axis, values_count=2),
    )


@given(generators, shapes(1, 3), st.lists(st.integers(1, 20), min_size=1, max_size=3), dtypes, st.integers(0, 2))
def test_splits(rng, shape, sizes, dtype, axis):
    assume(dtype != "int64")
    case, axis = Case(rng), axis % len(shape)
    x = case.input((*shape[:axis], 2 * sum(sizes), *shape[axis + 1 :]), dtype)
    case.check(
        *case.multi_op("SPLIT", axis, x, num_splits=2),
        *case.multi_op("SPLIT_V", x, [-1, *sizes], axis, num_splits=len(sizes) + 1),
        *case.multi_op("UNPACK", x, axis=axis, num=x.shape[axis]),
    )


@given(generators, shapes(1, 4), dtypes, st.booleans())
def test_pad(rng, shape, dtype, has_filler):
    case, scaling = Case(rng), quantization(rng, dtype)
    x, margins = case.input(shape, dtype, scaling), rng.integers(0, 3, (len(shape), 2), np.int32)
    case.check(
        case.op("PADV2", x, margins, case.input((), dtype, scaling)) if has_filler else case.op("PAD", x, margins)
    )


@given(generators, shapes(1, 4), dtypes)
def test_slice(rng, shape, dtype):
    case = Case(rng)
    starts = [int(rng.integers(size)) for size in shape]
    counts = [int(rng.integers(size - start + 1)) or -1 for size, start in zip(shape, starts, strict=True)]
    case.check(case.op("SLICE", case.input(shape, dtype), starts, counts))


bounds = st.none() | st.integers(-7, 7)
subscripts = st.builds(slice, bounds, bounds, st.sampled_from([1, 1, 2, -1, -3])) | st.sampled_from([0, -1, None, ...])


@given(generators, shapes(3, 4), st.lists(subscripts, min_size=1, max_size=3))
def test_strided_slice_is_numpy_indexing(rng, shape, subscript):
    assume(subscript.count(...) <= 1)
    case = Case(rng)
    ranges = [each if isinstance(each, slice) else slice(each if each is not ... else 0, 0, 1) for each in subscript]
    masks = {
        "begin_mask": [isinstance(each, slice) and each.start is None for each in subscript],
        "end_mask": [isinstance(each, slice) and each.stop is None for each in subscript],
        "ellipsis_mask": [each is ... for each in subscript],
        "new_axis_mask": [each is None for each in subscript],
        "shrink_axis_mask": [isinstance(each, int) for each in subscript],
    }
    options = {name: sum(bit << i for i, bit in enumerate(bits)) for name, bits in masks.items()}
    limits = [[getattr(each, part) or 0 for each in ranges] for part in ("start", "stop", "step")]
    net = Interpreter(case.build(case.op("STRIDED_SLICE", case.input(shape), *limits, **options)))
    np.testing.assert_array_equal(net(**case.feeds), case.feeds["x0"][tuple(subscript)], strict=True)


@given(generators, shapes(1, 4), shapes(0, 2), dtypes, st.sampled_from(["int32", "int64"]), st.data())
def test_gather(rng, shape, picked, dtype, index_dtype, data):
    case, axis = Case(rng), data.draw(st.integers(0, len(shape) - 1))
    batch_dims = data.draw(st.integers(0, axis))
    indices = case.given(rng.integers(0, shape[axis], (*shape[:batch_dims], *picked), index_dtype))
    case.check(case.op("GATHER", case.input(shape, dtype), indices, axis=axis, batch_dims=batch_dims))


@pytest.mark.parametrize("index", [-1, 3, 2**31 - 1])
def test_a_bad_index_names_its_node_and_leaves_the_interpreter_usable(index):
    case = Case()
    net = Interpreter(case.build(case.op("GATHER", [10, 20, 30], case.input((), "int32"))))
    with pytest.raises(tflite_py.Error, match=r"node 0 \(GATHER\): an index is out of range"):
        net(index)
    assert net(2) == 30


def test_empty_tensors():
    case = Case()
    empty, full = case.input((0, 3)), case.input((2, 3))
    outputs = case.op("CONCATENATION", empty, full), case.op("ADD", empty, 1.0), case.op("SUM", empty, [0])
    joined, added, summed = Interpreter(case.build(*outputs))(**case.feeds).values()
    np.testing.assert_array_equal(joined, case.feeds["x1"])
    assert added.shape == (0, 3)
    assert summed.tolist() == [0, 0, 0]
