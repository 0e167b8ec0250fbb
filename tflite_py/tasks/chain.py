"""Depth-first execution: neighbouring layers take turns on a band of rows, which stays in the cache.

An image between two layers is never whole. Its buffer holds a few rows, and those that the next
band still needs are moved to the top. The kernels are told an address at which row 0 would lie,
so they know nothing of this.
"""

from __future__ import annotations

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

    def __init__(self, image: Value) -> None:
        self.row_bytes, self.top, self.buffer = row_bytes(image), 0, Value.scratch(0)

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


class Chain(Task):
    """Each member is the only reader of the one before. The last computes `band_rows` rows a turn."""

    def __init__(self, members: list[Task], band_rows: int) -> None:
        inner = {member.output for member in members}
        super().__init__(
            [value for member in members for value in member.inputs if value not in inner], members[-1].output
        )
        self.members, self.band_rows = members, band_rows
        self.label = f"the chain from {members[0].label}"

    def steps(self) -> list[Step]:
        steps, main_steps = [], []
        for member in self.members:
            *preparation, main = member.steps()
            steps += preparation
            main_steps.append(main)
        windows, height = windows_between(self.members), self.output.shape[1]
        bands = {member.output: _Band(member.output) for member in self.members[:-1]}
        done = [0] * len(self.members)
        while done[-1] < height:
            needed = [min(height, done[-1] + self.band_rows)]
            for window in reversed(windows):
                reach = window.extent(needed[0]) - window.padding if needed[0] else 0
                needed.insert(0, max(0, min(window.size, reach)))
            for i, (member, main) in enumerate(zip(self.members, main_steps, strict=True)):
                if needed[i] <= done[i]:
                    continue
                if band := bands.get(member.output):
                    steps += band.slide(max(0, min(done[i], windows[i].origin(done[i + 1]))), done[i], needed[i])
                operands = [bands[each.value].operand() if each.value in bands else each for each in main.operands]
                units = main.last // member.output.shape[1]
                steps.append(Step(main.kernel, operands, done[i] * units, needed[i] * units, label=member.label))
                done[i] = needed[i]
        return steps
