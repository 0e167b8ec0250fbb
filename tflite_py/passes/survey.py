"""Finds everything in a model that is not supported, by trying each rule on the types that the file declares."""

from __future__ import annotations

from collections.abc import Iterable

from tflite_py.errors import Error, UnsupportedError
from tflite_py.graph.graph import ABSENT, Declaration, Node
from tflite_py.graph.value import Value, VariableKey
from tflite_py.ops.site import Scope
from tflite_py.passes.source import Routine, Source
from tflite_py.tensor_type import RESOURCE

_FLEX_ADVICE = "\nA missing custom or Flex operator can be written in Python: see tflite_py.custom_op."


class Missing(Exception):
    """One node's lack: the feature, and the place."""

    @staticmethod
    def at(routine: Routine, position: int, error: UnsupportedError) -> Missing:
        node = routine.subgraph.nodes[position]
        name = f"custom operator {node.operator!r}" if node.is_custom else node.operator
        return Missing(f"{name} with {error}" if str(error) else name, routine.label(position).split(" (")[0])


def _declared(tensor: Declaration, node: Node) -> Value:
    kind = "keys" if node.operator.startswith("HASHTABLE") else "resource"
    handle = VariableKey(kind, "", "") if tensor.type.element is RESOURCE else None
    return Value(*(tensor.type if tensor.constant else tensor.pattern), tensor.constant, handle)


def _lacks(source: Source, number: int) -> Iterable[Missing]:
    routine = source.routine(number)
    for position, node in enumerate(routine.subgraph.nodes):
        tensors, scope = routine.subgraph.tensors, Scope(source.graph, {}, source.is_micro)
        inputs = [None if index == ABSENT else _declared(tensors[index], node) for index in node.inputs]
        try:
            operator = source.operator(node)
            if node.operator not in source.custom_operators:
                operator.outline(lambda: routine.site(position, node, operator, inputs, scope))  # noqa: B023
        except UnsupportedError as error:
            if not str(error).startswith("variant"):  # a list is declared as a variant, but planned as an array
                yield Missing.at(routine, position, error)
        except (Error, ArithmeticError, LookupError, ValueError):
            continue  # declared shapes may be mere placeholders, and what is really wrong is found by planning


def lacks(source: Source, numbers: Iterable[int], found: Iterable[Missing] = ()) -> dict[str, list[str]]:
    """What these subgraphs, and those that they call, lack; and where."""
    reached = dict.fromkeys(called for number in numbers for called in source.graph.reachable(number))
    places: dict[str, dict[str, None]] = {}
    for missing in (*(each for number in reached for each in _lacks(source, number)), *found):
        feature, place = missing.args
        places.setdefault(feature, {})[place] = None
    return {feature: list(each) for feature, each in places.items()}


def check_support(source: Source, numbers: Iterable[int], found: Iterable[Missing] = ()) -> None:
    """Raises one error for all that they lack."""
    if places := lacks(source, numbers, found):
        lines = "".join(f"\n  {feature}: {', '.join(each)}" for feature, each in places.items())
        advice = _FLEX_ADVICE if any(feature.startswith("custom") for feature in places) else ""
        raise UnsupportedError(f"the model needs what tflite-py does not support:{lines}{advice}") from None
