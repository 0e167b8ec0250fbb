"""Small models, and their comparison with LiteRT's reference kernels."""

import platform

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from hypothesis import strategies as st

from tflite_py import Builder, Interpreter, Quantization
from tflite_py.format.encoder import encode
from tflite_py.format.writer import model_table

BYTES = ["int8", "uint8"]
KINDS = ["float32", *BYTES]
ACTIVATIONS = ["NONE", "RELU", "RELU6", "RELU_N1_TO_1"]

# Below, at and above each vector, pair of vectors and panel, for every target.
widths = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 47, 48, 64, 65, 100])
generators = st.integers(0, 2**32).map(np.random.default_rng)


def shapes(min_rank=0, max_rank=4, largest=5):
    return st.lists(st.integers(1, largest), min_size=min_rank, max_size=max_rank).map(tuple)


def values(rng, shape, dtype="float32"):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return rng.normal(0, 2, shape).astype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "O":
        return rng.choice(np.array([b"", b"one", b"two\0", "caf\u00e9".encode()], object), shape).astype(object)
    if dtype.kind == "c":
        return (values(rng, shape) + 1j * values(rng, shape)).astype(dtype)
    low, high = (
        (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.itemsize <= 2 else (-1000 * (dtype.kind == "i"), 1000)
    )
    return rng.integers(low, high, shape, dtype, endpoint=True)


def quantization(rng, dtype, scale=0.05):
    """Scales that are powers of two make ties, and zero points at the edge make a ReLU."""
    if dtype == "int16":
        return Quantization(scale * rng.uniform(0.3, 3) / 256)
    if dtype not in BYTES:
        return None
    scale = scale * rng.uniform(0.3, 3)
    low = np.iinfo(dtype).min
    return Quantization(
        2.0 ** np.round(np.log2(scale)) if rng.random() < 0.3 else scale,
        low if rng.random() < 0.3 else low + rng.integers(256),
    )


class Case:
    """A Builder that remembers a random value for each input."""

    def __init__(self, rng=None):
        self.rng, self.builder, self.feeds = rng or np.random.default_rng(0), Builder(), {}
        self.op, self.multi_op = self.builder.op, self.builder.multi_op

    def input(self, shape, dtype="float32", scaling=None):
        return self.given(values(self.rng, shape, dtype), scaling)

    def given(self, array, scaling=None):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = array
        return self.builder.input(name, array.shape, array.dtype, scaling or quantization(self.rng, array.dtype.name))

    def build(self, *outputs):
        for number, output in enumerate(outputs):
            self.builder.output(f"y{number}", output)
        return self.builder.build()

    def check(self, *outputs, calls=1, tolerance=1e-5):
        """Holds the model against LiteRT, with and without rewrites. Returns the interpreter that has them."""
        content = self.build(*outputs)
        oracle = reference(content).get_signature_runner()
        nets = [Interpreter(content, experimental_preserve_all_tensors=plain) for plain in (False, True)]
        for _ in range(calls):
            expected = oracle(**self.feeds)
            for net in nets:
                for name, actual in net.get_signature_runner()(**self.feeds).items():
                    assert_matches(actual, expected[name], tolerance)
            self.feeds = {name: values(self.rng, array.shape, array.dtype) for name, array in self.feeds.items()}
        return nets[0]


class SkipsScalarResizes:
    """LiteRT 2.4.1 on aarch64 crashes when it resizes a scalar, as its signature runners do on every call."""

    def __init__(self, native):
        self.native = native

    def __getattr__(self, name):
        return getattr(self.native, name)

    def ResizeInputTensor(self, index, shape, *rest):
        if len(shape):
            self.native.ResizeInputTensor(index, shape, *rest)


def reference(content):
    net = litert.Interpreter(model_content=content, experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF)
    net._interpreter = SkipsScalarResizes(net._interpreter)
    return net


def needs_the_x86_reference():
    if platform.machine() in ("aarch64", "arm64"):
        pytest.skip("LiteRT rounds this differently on Arm than on x86-64, whose results we give everywhere")


def assert_matches(actual, expected, tolerance=1e-5):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "fc":
        magnitude = np.abs(expected[np.abs(expected) < np.float64(1e30)]).max(initial=1)
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=tolerance * magnitude)
    else:
        np.testing.assert_array_equal(actual, expected)


def edited(builder, edit):
    """The builder's model, after `edit` has changed its tables in ways that the builder would refuse."""
    model = model_table(builder._graph())
    edit(model)
    return encode("Model", model, b"TFL3")


def operators_run(net):
    """The operators that still have steps of their own, in order."""
    labels = dict.fromkeys(label for label in net._plan.labels if label.startswith("node"))
    return [label.split("(")[1].rstrip(")") for label in labels]
