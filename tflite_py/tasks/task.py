"""The interface between operators, passes and kernels."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from typing import NamedTuple, TypeVar

from tflite_py._native.runtime import ResourceVariable, Tensor
from tflite_py.graph.value import Value, VariableKey
from tflite_py.tasks.batch import Batch
from tflite_py.tasks.window import Axis

# Runs in Python, between kernels, on a step's operands.
Action = Callable[[list[Tensor], Mapping[VariableKey, ResourceVariable]], object]


class Operand(NamedTuple):
    value: Value
    offset: int = 0  # in bytes
    stride: int = 0  # added for each repeat


class Step(NamedTuple):
    """A kernel, called `repeats` times on units [first, last) of its output."""

    kernel: bytes
    operands: Sequence[Operand]
    first: int
    last: int
    repeats: int = 1
    action: Action | None = None
    label: str = ""  # if it is not its task's
    holds: Sequence[Value] = ()  # values that must be alive here, though the kernel does not touch them
    cost: int = 0  # roughly, in cycles. If it is given, the units and the repeats may be shared among threads.

    def labelled(self, label: str) -> Step:
        return Step(*self[:6], label, *self[7:])

    def with_own(self, scratch: Set[Value]) -> Step:
        """For another thread."""
        own = {each.value: Value.scratch(each.value.nbytes) for each in self.operands if each.value in scratch}
        return self._replace(operands=[each._replace(value=own.get(each.value, each.value)) for each in self.operands])

    @property
    def units(self) -> tuple[int, int, int]:
        return self.first, self.last, self.repeats


class Task:
    """Computes one value, as a rule. Constructing a task is cheap: packing and tables wait for `steps`."""

    label = ""  # the node that it came from
    has_effects = False  # besides writing its output

    def __init__(self, inputs: list[Value], output: Value) -> None:
        self.inputs, self.output = inputs, output

    @property
    def outputs(self) -> tuple[Value, ...]:
        return (self.output,)

    @property
    def products(self) -> int:
        """The multiply-adds of its convolutions."""
        return 0

    def steps(self) -> list[Step]:
        """An operand that is not a constant, an input or the output is scratch, and the planner finds it a place."""
        raise NotImplementedError

    def may_overwrite(self, source: Value) -> bool:
        """Whether the output can take the place of this input."""
        return False

    def row_window(self, source: Value) -> Axis | None:
        """How the rows of the output, an image, depend on those of this input; None if they do not.

        With a window, the last step's units divide evenly among the rows, so it can run a band at a time.
        """
        return None

    def divides_into(self, count: int, source: Value | None) -> bool:
        """Whether each of so many equal parts of the output needs only the same part of this input.

        If so, each step has that many repeats, or has one and units that divide evenly.
        """
        return False

    def batched(self, batch: Batch) -> Task:
        """The same for every call of a batch. Its outputs already have their twins."""
        return Repeated(self, batch)

    def on_twins(self: T, batch: Batch) -> T:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), inputs=[batch[value] for value in self.inputs], output=batch[self.output])
        return twin


T = TypeVar("T", bound=Task)


class Repeated(Task):
    def __init__(self, task: Task, batch: Batch) -> None:
        super().__init__([batch[value] for value in task.inputs], batch[task.output])
        self._task, self._batch = task, batch

    @property
    def outputs(self) -> tuple[Value, ...]:
        return tuple(self._batch[value] for value in self._task.outputs)

    def steps(self) -> list[Step]:
        steps, batch = self._task.steps(), self._batch
        if len(steps) == 1 and steps[0].repeats == 1:
            operands = [Operand(batch[value], offset, batch.stride(value)) for value, offset, _ in steps[0].operands]
            return [steps[0]._replace(operands=operands, repeats=batch.count, cost=steps[0].cost * batch.count)]
        return [
            step._replace(operands=[Operand(batch[x], at + call * batch.stride(x), by) for x, at, by in step.operands])
            for call in range(batch.count)
            for step in steps
        ]


class Nested(Task):
    """A loop or a branch. The planner turns each block's tasks into `block_steps` before it asks for this task's."""

    has_effects = True
    blocks: list[list[Task]]
    block_steps: list[list[Step]]

    @property
    def products(self) -> int:
        return sum(task.products for block in self.blocks for task in block)


class Clamping(Task):
    """A task that ends by clamping its stored values."""

    low: float
    high: float


def whole(*values: Value) -> list[Operand]:
    return [Operand(value) for value in values]


def each_image(value: Value, batch: int) -> Operand:
    return Operand(value, 0, value.nbytes // batch)
