"""Resource variables.

A program is made for the types that its variables have when it starts, and follows them from node
to node. An assignment that keeps the type is a plain copy; any other goes through the ResourceVariable.
"""

from __future__ import annotations

from collections.abc import Iterator

from tflite_py.errors import InvalidGraphError, InvalidModelError, UnsupportedError
from tflite_py.graph.graph import Graph, Node, Subgraph
from tflite_py.graph.value import Value, VariableKey
from tflite_py.ops.registry import OPERATORS, Lowering, builtin, no_tasks
from tflite_py.ops.site import Site
from tflite_py.tasks.copying import Copy
from tflite_py.tasks.general import InPython
from tflite_py.tensor_type import RESOURCE, TensorType


def _key(options: dict[str, str | None]) -> VariableKey:
    return options["container"] or "", options["shared_name"] or ""


def _handle(op: Site) -> VariableKey:
    key = op.input(0, RESOURCE).variable
    if key is None:
        raise UnsupportedError("a handle that does not come from VAR_HANDLE")
    return key


@builtin("VAR_HANDLE", "VarHandleOptions", inputs=0, types="resource")
def var_handle(op: Site) -> Lowering:
    op.output((), RESOURCE).variable = _key(op.options)
    return no_tasks


@builtin("READ_VARIABLE")
def read_variable(op: Site) -> Lowering:
    key, declared = _handle(op), op.next_declared()
    stored = op.variables.get(key)
    if stored is None:
        # Another signature, or the script, may assign it before this runs. If not, reading its tensor raises.
        if declared.element is None or declared.shape is None:
            raise InvalidGraphError(f"variable {key[1]!r} is read before it has been assigned")
        output = op.output(declared.shape, declared.element, declared=declared)
        return lambda: [InPython(lambda _, variables: variables[key].tensor, [], output)]
    op.require(
        declared.element in (None, stored.element), f"it reads {declared.element}, but {key[1]!r} holds {stored}"
    )
    output = op.rearranged(stored, stored.shape, declared)
    return lambda: [Copy.whole(stored, output)]


@builtin("ASSIGN_VARIABLE", inputs=2)
def assign_variable(op: Site) -> Lowering:
    key, source = _handle(op), op.input(1)
    stored = op.variables.get(key)
    if stored and stored.type == source.type:
        return lambda: [Copy.whole(source, stored)]
    retyped = op.variables[key] = Value(*source.type, variable=key)
    return lambda: [InPython(lambda tensors, variables: variables[key]._store(tensors[0]), [source], retyped)]


@builtin("CALL_ONCE", "CallOnceOptions", inputs=0, types="")
def call_once(op: Site) -> Lowering:
    """The subgraph has already run: see `initializers`."""
    return no_tasks


def _nodes(subgraph: Subgraph, *operators: str) -> Iterator[Node]:
    return (node for node in subgraph.nodes if node.operator in operators and not node.is_custom)


def initializers(graph: Graph) -> list[int]:
    """The subgraphs that CALL_ONCE names. They run at the start, so that scripts see the initial values."""
    found: dict[int, None] = {}
    for subgraph in graph.subgraphs:
        has_touched_state = False
        for node in _nodes(subgraph, "CALL_ONCE", "READ_VARIABLE", "ASSIGN_VARIABLE"):
            if node.operator != "CALL_ONCE":
                has_touched_state = True
                continue
            index = OPERATORS["CALL_ONCE"].options_of(node)["init_subgraph_index"]
            if not 0 < index < len(graph.subgraphs) or graph.subgraphs[index].inputs:
                raise InvalidModelError(f"CALL_ONCE names subgraph {index}, which is missing or cannot run alone")
            if has_touched_state or any(_nodes(graph.subgraphs[index], "CALL_ONCE")):
                raise UnsupportedError("the model has a CALL_ONCE inside another, or after a variable is used")
            found[index] = None
    return list(found)


def declared_variables(graph: Graph) -> dict[VariableKey, TensorType | None]:
    """Each variable, with the type that the model reads from it, if it reads just one."""
    reads: dict[VariableKey, set[TensorType]] = {}
    for subgraph in graph.subgraphs:
        handles = {}
        for node in _nodes(subgraph, "VAR_HANDLE", "READ_VARIABLE"):
            if node.operator == "VAR_HANDLE":
                types = reads.setdefault(_key(OPERATORS["VAR_HANDLE"].options_of(node)), set())
                handles.update(dict.fromkeys(node.outputs, types))
            elif node.inputs and node.outputs and node.inputs[0] in handles:
                tensor = subgraph.tensors[node.outputs[0]]
                handles[node.inputs[0]].add(tensor.type._replace(shape=tensor.shape_signature))
    return {key: types.pop() if len(types) == 1 else None for key, types in reads.items()}
