import numpy as np
import pytest
from support import Case, edited

import tflite_py
from tflite_py import AllocationType, Builder, Interpreter, Quantization, ResourceVariable, Tensor
from tflite_py._native.runtime import Storage
from tflite_py.tensor_type import TensorType


def tensor(array, allocation=AllocationType.ARENA, quantization=None):
    result = Tensor(TensorType.of(array)._replace(quantization=quantization), allocation, Storage(256), 64)
    result.view()[...] = array
    return result


def address(variable):
    return np.asarray(variable.tensor).ctypes.data


def accumulator():
    builder = Builder()
    total = builder.variable("total", [1.0, 2.0])
    total.assign(builder.op("ADD", total.read(), builder.input("x", [2])))
    builder.output("y", total.read())
    return builder


def test_a_new_variable_is_uninitialised():
    variable = ResourceVariable("history")
    assert not variable.is_initialized
    with pytest.raises(tflite_py.Error, match="'history' is read before") as caught:
        variable.numpy()
    assert caught.value.code == tflite_py.Status.FAILED_PRECONDITION


@pytest.mark.parametrize("allocation", [AllocationType.ARENA, AllocationType.DYNAMIC])
def test_assignment_makes_a_dynamic_copy(allocation):
    source, variable = tensor(np.array([[1, 2, 3]], np.int8), allocation, Quantization(0.5, 3)), ResourceVariable()
    variable.assign(source)
    source.view()[...] = 0
    assert variable.tensor.allocation_type == AllocationType.DYNAMIC
    assert (variable.dtype, variable.shape, variable.quantization) == (np.int8, (1, 3), Quantization(0.5, 3))
    assert variable.numpy().tolist() == [[1, 2, 3]]


def test_the_same_byte_size_keeps_the_buffer_and_another_reallocates():
    variable = ResourceVariable()
    variable.assign(tensor(np.zeros(2, np.float32)))
    first, view = address(variable), np.asarray(variable.tensor)
    variable.assign(tensor(np.ones((2, 4), np.int8)))
    assert (address(variable), variable.dtype, variable.shape) == (first, np.int8, (2, 4))
    variable.assign(tensor(np.arange(9, dtype=np.int8)))
    assert address(variable) != first
    assert (variable.tensor.nbytes, variable.numpy().tolist()) == (9, list(range(9)))
    assert view.tobytes() == b"\1" * 8


def test_a_variable_can_be_assigned_a_view_of_itself():
    variable = ResourceVariable()
    variable.assign([1, 2, 3, 4])
    variable.assign(np.asarray(variable.tensor)[::-1])
    variable.assign(np.asarray(variable.tensor)[1:])
    variable.assign(variable.tensor)
    assert variable.numpy().tolist() == [3, 2, 1]


def test_initial_values_are_there_at_once_and_only_set_once():
    net = Interpreter(accumulator().build())
    assert net.variables["total"].numpy().tolist() == [1, 2]
    assert [net([1, 1]).tolist() for _ in range(2)] == [[2, 3], [3, 4]]
    net.allocate_tensors()
    assert net.variables["total"].numpy().tolist() == [3, 4]


def test_the_model_sees_what_a_script_assigns():
    net = Interpreter(accumulator().build())
    net([1, 1])
    net.variables["total"].assign([10, 20])
    assert net([1, 1]).tolist() == [11, 21]


@pytest.mark.parametrize("value", [np.zeros(3, np.float32), np.zeros(2, np.float64), "text", [[1], [2, 3]]])
def test_a_value_that_the_model_cannot_take_changes_nothing(value):
    net = Interpreter(accumulator().build())
    with pytest.raises(ValueError, match=r"holds float32\[2\], and cannot take|cannot hold|rectangular"):
        net.variables["total"].assign(value)
    assert net([0, 0]).tolist() == [1, 2]


def test_interpreters_forks_and_snapshots_are_independent():
    model = tflite_py.load(accumulator().build())
    net, other = Interpreter(model), Interpreter(model)
    net([1, 1])
    twin, saved = net.fork(), net.variables.snapshot()
    assert net([5, 5]).tolist() == [7, 8]
    assert twin([0, 0]).tolist() == [2, 3]
    assert other([0, 0]).tolist() == [1, 2]
    other.variables.restore(saved)
    assert other([0, 0]).tolist() == [2, 3]
    net.reset_all_variables()
    assert net([0, 0]).tolist() == [1, 2]
    with pytest.raises(ValueError, match="different model"):
        Interpreter(Builder().build()).variables.restore(saved)


def test_reading_an_uninitialised_variable_names_it_and_can_be_mended():
    def without_call_once(model):
        del model["subgraphs"][0]["operators"][0]

    net = Interpreter(edited(accumulator(), without_call_once))
    net.allocate_tensors()
    with pytest.raises(RuntimeError, match="variable 'total' is read before it has been assigned"):
        net.invoke()
    net.variables["total"].assign([5, 6])
    assert net([1, 1]).tolist() == [6, 7]
    net.variables.reset()
    assert not net.variables["total"].is_initialized


def test_the_model_assigns_an_arena_tensor_with_its_quantization():
    case, scaling = Case(), Quantization(0.25, -7)
    variable = case.builder.variable("last")
    variable.assign(case.op("QUANTIZE", case.input((2, 3)), quantization=scaling))
    net = case.check(variable.read(), calls=2)
    held = net.variables["last"]
    assert (held.tensor.allocation_type, held.shape, held.quantization) == (AllocationType.DYNAMIC, (2, 3), scaling)
    before = address(held)
    np.testing.assert_array_equal(net(**case.feeds), held.numpy())
    assert address(held) == before


def test_a_variable_that_grows_on_every_call():
    builder = Builder()
    history = builder.variable("history", np.zeros(0, np.int32))
    history.assign(builder.op("CONCATENATION", history.read(), builder.input("x", [1], "int32")))
    builder.output("y", history.read())
    net = Interpreter(builder.build())
    for count in range(1, 100):
        assert net([count - 1]).tolist() == list(range(count))


def test_a_sliding_window_matches_litert():
    case, scaling = Case(), Quantization(0.1, 5)
    window = case.builder.variable("window", np.full((1, 4, 3), 5, np.int8), scaling)
    joined = case.op("CONCATENATION", window.read(), case.input((1, 1, 3), "int8", scaling), axis=1)
    window.assign(case.op("STRIDED_SLICE", joined, [0, -4, 0], [0, 0, 0], [1, 1, 1], begin_mask=5, end_mask=7))
    case.check(joined, calls=7)


def test_signatures_share_their_variables():
    def add_a_reset_signature(model):
        model["signature_defs"].append({"signature_key": "reset", "subgraph_index": 1})

    net = Interpreter(edited(accumulator(), add_a_reset_signature))
    assert net.get_signature_runner("serving_default")(x=[1, 1])["y"].tolist() == [2, 3]
    assert net.get_signature_runner("reset")() == {}
    assert net([0, 0]).tolist() == [1, 2]
