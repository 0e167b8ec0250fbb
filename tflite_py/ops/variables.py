"""Resource variables.

A program is made for the types that its variables have when it starts, and follows them from node
to node. An assignment that keeps the type is a plain copy; any other goes through the ResourceVariable.
"""

from __future__ import annotations

from tflite_py.errors import InvalidGraphError
from tflite_py.graph.state import resource_key
from tflite_py.graph.value import Value, VariableKey
from tflite_py.ops.registry import Caller, Later, Lowering, Operand, builtin, nothing
from tflite_py.ops.site import Scope, Site
from tflite_py.tasks.copying import Copy
from tflite_py.tasks.general import InPython
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import RESOURCE, STRING


def handle(op: Site, kind: str = "resource") -> VariableKey:
    key = op.input(0, RESOURCE).variable
    if key is None or key.kind != kind:
        raise InvalidGraphError("its first input is not a handle of the right kind")
    return key


def assign(work: Work, scope: Scope, key: VariableKey, source: Value) -> None:
    stored = scope.variables.get(key)
    if stored and stored.type == source.type:
        work.add(Copy.whole(source, stored))
        return
    retyped = scope.variables[key] = Value(*source.type, variable=key)
    work.add(InPython(lambda tensors, variables: variables[key]._store(tensors[0]), [source], [retyped]))


@builtin("VAR_HANDLE", "VarHandleOptions", inputs=0, types="resource")
def var_handle(op: Site) -> Lowering:
    op.output((), RESOURCE).variable = resource_key(op.options)
    return nothing


@builtin("READ_VARIABLE")
def read_variable(op: Site) -> Lowering:
    key, declared = handle(op), op.next_declared()
    stored = op.scope.variables.get(key)
    if stored is None:
        # Another signature, or the script, may assign it first, and there is then a new plan. If not, this raises.
        if declared.element is None or declared.shape is None:
            raise InvalidGraphError(f"variable {key.name!r} is read before it has been assigned")
        op.output(declared.shape, declared.element, declared=declared)
        return Later(lambda caller, _: [caller.state[key].tensor])
    op.require(
        declared.element in (None, stored.element), f"it reads {declared.element}, but {key.name!r} holds {stored}"
    )
    output = op.rearranged(stored, stored.shape, declared)
    return lambda work: work.add(Copy.whole(stored, output))


@builtin("ASSIGN_VARIABLE", inputs=2)
def assign_variable(op: Site) -> Lowering:
    key, source = handle(op), op.input(1)

    def store(caller: Caller, operands: list[Operand]) -> list[Operand]:
        caller.state[key]._store(caller.tensor(operands[1]))
        return []

    if source.element is STRING:  # the old strings may still be in use, and only a tensor of their own can hold them
        return Later(store)
    return lambda work: assign(work, op.scope, key, source)


@builtin("CALL_ONCE", "CallOnceOptions", inputs=0, types="")
def call_once(op: Site) -> Lowering:
    """The subgraph has already run: see `initializers`."""
    return nothing
