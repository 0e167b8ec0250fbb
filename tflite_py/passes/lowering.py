"""Runs every node's rule, in order, and collects the tasks. Those on constants are folded as they appear."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tflite_py._native.runtime import MAX_RANK
from tflite_py.errors import InvalidGraphError, ResourceExhaustedError, UnsupportedError
from tflite_py.graph.constant import Literal
from tflite_py.graph.graph import ABSENT, Declaration, Node, Subgraph
from tflite_py.graph.value import Value, VariableKey
from tflite_py.ops import OPERATORS
from tflite_py.ops.site import Declared, Site
from tflite_py.tasks.copying import Copy
from tflite_py.tasks.folding import fold
from tflite_py.tasks.task import Task
from tflite_py.tensor_type import Shape, TensorType

MAX_ELEMENTS = 2**31 - 1  # in one tensor, as in LiteRT


class Lowered(NamedTuple):
    tasks: list[Task]
    inputs: list[Value]
    outputs: list[Value]  # copies of the subgraph's, so that each can have a home of its own
    values: dict[int, Value]  # by tensor index


def lower(
    subgraph: Subgraph, shapes: Sequence[Shape], variable_types: Mapping[VariableKey, TensorType], place: str = ""
) -> Lowered:
    """`place` starts each node's label in messages."""
    lowerer = _Lowerer(subgraph, shapes, variable_types)
    for number, node in enumerate(subgraph.nodes):
        lowerer.add(node, f"{place}node {number}")
    return lowerer.finish()


def _check_size(value: Value) -> None:
    if min(value.shape, default=0) < 0:
        raise InvalidGraphError(f"{value} has a dimension that is not known: resize the inputs first")
    if max((value.size, *value.shape)) > MAX_ELEMENTS:
        raise ResourceExhaustedError(f"{value} is too large: a tensor has at most {MAX_ELEMENTS:,} elements")


class _Lowerer:
    def __init__(
        self, subgraph: Subgraph, shapes: Sequence[Shape], variable_types: Mapping[VariableKey, TensorType]
    ) -> None:
        self._subgraph = subgraph
        self._variables = {key: Value(*stored, variable=key) for key, stored in variable_types.items()}
        self._tasks: list[Task] = []
        self._values: dict[int, Value] = {}
        self._missing: dict[str, list[str]] = {}  # the places that need each unsupported feature
        self._guessed: set[int] = set()  # tensors that follow an unsupported node
        for index, shape in zip(subgraph.inputs, shapes, strict=True):
            tensor = subgraph.tensors[index]
            if index in self._values:
                raise InvalidGraphError(f"tensor {index} is listed as an input twice")
            self._values[index] = Value(*tensor.type._replace(shape=shape))
            _check_size(self._values[index])

    def add(self, node: Node, place: str) -> None:
        try:
            self._add(node, f"{place} ({node.operator})")
            return
        except UnsupportedError as error:
            name = f"custom operator {node.operator!r}" if node.is_custom else node.operator
            if not (str(error).endswith("known at run time") and self._guessed.intersection(node.inputs)):
                self._missing.setdefault(f"{name} with {error}" if str(error) else name, []).append(place)
        except (InvalidGraphError, ResourceExhaustedError) as error:
            if not self._guessed.intersection(node.inputs):
                raise type(error)(f"{place} ({node.operator}): {error}") from None
        # Go on with what the file declares, to find everything else that is missing.
        self._values.update({index: Value(*self._subgraph.tensors[index].type) for index in node.outputs})
        self._guessed.update(node.outputs)

    def finish(self) -> Lowered:
        subgraph = self._subgraph
        for index in (*subgraph.inputs, *subgraph.outputs):
            if obstacle := _boundary_obstacle(subgraph.tensors[index]):
                self._missing.setdefault(f"{obstacle} as inputs or outputs", []).append(f"tensor {index}")
        if self._missing:
            lines = (f"\n  {feature}: {', '.join(places)}" for feature, places in self._missing.items())
            raise UnsupportedError(f"the model needs what tflite-py does not support:{''.join(lines)}")
        outputs = []
        for index in subgraph.outputs:
            result = self._value(index)
            outputs.append(Value(*result.type))
            self._tasks.append(Copy.whole(result, outputs[-1]))
            self._tasks[-1].label = f"output {index}"
        return Lowered(self._tasks, [self._values[index] for index in subgraph.inputs], outputs, self._values)

    def _value(self, index: int) -> Value:
        if index not in self._values:
            tensor = self._subgraph.tensors[index]
            if not tensor.constant and 0 not in tensor.type.shape:
                raise InvalidGraphError(f"tensor {index} ({tensor.name!r}) is read before it is written")
            self._values[index] = Value(*tensor.type, tensor.constant or Literal(b""))
        return self._values[index]

    def _add(self, node: Node, label: str) -> None:
        operator = None if node.is_custom else OPERATORS.get(node.operator)
        if operator is None:
            raise UnsupportedError
        tensors = self._subgraph.tensors
        for index in (*node.inputs, *node.outputs):
            if index != ABSENT and tensors[index].obstacle:
                raise UnsupportedError(tensors[index].obstacle)
        inputs = [None if index == ABSENT else self._value(index) for index in node.inputs]
        declared = (Declared(*tensors[index].type) for index in node.outputs)
        site = Site(inputs, operator.options_of(node), declared, self._variables)
        lowering = operator.infer(site)
        site.require(
            len(site.outputs) == len(node.outputs), f"it has {len(site.outputs)} outputs, not {len(node.outputs)}"
        )
        for index, output in zip(node.outputs, site.outputs, strict=True):
            site.require(
                index not in self._values and not tensors[index].constant, f"tensor {index} already has a value"
            )
            _check_size(output)
            self._values[index] = output
            if 0 in output.shape:
                output.constant = Literal(b"")
        if self._guessed.intersection(node.inputs):
            self._guessed.update(node.outputs)
        elif not site.outputs or any(0 not in output.shape for output in site.outputs):
            for task in lowering():
                self._emit(task, label)

    def _emit(self, task: Task, label: str) -> None:
        task.label = label
        if task.has_effects or task.output.variable:
            self._tasks.append(task)
        elif 0 in task.output.shape:
            task.output.constant = Literal(b"")
        elif all(value.constant for value in task.inputs):
            fold(task.steps(), task.inputs, task.output, label)
        else:
            self._tasks.append(task)


def _boundary_obstacle(tensor: Declaration) -> str | None:
    if len(tensor.type.shape) > MAX_RANK:
        return f"tensors of more than {MAX_RANK} dimensions"
    return tensor.obstacle or (None if tensor.type.element.size else f"{tensor.type.element} tensors")
