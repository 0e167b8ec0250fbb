"""Puts the stages together: lower, rewrite, place, and assemble a Program."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tflite_py._native.runtime import MACHINE_BYTES, Program, Storage
from tflite_py.errors import InvalidGraphError, ResourceExhaustedError
from tflite_py.graph.constant import Constant, Zeros
from tflite_py.graph.value import Fact, Value, VariableKey
from tflite_py.memory.arena import Block
from tflite_py.memory.placement import Location, Placement
from tflite_py.memory.sharing import Sharing
from tflite_py.passes.fusion import fuse, without_dead
from tflite_py.passes.lowering import Lowerer, Stop, check_size
from tflite_py.passes.scheduling import Settings, schedule
from tflite_py.passes.source import Routine, Source
from tflite_py.passes.survey import Missing
from tflite_py.tasks.batch import Batch, NotBatchable
from tflite_py.tasks.copying import Copy
from tflite_py.tasks.task import Action, Step, Task
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import STRING, Shape, TensorType


class Entry(NamedTuple):
    """Where a program starts, and all that it assumes. Equal entries share a plan."""

    subgraph: int
    position: int
    values: tuple[tuple[int, TensorType | Fact], ...]  # the live tensors, by index
    variable_types: tuple[TensorType | None, ...]
    settings: Settings
    is_called_by_script: bool = False  # then every output gets memory of its own, even a constant


class Plan(NamedTuple):
    """Immutable, and shared by every interpreter of a model."""

    program: Program
    arena_bytes: int
    memory_bytes: int  # the arena, the inputs, the outputs and the variables
    outputs: list[tuple[int, TensorType]]  # by tensor index, as are the next two
    facts: dict[int, Fact]  # the live tensors that need no memory
    passed_on: list[int]  # the inputs that are still live
    stop: Stop | None
    shapes: dict[int, Shape]
    labels: list[str]  # by step
    actions: dict[int, tuple[Action, list[Location]]]  # by step
    preserved: dict[int, Location]
    blocks: list[Block]  # of the arena
    products: int  # the multiply-adds of convolutions and matrix products


def _entered(given: TensorType | Fact) -> Value:
    value = Value(*given.type, *given[1:]) if isinstance(given, Fact) else Value(*given)
    check_size(value)
    if not value.size:
        value.constant = Zeros(0)
    return value


def _live(routine: Routine, values: dict[int, Value], stop: Stop | None, entry: Entry) -> list[int]:
    """The tensors that must outlast the program. The file's constants are always at hand."""
    if not stop:
        return list(routine.subgraph.outputs)
    tensors, node = routine.subgraph.tensors, routine.subgraph.nodes[stop.position]
    return [
        index
        for index in values
        if (routine.last_reads.get(index, -1) >= stop.position or entry.settings.preserves_all)
        and (not tensors[index].constant or index in node.inputs or index in routine.subgraph.inputs)
    ]


def _check_boundary(routine: Routine, index: int) -> None:
    tensor = routine.subgraph.tensors[index]
    if tensor.obstacle or not tensor.type.element.size:
        raise Missing(f"{tensor.obstacle or f'{tensor.type.element} tensors'} as inputs or outputs", f"tensor {index}")


