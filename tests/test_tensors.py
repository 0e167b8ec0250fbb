import pickle

import numpy as np
import pytest

import tflite_py
from tflite_py import AllocationType, tensor


@pytest.mark.parametrize(
    ("data", "dtype", "shape"),
    [
        ([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], "float32", (3, 2)),
        (7, "int32", ()),
        ([1, 2**40], "int64", (2,)),
        ([1, 2**63], "uint64", (2,)),
        ([True, False], "bool", (2,)),
        ([1, 2.5], "float32", (2,)),
        ([], "float32", (0,)),
        (np.ones((2, 1), np.float16), "float16", (2, 1)),
        (np.ones(3, ">i2"), "int16", (3,)),
        (np.float64(1), "float64", ()),
        ([np.ones(2)], "float64", (1, 2)),
        ([b"a\0"], "object", (1,)),
    ],
)
def test_types_and_shapes_are_inferred(data, dtype, shape):
    made = pickle.loads(pickle.dumps(tensor(data)))
    assert (made.dtype, made.shape, made.allocation_type) == (dtype, shape, AllocationType.DYNAMIC)
    assert made.numpy().tolist() == (
        data if isinstance(data, list) and dtype != "float64" else np.asarray(data).tolist()
    )


def test_dtype_overrides():
    assert tensor([0.1], "float64").numpy().tolist() == [0.1]
    assert tensor([1, 2], np.uint8).nbytes == 2
    assert tensor(np.array([1.0, 0.0]), bool).numpy().tolist() == [True, False]


@pytest.mark.parametrize(
    ("data", "dtype", "cause"),
    [
        ([[1], [2, 3]], None, "not a rectangular"),
        (None, None, "not NoneType"),
        ([1, object()], None, "not object"),
        ([1, "a"], None, "not int"),
        (np.zeros(1, "M8[s]"), None, "cannot hold"),
        (2**64, None, "does not fit"),
        ([-1, 2**63], None, "does not fit"),
        (300, "uint8", "300 does not fit in uint8"),
        (8, "int4", "8 does not fit in int4"),
        (float("nan"), "int32", "nan does not fit"),
        ("1", "int32", "cannot become"),
    ],
)
def test_refusals(data, dtype, cause):
    with pytest.raises(tflite_py.Error, match=cause) as caught:
        tensor(data, dtype)
    assert caught.value.code is tflite_py.Status.INVALID_ARGUMENT


def test_views_and_bitcasts():
    made = tensor([0x3C00, 0xC000], "uint16")
    assert made.bitcast("float16").numpy().tolist() == [1, -2]
    assert made.bitcast("uint32").shape == ()
    np.asarray(made)[0] = 5
    assert memoryview(made).tolist() == np.from_dlpack(made).tolist() == [5, 0xC000]
    with pytest.raises(ValueError, match="last dimension must be 4"):
        tensor([1], "uint8").bitcast("uint32")


@pytest.mark.parametrize(
    ("dtype", "name"),
    list(
        zip(
            ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64", "uint16", "bfloat16"],
            ["Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "Float", "Double", "UInt16", "BFloat16"],
            strict=True,
        )
    ),
)
def test_printing(dtype, name):
    assert str(tensor(np.eye(2), dtype)) == f" 1  0\n 0  1\n[ CPU{name}Type{{2,2}} ]"


def test_printing_aligns_and_abridges():
    assert str(tensor([[1.5, -20], [3, 4]])).splitlines()[:2] == [" 1.5  -20", "   3    4"]
    assert str(tensor(3)) == " 3\n[ CPUIntType{} ]"
    assert str(tensor(np.arange(2000))).splitlines()[0].split() == ["0", "1", "2", "...", "1997", "1998", "1999"]
    assert len(str(tensor(np.zeros((6,) * 8, bool)))) < 50_000
