"""Runs each node's rule, in order, and collects the tasks, until a shape depends on data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tflite_py._native.runtime import MACHINE_BYTES
from tflite_py.errors import Error, InvalidGraphError, ResourceExhaustedError, UnsupportedError
from tflite_py.graph.constant import Zeros
from tflite_py.graph.graph import ABSENT, Node
from tflite_py.graph.value import Value, VariableKey
from tflite_py.ops.registry import Later
from tflite_py.ops.site import NeedsValue, NotStatic, Scope, Site
from tflite_py.ops.variables import assign
from tflite_py.passes.source import Routine, Source
from tflite_py.passes.survey import Missing
from tflite_py.tasks import control
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import TensorType

MAX_ELEMENTS = 2**31 - 1  # in one tensor, as in LiteRT
# Subgraphs are lowered again for each call of them. This bounds the nodes of one program.
_NODES_PER_NODE, _SPARE_NODES = 32, 20_000


class Stop(NamedTuple):
    """Why a program ends before its subgraph does: a node needs a tensor's value, or runs in Python."""

    position: int
    needs: int | None = None
    later: Later | None = None


def check_size(value: Value | TensorType) -> None:
    if min(value.shape, default=0) < 0:
        raise InvalidGraphError(f"{value} has a dimension that is not known: resize the inputs first")
    # numpy cannot describe an empty array whose other dimensions are too large.
    if (value.size or math.prod(filter(None, value.shape))) > MAX_ELEMENTS:
        raise ResourceExhaustedError(f"{value} is too large: a tensor has at most {MAX_ELEMENTS:,} elements")
    if value.nbytes > MACHINE_BYTES:
        raise ResourceExhaustedError(f"{value} needs {value.nbytes:,} bytes, and the machine has {MACHINE_BYTES:,}")


class Lowerer(Scope):
    def __init__(self, source: Source, variables: dict[VariableKey, Value]) -> None:
        super().__init__(source.graph, variables, source.is_micro)
        self._source = source
        self._nodes_left = _NODES_PER_NODE * source.node_count + _SPARE_NODES

    def trace(self, subgraph: int, arguments: Sequence[Value], work: Work) -> list[Value]:
        routine, label = self._source.routine(subgraph), work.label
        values = dict(zip(routine.subgraph.inputs, arguments, strict=True))
        if self.run(routine, 0, values, work):
            raise NotStatic
        work.label = label
        return [self.value(routine, index, values, work) for index in routine.subgraph.outputs]

    def run(self, routine: Routine, start: int, values: dict[int, Value], work: Work) -> Stop | None:
        """Adds each tensor to `values`, by its index."""
        for position in range(start, len(routine.nodes)):
            if node := routine.nodes[position]:
                try:
                    if later := self._add(routine, position, node, values, work):
                        return Stop(position, later=later)
                except NeedsValue as need:
                    return Stop(position, needs=node.inputs[need.position])
                except UnsupportedError as error:
                    raise Missing.at(routine, position, error) from None
                except Error as error:
                    raise type(error)(f"{routine.label(position)}: {error}") from error.__cause__
        return None

    def value(self, routine: Routine, index: int, values: dict[int, Value], work: Work) -> Value:
        if index in routine.state and not (index in values and values[index].constant):  # unless a shape needed it
            values[index] = control.read(work, self.variables[routine.state[index]])
        elif index not in values:
            tensor = routine.subgraph.tensors[index]
            if not tensor.constant and 0 not in tensor.type.shape:
                raise InvalidGraphError(f"tensor {index} ({tensor.name!r}) is read before it is written")
            values[index] = Value(*tensor.type, tensor.constant or Zeros(0))
            check_size(values[index])
        return values[index]

    def _add(self, routine: Routine, position: int, node: Node, values: dict[int, Value], work: Work) -> Later | None:
        self._nodes_left -= 1
        if self._nodes_left < 0:
            raise ResourceExhaustedError("its subgraphs call each other too many times")
        operator = self._source.operator(node)
        inputs = [None if index == ABSENT else self.value(routine, index, values, work) for index in node.inputs]
        site = routine.site(position, node, operator, inputs, self)
        lowering = operator.infer(site)
        if len(site.outputs) != len(node.outputs):
            raise InvalidGraphError(f"it has {len(site.outputs)} outputs, not {len(node.outputs)}")
        for index in node.outputs:
            if index in values or routine.subgraph.tensors[index].constant or node.outputs.count(index) > 1:
                raise InvalidGraphError(f"tensor {index} already has a value")
        if isinstance(lowering, Later):
            return lowering
        values.update(zip(node.outputs, site.outputs, strict=True))
        if site.passes_values_on or self._has_work(site):
            work.label = site.label
            lowering(work)
            self._remember(routine, node, site, values, work)
        return None

    @staticmethod
    def _has_work(site: Site) -> bool:
        for output in site.outputs:
            check_size(output)
            if not output.size:
                output.constant = Zeros(0)
        return not site.outputs or any(output.size for output in site.outputs)

    def _remember(self, routine: Routine, node: Node, site: Site, values: dict[int, Value], work: Work) -> None:
        for position, updated in site.updates.items():
            index = node.inputs[position]
            if index in routine.state:
                assign(work, self, routine.state[index], updated)
                values.pop(index, None)
            elif routine.subgraph.tensors[index].is_variable:
                values[index] = updated
