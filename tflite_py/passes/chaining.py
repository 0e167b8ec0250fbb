"""Decides which neighbouring tasks run depth first (see tasks/chain.py), and on how many rows."""

from __future__ import annotations

from collections import Counter

from tflite_py.graph.value import Value
from tflite_py.passes.fusion import count_readers
from tflite_py.tasks.chain import Chain, row_bytes, windows_between
from tflite_py.tasks.task import Task

# Sized for the smallest second-level caches in common use, 256 to 512 KB.
LARGE_IMAGE_BYTES = 128 * 1024  # a smaller image stays in the cache anyway
BAND_BYTES = 192 * 1024  # all of a chain's bands together
WEIGHT_BYTES = 128 * 1024  # a chain's weights, which every band reads again
LEAST_BAND_PIXELS = 48  # below this, a matrix product's tiles are poorly filled


def _is_image(value: Value) -> bool:
    return len(value.shape) == 4 and value.shape[0] == 1


def _band_bytes(members: list[Task], rows: int) -> int:
    size = 0
    for member, window in zip(reversed(members[:-1]), reversed(windows_between(members)), strict=True):
        rows = min(window.size, window.extent(rows))
        size += rows * row_bytes(member.output)
    return size


def _least_rows(last: Task) -> int:
    return max(2, -(-LEAST_BAND_PIXELS // last.output.shape[2]))


def _extends(members: list[Task], task: Task, readers: Counter[Value]) -> bool:
    link = members[-1].output
    if not (link.nbytes >= LARGE_IMAGE_BYTES and readers[link] == 1 and link in task.inputs):
        return False
    if not (_is_image(link) and _is_image(task.output) and task.row_window(link)):
        return False
    if len(members) == 1 and not any(_is_image(value) and members[0].row_window(value) for value in members[0].inputs):
        return False
    longer = [*members, task]
    weight_bytes = sum(value.nbytes for member in longer for value in member.inputs if value.constant)
    band_bytes = _band_bytes(longer, _least_rows(task))
    whole_bytes = sum(member.output.nbytes for member in members)
    return weight_bytes <= WEIGHT_BYTES and band_bytes <= min(2 * BAND_BYTES, whole_bytes // 2)


def _chain(members: list[Task]) -> Task:
    if len(members) == 1:
        return members[0]
    rows, height = _least_rows(members[-1]), members[-1].output.shape[1]
    while rows < height // 2 and _band_bytes(members, rows + 1) <= BAND_BYTES:
        rows += 1
    bands = -(-height // rows)
    return Chain(members, -(-height // bands))


def chain(tasks: list[Task]) -> list[Task]:
    readers = count_readers(tasks)
    groups: list[list[Task]] = []
    for task in tasks:
        if groups and _extends(groups[-1], task, readers):
            groups[-1].append(task)
        else:
            groups.append([task])
    return [_chain(members) for members in groups]
