"""Times models beside LiteRT with XNNPACK, on one thread, and prints a Markdown table.

A call is set_tensor, invoke and get_tensor. The two take short turns, so that both meet the same
noise, and the speed-up is the median of the turns' ratios.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import interpreter as litert

import tflite_py

TURN_SECONDS = 0.02


def random_input(detail: dict[str, Any], generator: np.random.Generator) -> Any:
    dtype = np.dtype(detail["dtype"])
    if dtype.kind == "f":
        return generator.random(detail["shape"]).astype(dtype)
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.itemsize == 1 else (0, 3)
    return generator.integers(low, high, detail["shape"], dtype, endpoint=True)


def timer(interpreter: Any) -> Callable[[int], float]:
    """A function from a number of calls to the seconds that each took."""
    interpreter.allocate_tensors()
    generator = np.random.default_rng(0)
    inputs = [(detail["index"], random_input(detail, generator)) for detail in interpreter.get_input_details()]
    outputs = [detail["index"] for detail in interpreter.get_output_details()]

    def seconds_per_call(calls: int) -> float:
        began = time.perf_counter()
        for _ in range(calls):
            for index, value in inputs:
                interpreter.set_tensor(index, value)
            interpreter.invoke()
            for index in outputs:
                interpreter.get_tensor(index)
        return (time.perf_counter() - began) / calls

    return seconds_per_call


def race(model: Path, turns: int) -> tuple[float, float, float]:
    """Our seconds a call, LiteRT's, and the speed-up."""
    timers = [timer(engine(str(model), num_threads=1)) for engine in (tflite_py.Interpreter, litert.Interpreter)]
    calls = [max(2, int(TURN_SECONDS / min(each(3), each(3)))) for each in timers]
    times = [[(each(1), each(count))[1] for each, count in zip(timers, calls, strict=True)] for _ in range(turns)]
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    return ours, theirs, statistics.median(theirs / ours for ours, theirs in times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--turns", type=int, default=31)
    options = parser.parse_args()
    print(f"| Model | tflite-py ({tflite_py.isa()}), µs | LiteRT, µs | Speed-up |\n|---|--:|--:|--:|")
    speed_ups = []
    for model in options.models:
        ours, theirs, speed_up = race(model, options.turns)
        speed_ups.append(speed_up)
        print(f"| {model.stem} | {ours * 1e6:,.1f} | {theirs * 1e6:,.1f} | {speed_up:.2f}x |", flush=True)
    print(f"| geometric mean | | | {statistics.geometric_mean(speed_ups):.2f}x |")


if __name__ == "__main__":
    main()
