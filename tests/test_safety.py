import gc
import tracemalloc

import numpy as np
import pytest
from support import edited

import tflite_py
from tflite_py import Builder, Interpreter


def test_a_small_file_that_asks_for_a_terabyte_is_refused():
    builder = Builder()
    x = builder.input("x", [])
    parts = [builder.op("FILL", [2**15, 2**15], x + number) for number in range(8)]
    builder.output("y", builder.op("FILL", [2**20, 2**18], builder.op("SUM", builder.op("ADD_N", *parts), [0, 1])))
    with pytest.raises(MemoryError, match=r"too large|needs [\d,]+ bytes"):
        Interpreter(builder.build()).allocate_tensors()


def test_an_empty_tensor_has_the_limit_on_its_other_dimensions():
    builder = Builder()
    builder.output("y", -builder.input("x", [2**30, 0, 2**30, 2**30]))
    with pytest.raises(MemoryError, match="too large"):
        Interpreter(builder.build()).allocate_tensors()


def peak_until_refused(builder, action):
    net = Interpreter(builder.build(), memory_limit=1 << 20)
    tracemalloc.start()
    with pytest.raises(MemoryError, match="memory_limit"):
        action(net)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("operator", ["RANGE", "ONE_HOT"])
def test_memory_limit_comes_before_any_table_is_computed(operator):
    builder = Builder()
    count = builder.input("count", [], "int32")
    builder.output("y", builder.op(operator, *((0, count, 1) if operator == "RANGE" else (count, count, 1, 0))))
    assert peak_until_refused(builder, lambda net: net(1 << 25)) < 1 << 24


@pytest.mark.parametrize(("operator", "dtype"), [("CONV_2D", "float32"), ("DEPTHWISE_CONV_2D", "int8")])
def test_memory_limit_comes_before_the_offsets_of_a_huge_window(operator, dtype):
    builder, scaling = Builder(), tflite_py.Quantization(1.0) if dtype == "int8" else None
    x, weights = (
        builder.input("x", [1, 4, 4, 2], dtype, scaling),
        builder.input("w", [1, 3000, 3000, 2], dtype, scaling),
    )
    builder.output("y", builder.op(operator, x, weights, None, dilation_w_factor=2, quantization=scaling))
    assert peak_until_refused(builder, Interpreter.allocate_tensors) < 1 << 24


def test_memory_limit_holds_for_new_shapes_and_for_growing_state():
    builder = Builder()
    history = builder.variable("history", np.zeros(0, np.float32))
    history.assign(builder.op("CONCATENATION", history, builder.input("x", [None])))
    builder.output("y", builder.op("SUM", history, [0]))
    net = Interpreter(builder.build(), memory_limit=100_000)
    with pytest.raises(MemoryError, match=r"needs [\d,]+ bytes, and memory_limit is 100,000"):
        net(np.ones(30_000, np.float32))
    with pytest.raises(MemoryError, match="memory_limit"):
        net.scan(np.ones((100, 1000), np.float32))
    assert net.variables["history"].tensor.nbytes < 100_000
    net.variables.reset()
    assert net([1, 2]) == 3


def looping():
    builder = Builder()
    (y,) = builder.while_loop(lambda y: y < 9, lambda y: y + 1, [builder.input("x", []) * 2])
    builder.output("y", -y)
    return builder


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda nodes: nodes[1]["builtin_options"][1].update(body_subgraph_index=0), "calls itself"),
        (lambda nodes: nodes.reverse(), "read before it is written"),
        (lambda nodes: nodes[2].update(outputs=nodes[0]["outputs"]), "already has a value"),
        (lambda nodes: nodes[2].update(outputs=nodes[0]["inputs"][1:]), "already has a value"),
    ],
)
def test_impossible_graphs(edit, cause):
    content = edited(looping(), lambda model: edit(model["subgraphs"][0]["operators"]))
    with pytest.raises(tflite_py.Error, match=cause):
        Interpreter(content)(1)


def test_a_state_tensor_may_decide_a_shape():
    builder = Builder()
    builder.output("y", builder.op("FILL", builder.state("size", [1], "int32"), 7))
    net = Interpreter(builder.build())
    net.variables["size"].assign([2])
    assert net().tolist() == [7, 7]


def test_views_outlive_whatever_they_came_from():
    builder = Builder()
    kept = builder.variable("kept")
    kept.assign(builder.input("x", [None]))
    builder.output("y", kept)
    net = Interpreter(builder.build())
    net(np.full(50_000, 3, np.float32))
    views = [net.tensor(0)(), np.asarray(net.variables["kept"].tensor), memoryview(net.variables["kept"].tensor)]
    net([1])
    del net
    gc.collect()
    assert all((np.asarray(view) == 3).all() for view in views)


def test_groups_take_their_own_zero_points():
    builder, zero_points = Builder(), np.arange(4)
    weights = builder.constant(np.full((4, 1, 1, 1), 5, np.int8), tflite_py.Quantization(np.ones(4), zero_points))
    builder.output("y", builder.op("CONV_2D", builder.input("x", [1, 1, 1, 2]), weights, np.zeros(4, np.float32)))
    np.testing.assert_allclose(Interpreter(builder.build())([[[[1, 2]]]]).ravel(), [5, 4, 6, 4])


@pytest.mark.parametrize("operator", ["SLICE", "STRIDED_SLICE"])
def test_bounds_of_a_length_that_cannot_be(operator):
    builder = Builder()
    x, bounds = builder.input("x", [4]), builder.input("bounds", [1], "int32")
    builder.output("y", builder.op(operator, x, *[bounds] * (2 if operator == "SLICE" else 3)))
    content = edited(
        builder, lambda model: model["subgraphs"][0]["tensors"][1].update(shape=[99], shape_signature=None)
    )
    with pytest.raises(tflite_py.Error, match="more values than a tensor has dimensions"):
        Interpreter(content).allocate_tensors()


def test_a_scan_through_python_has_one_timeout():
    builder = Builder()
    builder.output("y", builder.op("WHERE", builder.input("x", [1])))
    net = Interpreter(builder.build(), timeout=0.2)
    with pytest.raises(tflite_py.Error, match="timeout"):
        net.scan(np.broadcast_to(np.float32(1), (10**8, 1)))


def test_a_batch_that_does_not_fit_is_not_planned_again(monkeypatch):
    builder = Builder()
    builder.output("y", -builder.input("x", [1000]))
    net, rows = Interpreter(builder.build(), memory_limit=30_000), np.ones((200, 1000), np.float32)
    net.scan(rows)
    monkeypatch.delattr("tflite_py.model.plan")
    np.testing.assert_array_equal(net.scan(rows), -rows)
