import pickle

import numpy as np
import pytest

import tflite_py
from tflite_py import Builder, Interpreter, custom_op


@custom_op("Scale", shape=lambda x, **_: x)
def scale(x, factor=1.0):
    return x * np.float32(factor)


@custom_op("Positives", shape=lambda x: [(x.dtype, [None]), ("int32", [])])
def positives(x):
    return x[x > 0], np.int32((x > 0).sum())


def scaling(**options):
    builder = Builder()
    builder.output("y", builder.op(scale, builder.input("x", [None]), **options) + 1)
    return builder.build()


def test_options_reach_the_function_and_nothing_is_registered_globally():
    net = Interpreter(tflite_py.load(scaling(factor=2.5), custom_ops=[scale]))
    assert net([1, 2]).tolist() == [3.5, 6]
    assert pickle.loads(pickle.dumps(net))([4]).tolist() == [11]
    with pytest.raises(tflite_py.UnsupportedError, match=r"(?s)'Scale': node 0.*custom_op"):
        Interpreter(scaling()).allocate_tensors()


def test_shapes_that_depend_on_data():
    builder = Builder()
    kept, count = builder.multi_op(positives, builder.input("x", [3]))
    builder.output("mean", builder.op("SUM", kept, [0]) / count.astype("float32"))
    assert Interpreter(builder.build(), custom_ops=[positives])([2, -1, 4]) == 3


def test_with_no_rule_the_outputs_are_as_declared():
    builder = Builder()
    builder.output("y", builder.op(scale, builder.input("x", [2])))
    assert Interpreter(builder.build(), custom_ops=[custom_op("Scale")(np.negative)])([1, 2]).tolist() == [-1, -2]


@pytest.mark.parametrize(
    ("function", "kind", "cause"),
    [
        (lambda x: 1 / 0, ZeroDivisionError, "division by zero"),
        (lambda x: x.astype(np.float64), tflite_py.Error, r"returned float64\[1\] for output 0, not float32\[1\]"),
        (lambda x: x[:0], tflite_py.Error, r"returned float32\[0\]"),
        (lambda x: (x, x), tflite_py.Error, "returned 2 values"),
    ],
)
def test_failures_name_the_node(function, kind, cause):
    net = Interpreter(scaling(), custom_ops=[custom_op("Scale", shape=lambda x: x)(function)])
    with pytest.raises(kind, match=rf"node 0 \(Scale\): .*{cause}"):
        net([1])


def test_a_function_cannot_use_the_interpreter_that_is_calling_it():
    net = Interpreter(scaling(), custom_ops=[custom_op("Scale", shape=lambda x: x)(lambda x: net([1, 2]))])
    with pytest.raises(RuntimeError, match="inside one of its own calls"):
        net([1])
