"""The fused recurrent layers, whose state is in is_variable tensors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Case, generators, reference, values

from tflite_py import Interpreter, Quantization

BATCH, DEPTH, CELLS = 2, 5, 7
# Quantizing the inputs at run time lets one rounding flip an integer.
TOLERANCES = {False: 1e-5, True: 2e-2}


def matrix(case, shape, is_integer=False):
    if is_integer:
        return case.builder.constant(values(case.rng, shape, "int8").clip(-127), Quantization(0.004))
    return values(case.rng, shape) / 5


def lstm_weights(case, is_integer, is_coupled, has_peepholes, width):
    def by_gate(shape, is_integer):
        return [None if is_coupled and not gate else matrix(case, shape, is_integer) for gate in range(4)]

    peepholes = by_gate((CELLS,), is_integer)[:3] if has_peepholes else [None] * 3
    projection = [matrix(case, (width, CELLS), is_integer), matrix(case, (width,))] if width != CELLS else [None] * 2
    return [
        *by_gate((CELLS, DEPTH), is_integer),
        *by_gate((CELLS, width), is_integer),
        *peepholes,
        *by_gate((CELLS,), False),
        *projection,
    ]


def lstm_states(case, width, suffix=""):
    return case.builder.state(f"hidden{suffix}", (BATCH, width)), case.builder.state(f"memory{suffix}", (BATCH, CELLS))


def sequence(case, is_time_major):
    return case.input((4, BATCH, DEPTH) if is_time_major else (BATCH, 4, DEPTH))


@pytest.mark.parametrize("operator", ["LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"])
@given(generators, *[st.booleans()] * 5, st.sampled_from([CELLS, 3]), st.sampled_from([0.0, 0.5]))
def test_lstm(operator, rng, is_integer, is_coupled, has_peepholes, has_norms, is_time_major, width, clip):
    case = Case(rng)
    x = case.input((BATCH, DEPTH)) if operator == "LSTM" else sequence(case, is_time_major)
    norms = [matrix(case, (CELLS,)) if has_norms and (gate or not is_coupled) else None for gate in range(4)]
    inputs = *lstm_weights(case, is_integer, is_coupled, has_peepholes, width), *lstm_states(case, width), *norms
    options = {"fused_activation_function": "TANH", "cell_clip": clip, "proj_clip": clip}
    options |= {} if operator == "LSTM" else {"time_major": is_time_major}
    case.check(case.op(operator, x, *inputs, **options), calls=3, tolerance=TOLERANCES[is_integer])


@given(generators, *[st.booleans()] * 4)
def test_bidirectional_lstm(rng, is_integer, is_coupled, merges, is_time_major):
    case, merges = Case(rng), merges and is_time_major  # LiteRT misplaces the states of a merged, batch-major one
    weights = [each for _ in range(2) for each in lstm_weights(case, is_integer, is_coupled, True, CELLS)]
    inputs = (
        sequence(case, is_time_major),
        *weights,
        *lstm_states(case, CELLS),
        *lstm_states(case, CELLS, "_back"),
        *[None] * 9,
    )
    options = {"fused_activation_function": "TANH", "merge_outputs": merges, "time_major": is_time_major}
    case.check(
        *case.multi_op("BIDIRECTIONAL_SEQUENCE_LSTM", *inputs, **options), calls=2, tolerance=TOLERANCES[is_integer]
    )


@given(generators, st.booleans(), st.booleans(), st.booleans())
def test_integer_lstm(rng, is_coupled, has_norms, has_projection):
    case, hidden = Case(rng), Quantization(1 / 128, int(rng.integers(-9, 9)))

    def by_gate(make):
        return [None if is_coupled and not gate else make() for gate in range(4)]

    def biases():
        return case.builder.constant(values(rng, CELLS, "int32"), Quantization(1e-4))

    def norms():
        return case.builder.constant(values(rng, CELLS, "int16"), Quantization(2**-14)) if has_norms else None

    weights = *by_gate(lambda: matrix(case, (CELLS, DEPTH), True)), *by_gate(lambda: matrix(case, (CELLS, CELLS), True))
    states = (
        case.builder.state("hidden", (BATCH, CELLS), "int8", hidden),
        case.builder.state("memory", (BATCH, CELLS), "int16", Quantization(2**-11)),
    )
    projection = (matrix(case, (CELLS, CELLS), True), biases()) if has_projection else (None, None)
    x = case.input((BATCH, 4, DEPTH), "int8", Quantization(0.02, 3))
    inputs = x, *weights, *[None] * 3, *by_gate(biases), *projection, *states, *by_gate(norms)
    scalings = [*[Quantization(2**-12)] * 4, hidden]
    case.check(
        case.op("UNIDIRECTIONAL_SEQUENCE_LSTM", *inputs, fused_activation_function="TANH", intermediates=scalings),
        calls=3,
    )


def rnn_inputs(case, is_integer, name):
    weights = matrix(case, (CELLS, DEPTH), is_integer), matrix(case, (CELLS, CELLS), is_integer), matrix(case, (CELLS,))
    return *weights, case.builder.state(name, (BATCH, CELLS))


@given(generators, st.booleans(), st.booleans(), st.sampled_from(["RELU", "TANH"]))
def test_rnn(rng, is_integer, is_time_major, activation):
    case, options = Case(rng), {"fused_activation_function": activation}
    single = case.op("RNN", case.input((BATCH, DEPTH)), *rnn_inputs(case, is_integer, "a"), **options)
    x, options = sequence(case, is_time_major), options | {"time_major": is_time_major}
    one_way = case.op("UNIDIRECTIONAL_SEQUENCE_RNN", x, *rnn_inputs(case, is_integer, "b"), **options)
    is_narrow = is_integer and not is_time_major  # LiteRT runs such a one over and over
    inputs = *rnn_inputs(case, is_narrow, "c"), *rnn_inputs(case, is_narrow, "d"), None, None, None
    both = case.multi_op("BIDIRECTIONAL_SEQUENCE_RNN", x, *inputs, **options)
    case.check(single, one_way, *both, calls=3, tolerance=TOLERANCES[is_integer])


@given(generators, st.booleans(), st.integers(1, 2))
def test_svdf(rng, is_integer, rank):
    case = Case(rng)
    weights = matrix(case, (6, DEPTH), is_integer), matrix(case, (6, 4), is_integer), matrix(case, (6 // rank,))
    y = case.op(
        "SVDF",
        case.input((BATCH, DEPTH)),
        *weights,
        case.builder.state("s", (BATCH, 24)),
        rank=rank,
        fused_activation_function="RELU",
    )
    case.check(y, calls=6, tolerance=TOLERANCES[is_integer])


def test_a_state_tensor_is_a_variable_and_can_be_exported(tmp_path):
    case = Case()
    x = values(case.rng, (BATCH, DEPTH))
    net = Interpreter(
        case.build(case.op("RNN", case.given(x), *rnn_inputs(case, False, "hidden"), fused_activation_function="TANH"))
    )
    assert not net.variables["hidden"].numpy().any()
    np.testing.assert_array_equal(net(x), net.variables["hidden"].numpy())
    net.export(tmp_path / "warm.tflite")
    ours, theirs = (
        Interpreter(tmp_path / "warm.tflite"),
        reference((tmp_path / "warm.tflite").read_bytes()).get_signature_runner(),
    )
    for _ in range(3):
        expected = net(x)
        np.testing.assert_array_equal(ours(x), expected)
        np.testing.assert_allclose(theirs(x0=x)["y0"], expected, atol=1e-5)
