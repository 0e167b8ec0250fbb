"""Comparisons, choices, and operations on truths and bits."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

from tflite_py.graph.shapes import agree, broadcast
from tflite_py.graph.value import Value
from tflite_py.ops.arithmetic import binary, operands
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site, check_quantized, is_quantized
from tflite_py.tasks.fixed_point import Scale
from tflite_py.tasks.quantized import scale, steps_of
from tflite_py.tasks.strided import View
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import BOOL, INT64, INTEGERS, REALS, STRING, UINT64, Shape

_COMPARISONS: dict[str, Callable[[Term, Term], Term]] = {
    "EQUAL": Term.equals,
    "NOT_EQUAL": lambda a, b: a.equals(b) ^ 1,
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
}


def _comparable(value: Value, shape: Shape, is_scaled: bool) -> Term:
    if is_scaled:
        return Scale.of(scale(value)).apply(steps_of(value, shape, 8))
    x = Term.of(value, shape).wide()
    return x ^ 1 << 63 if value.element is UINT64 else x


def _compare(op: Site, name: str) -> Lowering:
    left, right = operands(op, (*REALS, BOOL, *((STRING,) if name in ("EQUAL", "NOT_EQUAL") else ())))
    output = op.output(broadcast(left.shape, right.shape), BOOL)
    is_scaled = is_quantized(left) and is_quantized(right)
    check_quantized(*((left, right) if is_scaled else ()))

    def lower(work: Work) -> None:
        a, b = (_comparable(value, output.shape, is_scaled) for value in (left, right))
        work.compute(_COMPARISONS[name](a, b).narrow(BOOL), output)

    return lower


for _name in _COMPARISONS:
    _types = "real, bool, quantized" + ", string" * (_name in ("EQUAL", "NOT_EQUAL"))
    builtin(_name, inputs=2, types=_types)(partial(_compare, name=_name))
binary("LOGICAL_AND", "and", (BOOL,), "bool")
binary("LOGICAL_OR", "or", (BOOL,), "bool")
binary("BITWISE_XOR", "xor", INTEGERS, "integers")
binary("STABLEHLO_AND", "and", (*INTEGERS, BOOL), "integers, bool")


@builtin("LOGICAL_NOT", types="bool")
def logical_not(op: Site) -> Lowering:
    source = op.input(0, BOOL)
    output = op.output(source.shape, BOOL)
    return lambda work: work.compute((Term.of(source).wide() ^ 1).narrow(BOOL), output)


def _shift(op: Site, is_left: bool) -> Lowering:
    left, right = operands(op, tuple(element for element in INTEGERS if element is not UINT64))
    output, last = op.output(broadcast(left.shape, right.shape), left.element), left.element.bits - 1

    def lower(work: Work) -> None:
        x, bits = (Term.of(value, output.shape).wide() for value in (left, right))
        result = ((bits >= 0) & (bits <= last)).select(x << bits, 0) if is_left else x >> bits.clamp(0, last)
        work.compute(result.cast(output.element), output)

    return lower


builtin("RIGHT_SHIFT", inputs=2, types="integers")(partial(_shift, is_left=False))
builtin("STABLEHLO_SHIFT_LEFT", inputs=2, types="integers")(partial(_shift, is_left=True))


def _select(op: Site, broadcasts: bool) -> Lowering:
    condition, chosen = op.input(0, BOOL), op.input(1)
    otherwise, picks = op.same_type(2, chosen), condition.shape
    op.require(chosen.element.size <= INT64.size, f"it cannot choose among {chosen.element}")
    if not broadcasts and len(picks) == 1 and len(chosen.shape) > 1:  # a vector chooses rows
        op.require(agree(picks[0], chosen.shape[0]), f"{condition} does not match the rows of {chosen}")
        picks += (1,) * (len(chosen.shape) - 1)
    output = op.rearranged(chosen, broadcast(picks, broadcast(chosen.shape, otherwise.shape)))

    def lower(work: Work) -> None:
        truths = Term.of(View.of(condition, picks), output.shape).wide()
        work.compute(truths.select(Term.of(chosen, output.shape), Term.of(otherwise, output.shape)), output)

    return lower


builtin("SELECT", inputs=3)(partial(_select, broadcasts=False))
builtin("SELECT_V2", inputs=3)(partial(_select, broadcasts=True))