def plan(
    source: Source,
    entry: Entry,
    keys: Sequence[VariableKey],
    resident: Callable[[Constant], Storage],
    check_memory: Callable[[int], None],
) -> Plan:
    """`resident` gives a constant's one home. `check_memory` may refuse the plan before any constant is computed."""
    routine, settings, work = source.routine(entry.subgraph), entry.settings, Work()
    for index in (*routine.subgraph.inputs, *routine.subgraph.outputs) if entry.is_called_by_script else ():
        _check_boundary(routine, index)
    values = {index: _entered(given) for index, given in entry.values}
    if len(values) < len(entry.values):
        raise InvalidGraphError("a tensor is listed as an input twice")
    inputs = {index: values[index] for index, given in entry.values if not isinstance(given, Fact)}
    variables = {key: Value(*each, variable=key) for key, each in zip(keys, entry.variable_types, strict=True) if each}
    lowerer = Lowerer(source, variables)
    stop = lowerer.run(routine, entry.position, values, work)

    outputs: list[tuple[int, Value]] = []
    facts, passed_on = {}, []
    is_whole = entry.is_called_by_script and not stop
    for index in _live(routine, values, stop, entry):
        value = values[index] if stop else lowerer.value(routine, index, values, work)
        if not value.element.size or (value.constant and not is_whole):
            facts[index] = Fact(value.type, value.constant, value.variable)
        elif inputs.get(index) is value and not is_whole:
            passed_on.append(index)
        else:
            outputs.append((index, _output(work, index, value)))
    if is_whole and facts:
        raise InvalidGraphError(f"output {min(facts)} is a handle or an empty list, and has no values")

    tasks = work.tasks
    if count := settings.streams or settings.steps:
        batch, ends = Batch(count), [value for _, value in outputs]
        inputs = {index: batch.widen(value) for index, value in inputs.items()}
        tasks = _batched(fuse(without_dead(tasks, ends)), batch, ends, settings)
        outputs = [(index, batch.widen(value)) for index, value in outputs]
    owners: list[Value | VariableKey] = [*inputs.values(), *(value for _, value in outputs), *keys]
    preserved = (
        {index: value for index, value in values.items() if value.element.size} if settings.preserves_all else {}
    )
    sharing = Sharing()
    steps = schedule(tasks, [value for _, value in outputs], sharing, settings)
    placement = _placed(steps, sharing, owners, preserved, resident)
    sizes = {
        key: max(each.nbytes if each else 0, variables[key].nbytes if key in variables else 0)
        for key, each in zip(keys, entry.variable_types, strict=True)
    }
    memory_bytes = placement.arena_bytes + sum(
        each.nbytes if isinstance(each, Value) else sizes[each] for each in owners
    )
    check_memory(memory_bytes)
    if memory_bytes + placement.constant_bytes > MACHINE_BYTES:
        needed = memory_bytes + placement.constant_bytes
        raise ResourceExhaustedError(f"the model needs {needed:,} bytes, and the machine has {MACHINE_BYTES:,}")
    return Plan(
        _program(steps, placement),
        placement.arena_bytes,
        memory_bytes,
        [(index, value.type) for index, value in outputs],
        facts,
        passed_on,
        stop,
        {index: value.shape for index, value in values.items()},
        [step.label for step in steps],
        _actions(steps, placement),
        {index: placement.locate(value) for index, value in preserved.items()},
        list(placement.blocks.values()),
        sum(task.products for task in tasks),
    )


def _batched(tasks: list[Task], batch: Batch, outputs: list[Value], settings: Settings) -> list[Task]:
    from tflite_py.passes import batching

    if any(value.element is STRING for value in outputs):
        raise NotBatchable
    return (batching.over_streams if settings.streams else batching.over_time)(tasks, batch, outputs)


def _output(work: Work, index: int, value: Value) -> Value:
    """A copy, so that each output can have a home of its own."""
    output, work.label = value.like(value.shape), f"output {index}"
    work.tasks.append(Copy.whole(value, output))
    work.tasks[-1].label = work.label
    return output


def _placed(
    steps: list[Step],
    sharing: Sharing,
    owners: Sequence[Value | VariableKey],
    preserved: Mapping[int, Value],
    resident: Callable[[Constant], Storage],
) -> Placement:
    uses = [[*(operand.value for operand in step.operands), *step.holds] for step in steps]
    if preserved:
        uses = [[*preserved.values(), *(value for used in uses for value in used)]]
    return Placement(uses, sharing, owners, resident)


def _program(steps: list[Step], placement: Placement) -> Program:
    rows = [
        (step.kernel, [] if step.action else placement.addresses(step.operands), step.first, step.last, step.repeats)
        for step in steps
    ]
    return Program(rows, placement.constants)


def _actions(steps: list[Step], placement: Placement) -> dict[int, tuple[Action, list[Location]]]:
    return {
        number: (step.action, [placement.locate(operand.value) for operand in step.operands])
        for number, step in enumerate(steps)
        if step.action
    }
