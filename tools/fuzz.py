"""Loads, allocates and invokes damaged models. Anything but a result or a tflite_py.Error is a fault.

The seeds are the models that the tests build, and any files named. An input is a seed with a few of its
fields or bytes changed. Input N is the same in every run with the same seeds, and a faulty one is saved.
"""

import argparse
import collections
import faulthandler
import multiprocessing
import os
import random
import struct
import sys
import time
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from flatbuffers.table import Table

import tflite_py
from tflite_py.format.schema import ENUMS, TABLES, UNIONS

ROOT = Path(__file__).resolve().parent.parent
LARGEST_SEED, SEEDS_OF_A_KIND, MEMORY_LIMIT, SLOW_SECONDS = 20_000, 3, 16 << 20, 10
FORMATS = dict(
    zip(
        ("bool", "byte", "ubyte", "short", "ushort", "int", "uint", "long", "ulong", "float"), "BBBHHIIQQf", strict=True
    )
)
INTEGERS = (
    0,
    0,
    1,
    1,
    2,
    3,
    4,
    5,
    7,
    8,
    9,
    16,
    17,
    33,
    127,
    128,
    255,
    1000,
    65536,
    2**30,
    2**31 - 1,
    -1,
    -1,
    -2,
    -(2**31),
    2**62,
)
FLOATS = (0.0, -1.0, 1.0, 0.5, 1e-3, 1e-12, 1e-38, 1e-44, 1e9, 3e38, float("inf"), float("nan"))
Field = tuple[int, str]  # a position, and the struct module's letter for what lies there


class Harvest:
    """A pytest plugin that keeps a few small models for each mix of operators and types."""

    def __init__(self) -> None:
        self.kinds: dict[object, dict[bytes, None]] = collections.defaultdict(dict)

    @pytest.fixture(autouse=True)
    def record(self, monkeypatch: pytest.MonkeyPatch) -> None:
        build = tflite_py.Builder.build

        def recording(builder: tflite_py.Builder) -> bytes:
            content, main = build(builder), builder._drafts[0]
            kind = self.kinds[
                frozenset(each.operator for each in main.nodes), frozenset(x.type.element for x in main.tensors)
            ]
            if len(content) < LARGEST_SEED and len(kind) < SEEDS_OF_A_KIND:
                kind[content] = None
            return content

        monkeypatch.setattr(tflite_py.Builder, "build", recording)


def harvest() -> list[bytes]:
    plugin, os.environ["TFLITE_PY_EXAMPLES"] = Harvest(), "10"
    skipped = [f"--ignore={ROOT}/tests/test_{name}.py" for name in ("cli", "programs", "ray", "safety", "threads")]
    pytest.main([str(ROOT / "tests"), "-q", "--tb=no", "--no-header", *skipped], [plugin])
    return sorted(content for kind in plugin.kinds.values() for content in kind)


