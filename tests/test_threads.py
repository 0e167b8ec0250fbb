import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from layers import conv, depthwise, weighted
from stateful import feed, model_named
from support import KINDS, Case, generators, quantization, values

from tflite_py import Builder, Interpreter, interpreter
from tflite_py.passes import chaining, dividing, scheduling


def network(case, dtype, batch=1, size=24):
    x = conv(case, case.input((batch, size, size - 3, 5), dtype), 24, 3, activation="RELU")
    y = conv(case, depthwise(case, conv(case, x, 40, activation="RELU6"), 5), 24)
    y = case.op("ADD", x, y, quantization=quantization(case.rng, dtype, 4.0))
    y = case.op(
        "TRANSPOSE", case.op("MAX_POOL_2D", y, filter_height=3, filter_width=3, stride_h=2, stride_w=2), [0, 3, 1, 2]
    )
    return case.build(y, weighted(case, "FULLY_CONNECTED", y, (150, np.prod(y.shape[1:]))))


@given(generators, st.sampled_from(KINDS), st.sampled_from([1, 1, 3]), st.integers(2, 7), st.booleans())
def test_results_do_not_depend_on_the_number_of_threads(rng, dtype, batch, threads, is_chained):
    case = Case(rng)
    content = network(case, dtype, batch)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(interpreter, "_cpu_count", lambda: 8)
        patch.setattr(dividing, "LEAST_LANE_COST", 10)
        patch.setattr(scheduling, "LEAST_PROGRAM_COST", 0)
        patch.setattr(chaining, "LARGE_IMAGE_BYTES", 0 if is_chained else 2**30)
        alone, together = (Interpreter(content, num_threads=count)(**case.feeds) for count in (1, threads))
    for name, expected in alone.items():
        np.testing.assert_array_equal(together[name], expected)


def test_results_hold_while_short_calls_try_one_thread():
    case = Case()
    content = network(case, "int8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(interpreter, "_cpu_count", lambda: 2)
        patch.setattr(dividing, "LEAST_LANE_COST", 10)
        patch.setattr(scheduling, "LEAST_PROGRAM_COST", 0)
        alone, together = (Interpreter(content, num_threads=count) for count in (1, 2))
        for _ in range(200):
            x = values(case.rng, case.feeds["x0"].shape, "int8")
            np.testing.assert_array_equal(together(x)["y1"], alone(x)["y1"])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_has_threads_and_jobs_of_its_own():
    case = Case()
    net = Interpreter(network(case, "float32", size=64), num_threads=2)
    expected = net.start(**case.feeds).finish()["y1"]
    if not (child := os.fork()):
        try:
            os._exit(not np.array_equal(net.start(**case.feeds).finish(60)["y1"], expected))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_calls_from_several_threads_are_whole():
    builder = Builder()
    count = builder.variable("count", 0)
    count.assign(count.read() + 1)
    builder.output("y", builder.op("PACK", count, builder.input("x", [], "int32"), values_count=2))
    with ThreadPoolExecutor(4) as pool:
        counts, echoes = np.array(list(pool.map(Interpreter(builder.build()), range(2000)))).T
    assert (sorted(counts), list(echoes)) == (list(range(1, 2001)), list(range(2000)))


def endless(is_growing):
    builder = Builder()
    x = builder.input("x", [None])

    def turn(y):
        return builder.op("CONCATENATION", y, y)[:2] if is_growing else y + 0

    builder.output("y", builder.while_loop(lambda y: y[0] > 0, turn, [x])[0])
    return builder.build()


@pytest.mark.parametrize("is_growing", [False, True])
def test_a_timeout_stops_an_endless_loop(is_growing):
    net = Interpreter(endless(is_growing), timeout=0.2)
    with pytest.raises(TimeoutError, match=r"timeout of 0\.2 s"):
        net([1])
    assert net([-1]).tolist() == [-1]


def test_ctrl_c_stops_a_loop_and_a_scan():
    model = model_named("recurrent")
    rows = np.broadcast_to(feed(model), (2_000_000, 1, 20)).copy()

    def scans():
        while True:
            Interpreter(model).scan(rows)

    for call in (lambda: Interpreter(endless(False))([1]), scans):
        threading.Timer(0.1, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            call()
        signal.signal(signal.SIGINT, handler)
