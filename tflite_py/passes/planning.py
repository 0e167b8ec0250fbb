"""Puts the stages together: lower, rewrite, place, and assemble a Program."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tflite_py._native.runtime import Program, Storage
from tflite_py.errors import InvalidGraphError
from tflite_py.graph.constant import Constant
from tflite_py.graph.graph import Subgraph
from tflite_py.graph.value import VariableKey
from tflite_py.memory.placement import Location, Placement
from tflite_py.memory.sharing import Sharing, share
from tflite_py.passes.chaining import chain
from tflite_py.passes.fusion import fuse, without_dead
from tflite_py.passes.lowering import lower
from tflite_py.tasks.task import Action, Step, Task
from tflite_py.tensor_type import Shape, TensorType


class Plan(NamedTuple):
    """Immutable, and shared by every interpreter of a model that has these input shapes and variable types."""

    program: Program
    arena_bytes: int
    output_types: list[TensorType]
    shapes: dict[int, Shape]  # by tensor index
    labels: list[str]  # by step
    actions: dict[int, tuple[Action, list[Location]]]  # by step
    preserved: dict[int, Location]  # by tensor index


def _labelled_steps(tasks: list[Task]) -> tuple[list[Step], list[str]]:
    steps: list[Step] = []
    labels: list[str] = []
    for task in tasks:
        try:
            steps += task.steps()
        except InvalidGraphError as error:
            raise InvalidGraphError(f"{task.label}: {error}") from None
        labels += [step.label or task.label for step in steps[len(labels) :]]
    return steps, labels


def plan(
    subgraph: Subgraph,
    shapes: Sequence[Shape],
    variables: Mapping[VariableKey, TensorType | None],
    resident: Callable[[Constant], Storage],
    preserves_all: bool,
    place: str,
) -> Plan:
    """`resident` gives a constant's one home. With `preserves_all`, nothing is rewritten and no memory is reused."""
    tasks, inputs, outputs, values = lower(subgraph, shapes, {key: t for key, t in variables.items() if t}, place)
    sharing, preserved = Sharing(), {}
    if preserves_all:
        preserved = {index: value for index, value in values.items() if value.element.size}
    else:
        tasks, sharing = share(chain(fuse(without_dead(tasks, outputs))), {*inputs, *outputs})
    steps, labels = _labelled_steps(tasks)

    uses = [[operand.value for operand in step.operands] for step in steps]
    if preserves_all:
        uses = [[*preserved.values(), *(value for used in uses for value in used)]]
    placement = Placement(uses, sharing, [*inputs, *outputs, *variables], resident)
    rows = [
        (step.kernel, [] if step.action else [placement.address(*each) for each in step.operands], *step.units)
        for step in steps
    ]
    actions = {
        number: (step.action, [placement.locate(operand.value) for operand in step.operands])
        for number, step in enumerate(steps)
        if step.action
    }
    return Plan(
        Program(rows, placement.constants),
        placement.arena_bytes,
        [output.type for output in outputs],
        {index: value.shape for index, value in values.items()},
        labels,
        actions,
        {index: placement.locate(value) for index, value in preserved.items()},
    )
