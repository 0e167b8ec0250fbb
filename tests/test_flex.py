"""LiteRT cannot run these, so each gradient is held against its own forward operator."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Case, generators

import tflite_py
from tflite_py import Builder, Interpreter


def check_gradient(case, forward, x, backward, step=1.0, tolerance=1e-4):
    """Along a random direction d, <backward(g), d> is the slope of <forward(x), g>."""
    direction = case.input(x.shape)
    above, below = forward(x + direction * step), forward(x - direction * step)
    gradient = case.input(above.shape)
    found = backward(gradient)
    assert found.shape == x.shape
    net = Interpreter(case.build((above - below) * gradient / (2 * step), found * direction))
    expected, actual = (each.astype(float) for each in net(**case.feeds).values())
    assert actual.sum() == pytest.approx(expected.sum(), abs=tolerance * (np.abs(expected).sum() + 1))


def sizes(symbol):
    return np.array(symbol.shape, np.int32)


@pytest.mark.parametrize("name", ["FlexConv2D", "FlexDepthwiseConv2dNative"])
@given(generators, st.sampled_from(["SAME", "VALID", "EXPLICIT"]), st.booleans())
def test_convolutions(name, rng, padding, of_filters):
    case, (strides, dilations) = Case(rng), ([1, *rng.integers(1, high, 2).tolist(), 1] for high in (4, 3))
    x, filters = case.input((2, 7, 8, 3)), case.input((*rng.integers(1, 4, 2).tolist(), 3, int(rng.integers(1, 4))))
    options = {
        "strides": strides,
        "dilations": dilations,
        "padding": padding,
        "explicit_paddings": [0, 0, 1, 2, 3, 0, 0, 0],
    }
    if of_filters:
        check_gradient(
            case,
            lambda w: case.op(name, x, w, **options),
            filters,
            lambda g: case.op(f"{name}BackpropFilter", x, sizes(filters), g, **options),
        )
    else:
        check_gradient(
            case,
            lambda x: case.op(name, x, filters, **options),
            x,
            lambda g: case.op(f"{name}BackpropInput", sizes(x), filters, g, **options),
        )


@given(generators, st.sampled_from(["SAME", "VALID"]), st.integers(1, 3), st.integers(1, 3), st.booleans())
def test_pools(rng, padding, size, stride, is_average):
    case = Case(rng)
    x = case.given(rng.permutation(2 * 6 * 7 * 3).reshape(2, 6, 7, 3).astype(np.float32))
    plain = {"filter_height": size, "filter_width": size, "stride_h": stride, "stride_w": stride, "padding": padding}
    options = {"ksize": [1, size, size, 1], "strides": [1, stride, stride, 1], "padding": padding}
    name, inputs = ("FlexAvgPoolGrad", [sizes(x)]) if is_average else ("FlexMaxPoolGrad", [x, x])
    pool = "AVERAGE_POOL_2D" if is_average else "MAX_POOL_2D"
    check_gradient(
        case, lambda x: case.op(pool, x, **plain), x, lambda g: case.op(name, *inputs, g, **options), 0.05, 2e-3
    )


@pytest.mark.parametrize("is_training", [False, True])
@pytest.mark.parametrize("position", range(3))
def test_batch_normalization(is_training, position):
    case, options = Case(np.random.default_rng(position)), {"is_training": is_training, "epsilon": 0.01}
    learned = [case.input(shape) for shape in ((2, 3, 4, 5), (5,), (5,))]
    running = [np.linspace(1, 2, 5, dtype=np.float32)] * 2

    def forward(x):
        operands = *learned[:position], x, *learned[position + 1 :], *running
        return case.builder.multi_op("FlexFusedBatchNormV3", *operands, exponential_avg_factor=0.25, **options)

    def backward(g):
        operands = g, *learned[:2], *forward(learned[position])[3:]
        return case.builder.multi_op("FlexFusedBatchNormGradV3", *operands, **options)[position]

    check_gradient(case, lambda x: forward(x)[0], learned[position], backward, 0.01, 2e-3)


def test_batch_normalization_updates_its_running_statistics():
    case, ones = Case(np.random.default_rng(0)), np.ones(5, np.float32)
    results = case.builder.multi_op(
        "FlexFusedBatchNorm", case.input((2, 3, 4, 5)), *[ones] * 4, exponential_avg_factor=0.25
    )
    y, mean, variance = Interpreter(case.build(*results[:3]))(**case.feeds).values()
    x = next(iter(case.feeds.values())).reshape(-1, 5)
    np.testing.assert_allclose(y.reshape(-1, 5), (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-4) + 1, atol=1e-5)
    np.testing.assert_allclose([mean, variance], 0.75 + 0.25 * np.stack([x.mean(0), x.var(0, ddof=1)]), atol=1e-5)


@pytest.mark.parametrize(
    ("forward", "backward", "operands"),
    [
        ("RELU", "ReluGrad", "gx"),
        ("RELU6", "Relu6Grad", "gx"),
        ("ELU", "EluGrad", "gy"),
        ("FlexSelu", "SeluGrad", "gy"),
        ("FlexSoftplus", "SoftplusGrad", "gx"),
        ("FlexSoftsign", "SoftsignGrad", "gx"),
        ("LOGISTIC", "SigmoidGrad", "yg"),
        ("TANH", "TanhGrad", "yg"),
        ("SQRT", "SqrtGrad", "yg"),
        ("RSQRT", "RsqrtGrad", "yg"),
        ("FlexReciprocal", "ReciprocalGrad", "yg"),
    ],
)
def test_activations(forward, backward, operands):
    case, points = Case(), np.arange(-7.5, 8, dtype=np.float32)
    x = case.given(np.abs(points) if "SQRT" in forward else points)

    def gradient(g):
        return case.op(f"Flex{backward}", *({"g": g, "x": x, "y": case.op(forward, x)}[each] for each in operands))

    check_gradient(case, lambda x: case.op(forward, x), x, gradient, 0.004, 2e-3)


def test_slices_biases_and_losses():
    case = Case()
    x = case.input((4, 6))
    bounds = np.array([[3, 1], [0, 0], [-2, 1]], np.int32)
    check_gradient(
        case,
        lambda x: x[3:0:-2, 1],
        x,
        lambda g: case.op("FlexStridedSliceGrad", sizes(x), *bounds, g, shrink_axis_mask=2),
    )
    case = Case()
    x, bias = case.input((4, 2, 6)), case.input((6,))
    check_gradient(case, lambda b: case.op("FlexBiasAdd", x, b), bias, lambda g: case.op("FlexBiasAddGrad", g))
    for name, labels in (("Softmax", np.eye(3, dtype=np.float32)[[2, 0]]), ("SparseSoftmax", [2, 0])):
        case = Case()

        def loss(x, case=case, name=name, labels=labels):
            return case.multi_op(f"Flex{name}CrossEntropyWithLogits", x, labels)

        x = case.input((2, 3))
        check_gradient(case, lambda x: loss(x)[0], x, lambda g, x=x: loss(x)[1] * g[:, None], 0.01, 2e-3)


def results(*symbols):
    builder = symbols[0]._builder
    for number, symbol in enumerate(symbols):
        builder.output(str(number), symbol)
    return [array.tolist() for array in Interpreter(builder.build()).get_signature_runner()().values()]


def test_arithmetic_on_shapes():
    builder = Builder()
    assert results(
        *builder.multi_op("FlexBroadcastGradientArgs", [2, 1, 5], [3, 1]),
        *builder.multi_op("FlexConcatOffset", 1, [2, 3], [2, 4]),
        builder.op("FlexInvertPermutation", [2, 0, 1]),
        builder.op("FlexDynamicStitch", [0, 1, 2], [1], [7, 8, 9], [1]),
    ) == [[1], [0, 2], [0, 0], [0, 3], [1, 2, 0], [7, 1, 9]]


def test_lists():
    builder, floats = Builder(), {"element_dtype": np.float32}

    def op(name, *inputs):
        return builder.multi_op(f"FlexTensorList{name}", *inputs, **floats)

    (reserved,), (given,) = op("Reserve", -1, 3), op("FromTensor", [[1.0, 2.0], [3.0, 4.0]], [2])
    (longer,) = op("PushBack", given, [5.0, 6.0])
    rest, last = op("PopBack", longer, [2])
    (written,) = op("SetItem", reserved, 1, last)
    assert results(
        *op("Stack", written, -1),
        *op("Length", longer),
        *op("Gather", rest, [1, 0], -1),
        *op("GetItem", reserved, 0, [1]),
    ) == [
        [[0, 0], [5, 6], [0, 0]],
        3,
        [[3, 4], [1, 2]],
        [0],
    ]


def saver(path=None):
    builder = Builder()
    weights = builder.variable("dense/kernel", [1.0, 2.0])
    with builder.signature("save"):
        given = builder.input("path", [], str)
        builder.multi_op("FlexSave", given if path is None else path, ["dense/kernel:0"], weights)
    with builder.signature("restore"):
        weights.assign(
            builder.op("FlexRestore", builder.input("path", [], str), "dense/kernel:0", dt=np.float32, output_shape=[2])
        )
    return Interpreter(builder.build())


def test_checkpoints_are_files_of_variables(tmp_path):
    net, other, path = saver(), saver(), str(tmp_path / "weights")
    net.variables["dense/kernel"].assign([5, 6])
    net.get_signature_runner("save")(path=path)
    other.variables.load(path)
    assert other.variables["dense/kernel"].numpy().tolist() == [5, 6]
    saver().variables.save(path)
    net.get_signature_runner("restore")(path=path)
    assert net.variables["dense/kernel"].numpy().tolist() == [1, 2]


def test_a_model_cannot_choose_a_file(tmp_path):
    with pytest.raises(tflite_py.UnsupportedError, match="not one of the signature's own inputs"):
        saver(str(tmp_path / "chosen")).get_signature_runner("save")(path=str(tmp_path / "given"))
    assert not list(tmp_path.iterdir())
