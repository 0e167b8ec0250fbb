"""With this folder on PYTHONPATH, every buffer in an arena is followed by a gap that nothing may touch.

A kernel may read a little past an operand, so the start of a gap holds a pattern that is checked afterwards.
The rest is poisoned, if AddressSanitizer is loaded.
"""

import ctypes
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tflite_py._native.runtime import ALIGNMENT, Storage
from tflite_py.memory import arena, placement
from tflite_py.running import Frame

READABLE_BYTES, POISONED_BYTES, PATTERN = 128, 256, 0xA5
_poison = getattr(ctypes.CDLL(None), "__asan_poison_memory_region", None)
_load = Frame._load


def lay_out(uses: Sequence[Sequence[Any]]) -> tuple[dict[Any, arena.Block], int]:
    blocks, offset = {}, POISONED_BYTES
    for buffer in dict.fromkeys(buffer for used in uses for buffer in used):
        blocks[buffer] = arena.Block(0, len(uses) - 1, offset, buffer.nbytes)
        offset += buffer.nbytes + -buffer.nbytes % ALIGNMENT + READABLE_BYTES + POISONED_BYTES
    return blocks, offset if blocks else 0


def check(frame: Any) -> None:
    for gap in vars(frame).pop("gaps", ()):
        if gap.tobytes().count(PATTERN) != READABLE_BYTES:
            print(f"a kernel wrote past a buffer, in one of {frame._plan.labels[:9]}", file=sys.stderr, flush=True)
            os.abort()


def load(frame: Any, program: Any, _: Storage, arena_bytes: int, *regions: Any) -> None:
    check(frame)
    frame._arena, frame.gaps = Storage(arena_bytes), []
    content, start = np.frombuffer(memoryview(frame._arena), np.uint8), 0
    for _first, _last, offset, size in frame._plan.blocks if arena_bytes else ():
        if _poison:
            _poison(ctypes.c_void_p(frame._arena.address + start), ctypes.c_size_t(offset - start))
        start = offset + size + READABLE_BYTES
        frame.gaps.append(content[offset + size : start])
        frame.gaps[-1][:] = PATTERN
    if _poison:
        _poison(ctypes.c_void_p(frame._arena.address + start), ctypes.c_size_t(arena_bytes - start))
    _load(frame, program, frame._arena, arena_bytes, *regions)


vars(placement)["lay_out"] = lay_out
for _name, _method in (("_load", load), ("__del__", check)):
    setattr(Frame, _name, _method)
