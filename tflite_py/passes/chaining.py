"""Decides which neighbouring tasks run depth first (see tasks/chain.py), and on how many rows."""

from __future__ import annotations

from collections import Counter

from tflite_py.graph.value import Value
from tflite_py.passes.fusion import count_readers
from tflite_py.tasks.chain import Chain, row_bytes, windows_between
from tflite_py.tasks.convolution import Convolution
from tflite_py.tasks.copying import Copy
from tflite_py.tasks.task import Task

# Sized for the smallest second-level caches in common use, 256 to 512 KB.
LARGE_IMAGE_BYTES = 128 * 1024  # a smaller image stays in the cache anyway
BAND_BYTES = 192 * 1024  # all of a chain's bands together
WEIGHT_BYTES = 128 * 1024  # a chain's weights, which every band reads again
MAX_MEMBERS = 64
MAX_SLABS = 256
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


def _follows(task: Task, before: Task, readers: Counter[Value]) -> bool:
    link = before.output
    if not (link.nbytes >= LARGE_IMAGE_BYTES and readers[link] == 1 and link in task.inputs):
        return False
    is_banded = any(_is_image(value) and before.row_window(value) for value in before.inputs)
    return bool(is_banded and _is_image(link) and _is_image(task.output) and task.row_window(link))


def _fits(members: list[Task]) -> bool:
    weight_bytes = sum(value.nbytes for member in members for value in member.inputs if value.constant)
    whole_bytes = sum(member.output.nbytes for member in members[:-1])
    band_bytes = _band_bytes(members, _least_rows(members[-1]))
    return weight_bytes <= WEIGHT_BYTES and band_bytes <= min(2 * BAND_BYTES, whole_bytes // 2)


def _chain(members: list[Task]) -> Chain:
    rows, height = _least_rows(members[-1]), members[-1].output.shape[1]
    while rows < height // 2 and _band_bytes(members, rows + 1) <= BAND_BYTES:
        rows += 1
    bands = -(-height // rows)
    return Chain(members, -(-height // bands))


def _divide(members: list[Task]) -> list[Task]:
    """What does not fit is cut at its smallest image, the cheapest one to keep whole; the most central, of equals."""
    if len(members) == 1:
        return members
    if _fits(members):
        return [_chain(members)]
    cut = min(range(1, len(members)), key=lambda i: (members[i - 1].output.nbytes, abs(2 * i - len(members))))
    return _divide(members[:cut]) + _divide(members[cut:])


def _by_slabs(tasks: list[Task]) -> list[Task]:
    """From a batched product whose result is large, as far as its readers can take it a slab at a time."""
    starts = [task for task in tasks if isinstance(task, Convolution) and task.has_weights_per_image]
    if not starts:
        return tasks
    from tflite_py.tasks.slabs import Slabs

    readers, reader = count_readers(tasks), {value: task for task in tasks for value in task.inputs}
    replaced: dict[Task, Task | None] = {}
    for start in starts:
        members: list[Task] = [start]
        while (link := members[-1].output).nbytes >= LARGE_IMAGE_BYTES and readers[link] == 1:
            task = reader[link]
            if task in replaced or task.output.variable or not task.divides_into(start.batch, link):
                break
            members.append(task)
        while isinstance(members[-1], Copy):
            members.pop()
        is_worthwhile = len(members) > 1 and 1 < start.batch <= MAX_SLABS and start not in replaced
        if is_worthwhile and start.divides_into(start.batch, None):
            replaced |= {**dict.fromkeys(members), members[-1]: Slabs(members, start.batch)}
    return [kept for task in tasks if (kept := replaced.get(task, task))]


def chain(tasks: list[Task]) -> list[Task]:
    tasks = _by_slabs(tasks)
    readers = count_readers(tasks)
    runs: list[list[Task]] = []
    for task in tasks:
        if runs and len(runs[-1]) < MAX_MEMBERS and _follows(task, runs[-1][-1], readers):
            runs[-1].append(task)
        else:
            runs.append([task])
    return [task for members in runs for task in _divide(members)]
