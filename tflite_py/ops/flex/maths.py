"""Activations, losses and their gradients."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from operator import add

import numpy as np

from tflite_py.errors import InvalidGraphError
from tflite_py.graph.shapes import broadcast, common_shape
from tflite_py.graph.value import Value
from tflite_py.ops.flex.attributes import attribute, check_channels_last, flex
from tflite_py.ops.flex.lists import new_list
from tflite_py.ops.registry import ANY_NUMBER, Lowering, nothing
from tflite_py.ops.site import Site
from tflite_py.ops.softmax import float_log_softmax
from tflite_py.ops.unary import libm
from tflite_py.tasks import reduction
from tflite_py.tasks.indexed import Slices, Take
from tflite_py.tasks.reduction import Fold
from tflite_py.tasks.strided import View
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import BOOL, FLOAT32, INT32, INT64, REALS, VARIANT

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _log1p(x: Term) -> Term:
    """Goldberg's correction for the rounding of 1 + x."""
    u = x + 1
    return (u.equals(1) | u.equals(np.inf)).select(x, u.apply("log") * (x / (u - 1)))


def _erf(x: Term) -> Term:
    series = x * (2 / np.sqrt(np.pi)) * (1 - x * x * (1 / 3 - x * x / 10))  # where 1 - erfc would cancel
    return (abs(x) < 0.1).select(series, 1 - libm("erfc", x))


# Of the operator's inputs, in their order: g is the gradient, x the forward input and y the forward output.
_FORMULAS: dict[str, Callable[..., Term]] = {
    "Erf": _erf,
    "Erfc": lambda x: libm("erfc", x),
    "Expm1": lambda x: libm("expm1", x),
    "Log1p": _log1p,
    "Reciprocal": lambda x: 1 / x,
    "Selu": lambda x: (x < 0).select(libm("expm1", x) * _SELU_ALPHA, x) * _SELU_SCALE,
    "Softplus": lambda x: x.maximum(0) + _log1p((-abs(x)).apply("exp")),
    "Softsign": lambda x: x / (abs(x) + 1),
    "IsFinite": lambda x: abs(x) < np.inf,
    "IsInf": lambda x: abs(x).equals(np.inf),
    "IsNan": lambda x: x.equals(x) ^ 1,
    "DivNoNan": lambda a, b: b.equals(0).select(Term.number(0, FLOAT32), a / b),
    "MulNoNan": lambda a, b: b.equals(0).select(Term.number(0, FLOAT32), a * b),
    "Xlogy": lambda a, b: a.equals(0).select(a, a * b.apply("log")),
    "EluGrad": lambda g, y: (y < 0).select(g * (y + 1), g),
    "ReciprocalGrad": lambda y, g: -g * y * y,
    "Relu6Grad": lambda g, x: ((x > 0) & (x < 6)).select(g, 0),
    "ReluGrad": lambda g, x: (x > 0).select(g, 0),
    "RsqrtGrad": lambda y, g: g * -0.5 * y * y * y,
    "SeluGrad": lambda g, y: (y < 0).select(g * (y + _SELU_SCALE * _SELU_ALPHA), g * _SELU_SCALE),
    "SigmoidGrad": lambda y, g: g * y * (1 - y),
    "SoftplusGrad": lambda g, x: g * x.apply("logistic"),
    "SoftsignGrad": lambda g, x: g / ((abs(x) + 1) * (abs(x) + 1)),
    "SqrtGrad": lambda y, g: g * 0.5 / y,
    "TanhGrad": lambda y, g: g * (1 - y * y),
}


def _elementwise(op: Site, formula: Callable[..., Term], is_test: bool = False) -> Lowering:
    sources = [op.input(position, FLOAT32) for position in range(len(op.inputs))]
    output = op.output(reduce(broadcast, (source.shape for source in sources)), BOOL if is_test else FLOAT32)

    def lower(work: Work) -> None:
        result = formula(*(Term.of(source, output.shape) for source in sources))
        work.compute(result.narrow(BOOL) if is_test else result, output)

    return lower


for _name, _formula in _FORMULAS.items():
    flex(_name, _formula.__code__.co_argcount)(partial(_elementwise, formula=_formula, is_test=_name.startswith("Is")))


@flex("LeakyReluGrad", 2)
def leaky_relu_grad(op: Site) -> Lowering:
    slope = attribute(op, "alpha", 0.2)
    return _elementwise(op, lambda g, x: (x > 0).select(g, g * slope))


