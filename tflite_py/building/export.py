"""A model whose variables start from given values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tflite_py._native.runtime import Tensor
from tflite_py.building.builder import Builder
from tflite_py.building.draft import Draft
from tflite_py.graph.graph import Node
from tflite_py.graph.state import state_tensors
from tflite_py.graph.value import Value
from tflite_py.model import Model
from tflite_py.tensor_type import RESOURCE


def _drop_initializers(builder: Builder, model: Model) -> None:
    for draft in builder._drafts:
        draft.nodes = [node for node in draft.nodes if node.operator != "CALL_ONCE" or node.is_custom]
    called = {number for draft in builder._drafts for node in draft.nodes for number in node.subgraphs}
    for number in set(model._initializers) - called:
        if builder._drafts[number] not in builder._signatures.values():
            builder._drafts[number] = Draft("unused")


def _keep_in_a_resource(builder: Builder, draft: Draft, index: int, name: str, tensor: Tensor) -> None:
    """The format gives an is_variable tensor no initial value, so it is read from a resource and assigned back."""
    while name in builder.variables:
        name += "_"
    builder.variable(name, tensor, tensor.quantization)
    handle = draft.declare(name, Value(RESOURCE, ()))
    options = ("VarHandleOptions", {"container": "", "shared_name": name})
    draft.nodes[:0] = Node("VAR_HANDLE", (), (handle,), options), Node("READ_VARIABLE", (handle,), (index,))
    draft.nodes.append(Node("ASSIGN_VARIABLE", (handle, index), ()))


def _fill_table(builder: Builder, number: int, keys: Tensor, values: Tensor) -> None:
    key_type, value_type = (each.type.element.name.upper() for each in (keys, values))
    table = builder.op("HASHTABLE", table_id=number, key_dtype=key_type, value_dtype=value_type)
    builder.multi_op("HASHTABLE_IMPORT", table, keys, values)


def with_state(model: Model, tensors: Sequence[Tensor | None]) -> Builder:
    """Random generators start again from their seeds: the format has no place for their state."""
    builder, state = Builder(model), dict(zip(model._keys, tensors, strict=True))
    names = dict(zip(model._keys, model._variable_names, strict=True))
    _drop_initializers(builder, model)
    for number, subgraph in enumerate(model._graph.subgraphs):
        for index, key in state_tensors(number, subgraph).items():
            if builder._drafts[number].nodes and (tensor := state[key]):
                _keep_in_a_resource(builder, builder._drafts[number], index, names[key], tensor)

    for key, tensor in state.items():
        if tensor and key.kind == "resource":
            builder._initialize(builder.variables[names[key]], builder.constant(tensor))
        elif tensor and key.kind == "keys" and (values := state[key._replace(kind="values")]):
            builder._setup.append(partial(_fill_table, builder, int(key.name), tensor, values))
    return builder