def fields_of(content: bytes, name: str, position: int) -> Iterator[Field]:
    table = Table(content, position)
    for _, slot, kind, _ in TABLES[name]:
        if not (offset := table.Offset(4 + 2 * slot)):
            continue
        item = kind.strip("[]")
        letter = FORMATS.get(ENUMS[item][0] if item in ENUMS else item)
        if kind.startswith("["):
            start, count = table.Vector(offset), table.VectorLen(offset)
            letter, count = ("I", count // 4) if item == "ubyte" else (letter, count)
            yield start - 4, "I"
            for i in range(min(count, 8) if letter else count * (item in TABLES)):
                yield from (
                    [(start + i * struct.calcsize(letter), letter)]
                    if letter
                    else fields_of(content, item, table.Indirect(start + 4 * i))
                )
        elif letter:
            yield from [(position + offset, letter)] * (3 if name.endswith("Options") else 1)
        elif kind != "string":
            member = UNIONS[kind][content[position + table.Offset(2 + 2 * slot)]] if kind in UNIONS else kind
            yield from fields_of(content, member, table.Indirect(position + offset))


def mutated(seed: bytes, fields: list[Field], dice: random.Random) -> bytes:
    content = bytearray(seed)
    for _ in range(dice.choice((1, 1, 1, 2, 2, 4))):
        if dice.random() < 0.1:
            content[dice.randrange(len(content))] = dice.randrange(256)
            continue
        position, letter = dice.choice(fields)
        (old,) = struct.unpack_from(letter, seed, position)
        if letter == "f":
            new: float = dice.choice(FLOATS)
        else:
            new = dice.choice(
                (dice.choice(INTEGERS), old + dice.choice((-1, 1)), old * 2, dice.randrange(210))
            ) % 256 ** struct.calcsize(letter)
        # Changing every equal field keeps shapes consistent, and so gets past the checks to the kernels.
        alike = (
            [each for each in fields if each[1] == letter and struct.unpack_from(letter, seed, each[0]) == (old,)]
            if dice.random() < 0.2
            else []
        )
        for place, _ in [(position, letter), *(each for each in alike if dice.random() < 0.8)]:
            struct.pack_into(letter, content, place, new)
    return bytes(content)


def feed(detail: dict[str, Any], dice: random.Random) -> Any:
    dtype, shape = np.dtype(detail["dtype"]), detail["shape"]
    if dtype.kind == "S":
        return np.full(shape, b"")  # never a path
    choices = FLOATS if dtype.kind == "f" else INTEGERS[: dice.choice((4, 10, 26))]
    return np.resize(np.array(dice.choices(choices, k=7)), shape).astype(dtype)


def exercise(content: bytes, dice: random.Random) -> None:
    options: dict[str, Any] = {
        "rounding": dice.choice(("litert", "litert", "micro")),
        "num_threads": dice.choice((1, 1, 2)),
    }
    net = tflite_py.Interpreter(content, memory_limit=MEMORY_LIMIT, timeout=0.3, **options)
    net.get_tensor_details()
    net.allocate_tensors()
    for _ in range(2):
        inputs = [feed(detail, dice) for detail in net.get_input_details()]
        net(*inputs)
    if dice.random() < 0.1 and inputs and sum(each.nbytes for each in inputs) < 10_000:
        net.scan(*(np.stack([each] * 130) for each in inputs))
        tflite_py.Streams(net.model, 3, memory_limit=MEMORY_LIMIT, timeout=0.3)(
            *(np.stack([each] * 3) for each in inputs)
        )


def work(seeds: list[bytes], numbers: range, folder: Path, current: Any, completed: Any) -> None:
    faulthandler.enable()
    warnings.simplefilter("error")
    fields = [list(fields_of(seed, "Model", int.from_bytes(seed[:4], "little"))) for seed in seeds]
    for number in numbers:
        current.value, dice, began = number, random.Random(number), time.process_time()
        choice = dice.randrange(len(seeds))
        content = mutated(seeds[choice], fields[choice], dice)
        faulthandler.dump_traceback_later(6 * SLOW_SECONDS, exit=True)
        try:
            with np.errstate(all="ignore"):
                exercise(content, dice)
            completed.value += 1
        except tflite_py.Error:
            pass
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            report(folder, number, content, f"{Path(place.filename).name}:{place.lineno}: {error!r:.150}")
        if time.process_time() - began > SLOW_SECONDS:
            report(folder, number, content, "slow")


def report(folder: Path, number: int, content: bytes, fault: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{number}.tflite").write_bytes(content)
    print(f"input {number}: {fault}", flush=True)


def supervise(seeds: list[bytes], numbers: range, folder: Path, completed: Any) -> None:
    """A worker that dies is started again after the input that killed it."""
    context = multiprocessing.get_context("fork")
    current = context.Value("q", lock=False)
    while numbers:
        worker = context.Process(target=work, args=(seeds, numbers, folder, current, completed))
        worker.start()
        worker.join()
        if not worker.exitcode:
            return
        dice = random.Random(current.value)
        seed = seeds[dice.randrange(len(seeds))]
        content = mutated(seed, list(fields_of(seed, "Model", int.from_bytes(seed[:4], "little"))), dice)
        report(folder, current.value, content, f"the process ended with status {worker.exitcode}")
        numbers = numbers[numbers.index(current.value) + 1 :]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=Path, help="more models to start from")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1)
    parser.add_argument("--folder", type=Path, default=ROOT / "build/faults", help="where faulty inputs are saved")
    options = parser.parse_args()
    seeds = harvest() + [path.read_bytes() for path in options.seeds if path.stat().st_size < LARGEST_SEED]
    numbers, context = range(options.first, options.first + options.count), multiprocessing.get_context("fork")
    began, counts = time.time(), [context.Value("q", lock=False) for _ in range(options.jobs)]
    workers = [
        context.Process(target=supervise, args=(seeds, numbers[i :: options.jobs], options.folder, counts[i]))
        for i in range(options.jobs)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    faults = [path for path in options.folder.glob("*.tflite") if path.stat().st_mtime >= began - 1]
    ran = sum(each.value for each in counts)
    print(f"{len(numbers):,} inputs from {len(seeds)} seeds: {ran:,} ran, {len(faults)} faults")
    return int(bool(faults) or any(worker.exitcode for worker in workers))


if __name__ == "__main__":
    sys.exit(main())
