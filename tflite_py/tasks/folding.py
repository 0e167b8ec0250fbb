"""Steps whose inputs are all constants run ahead of time, on the same kernels: weight packing is one case."""

from __future__ import annotations

from collections.abc import Iterable

from tflite_py._native.runtime import Program, Storage, failure
from tflite_py.graph.constant import Constant, Literal
from tflite_py.graph.value import Value
from tflite_py.tasks.task import Step

_MAX_DEPTH = 4  # of deferred computations; it bounds the recursion, and the size of a key


class _Deferred(Constant):
    """Computed on demand. A model that already holds these bytes, or never needs them, does not compute them."""

    def __init__(self, steps: list[Step], output: Value, label: str) -> None:
        self._steps, self._output, self._label = steps, output, label
        self._inputs = {value: value.constant for step in steps for value, _, _ in step.operands}
        names = {value: constant.key if constant else i for i, (value, constant) in enumerate(self._inputs.items())}
        self.size = output.nbytes
        self.depth = 1 + max((constant.depth for constant in self._inputs.values() if constant), default=0)
        self.key = tuple(
            (step.kernel, step.units, *((names[value], offset, stride) for value, offset, stride in step.operands))
            for step in steps
        )

    def load(self) -> Storage:
        homes = {value: known.load() if known else Storage(value.nbytes) for value, known in self._inputs.items()}
        rows = [
            (step.kernel, [(0, homes[value].address + at, stride) for value, at, stride in step.operands], *step.units)
            for step in self._steps
        ]
        if outcome := Program(rows, []).run_on_constants():
            raise failure(self._label, outcome)
        return homes[self._output]


def fold(steps: list[Step], inputs: Iterable[Value], output: Value, label: str) -> list[Step]:
    """The steps that are left for run time: none if the inputs are constants, for then the output is one."""
    if not all(value.constant for value in inputs):
        return steps
    deferred = _Deferred(steps, output, label)
    output.constant = deferred if deferred.depth < _MAX_DEPTH else Literal(bytes(deferred.read()))
    return []
