"""Holds rounding="micro" against TFLite Micro (PyPI: tflite-micro), on every fully quantized model that it runs."""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import numpy as np
from tflite_micro.python.tflite_micro import runtime

import tflite_py
from tflite_py.cli.measuring import random_input

_BOUNDARIES = ("QUANTIZE", "DEQUANTIZE")
_ARENA_BYTES = 64 << 20


def is_fully_quantized(net: tflite_py.Interpreter) -> bool:
    nodes = [node for node in net._get_ops_details() if node["op_name"] not in _BOUNDARIES]
    return not any(issubclass(each, np.floating) for node in nodes for each in node["result_types"])


def on_micro(model: Path, calls: list[list[Any]], output_count: int) -> list[list[Any]]:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    micro, results = runtime.Interpreter.from_file(str(model), arena_size=_ARENA_BYTES), []
    for inputs in calls:
        for position, value in enumerate(inputs):
            micro.set_input(value, position)
        micro.invoke()
        results.append([micro.get_output(position).copy() for position in range(output_count)])
    return results


def verdict(model: Path) -> str | None:
    net = tflite_py.Interpreter(model, rounding="micro")
    if not is_fully_quantized(net):
        return None
    details, count = net.get_input_details(), 3 if model.stat().st_size > 1 << 20 else 20
    calls = [[random_input(each | {"index": each["index"] + call}) for each in details] for call in range(count)]
    try:
        ours = [net._exchange(tuple(inputs), True) for inputs in calls]
    except tflite_py.UnsupportedError:
        return "unsupported here"
    except RuntimeError:
        return "random inputs do not suit it"
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:  # it aborts on some models
            theirs = pool.submit(on_micro, model, calls, len(ours[0])).result()
    except (BrokenProcessPool, RuntimeError, ValueError):
        return "Micro cannot run it"
    pairs = (pair for call in zip(ours, theirs, strict=True) for pair in zip(*call, strict=True))
    return "equal" if all(np.array_equal(a.ravel(), b.ravel()) for a, b in pairs) else "DIFFERENT"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    verdicts = {model.stem: found for model in parser.parse_args().models if (found := verdict(model))}
    print("\n".join(f"{found}: {name}" for name, found in verdicts.items()))
    return int("DIFFERENT" in verdicts.values() or "equal" not in verdicts.values())


if __name__ == "__main__":
    sys.exit(main())
