"""Small models with state of each kind. Each has one input, x, and one output."""

import numpy as np
from layers import conv, depthwise, weighted
from support import Case, values

import tflite_py
from tflite_py import Builder, Quantization


def sliding(dtype="int8", seed=0):
    """Built as a wake-word model is: each layer sees a window of its last few inputs."""
    case = Case(np.random.default_rng(seed))
    builder = case.builder

    def window(y, name, kept):
        state = builder.variable(name, values(case.rng, (1, kept, 1, y.shape[3]), dtype), y.quantization)
        joined = case.op("CONCATENATION", state, y, axis=1)
        state.assign(joined[:, -kept:])
        return joined

    x = builder.input("x", [1, 3, 1, 10], dtype, Quantization(0.1, -5) if dtype == "int8" else None)
    y = conv(case, window(x, "first", 2), 20, padding="VALID", stride=(3, 1), activation="RELU")
    y = depthwise(case, window(y, "second", 7), 3, stride=(2, 1))
    y = case.op("AVERAGE_POOL_2D", y, filter_height=2, filter_width=1)
    y = weighted(case, "FULLY_CONNECTED", window(y, "third", 1), (4, 20 * (y.shape[1] + 1)))
    builder.output("y", case.op("SOFTMAX", y, quantization=Quantization(1 / 256, -128) if dtype == "int8" else None))
    return builder


def recurrent():
    rng, builder = np.random.default_rng(0), Builder()
    hidden, x = builder.variable("hidden", values(rng, (1, 20))), builder.input("x", [1, 20])
    weights = builder.constant(values(rng, (20, 20), "int8"), Quantization(0.002))
    hidden.assign(
        builder.op("TANH", builder.op("FULLY_CONNECTED", x, weights) + hidden.read() @ (values(rng, (20, 20)) / 9))
    )
    builder.output("y", hidden.read()[builder.op("ARG_MAX", x[:, :1], 1, output_type="INT32")])
    return builder


def looping():
    builder = Builder()
    total, x = builder.variable("total", 0), builder.input("x", [], "int32")
    builder.while_loop(lambda i: i < x % 5, lambda i: (total.assign(total.read() * 3 % 1000 + i), i + 1)[1], [0])
    builder.output("y", total)
    return builder


def growing():
    builder = Builder()
    history = builder.variable("history", np.zeros(0, np.float32))
    history.assign(builder.op("CONCATENATION", history, builder.input("x", [1])))
    builder.output("y", builder.op("SUM", history, [0]))
    return builder


def noisy():
    builder = Builder()
    builder.output("y", builder.input("x", [3]) + builder.op("RANDOM_UNIFORM", [3], seed=1, seed2=2))
    return builder


def remembering():
    """The first call fills a hash table, and each returns the text of the one before."""
    builder = Builder()
    last, x = builder.variable("last", ["none"]), builder.input("x", [1], str)
    table = builder.op("HASHTABLE", table_id=3, key_dtype="STRING", value_dtype="INT64")
    builder.multi_op(
        "HASHTABLE_IMPORT", table, builder.op("CONCATENATION", x, ["b", "a"]), np.array([7, 8, 9], np.int64)
    )
    builder.output("y", builder.op("HASHTABLE_FIND", table, last, np.array(-1, np.int64)))
    last.assign(x)
    return builder


MAKERS = {"sliding floats": lambda: sliding("float32")} | {
    make.__name__: make for make in (sliding, recurrent, looping, growing, noisy, remembering)
}


def model_named(name):
    return tflite_py.load(MAKERS[name]().build())


def feed(model, *lead, seed=0):
    (detail,) = tflite_py.Interpreter(model).get_input_details()
    dtype = object if detail["dtype"] is np.bytes_ else detail["dtype"]
    return values(np.random.default_rng(seed), (*lead, *detail["shape"]), dtype)


def looped(net, xs):
    return np.stack([net(xs[row, ...]) for row in range(len(xs))])
