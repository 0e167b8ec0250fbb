"""A graph, with what planning needs of it whatever the shapes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tflite_py.errors import UnsupportedError
from tflite_py.graph.graph import ABSENT, Graph, Node, Subgraph
from tflite_py.graph.state import identity, state_tensors
from tflite_py.graph.value import Value, VariableKey
from tflite_py.ops.registry import Operator, builtin, custom
from tflite_py.ops.site import Declared, Scope, Site
from tflite_py.passes.simplification import simplify


class Routine(NamedTuple):
    """One subgraph, simplified."""

    number: int
    subgraph: Subgraph
    nodes: list[Node | None]
    last_reads: dict[int, int]  # the number of the last node that reads each tensor; past the end for an output
    state: dict[int, VariableKey]  # the is_variable tensors

    def label(self, position: int) -> str:
        place = f"subgraph {self.number}, " if self.number else ""
        return f"{place}node {position} ({self.subgraph.nodes[position].operator})"

    def site(self, position: int, node: Node, operator: Operator, inputs: list[Value | None], scope: Scope) -> Site:
        tensors = self.subgraph.tensors
        for index in (*node.inputs, *node.outputs):
            if index != ABSENT and tensors[index].obstacle:
                raise UnsupportedError(tensors[index].obstacle)
        declared = iter([Declared(*tensors[index].pattern) for index in node.outputs])
        site = Site(inputs, operator.options_of(node), declared, scope)
        site.label, site.output_count = self.label(position), len(node.outputs)
        site.origin = self.number, node
        site.identity = identity(self.number, node.outputs[0]) if node.outputs else ""
        if node.intermediates:
            site.intermediates = [tensors[index].type.quantization for index in node.intermediates]
        return site


class Source:
    def __init__(self, graph: Graph, custom_operators: Mapping[str, Operator], is_micro: bool) -> None:
        self.graph, self.custom_operators, self.is_micro = graph, custom_operators, is_micro
        self.node_count = sum(len(subgraph.nodes) for subgraph in graph.subgraphs)
        self._routines: dict[int, Routine] = {}

    def routine(self, number: int) -> Routine:
        if number not in self._routines:
            subgraph = self.graph.subgraphs[number]
            nodes = simplify(subgraph)
            last_reads = {index: position for position, node in enumerate(nodes) if node for index in node.inputs}
            last_reads.update(dict.fromkeys(subgraph.outputs, len(nodes)))
            self._routines[number] = Routine(number, subgraph, nodes, last_reads, state_tensors(number, subgraph))
        return self._routines[number]

    def operator(self, node: Node) -> Operator:
        """Raises an UnsupportedError with no text if there is none."""
        if node.is_custom:
            found = self.custom_operators.get(node.operator) or custom.get(node.operator)
        else:
            found = builtin.get(node.operator)
        if found is None:
            raise UnsupportedError
        return found
