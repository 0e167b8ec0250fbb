"""Tasks that no pass needs to look into."""

from __future__ import annotations

from collections.abc import Sequence

from tflite_py._native.runtime import PAUSE
from tflite_py.graph.value import Value
from tflite_py.tasks.task import Action, Step, Task, whole


class Call(Task):
    """One kernel on the inputs, the output and then any tables and scratch."""

    def __init__(
        self, kernel: bytes, inputs: list[Value], output: Value, units: int, extra: Sequence[Value] = ()
    ) -> None:
        super().__init__(inputs, output)
        self._step = Step(kernel, whole(*inputs, output, *extra), 0, units)

    def steps(self) -> list[Step]:
        return [self._step]


class InPython(Task):
    """Stops the run loop to call a function on the inputs."""

    has_effects = True

    def __init__(self, action: Action, inputs: list[Value], output: Value) -> None:
        super().__init__(inputs, output)
        self._action = action

    def steps(self) -> list[Step]:
        return [Step(PAUSE, whole(*self.inputs), 0, 1, action=self._action)]
