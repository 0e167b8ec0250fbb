import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from layers import conv
from support import Case, edited, reference

import tflite_py
from tflite_py import Builder, Interpreter
from tflite_py.passes import plan_cache

X, BIAS, HIDDEN, Y = range(4)  # the tensors of `adder`


def adder():
    builder = Builder()
    builder.output("y", builder.op("RELU", builder.op("ADD", builder.input("x", [None, 2]), [1.0, -5.0])))
    return builder


@pytest.fixture
def net():
    net = Interpreter(model_content=adder().build())
    net.allocate_tensors()
    return net


def floats(rows):
    return np.array(rows, np.float32)


def test_set_invoke_get(net):
    net.set_tensor(np.int32(X), floats([[1, 0, 7, 0]])[:, ::2])
    assert net.invoke() is None
    result = net.get_tensor(Y)
    assert (result.tolist(), result.flags.owndata) == ([[2, 2]], True)
    assert net.get_tensor(X).tolist() == [[1, 7]]
    assert net.get_tensor(BIAS).tolist() == [1, -5]


def test_details_are_those_of_litert():
    case = Case()
    content = case.build(conv(case, case.input((1, 4, 4, 3), "int8"), 5))
    for model in (content, adder().build()):
        ours, theirs = Interpreter(model), reference(model)
        for method in ("get_input_details", "get_output_details", "get_tensor_details", "_get_ops_details"):
            assert repr(getattr(ours, method)()) == repr(getattr(theirs, method)())
        assert ours.get_signature_list() == theirs.get_signature_list()
        assert ours._get_full_signature_list() == theirs._get_full_signature_list()
        assert ours.num_subgraphs() == theirs.num_subgraphs()


@pytest.mark.parametrize(
    ("value", "found"),
    [
        (np.zeros((1, 2)), r"float64\[1, 2\]"),
        (floats([1, 2]), r"float32\[2\]"),
        (floats([[1, 2, 3]]), r"float32\[1, 3\]"),
    ],
)
def test_a_wrong_value_names_both_types(net, value, found):
    with pytest.raises(ValueError, match=rf"tensor 0 \('x'\) is float32\[1, 2\], but the value is {found}"):
        net.set_tensor(X, value)


def test_mistakes_raise_what_litert_raises(net):
    fresh = Interpreter(net.model)
    for mistake, kind, message in [
        (fresh.invoke, RuntimeError, "allocate_tensors"),
        (lambda: fresh.set_tensor(X, floats([[1, 2]])), ValueError, "allocate_tensors"),
        (fresh.tensor(X), ValueError, "allocate_tensors"),
        (lambda: net.get_tensor(-1), ValueError, "no tensor -1"),
        (lambda: net.get_tensor(0, 5), ValueError, "no subgraph 5"),
        (lambda: net.get_tensor(HIDDEN), ValueError, "call invoke"),
        (lambda: net.set_tensor(BIAS, floats([0, 0])), ValueError, "constant"),
        (lambda: net.resize_tensor_input(X, [1, 3], strict=True), RuntimeError, r"\[-1, 2\], not \[1, 3\]"),
        (lambda: net.resize_tensor_input(Y, [1, 2]), ValueError, "not one of the inputs"),
        (lambda: net.get_signature_runner("other"), ValueError, "serving_default"),
        (lambda: net.get_signature_runner()(z=1), ValueError, r"takes \['x'\]"),
        (Interpreter, ValueError, "either"),
        (lambda: Interpreter(net.model, num_threads=0), ValueError, "num_threads"),
        (lambda: Interpreter(net.model, experimental_delegates=[object()]), ValueError, "delegates"),
    ]:
        with pytest.raises(kind, match=message) as caught:
            mistake()
        assert isinstance(caught.value, tflite_py.Error)


def test_resizing(net):
    net.resize_tensor_input(X, [3, 2], strict=True)
    assert net.get_input_details()[0]["shape"].tolist() == [3, 2]
    with pytest.raises(RuntimeError, match="allocate_tensors"):
        net.invoke()
    net.allocate_tensors()
    assert net.get_output_details()[0]["shape"].tolist() == [3, 2]
    net.resize_tensor_input(X, [3, 3])
    with pytest.raises(RuntimeError, match=r"node 0 \(ADD\): shapes \[3, 3\] and \[2\] do not broadcast"):
        net.allocate_tensors()


def test_calling_follows_unknown_dimensions_and_refuses_the_rest(net):
    assert net([[1, 7]] * 3).tolist() == [[2, 2]] * 3
    assert net(x=np.zeros((0, 2), np.float32)).shape == (0, 2)
    assert net(np.array([[1, 7]], ">f4")).tolist() == [[2, 2]]
    for value, message in [(np.zeros((1, 2)), "must be float32"), (floats([1, 2]), r"\[-1, 2\], not \[2\]")]:
        with pytest.raises(ValueError, match=message):
            net(value)
    with pytest.raises(ValueError, match="got 0 values"):
        net()
    net.invoke()
    assert net.get_tensor(Y).tolist() == [[2, 2]]