@flex("BiasAdd", 2)
def bias_add(op: Site) -> Lowering:
    check_channels_last(op)
    return _elementwise(op, add)


def _sum(work: Work, source: Value, axes: range, output: Value) -> Value:
    if not source.size:
        return work.fill(Value.zeros(FLOAT32, ()), output)
    return work.reshape(reduction.reduce(work, source, axes, Fold.SUM), output)


@flex("BiasAddGrad")
def bias_add_grad(op: Site) -> Lowering:
    check_channels_last(op)
    source = op.input(0, FLOAT32)
    op.require(source.shape, "its input cannot be a scalar")
    output = op.output(source.shape[-1:], FLOAT32)
    return lambda work: _sum(work, source, range(len(source.shape) - 1), output)


@flex("L2Loss")
def l2_loss(op: Site) -> Lowering:
    source, output = op.input(0, FLOAT32), op.output((), FLOAT32)
    x = Term.of(source)
    return lambda work: _sum(work, work.compute(x * x * 0.5, (source.size,)), range(1), output)


def _like(op: Site, source: Value) -> Value:
    """The next output, which is a list if the file says so."""
    declared = op.next_declared()
    return op.output(source.shape, source.element, declared=op.UNDECLARED if declared.element is VARIANT else declared)


@flex("AddN", ANY_NUMBER, "real; lists")
def add_n(op: Site) -> Lowering:
    """A list that has no items yet is all zeros."""
    given = op.all_inputs()
    parts = [op.input(position, *REALS) for position, part in enumerate(given) if part.element is not VARIANT]
    if not parts:
        new_list(op, VARIANT, given[0].shape)
        return nothing
    if common_shape(part.shape for part in parts) is None or len({part.element for part in parts}) > 1:
        raise InvalidGraphError(f"{', '.join(map(str, parts))} must have one type and shape")
    output = _like(op, parts[0])

    def lower(work: Work) -> None:
        result = parts[0]
        for part in parts[1:]:
            result = work.compute((Term.of(result).wide() + Term.of(part).wide()).cast(output.element), output.shape)
        work.reshape(result, output)

    return lower


@flex("ZerosLike", types="any; lists")
def zeros_like(op: Site) -> Lowering:
    (source,) = op.all_inputs()
    output = _like(op, source if source.element is VARIANT else op.input(0))
    return nothing if output.element is VARIANT else lambda work: work.fill(Value.zeros(output.element, ()), output)


def _losses(op: Site) -> tuple[Value, Value, Value]:
    """The logits, a loss for each row, and its gradient."""
    logits = op.input(0, FLOAT32, rank=2)
    op.require(logits.shape[1], "there must be at least one class")
    return logits, op.output(logits.shape[:1], FLOAT32), op.output(logits.shape, FLOAT32)


@flex("SoftmaxCrossEntropyWithLogits", 2)
def cross_entropy(op: Site) -> Lowering:
    (logits, losses, gradient), labels = _losses(op), op.input(1, FLOAT32, rank=2)
    op.require(common_shape([broadcast(labels.shape, logits.shape), logits.shape]), f"{labels} do not fit {logits}")

    def lower(work: Work) -> None:
        logs, wanted = (
            Term.of(work.compute(float_log_softmax(work, logits), logits.shape)),
            Term.of(labels, logits.shape),
        )
        _sum(work, work.compute(-logs * wanted, logits.shape), range(1, 2), losses)
        work.compute(logs.apply("exp") - wanted, gradient)

    return lower


@flex("SparseSoftmaxCrossEntropyWithLogits", 2)
def sparse_cross_entropy(op: Site) -> Lowering:
    (logits, losses, gradient), labels = _losses(op), op.input(1, INT32, INT64, rank=1)
    op.require(common_shape([labels.shape, losses.shape]), f"{labels} do not fit {logits}")

    def lower(work: Work) -> None:
        (count, classes), logs = logits.shape, work.compute(float_log_softmax(work, logits), logits.shape)
        column = View.of(labels, (count, 1))
        places = work.join([View.of(work.cast(Value.counting(count), labels.element), (count, 1)), column], 1)
        picked = work.add(Take(Slices.rows(logs, places, 2, count), losses.like(losses.shape)))
        work.compute(-Term.of(picked), losses)
        is_label = (
            Term.of(Value.counting(classes), logits.shape).cast(labels.element).equals(Term.of(column, logits.shape))
        )
        work.compute(Term.of(logs).apply("exp") - is_label.cast(FLOAT32), gradient)

    return lower
