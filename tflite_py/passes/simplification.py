"""Rewrites that hold for every shape, made once for each subgraph. Nodes keep their numbers."""

from __future__ import annotations

from collections import Counter

from tflite_py.graph.graph import Node, Subgraph
from tflite_py.graph.state import fields
from tflite_py.graph.value import Value
from tflite_py.tensor_type import INT32, INT64


class _Matcher:
    """Each method gives None where the graph is not as it asks."""

    def __init__(self, subgraph: Subgraph) -> None:
        self.subgraph = subgraph
        self.numbers = {index: number for number, node in enumerate(subgraph.nodes) for index in node.outputs}
        self.readers = Counter([*(index for node in subgraph.nodes for index in node.inputs), *subgraph.outputs])

    def producer(self, index: int | None, operator: str, inputs: int) -> Node | None:
        node = self.subgraph.nodes[self.numbers[index]] if index in self.numbers else None
        is_match = node and (node.operator, node.is_custom, len(node.inputs)) == (operator, False, inputs)
        return node if node and is_match and min(node.inputs) >= 0 else None

    def constants(self, index: int) -> list[int] | None:
        tensor = self.subgraph.tensors[index]
        if (
            not tensor.constant
            or tensor.obstacle
            or tensor.type.element not in (INT32, INT64)
            or tensor.constant.size > 64
        ):
            return None
        values: list[int] = Value(*tensor.type, tensor.constant).array().ravel().tolist()
        return values

    def is_all(self, index: int, value: int) -> bool:
        values = self.constants(index)
        return values is not None and set(values) <= {value}

    def head(self, vector: int, rest: int) -> int | None:
        """The scalar i of a vector [i, rest, rest, ...]."""
        joined = self.producer(vector, "CONCATENATION", 2)
        first = joined.inputs[0] if joined and self.is_all(joined.inputs[1], rest) else None if joined else vector
        reshape = self.producer(first, "RESHAPE", 2)
        return reshape.inputs[0] if reshape and self.constants(reshape.inputs[1]) == [1] else None

    def is_one_row(self, index: int) -> bool:
        reshape, expand = self.producer(index, "RESHAPE", 2), self.producer(index, "EXPAND_DIMS", 2)
        if reshape:
            return (self.constants(reshape.inputs[1]) or [])[:1] == [1]
        return bool(expand and self.constants(expand.inputs[1]) == [0])

    def row_update(self, node: Node) -> Node | None:
        """The converter writes `a[i] = row`, in a recurrent loop, as the concatenation of a[:i], row and a[i + 1:]."""
        if len(node.inputs) != 3 or fields(node).get("axis", 0) or not self.is_one_row(node.inputs[1]):
            return None
        before, after = (self.producer(node.inputs[side], "SLICE", 3) for side in (0, 2))
        if not before or not after or before.inputs[0] != after.inputs[0]:
            return None
        position, increment = self.head(before.inputs[2], -1), self.producer(self.head(after.inputs[1], 0), "ADD", 2)
        is_match = (
            increment
            and increment.inputs[0] == position
            and self.constants(increment.inputs[1]) == [1]
            and fields(increment).get("fused_activation_function", "NONE") == "NONE"
            and self.is_all(before.inputs[1], 0)
            and self.is_all(after.inputs[2], -1)
            and self.readers[node.inputs[0]] == self.readers[node.inputs[2]] == 1
        )
        if position is None or not is_match:
            return None
        return Node("update of one row", (before.inputs[0], node.inputs[1], position), node.outputs)


def simplify(subgraph: Subgraph) -> list[Node | None]:
    """The nodes, with None for those that are no longer needed."""
    nodes: list[Node | None] = list(subgraph.nodes)
    if not any(node.operator == "SLICE" for node in subgraph.nodes):
        return nodes
    matcher = _Matcher(subgraph)
    for number, node in enumerate(subgraph.nodes):
        if node.operator == "CONCATENATION" and not node.is_custom and (update := matcher.row_update(node)):
            nodes[number] = update
            nodes[matcher.numbers[node.inputs[0]]] = nodes[matcher.numbers[node.inputs[2]]] = None
    return nodes
