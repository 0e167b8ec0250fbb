"""Loops and branches that run inside a program.

What a loop carries, and what a branch returns, passes through a cell: a variable that lives in the
arena. So the rules that update variables in place serve them too.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from tflite_py import kernels
from tflite_py._native.runtime import GO_TO, GO_TO_UNLESS
from tflite_py.graph.value import Value, VariableKey
from tflite_py.tasks.copying import Copy
from tflite_py.tasks.task import Nested, Step, Task, whole
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import INT32, TensorType

_cell_numbers = itertools.count()


class _Jumping(Nested):
    def __init__(self, blocks: list[list[Task]], flag: Value, others: Sequence[Value] = ()) -> None:
        """`others` are what the jumps themselves read, or assign if they are cells."""
        self.blocks, self.flag = blocks, flag
        self.block_steps = []
        tasks = [task for block in blocks for task in block]
        written = dict.fromkeys((*(x for task in tasks for x in task.outputs), *(x for x in others if x.variable)))
        self._assigned = tuple(value for value in written if value.variable)
        read = dict.fromkeys((flag, *others, *(value for task in tasks for value in task.inputs)))
        outside = [value for value in read if value not in written]
        super().__init__([*outside, *self._assigned], Value.scratch(0))

    @property
    def outputs(self) -> tuple[Value, ...]:
        return self.output, *self._assigned

    def _jump(self, distance: int, unless: Value | None = None) -> Step:
        """Whatever comes from outside stays alive from the first jump to the last."""
        kernel, operands = (GO_TO_UNLESS, whole(unless)) if unless else (GO_TO, [])
        return Step(kernel, operands, distance, 0, holds=self.inputs, label=self.label)


class Loop(_Jumping):
    """The blocks are the condition, which assigns the flag, and the body."""

    def steps(self) -> list[Step]:
        condition, body = self.block_steps
        leave = self._jump(len(body) + 2, self.flag)
        return [self._jump(1), *condition, leave, *body, self._jump(-len(condition) - len(body) - 1)]


class Sweep(_Jumping):
    """A turn for each row of a value. The block finds it in the cell `row`, and the output lists each `result`."""

    def __init__(self, block: list[Task], rows: Value, row: Value, counter: Value, result: Value) -> None:
        super().__init__([block], counter, (rows, row, counter, result))
        self.output, self.is_reversed = result.like((rows.shape[0], *result.shape)), False
        self._operands = rows, row, counter, result

    def steps(self) -> list[Step]:
        (body,), (rows, row, _, result) = self.block_steps, self._operands
        kernel = kernels.copying.turn(
            turns=rows.shape[0], row_bytes=row.nbytes, result_bytes=result.nbytes, is_reversed=self.is_reversed
        )
        turn = self._jump(-len(body))._replace(kernel=kernel, operands=whole(*self._operands, self.output))
        return [self._jump(len(body) + 1)._replace(holds=[*self.inputs, self.output]), *body, turn]


class Branch(_Jumping):
    """The first block runs if the flag is set, and the second if it is not."""

    def steps(self) -> list[Step]:
        then, otherwise = self.block_steps
        return [self._jump(len(then) + 2, self.flag), *then, self._jump(len(otherwise) + 1), *otherwise, self._jump(1)]


class AreModerate(Task):
    """Gives one bool: whether none of some floats is huge, infinite or NaN."""

    def steps(self) -> list[Step]:
        (floats,), kernel = self.inputs, kernels.reduction.is_moderate()
        test = Step(kernel, whole(floats, self.output), 0, floats.size, cost=floats.size // 8)
        return [*Copy.whole(Value.of(np.array(True)), self.output).steps(), test]


class Guarded(Branch):
    """Two ways to one output. The first is taken if the flag is set."""

    def __init__(self, flag: Value, quick: Task, careful: Task) -> None:
        super().__init__([[quick], [careful]], flag)
        self.output, self.label = careful.output, careful.label


def cell(tensor_type: TensorType) -> Value:
    return Value(*tensor_type, variable=VariableKey("local", "", str(next(_cell_numbers))))


def read(work: Work, stored: Value) -> Value:
    return work.add(Copy.whole(stored, stored.like(stored.shape)))


def assign(work: Work, values: Sequence[Value], cells: Sequence[Value]) -> None:
    for value, stored in zip(values, cells, strict=True):
        work.add(Copy.whole(value, stored))


def sweep(
    work: Work,
    rows: Value,
    states: Sequence[Value],
    advance: Callable[[Work, Value, list[Value]], list[Value]],
    is_reversed: bool = False,
) -> tuple[Value, list[Value]]:
    """Advances some states by each row in turn. Returns the first state after every row, and the last of each."""
    cells, turning = [cell(value.type) for value in states], Work(work.label)
    row, start = cell(rows.like(rows.shape[1:]).type), Value.zeros(INT32, ())
    counter = cell(start.type)
    assign(turning, advance(turning, read(turning, row), [read(turning, each) for each in cells]), cells)
    assign(work, [start, *states], [counter, *cells])
    task = Sweep(turning.tasks, rows, row, counter, cells[0])
    task.is_reversed = is_reversed
    return work.add(task), [read(work, each) for each in cells]


def loop(
    work: Work,
    initial: Sequence[Value],
    condition: Callable[[Work, list[Value]], Value],
    body: Callable[[Work, list[Value]], Sequence[Value]],
) -> list[Value]:
    """Returns the last values. The body's results must have the types of the initial ones."""
    cells, testing, turning = [cell(value.type) for value in initial], Work(work.label), Work(work.label)
    is_met = condition(testing, [read(testing, each) for each in cells])
    flag = cell(is_met.type)
    assign(testing, [is_met], [flag])
    assign(turning, body(turning, [read(turning, each) for each in cells]), cells)
    assign(work, initial, cells)
    work.add(Loop([testing.tasks, turning.tasks], flag))
    return [read(work, each) for each in cells]
