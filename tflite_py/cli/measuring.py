"""Timing an engine as a script calls it: set_tensor, invoke and get_tensor."""

from __future__ import annotations

import importlib
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

OURS, LITERT = "tflite_py.interpreter", "ai_edge_litert.interpreter"
_TURN_SECONDS = 0.02


class Subject(NamedTuple):
    engine: str
    model: str
    shapes: Sequence[Sequence[int]]
    threads: int = 1

    def start(self) -> tuple[Any, Callable[[], None]]:
        """The interpreter, and a function that makes one call on random inputs."""
        net = importlib.import_module(self.engine).Interpreter(self.model, num_threads=self.threads)
        for detail, shape in zip(net.get_input_details(), self.shapes, strict=True):
            net.resize_tensor_input(detail["index"], list(shape))
        net.allocate_tensors()
        inputs = [(detail["index"], random_input(detail)) for detail in net.get_input_details()]
        outputs = [detail["index"] for detail in net.get_output_details()]

        def call() -> None:
            for index, value in inputs:
                net.set_tensor(index, value)
            net.invoke()
            for index in outputs:
                net.get_tensor(index)

        return net, call


def random_input(detail: dict[str, Any]) -> Any:
    """Wide integers are mostly indices or counts, so they stay small."""
    dtype, shape, generator = np.dtype(detail["dtype"]), detail["shape"], np.random.default_rng(detail["index"])
    if dtype.kind == "S":
        return np.full(shape, b"text")
    if dtype.kind in "iu":
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.itemsize <= 2 else (0, 1)
        return np.asarray(generator.integers(low, high, shape, dtype, endpoint=True))
    return np.asarray(generator.random(shape, np.float32)).astype(dtype, copy=False)


def _peak_bytes() -> int:
    status = Path("/proc/self/status")  # Linux's rusage includes the parent's peak
    if status.exists():
        return next(1024 * int(line.split()[1]) for line in status.read_text().splitlines() if line.startswith("VmHWM"))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _start_up(subject: Subject) -> tuple[float, int]:
    importlib.import_module(subject.engine)
    np.random.default_rng()
    before, began = _peak_bytes(), time.perf_counter()
    subject.start()[1]()
    return time.perf_counter() - began, _peak_bytes() - before


def start_up(subject: Subject) -> tuple[float, int]:
    """In a new process: the seconds until the end of the first call, and the growth of peak memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_start_up, subject).result()


def take_turns(calls: Sequence[Callable[[], object]], seconds: float) -> list[list[list[float]]]:
    """The time of each call, by function and by turn. Short turns let them all meet the same noise."""
    times: list[list[list[float]]] = [[] for _ in calls]
    deadline = time.perf_counter() + seconds
    while len(times[0]) < 3 or time.perf_counter() < deadline:
        for call, turns in zip(calls, times, strict=True):
            time.sleep(0.002 * (len(calls) > 1))  # the other's threads stop spinning
            call()
            stamps = [time.perf_counter()]
            while stamps[-1] - stamps[0] < _TURN_SECONDS:
                call()
                stamps.append(time.perf_counter())
            turns.append(np.diff(stamps).tolist())
    return times


def speed_up(ours: list[list[float]], theirs: list[list[float]]) -> float:
    return float(np.median([np.median(b) / np.median(a) for a, b in zip(ours, theirs, strict=True)]))
