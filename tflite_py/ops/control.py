"""Operators that run other subgraphs.

Each first tries to make them part of its own program. That fails if a shape in them depends on data,
or changes from turn to turn or from branch to branch, and they are then called from Python.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tflite_py.errors import InvalidGraphError
from tflite_py.graph.value import Fact, Value
from tflite_py.ops.registry import ANY_NUMBER, Caller, Later, Lowering, Operand, builtin
from tflite_py.ops.site import NotStatic, Site
from tflite_py.tasks import control
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import BOOL, INT32, VARIANT, TensorType


def _check_arity(op: Site, subgraph: int, inputs: int) -> int:
    """Returns how many results it has."""
    op.require(0 <= subgraph < len(op.scope.graph.subgraphs) and subgraph, f"it cannot call subgraph {subgraph}")
    called = op.scope.graph.subgraphs[subgraph]
    op.require(len(called.inputs) == inputs, f"subgraph {subgraph} takes {len(called.inputs)} inputs, not {inputs}")
    return len(called.outputs)


def _natively_or_later(op: Site, count: int, trace: Callable[[Work], list[Value]], later: Later) -> Lowering:
    variables, work = dict(op.scope.variables), Work(op.label)
    try:
        results = trace(work)
    except (NotStatic, InvalidGraphError):  # what is wrong in a branch matters only if it is taken
        op.scope.variables.clear()
        op.scope.variables.update(variables)
        for _ in range(count):
            element, shape, quantization = op.next_declared()
            op.outputs.append(Value(element or VARIANT, shape or (), quantization))
        return later
    op.outputs += results
    op.passes_values_on = True
    return lambda outer: outer.tasks.extend(work.tasks)


def _traced_alone(op: Site, subgraph: int, arguments: Sequence[Value], work: Work) -> list[Value]:
    """For a subgraph that may run any number of times, and so must leave every variable's type as it is."""
    before = dict(op.scope.variables)
    results = op.scope.trace(subgraph, arguments, work)
    if op.scope.variables != before:
        raise NotStatic
    return results


def _check_flag(flag: Value | Operand) -> None:
    element, shape, _ = flag.type
    if element is not BOOL or any(size != 1 for size in shape):
        raise InvalidGraphError(f"a condition must be one bool, not {flag.type}")


def _is_set(caller: Caller, flag: Operand) -> bool:
    _check_flag(flag)
    return bool(caller.tensor(flag).numpy())


def _branch(op: Site, work: Work, flag: Value, arms: Sequence[Callable[[Work], list[Value]]]) -> list[Value]:
    works = Work(op.label), Work(op.label)
    then, otherwise = (arm(each) for arm, each in zip(arms, works, strict=True))
    cells = {}
    for position, (a, b) in enumerate(zip(then, otherwise, strict=True)):
        if a.type != b.type or (not a.element.size and a.variable != b.variable):
            raise NotStatic
        if a.element.size and a is not b:
            cells[position] = control.cell(a.type)
    for each, results in zip(works, (then, otherwise), strict=True):
        control.assign(each, [results[position] for position in cells], list(cells.values()))
    work.add(control.Branch([each.tasks for each in works], flag))
    return [control.read(work, cells[position]) if position in cells else a for position, a in enumerate(then)]


def _choice(op: Site, subgraphs: Sequence[int], chosen: Callable[[int], int]) -> Lowering:
    """The first input chooses among the subgraphs, which take the rest."""
    selector, *arguments = op.all_inputs()
    counts = {_check_arity(op, subgraph, len(arguments)) for subgraph in subgraphs}
    op.require(len(counts) == 1, "its branches must have the same number of results")

    def from_branch(first: int, work: Work) -> list[Value]:
        if first == len(subgraphs) - 1:
            return _traced_alone(op, subgraphs[first], arguments, work)
        is_flag = selector.element is BOOL
        flag = selector if is_flag else work.compute(Term.of(selector).equals(first).narrow(BOOL), ())
        arms = (
            lambda arm: _traced_alone(op, subgraphs[first], arguments, arm),
            lambda arm: from_branch(first + 1, arm),
        )
        return _branch(op, work, flag, arms)

    def trace(work: Work) -> list[Value]:
        if selector.constant:
            return op.scope.trace(subgraphs[chosen(selector.array().item())], arguments, work)
        if len(subgraphs) > 16:
            raise NotStatic
        return from_branch(0, work)

    def later(caller: Caller, operands: list[Operand]) -> list[Operand]:
        return caller.call(subgraphs[chosen(caller.tensor(operands[0]).numpy().item())], operands[1:])

    return _natively_or_later(op, counts.pop(), trace, Later(later))


