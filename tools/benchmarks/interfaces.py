"""Each way of calling a model, beside the nearest thing that LiteRT has."""

import argparse
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import interpreter as litert

import tflite_py
from benchmarks.racing import print_header, print_row, race
from tflite_py.cli.measuring import LITERT, OURS, Subject, random_input

STEPS, STREAMS, TURNS = 1024, 256, 10_000
Row = tuple[str, Callable[[], object], Callable[[], object]]


def of_model(path: Path) -> Iterator[Row]:
    model = tflite_py.load(path)
    details = tflite_py.Interpreter(model).get_input_details()
    inputs, shapes = [random_input(each) for each in details], [each["shape"] for each in details]
    (net, call), (_, their_call) = (Subject(engine, str(path), shapes).start() for engine in (OURS, LITERT))
    yield "set, invoke, get", call, their_call
    yield "`net(x)`", lambda: net(*inputs), their_call
    if net.get_signature_list():
        named = dict(zip(net._input_names, inputs, strict=True))
        ours, theirs = net.get_signature_runner(), litert.Interpreter(str(path)).get_signature_runner()
        yield "signature runner", lambda: ours(**named), lambda: theirs(**named)
    rows = [np.stack([each] * STEPS) for each in inputs]
    yield f"`scan` of {STEPS:,} steps", lambda: net.scan(*rows), lambda: [their_call() for _ in range(STEPS)]
    streams, calls = (
        tflite_py.Streams(model, STREAMS),
        [Subject(LITERT, str(path), shapes).start()[1] for _ in range(STREAMS)],
    )
    rows = [each[:STREAMS] for each in rows]
    yield f"a step of {STREAMS} streams", lambda: streams(*rows), lambda: [each() for each in calls]

    def load_again() -> None:
        litert.Interpreter(str(path)).allocate_tensors()

    yield "reset", net.variables.reset, load_again
    yield "fork", net.fork, load_again
    yield "new interpreter", lambda: tflite_py.Interpreter(model).allocate_tensors(), load_again


def of_built_models() -> Iterator[Row]:
    def runners(builder: tflite_py.Builder) -> list[Any]:
        content = builder.build()
        return [
            each(model_content=content).get_signature_runner() for each in (tflite_py.Interpreter, litert.Interpreter)
        ]

    builder = tflite_py.Builder()
    y = builder.input("x", [None, 24])
    for _ in range(4):
        y = builder.op("TANH", builder.op("FULLY_CONNECTED", y, np.ones((24, 24), np.float32), np.ones(24, np.float32)))
    builder.output("y", y)
    ours, theirs = runners(builder)
    first, second = (itertools.cycle([np.ones((n, 24), np.float32) for n in (3, 8, 5)]) for _ in range(2))
    yield "alternating shapes", lambda: ours(x=next(first)), lambda: theirs(x=next(second))

    builder = tflite_py.Builder()
    builder.output(
        "y",
        builder.while_loop(lambda i, _: i < TURNS, lambda i, y: (i + 1, y * 0.5 + 1), [0, builder.input("x", [16])])[1],
    )
    loop, their_loop = runners(builder)
    x = np.ones(16, np.float32)
    yield f"a loop of {TURNS:,} turns", lambda: loop(x=x), lambda: their_loop(x=x)


def run(options: argparse.Namespace) -> None:
    print_header("Call", "tflite-py, µs", "LiteRT, µs", "Speed-up")
    for path in options.paths:
        for title, ours, theirs in of_model(path):
            print_row(f"{path.stem}: {title}", race(ours, theirs, options.seconds))
    for title, ours, theirs in of_built_models():
        print_row(title, race(ours, theirs, options.seconds))
