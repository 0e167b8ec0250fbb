"""What a model remembers from call to call."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tflite_py.errors import InvalidModelError
from tflite_py.graph.graph import Graph, Node, Subgraph, unique_names
from tflite_py.graph.value import VariableKey
from tflite_py.tensor_type import UINT64, TensorType

RANDOM_OPERATORS = ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL")
FILE_OPERATORS = ("FlexSave", "FlexSaveV2", "FlexRestore", "FlexRestoreV2")
GENERATOR = TensorType(UINT64, (3,))  # the key, the counter, and the counter's upper half


def fields(node: Node) -> dict[str, Any]:
    return node.options[1] if node.options else {}


def resource_key(options: dict[str, Any]) -> VariableKey:
    return VariableKey("resource", options.get("container") or "", options.get("shared_name") or "")


def table_key(options: dict[str, Any], kind: str = "keys") -> VariableKey:
    return VariableKey(kind, "", str(options.get("table_id", 0)))


def identity(subgraph: int, tensor: int) -> str:
    return f"{subgraph}:{tensor}"


def nodes_of(subgraph: Subgraph, *operators: str) -> Iterator[Node]:
    return (node for node in subgraph.nodes if node.operator in operators and not node.is_custom)


def state_tensors(number: int, subgraph: Subgraph) -> dict[int, VariableKey]:
    """The is_variable tensors. One that is an input, or that a node writes, starts afresh on every call anyway."""
    flagged = [index for index, tensor in enumerate(subgraph.tensors) if tensor.is_variable]
    given = {*subgraph.inputs, *(index for node in subgraph.nodes for index in node.outputs)} if flagged else set()
    tensors = subgraph.tensors
    return {
        index: VariableKey("tensor", identity(number, index), tensors[index].name)
        for index in flagged
        if index not in given and tensors[index].type.element.size and min(tensors[index].type.shape, default=0) >= 0
    }


def generators(graph: Graph) -> dict[VariableKey, tuple[int, int]]:
    """Each random operator's state, with its two seeds."""
    return {
        VariableKey("random", "", identity(number, node.outputs[0])): (
            fields(node).get("seed", 0),
            fields(node).get("seed2", 0),
        )
        for number, subgraph in enumerate(graph.subgraphs)
        for node in nodes_of(subgraph, *RANDOM_OPERATORS)
        if node.outputs
    }


def initializers(graph: Graph) -> list[int]:
    """The subgraphs that CALL_ONCE names, inner ones first. They run at once, so scripts see initial values."""
    found: dict[int, None] = {}

    def visit(subgraph: Subgraph) -> None:
        for node in nodes_of(subgraph, "CALL_ONCE"):
            index = fields(node).get("init_subgraph_index", 0)
            if not index or graph.subgraphs[index].inputs:
                raise InvalidModelError(f"CALL_ONCE names subgraph {index}, which cannot run alone")
            if index not in found:
                visit(graph.subgraphs[index])
                found[index] = None

    for subgraph in graph.subgraphs:
        visit(subgraph)
    return list(found)


def declared_variables(graph: Graph) -> dict[VariableKey, TensorType | None]:
    """Each variable, with the type that the model reads from it, if it reads just one."""
    reads: dict[VariableKey, set[TensorType]] = {}
    for number, subgraph in enumerate(graph.subgraphs):
        handles = {}
        for node in nodes_of(subgraph, "VAR_HANDLE", "READ_VARIABLE", "HASHTABLE"):
            if node.operator == "VAR_HANDLE":
                handles.update(dict.fromkeys(node.outputs, reads.setdefault(resource_key(fields(node)), set())))
            elif node.operator == "HASHTABLE":
                reads.update({table_key(fields(node), kind): set() for kind in ("keys", "values")})
            elif node.inputs and node.outputs and node.inputs[0] in handles:
                handles[node.inputs[0]].add(subgraph.tensors[node.outputs[0]].pattern)
        reads.update({key: {subgraph.tensors[i].pattern} for i, key in state_tensors(number, subgraph).items()})
    reads.update({key: {GENERATOR} for key in generators(graph)})
    return {key: types.pop() if len(types) == 1 else None for key, types in reads.items()}


def variable_names(keys: list[VariableKey]) -> tuple[str, ...]:
    def name(key: VariableKey) -> str:
        if key.kind == "resource":
            return "/".join(filter(None, key[1:]))
        return (
            key.name
            if key.kind == "tensor"
            else f"{key.kind} of {'generator' if key.kind == 'random' else 'table'} {key.name}"
        )

    return unique_names(map(name, keys))
