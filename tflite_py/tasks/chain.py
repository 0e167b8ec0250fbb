"""Depth-first execution: neighbouring layers take turns on a band of rows, which stays in the cache.

An image between two layers is never whole. Its buffer holds a few rows, and those that the next
band still needs are moved to the top. The kernels are told an address at which row 0 would lie,
so they know nothing of this.
"""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise

from tflite_py import kernels
from tflite_py.graph.value import Value
from tflite_py.tasks.task import Operand, Step, Task
from tflite_py.tasks.window import Axis


def row_bytes(image: Value) -> int:
    return image.nbytes // image.shape[1]


def windows_between(members: list[Task]) -> list[Axis]:
    windows = [consumer.row_window(producer.output) for producer, consumer in pairwise(members)]
    return [window for window in windows if window]


class _Band:
    """The buffer for rows [top, top + capacity) of an image."""

    def __init__(self, image: Value, top: int) -> None:
        self.row_bytes, self.top, self.buffer = row_bytes(image), top, Value.scratch(0)

    def slide(self, top: int, filled: int, needed: int) -> list[Step]:
        """Makes room for rows up to `needed`, keeping those in [top, filled)."""
        dropped, self.top = top - self.top, top
        self.buffer.nbytes = max(self.buffer.nbytes, (needed - top) * self.row_bytes)
        if not dropped or top == filled:
            return []
        operands = Operand(self.buffer, dropped * self.row_bytes), Operand(self.buffer)
        return [Step(kernels.copying.contiguous(), operands, 0, (filled - top) * self.row_bytes)]

    def operand(self) -> Operand:
        return Operand(self.buffer, -self.top * self.row_bytes)


class DepthFirst(Task):
    """Several tasks that take turns on parts of their values, so that those between them are never whole."""

    def __init__(self, members: list[Task]) -> None:
        inner = {member.output for member in members}
        super().__init__([x for member in members for x in member.inputs if x not in inner], members[-1].output)
        self.members, self.label = members, f"the chain from {members[0].label}"

    def lanes(self, count: int) -> tuple[list[Step], list[list[Step]]]:
        """The steps that come first, and those of each thread."""
        raise NotImplementedError

    def steps(self) -> list[Step]:
        preparation, (lane,) = self.lanes(1)
        return [*preparation, *lane]


class Chain(DepthFirst):
    """Each member is the only reader of the one before. The last computes `band_rows` rows a turn."""

    def __init__(self, members: list[Task], band_rows: int) -> None:
        super().__init__(members)
        self.band_rows = band_rows

    @cached_property
    def _parts(self) -> tuple[list[Step], list[Step]]:
        """The steps that come first, and each member's main one."""
        own = [member.steps() for member in self.members]
        return [step for steps in own for step in steps[:-1]], [steps[-1] for steps in own]

    def lanes(self, count: int) -> tuple[list[Step], list[list[Step]]]:
        """Rows that two threads need are computed by both."""
        (preparation, mains), height = self._parts, self.output.shape[1]
        shared = {*self.inputs, *(member.output for member in self.members)}
        shared.update(operand.value for step in preparation for operand in step.operands)
        scratch = {each.value for main in mains for each in main.operands if not each.value.constant} - shared
        bounds = sorted({height * lane // count for lane in range(count + 1)})
        return preparation, [
            self._rows(first, last, [main.with_own(scratch) for main in mains]) for first, last in pairwise(bounds)
        ]

    def _rows(self, first: int, last: int, mains: list[Step]) -> list[Step]:
        steps, windows, done = [], windows_between(self.members), [first]
        for window in reversed(windows):
            done.insert(0, min(window.size, max(0, window.origin(done[0]))))
        bands = {member.output: _Band(member.output, top) for member, top in zip(self.members[:-1], done, strict=False)}
        while done[-1] < last:
            needed = [min(last, done[-1] + self.band_rows)]
            for window in reversed(windows):
                reach = window.extent(needed[0]) - window.padding if needed[0] else 0
                needed.insert(0, max(0, min(window.size, reach)))
            for i, (member, main) in enumerate(zip(self.members, mains, strict=True)):
                if needed[i] <= done[i]:
                    continue
                if band := bands.get(member.output):
                    steps += band.slide(max(0, min(done[i], windows[i].origin(done[i + 1]))), done[i], needed[i])
                operands = [bands[each.value].operand() if each.value in bands else each for each in main.operands]
                height = member.output.shape[1]
                units, cost = main.last // height, main.cost * (needed[i] - done[i]) // height
                steps.append(
                    Step(main.kernel, operands, done[i] * units, needed[i] * units, 1, None, member.label, (), cost)
                )
                done[i] = needed[i]
        return steps