def test_several_outputs_come_by_name():
    builder = Builder()
    a, b = builder.input("a", []), builder.input("b", [])
    for name, value in {
        "difference": builder.op("SUB", a, b),
        "same": a,
        "again": a,
        "one": builder.constant(1),
    }.items():
        builder.output(name, value)
    assert Interpreter(builder.build())(5, b=2) == {"difference": 3, "same": 5, "again": 5, "one": 1}


def test_preserved_intermediates():
    net = Interpreter(adder().build(), experimental_preserve_all_tensors=True)
    net([[1, 2]])
    assert net.get_tensor(HIDDEN).tolist() == [[2, -3]]


def test_views_are_live_and_outlast_their_interpreter():
    net = Interpreter(adder().build())
    net.allocate_tensors()
    x, y = net.tensor(X)(), net.tensor(Y)()
    x[...] = [[3, 9]]
    net.invoke()
    assert not net.tensor(BIAS)().flags.writeable
    net(np.zeros((1000, 2), np.float32))
    del net
    gc.collect()
    assert y.tolist() == [[4, 4]]


def test_plans_and_weights_are_shared_and_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(plan_cache, "BYTES_KEPT", 100_000)
    case = Case()
    model = tflite_py.load(case.build(conv(case, case.builder.input("x", [1, None, 4, 8]), 40)))
    first, second = Interpreter(model), Interpreter(model)
    first.allocate_tensors()
    second.allocate_tensors()
    assert first._plan is second._plan
    weights = max(model._resident.values(), key=lambda storage: storage.size)
    for height in range(2, 2 * plan_cache.PLANS_KEPT):
        second(np.zeros((1, height, 4, 8), np.float32))
    assert len(model._plans) == plan_cache.PLANS_KEPT
    assert [storage for storage in model._resident.values() if storage.size == weights.size] == [weights]


def test_a_long_loop_that_grows_is_planned_once(monkeypatch):
    builder, turns = tflite_py.Builder(), plan_cache.PLANS_KEPT
    x = builder.input("x", [None])
    _, y = builder.while_loop(lambda i, _: i < turns, lambda i, y: (i + 1, builder.op("CONCATENATION", y, x)), [0, x])
    builder.output("y", y)
    net = Interpreter(builder.build())
    net([1])
    monkeypatch.delattr("tflite_py.model.plan")
    assert net([2]).tolist() == [2] * (turns + 1)


def test_a_static_model_runs_no_python(net):
    x, frames = floats([[1, 2]]), []
    sys.setprofile(lambda frame, event, _: frames.append(frame.f_code.co_name) if event == "call" else None)
    try:
        net.set_tensor(X, x)
        net.invoke()
        net.get_tensor(Y)
        net(x)
    finally:
        sys.setprofile(None)
    assert frames == []


def test_calls_from_several_threads_take_turns():
    builder = Builder()
    count = builder.variable("count", 0)
    count.assign(builder.op("ADD", count.read(), 1))
    builder.output("count", count.read())
    builder.output("negated", builder.op("NEG", builder.input("x", [None])))
    net = Interpreter(builder.build())

    def call(number):
        outputs = net(np.full(5000 + number % 2, number, np.float32))
        assert (outputs["negated"] == -number).all()
        return outputs["count"].item()

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(call, range(400))) == list(range(1, 401))


def test_everything_unsupported_is_listed_at_once():
    builder = Builder()
    x = builder.input("x", [2])
    wide = builder.input("wide", [2], "float64")
    y = builder.op("EXP", builder.op("NEG", builder.op("ABS", builder.op("NEG", x))))
    builder.output("y", builder.op("TANH", y))

    def edit(model):
        model["operator_codes"][0] = {"builtin_code": "CUSTOM", "custom_code": "Mystery"}
        model["operator_codes"][1] = {"builtin_code": 9999}
        model["subgraphs"][0]["operators"][4]["inputs"] = [builder._draft.index(wide)]

    net = Interpreter(edited(builder, edit))
    with pytest.raises(tflite_py.UnsupportedError) as caught:
        net.allocate_tensors()
    assert str(caught.value).splitlines()[1:] == [
        "  custom operator 'Mystery': node 0, node 2",
        "  builtin operator 9999: node 1",
        "  TANH with float64 for input 0: node 4",
        "A missing custom or Flex operator can be written in Python: see tflite_py.custom_op.",
    ]
    assert isinstance(caught.value, RuntimeError)


def test_an_absurd_size_is_refused(net):
    net.resize_tensor_input(X, [2**40, 2])
    with pytest.raises(MemoryError, match="too large"):
        net.allocate_tensors()
