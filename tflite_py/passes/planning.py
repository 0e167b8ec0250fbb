"""Puts the stages together, and assembles the result into a Program."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tflite_py._native.runtime import Program, Storage
from tflite_py.errors import InvalidGraphError
from tflite_py.graph.constant import Constant
from tflite_py.graph.graph import Subgraph
from tflite_py.graph.value import Value, VariableKey
from tflite_py.memory.arena import lay_out
from tflite_py.memory.sharing import Sharing, share
from tflite_py.passes.chaining import chain
from tflite_py.passes.fusion import fuse, without_dead
from tflite_py.passes.lowering import lower
from tflite_py.tasks.task import Action, Step
from tflite_py.tensor_type import Shape, TensorType

# Then come one region for each input, each output and each of the model's variables.
CONSTANTS, ARENA = 0, 1


class Location(NamedTuple):
    type: TensorType
    region: int
    offset: int
    constant: Constant | None


class Plan(NamedTuple):
    """Immutable, and shared by every interpreter of a model that has these input shapes and variable types."""

    program: Program
    arena_bytes: int
    output_types: list[TensorType]
    shapes: dict[int, Shape]  # by tensor index
    labels: list[str]  # by step
    actions: dict[int, tuple[Action, list[Location]]]  # by step
    preserved: dict[int, Location]  # by tensor index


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
    regions: dict[Value | VariableKey, int] = {
        owner: region for region, owner in enumerate((*inputs, *outputs, *variables), ARENA + 1)
    }
    sharing = Sharing()
    if not preserves_all:
        tasks, sharing = share(chain(fuse(without_dead(tasks, outputs))), {*inputs, *outputs})

    steps: list[Step] = []
    labels: list[str] = []
    for task in tasks:
        try:
            steps += task.steps()
        except InvalidGraphError as error:
            raise InvalidGraphError(f"{task.label}: {error}") from None
        labels += [step.label or task.label for step in steps[len(labels) :]]

    def in_arena(root: Value) -> bool:
        return not (root.constant or root.variable or root in regions)

    preserved = {index: value for index, value in values.items() if preserves_all and value.element.size}
    uses = [[sharing.home(operand.value)[0] for operand in step.operands] for step in steps]
    if preserves_all:
        uses = [[*preserved.values(), *(root for roots in uses for root in roots)]]
    offsets, arena_bytes = lay_out([[root for root in roots if in_arena(root)] for roots in uses])
    constants: dict[Value, Storage] = {}

    def place_of(value: Value) -> tuple[int, int]:
        root, offset = sharing.home(value)
        if root.constant:
            if root not in constants:
                constants[root] = resident(root.constant)
            return CONSTANTS, constants[root].address + offset
        return (ARENA, offsets[root] + offset) if root in offsets else (regions[root.variable or root], offset)

    def locate(value: Value) -> Location:
        return Location(value.type, *((CONSTANTS, 0) if value.constant else place_of(value)), value.constant)

    rows, actions = [], {}
    for kernel, operands, first, last, repeats, action, _ in steps:
        if action:
            actions[len(rows)] = action, [locate(operand.value) for operand in operands]
            operands = ()
        placed = [(region, start + offset, stride) for value, offset, stride in operands for region, start in [place_of(value)]]
        rows.append((kernel, placed, first, last, repeats))
    return Plan(
        Program(rows, list(constants.values())),
        arena_bytes,
        [output.type for output in outputs],
        {index: value.shape for index, value in values.items()},
        labels,
        actions,
        {index: locate(value) for index, value in preserved.items()},
    )
