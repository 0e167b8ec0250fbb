import pytest

import tflite_py
from tflite_py import Builder, inference


def described(types, node):
    return str(types[node]) if types.is_known(node) else None


def test_types_pass_from_the_inputs_to_the_outputs():
    graph = inference.Graph()
    x, unknown = graph.input("x", "float32", [None, 1, 4]), graph.input("unknown")
    total = graph.node("builtin", "ADD", graph.node("builtin", "RELU6", x), graph.constant([[1.0], [2.0]]))
    halves = graph.node("builtin", "SPLIT", graph.constant(2), total, num_splits=2)
    ends = x, total, halves[1], graph.node("builtin", "RELU", unknown), graph.node("foreign", "op", x)
    outputs = [graph.output(str(number), end) for number, end in enumerate(ends)]
    types = inference.infer(graph)
    assert [described(types, each) for each in outputs] == [
        "float32[-1, 1, 4]",
        "float32[-1, 2, 4]",
        "float32[-1, 2, 2]",
        None,
        None,
    ]
    assert next(iter(types)) is x


@pytest.mark.parametrize(
    ("source", "shape", "target", "expected"),
    [("int64", [3, 4], "int8", (3, 4, 8)), ("int8", [3, 4, 8], "int64", (3, 4)), ("float32", [3, 4], "int32", (3, 4))],
)
def test_bitcast(source, shape, target, expected):
    graph = inference.Graph()
    node = graph.node("builtin", "BITCAST", graph.input("x", source, shape), dtype=target)
    found = inference.infer(graph)[node]
    assert (found.dtype, found.shape) == (target, expected)


def test_a_scripts_dialects_mix_with_the_builtin_one():
    graph = inference.Graph()
    first = graph.node("alpha", "narrow", graph.node("builtin", "RELU6", graph.input("x", "float32", [2])))
    second, other = graph.node("beta", "flip", first), graph.node("beta", "other", first)
    output, rules = graph.output("y", second), inference.Rules()
    rules.bind("alpha", lambda node, types: ("int8", types[0].shape))
    rules.bind("beta", {"flip": lambda node, types: ("uint8", types[0].shape)})
    types = inference.infer(graph, rules)
    assert [described(types, each) for each in (first, second, output, other)] == [
        "int8[2]",
        "uint8[2]",
        "uint8[2]",
        None,
    ]


def test_a_model_with_other_shapes():
    builder = Builder()
    x, state = builder.input("x", [None, 3]), builder.variable("state", [1.0, 2.0, 3.0])
    builder.output("y", builder.cond(x[0, 0] > 0, lambda: state.read(), lambda: -state.read()) + x)
    model = tflite_py.load(builder.build())
    for shapes, expected in (({}, "float32[-1, 3]"), ({"x": [5, 3]}, "float32[5, 3]")):
        graph = inference.Graph.of(model, shapes=shapes)
        assert described(inference.infer(graph), graph.outputs["y"]) == expected
    with pytest.raises(ValueError, match=r"ADD.*do not broadcast"):
        inference.infer(inference.Graph.of(model, shapes={"x": [5, 4]}))
