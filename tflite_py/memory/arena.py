"""Offsets in the arena, from sizes and lifetimes alone.

The largest buffer goes first, and each takes the lowest gap among those that are alive with it
("greedy by size": Pisarchyk and Lee 2020, arXiv:2001.03288). Where that is far from the most that is ever
alive, the buffers that reach too high go first in another try, from the highest down.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple, Protocol, TypeVar

from tflite_py._native.runtime import ALIGNMENT

_STEPS_PER_BUCKET = 16  # buffers are looked up by when they live, so that long programs take linear time
_SLACK, _MOST_TRIES, _BUFFERS_IN_ALL_TRIES = 1.05, 12, 4000


class Buffer(Protocol):
    @property
    def nbytes(self) -> int: ...


class Block(NamedTuple):
    first: int  # the steps in which it is alive
    last: int
    offset: int
    size: int


B = TypeVar("B", bound=Buffer)


def lay_out(uses: Sequence[Sequence[B]]) -> tuple[dict[B, Block], int]:
    """From the buffers that each step touches, to their places and the arena's size."""
    lifetimes: dict[B, tuple[int, int]] = {}
    for step, buffers in enumerate(uses):
        for buffer in buffers:
            lifetimes[buffer] = (lifetimes[buffer][0] if buffer in lifetimes else step), step
    sizes = {buffer: buffer.nbytes + -buffer.nbytes % ALIGNMENT for buffer in lifetimes}
    changes = [0] * (len(uses) + 1)
    for buffer, (first, last) in lifetimes.items():
        changes[first] += sizes[buffer]
        changes[last + 1] -= sizes[buffer]
    enough, order = _SLACK * max(accumulate(changes)), sorted(sizes, key=sizes.__getitem__, reverse=True)
    blocks, _ = best = _first_fit(order, sizes, lifetimes, len(uses))
    for _ in range(min(_MOST_TRIES, _BUFFERS_IN_ALL_TRIES // (len(order) + 1))):
        if best[1] <= enough:
            break
        order.sort(key=lambda buffer: max(blocks[buffer].offset + sizes[buffer], enough), reverse=True)
        blocks, arena_bytes = _first_fit(order, sizes, lifetimes, len(uses))
        if arena_bytes < best[1]:
            best = blocks, arena_bytes
    return best


def _first_fit(
    order: Sequence[B], sizes: dict[B, int], lifetimes: dict[B, tuple[int, int]], step_count: int
) -> tuple[dict[B, Block], int]:
    placed: list[list[tuple[int, int, int, int]]] = [[] for _ in range(step_count // _STEPS_PER_BUCKET + 1)]
    blocks, arena_bytes = {}, 0
    for buffer in order:
        (first, last), size, offset = lifetimes[buffer], sizes[buffer], 0
        buckets = placed[first // _STEPS_PER_BUCKET : last // _STEPS_PER_BUCKET + 1]
        taken = {
            (start, end) for bucket in buckets for start, end, born, dies in bucket if born <= last and first <= dies
        }
        for start, end in sorted(taken):
            if offset + size <= start:
                break
            offset = max(offset, end)
        blocks[buffer], arena_bytes = Block(first, last, offset, size), max(arena_bytes, offset + size)
        for bucket in buckets:
            bucket.append((offset, offset + size, first, last))
    return blocks, arena_bytes
