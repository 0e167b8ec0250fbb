"""Tasks that no pass needs to look into."""

from __future__ import annotations

from collections.abc import Sequence

from tflite_py._native.runtime import PAUSE
from tflite_py.graph.value import Value
from tflite_py.tasks.batch import Batch
from tflite_py.tasks.task import Action, Step, Task, whole


class Call(Task):
    """One kernel on the inputs, the output and then the others: more inputs, tables and scratch.

    Its units divide the inputs and the output evenly, and do not depend on each other.
    """

    works_in_place = False

    def __init__(
        self,
        kernel: bytes,
        inputs: list[Value],
        output: Value,
        units: int,
        others: Sequence[Value] = (),
        scratch_bytes: int = 0,
        cost_per_byte: float = 0.1,
    ) -> None:
        super().__init__([*inputs, *others], output)
        self.kernel, self.units, self.divided = kernel, units, len(inputs)
        self.scratch_bytes, self.cost_per_byte = scratch_bytes, cost_per_byte

    def may_overwrite(self, source: Value) -> bool:
        return self.works_in_place

    def divides_into(self, count: int, source: Value | None) -> bool:
        return self.units % count == 0 and source not in self.inputs[self.divided :]

    def batched(self, batch: Batch) -> Task:
        if any((value in batch) != (position < self.divided) for position, value in enumerate(self.inputs)):
            return super().batched(batch)
        twin = self.on_twins(batch)
        twin.units *= batch.count
        return twin

    def steps(self) -> list[Step]:
        inputs, others = self.inputs[: self.divided], self.inputs[self.divided :]
        scratch = [Value.scratch(self.scratch_bytes)] if self.scratch_bytes else []
        cost = int(self.cost_per_byte * sum(value.nbytes for value in (*inputs, self.output)))
        return [Step(self.kernel, whole(*inputs, self.output, *others, *scratch), 0, self.units, cost=cost)]


class Several(Task):
    """One step that writes several outputs."""

    def __init__(self, step: Step, inputs: list[Value], outputs: Sequence[Value]) -> None:
        super().__init__(inputs, outputs[0])
        self._step, self._outputs = step, tuple(outputs)

    @property
    def outputs(self) -> tuple[Value, ...]:
        return self._outputs

    def steps(self) -> list[Step]:
        return [self._step]


class InPython(Several):
    """Stops the run loop to call a function on the inputs, followed by the outputs that are no variables."""

    has_effects = True

    def __init__(self, action: Action, inputs: list[Value], outputs: Sequence[Value] = ()) -> None:
        operands = whole(*inputs, *(value for value in outputs if not value.variable))
        super().__init__(Step(PAUSE, operands, 0, 1, action=action), inputs, outputs or [Value.scratch(0)])
