import numpy as np
import pytest
from layers import window
from support import assert_matches, reference

import tflite_py
from tflite_py import Builder, Interpreter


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


def run_both(builder, key=None, **inputs):
    """Our results, which must be LiteRT's too."""
    content = builder.build()
    ours, theirs = (each.get_signature_runner(key)(**inputs) for each in (Interpreter(content), reference(content)))
    for name, expected in theirs.items():
        assert_matches(ours[name], expected)
    return {name: array.tolist() for name, array in ours.items()}


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: (1 - x) * 2 + x / 4,
        lambda x: abs(-x) ** 2 // 3 % 2,
        lambda x: np.ones((3, 2), np.float32) @ x + np.float32(1),
        lambda x: ((x > 0) & ~(x >= 3)) | ((x > 2) ^ (x == 4)) | (x != x),
        lambda x: x[::-1, 1].reshape(1, -1).astype("int32"),
    ],
)
def test_pythons_operators_mean_what_they_do_in_numpy(formula):
    builder, x = Builder(), np.array([[1, -2], [3, 4]], np.float32)
    builder.output("y", formula(builder.input("x", [2, 2])))
    assert run_both(builder, x=x)["y"] == formula(x).tolist()


def test_nested_control_flow_captures_symbols_and_variables():
    builder = Builder()
    steps, peak, factor = (
        builder.variable("steps", 0),
        builder.variable("peak", 0),
        builder.input("factor", [], "int32"),
    )

    def collatz(n):
        steps.assign(steps.read() + 1)
        builder.cond(n > peak.read(), lambda: peak.assign(n))
        return builder.cond(n % 2 == 0, lambda: n // 2, lambda: factor * n + 1)

    builder.while_loop(lambda n: n != 1, collatz, [builder.input("n", [], "int32")])
    builder.output("steps", steps)
    builder.output("peak", peak)
    assert run_both(builder, n=np.array(27, np.int32), factor=np.array(3, np.int32)) == {"steps": 111, "peak": 9232}


def test_a_loop_value_may_grow():
    builder = Builder()
    x = builder.input("x", [None])
    _, y = builder.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, builder.op("CONCATENATION", y, x * 2)), [0, x])
    builder.output("y", y)
    assert run_both(builder, x=np.ones(1, np.float32))["y"] == [1, 2, 2, 2]


def test_mistakes_in_control_flow():
    builder = Builder()
    x, leaked = builder.input("x", []), []
    builder.cond(x > 0, lambda: leaked.append(x + 1))
    for mistake, message in [
        (lambda: builder.while_loop(lambda y: y, lambda y: y, [x]), "one bool, not float32"),
        (lambda: builder.while_loop(lambda y: y > 0, lambda y: y > 0, [x]), r"starts with float32\[\], but .* bool"),
        (lambda: builder.cond(x > 0, lambda: x, lambda: 1), "one branch returns float32"),
        (lambda: leaked[0] + 1, "inside of a loop or a branch"),
        (lambda: bool(x > 0), "Builder.cond"),
        (lambda: builder.variable("v", 0).assign(x), "holds int32"),
    ]:
        with pytest.raises(tflite_py.Error, match=message):
            mistake()


def test_signatures_share_variables():
    builder = Builder()
    total = builder.variable("total", 10.0)
    with builder.signature("add"):
        total.assign(total.read() + builder.input("x", []))
        builder.output("total", total)
    with builder.signature("peek"):
        builder.output("total", total)
    for net in (Interpreter(builder.build()), reference(builder.build())):
        net.get_signature_runner("add")(x=np.array(5, np.float32))
        assert net.get_signature_runner("peek")() == {"total": 15}
        assert list(net.get_signature_list()) == ["add", "peek"]


def test_a_loaded_model_can_be_extended_and_keeps_its_metadata():
    first = Builder()
    first.output("logits", first.input("x", [2]) * first.variable("gain", 2.0))
    first.metadata["note"], first.files["labels.txt"] = b"kept", b"a\nb\n"
    second = Builder(tflite_py.load(first.build()))
    second.outputs["shifted"] = second.outputs.pop("logits") + second.variables["gain"]
    assert run_both(second, x=np.array([1, 2], np.float32)) == {"shifted": [4, 6]}
    metadata = tflite_py.load(second.build()).metadata
    assert (metadata.entries, dict(metadata.files)) == ({"note": b"kept"}, {"labels.txt": b"a\nb\n"})
