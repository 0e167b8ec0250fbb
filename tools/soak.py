"""Long runs, after which the process must hold no more memory than it did early on."""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import tflite_py

ALLOWED_BYTES = 2 << 20


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def is_flat(title: str, count: int, step: Callable[[int], object]) -> bool:
    """The first tenth fills the caches."""
    for number in range(-count // 10, count):
        if number == 0:
            before = resident_bytes()
        step(number)
    growth = resident_bytes() - before
    print(f"{count:,} {title}: {growth / 1024:+,.0f} KB", flush=True)
    return growth < ALLOWED_BYTES


def main() -> int:
    builder = tflite_py.Builder()
    window = builder.variable("window", np.zeros((5, 8), np.float32))
    joined = builder.op("CONCATENATION", window, builder.input("x", [None, 8]))
    window.assign(joined[-5:])
    builder.output("y", builder.op("SOFTMAX", builder.op("FULLY_CONNECTED", joined, np.eye(64, 8, dtype=np.float32))))
    with tempfile.TemporaryDirectory() as folder:
        builder.save(path := Path(folder) / "model.tflite")
        os.utime(path, (0, 0))  # an old file is kept open, where a new one is read whole
        net, x = tflite_py.Interpreter(path), np.ones((1, 8), np.float32)
        results = [
            is_flat("streaming steps", 10_000_000, lambda _: net(x)),
            is_flat("loads", 10_000, lambda _: tflite_py.Interpreter(path, num_threads=2)(x)),
            is_flat("changes of shape", 10_000, lambda n: net(np.ones((1 + n * 7 % 1000, 8), np.float32))),
        ]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
