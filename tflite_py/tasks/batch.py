"""Many calls of a model as one: each value that differs between them gets a wider twin."""

from __future__ import annotations

from tflite_py.graph.value import Value
from tflite_py.tasks.strided import Loop


class NotBatchable(Exception):
    """The calls must be made one by one."""


class Batch:
    def __init__(self, count: int) -> None:
        self.count = count
        self._twins: dict[Value, tuple[Value, int]] = {}

    def widen(self, value: Value) -> Value:
        """The twin's first axis is `count` times as long, unless that is the only one."""
        if value not in self._twins:
            shape = value.shape if len(value.shape) > 1 else (1, *value.shape)
            twin = Value(value.element, (self.count * shape[0], *shape[1:]), value.quantization, None, value.variable)
            self.put(value, twin, value.nbytes)
        return self[value]

    def put(self, value: Value, twin: Value, stride: int) -> None:
        self._twins[value] = twin, stride

    def __contains__(self, value: Value) -> bool:
        return value in self._twins

    def __getitem__(self, value: Value) -> Value:
        """The twin, or the value itself if every call has the same."""
        return self._twins[value][0] if value in self._twins else value

    def stride(self, value: Value) -> int:
        """The bytes from one call's value to the next's."""
        return self._twins[value][1] if value in self._twins else 0

    def around(self, loops: list[Loop], first_step: int, second_step: int) -> list[Loop]:
        """The loops, inside one more over the calls."""
        loops = [loop for loop in loops if loop[0] > 1]
        if loops and (first_step, second_step) == (loops[-1][0] * loops[-1][1], loops[-1][0] * loops[-1][2]):
            return [*loops[:-1], (loops[-1][0] * self.count, *loops[-1][1:])]
        return [*loops, (self.count, first_step, second_step)]
