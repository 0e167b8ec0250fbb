"""Hash tables. Each is two variables, its keys in rising order and their values, and a lookup is a binary search."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tflite_py._native.runtime import ResourceVariable, tensor_of
from tflite_py.errors import InvalidArgumentError
from tflite_py.graph.shapes import agree
from tflite_py.graph.state import table_key
from tflite_py.graph.value import Value, VariableKey
from tflite_py.ops.registry import Caller, Later, Lowering, Operand, builtin, nothing
from tflite_py.ops.site import Site
from tflite_py.ops.variables import handle
from tflite_py.tasks import control
from tflite_py.tasks.copying import Gather
from tflite_py.tasks.quantized import zero_of
from tflite_py.tasks.reduction import search
from tflite_py.tasks.strided import View
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import INT32, INT64, RESOURCE, STRING, UINT8

_ENTRIES = (INT64, STRING)


def put_in_order(variables: Mapping[VariableKey, ResourceVariable], key: VariableKey) -> None:
    """Of equal keys, the first stays. Strings go by their numbers, which differ from process to process."""
    keys, values = (variables[key._replace(kind=kind)] for kind in ("keys", "values"))
    if not values.is_initialized or len(keys.shape) != 1 or keys.shape != values.shape:
        raise InvalidArgumentError(f"the keys and the values of table {key.name} do not go together")
    _, order = np.unique(variables[key].tensor.view(), return_index=True)
    for variable in (keys, values):
        variable._store(tensor_of(variable.tensor.numpy()[order]))


def _table(op: Site) -> tuple[Value, Value] | None:
    key = handle(op, "keys")
    keys, values = (op.scope.variables.get(key._replace(kind=kind)) for kind in ("keys", "values"))
    return (keys, values) if keys and values else None


def _find(work: Work, keys: Value, values: Value, wanted: Value, default: Value, output: Value) -> Term:
    """Returns whether each was there."""
    keys, wanted = work.widen(keys), work.widen(wanted)
    places = work.compute((Term.of(search(work, keys, wanted)) - 1).maximum(0), (wanted.size,))
    is_found = Term.of(work.add(Gather(keys, places, 0, 0, keys.like(places.shape)))).equals(Term.of(wanted))
    found, shape = (
        work.add(Gather(values, places, 0, 0, output.like(output.shape))),
        (wanted.size, output.size // wanted.size),
    )
    rows = Term.of(View.of(work.compute(is_found, places.shape), (wanted.size, 1)), shape)
    work.compute(rows.select(Term.of(found), Term.of(View.of(default, ()), shape)), output)
    return is_found


@builtin("HASHTABLE", "HashtableOptions", inputs=0, types="int64, string")
def hashtable(op: Site) -> Lowering:
    op.output((1,), RESOURCE).variable = table_key(op.options)
    return nothing


@builtin("HASHTABLE_IMPORT", inputs=3, types="int64, string")
def hashtable_import(op: Site) -> Lowering:
    """As in LiteRT, only the first import counts."""
    key, keys, values = handle(op, "keys"), op.input(1, *_ENTRIES), op.input(2, *_ENTRIES)
    op.require(
        len(keys.shape) == len(values.shape) and all(map(agree, keys.shape, values.shape)),
        f"{keys} does not go with {values}",
    )

    def store(caller: Caller, operands: list[Operand]) -> list[Operand]:
        for kind, operand in zip(("keys", "values"), operands[1:], strict=True):
            caller.state[key._replace(kind=kind)]._store(tensor_of(caller.tensor(operand).numpy().ravel()))
        put_in_order(caller.state, key)
        return []

    return nothing if _table(op) else Later(store)


@builtin("HASHTABLE_FIND", inputs=3, types="int64, string")
def hashtable_find(op: Site) -> Lowering:
    table, wanted, default = _table(op), op.input(1, *_ENTRIES), op.scalar(2, *_ENTRIES)
    output = op.rearranged(default, wanted.shape)
    if not table:
        key = handle(op, "keys")
        return Later(lambda caller, _: [caller.state[key].tensor])  # which raises
    keys, values = table
    op.require(
        (keys.element, values.element) == (wanted.element, default.element), f"the table maps {keys} to {values}"
    )
    if not keys.size:
        return lambda work: work.fill(default, output)
    return lambda work: _find(work, control.read(work, keys), control.read(work, values), wanted, default, output)


@builtin("HASHTABLE_SIZE", types="")
def hashtable_size(op: Site) -> Lowering:
    table, output = _table(op), op.output((1,), INT64)
    return lambda work: work.reshape(Value.of(np.array(table[0].size if table else 0, np.int64)), output)


@builtin("HASHTABLE_LOOKUP", inputs=3)
def hashtable_lookup(op: Site) -> Lowering:
    wanted, keys, values = op.input(0, INT32, rank=1), op.input(1, INT32, rank=1), op.input(2)
    fits = values.shape and agree(values.shape[0], keys.size) and keys.size and values.size
    op.require(fits and values.element.size <= 8, f"{keys} does not go with {values}")
    output, hits = op.rearranged(values, (*wanted.shape, *values.shape[1:])), op.output(wanted.shape, UINT8)
    return lambda work: work.compute(_find(work, keys, values, wanted, zero_of(values), output).narrow(UINT8), hits)