@builtin("IF", "IfOptions", inputs=ANY_NUMBER)
def if_(op: Site) -> Lowering:
    op.scalar(0, BOOL)
    return _choice(op, [op.options["then_subgraph_index"], op.options["else_subgraph_index"]], lambda flag: not flag)


@builtin("STABLEHLO_CASE", "StablehloCaseOptions", inputs=ANY_NUMBER)
def case(op: Site) -> Lowering:
    op.scalar(0, INT32)
    subgraphs = op.options["branch_subgraph_indices"] or ()
    return _choice(op, subgraphs, lambda index: index if 0 <= index < len(subgraphs) else -1)


@builtin("STABLEHLO_COMPOSITE", "StableHLOCompositeOptions", inputs=(0, ANY_NUMBER[1]))
def composite(op: Site) -> Lowering:
    subgraph, arguments = op.options["decomposition_subgraph_index"], op.all_inputs()
    count, later = _check_arity(op, subgraph, len(arguments)), Later(lambda caller, each: caller.call(subgraph, each))
    return _natively_or_later(op, count, lambda work: op.scope.trace(subgraph, arguments, work), later)


class _ListTakesShape(Exception):
    """The body gave the items of some empty lists their shape. Its argument has their new types, by position."""


def _native_loop(op: Site, work: Work, initial: list[Value], carried: list[int], subgraphs: list[int]) -> list[Value]:
    def merged(values: Sequence[Value]) -> list[Value]:
        changed = dict(zip(changing, values, strict=True))
        return [changed.get(position, value) for position, value in enumerate(initial)]

    def condition(work: Work, values: list[Value]) -> Value:
        (flag,) = _traced_alone(op, subgraphs[0], merged(values), work)
        _check_flag(flag)
        return flag

    def body(work: Work, values: list[Value]) -> list[Value]:
        results = _traced_alone(op, subgraphs[1], merged(values), work)
        unlike = {i: results[i].type for i in carried if results[i].type[:2] != initial[i].type[:2]}
        if unlike and all(
            initial[i].element is VARIANT and new.shape[:1] == initial[i].shape for i, new in unlike.items()
        ):
            raise _ListTakesShape(unlike)
        if unlike or any(results[i].variable != initial[i].variable for i in carried):
            raise NotStatic
        return [results[i] for i in changing]

    changing = [position for position in carried if initial[position].element.size]
    try:
        return merged(control.loop(work, [initial[position] for position in changing], condition, body))
    except _ListTakesShape as found:
        types: dict[int, TensorType] = found.args[0]
        filled = [Value.zeros(*types[i]) if i in types else value for i, value in enumerate(initial)]
        return _native_loop(op, work, filled, carried, subgraphs)


@builtin("WHILE", "WhileOptions", inputs=(0, ANY_NUMBER[1]))
def while_(op: Site) -> Lowering:
    initial, test, turn = op.all_inputs(), op.options["cond_subgraph_index"], op.options["body_subgraph_index"]
    op.require(_check_arity(op, test, len(initial)) == 1, "its condition must have one result")
    op.require(_check_arity(op, turn, len(initial)) == len(initial), "its body must have a result for each input")
    body = op.scope.graph.subgraphs[turn]
    carried = [position for position, index in enumerate(body.inputs) if body.outputs[position] != index]

    def later(caller: Caller, values: list[Operand]) -> list[Operand]:
        while True:
            for position in carried:  # a constant would be folded, and every turn would need a program of its own
                if isinstance(values[position], Fact) and values[position].type.element.size:
                    values[position] = caller.tensor(values[position])
            if not _is_set(caller, caller.call(test, values)[0]):
                return values
            values = caller.call(turn, values)

    return _natively_or_later(
        op, len(initial), lambda work: _native_loop(op, work, initial, carried, [test, turn]), Later(later)
    )
