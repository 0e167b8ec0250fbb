import numpy as np
import pytest
from layers import window

import tflite_py
from tflite_py import Builder


def test_unknown_dimensions_carry_through():
    builder = Builder()
    x = builder.input("x", [None, 8, None, 3])
    y = builder.op("CONV_2D", x, np.ones((5, 3, 3, 3), np.float32), np.zeros(5, np.float32), **window(stride=(2, 2)))
    assert (y.shape, y.dtype) == ((-1, 4, -1, 5), np.float32)
    assert builder.op("ADD", y, np.ones((7, 1), np.float32)).shape == (-1, 4, 7, 5)
    assert builder.op("CONCATENATION", y, y, axis=1).shape == (-1, 8, -1, 5)
    assert builder.op("CONCATENATION", y, y, axis=0).shape == (-1, 4, -1, 5)
    pooled = builder.op("MEAN", y, [1, 2])
    assert builder.op("FULLY_CONNECTED", pooled, np.ones((2, 5), np.float32), None).shape == (-1, 2)


def test_mistakes_raise_where_they_are_made_and_add_no_node():
    builder = Builder()
    x = builder.input("x", [2])
    for mistake, message in [
        (lambda: builder.op("ADD", x, [1.0, 2.0, 3.0]), "ADD: shapes .* do not broadcast"),
        (lambda: builder.op("ADD", x, 1), "one type"),
        (lambda: builder.op("ADD", x, x, axis=1), "no option 'axis'"),
        (lambda: builder.op("ADD", x, x, fused_activation_function="relu"), "one of"),
        (lambda: builder.op("CONCATENATION", x, axis=0.5), "32-bit integer"),
        (lambda: builder.op("QUANTIZE", x), "without a quantization"),
        (lambda: builder.op("SPLIT", 0, x, num_splits=2), "multi_op"),
        (lambda: builder.op("PLUS", x, x), "not one of the supported"),
        (lambda: builder.op("NEG", Builder().input("x", [2])), "another Builder"),
        (lambda: builder.input("x", [2]), "twice"),
        (lambda: builder.constant({}), "not dict"),
    ]:
        with pytest.raises(tflite_py.Error, match=message):
            mistake()
    builder.output("y", builder.op("NEG", x))
    net = tflite_py.Interpreter(builder.build())
    assert [node["op_name"] for node in net._get_ops_details()] == ["NEG"]
    assert net([1, 2]).tolist() == [-1, -2]


def test_a_variable_cannot_be_read_before_it_has_a_value():
    with pytest.raises(tflite_py.Error, match="'state' is read before"):
        Builder().variable("state").read()


def test_a_failed_save_leaves_nothing_behind(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(IsADirectoryError):
        Builder().save(tmp_path / "taken")
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]
