"""Random numbers, from the same counter-based generators as LiteRT's. A generator's state is a variable."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from tflite_py import kernels
from tflite_py.errors import InvalidGraphError, UnsupportedError
from tflite_py.graph.state import GENERATOR
from tflite_py.graph.value import Value, VariableKey
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site
from tflite_py.tasks import control
from tflite_py.tasks.general import Several
from tflite_py.tasks.reduction import Fold, reduce, running_sum, search
from tflite_py.tasks.strided import View
from tflite_py.tasks.task import Step, whole
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64


def _words(work: Work, state: Value, count: int, is_threefry: bool = False) -> tuple[Value, int]:
    """At least `count` int32s, and how many blocks they took."""
    kernel, size = (kernels.randomness.threefry(), 2) if is_threefry else (kernels.randomness.philox(), 4)
    blocks = -(-count // size)
    words = Value(INT32, (blocks * size,))
    return work.add(Several(Step(kernel, whole(state, words), 0, blocks, cost=30 * blocks), [state], [words])), blocks


def _advanced(state: Value, blocks: int) -> Term:
    return Term.of(state).wide() + Term.of(Value.of(np.array([0, blocks, 0][: state.size], np.int64)))


def _draw(work: Work, op: Site, count: int, skipped: int = 0) -> View:
    stored = op.scope.variables.get(VariableKey("random", "", op.identity))
    if not stored or stored.type != GENERATOR:
        raise InvalidGraphError("it has no generator")
    state = control.read(work, stored)
    words, blocks = _words(work, state, count)
    control.assign(work, [work.compute(_advanced(state, skipped or blocks), state.like(state.shape))], [stored])
    return View.of(words)


def _unit(words: Term) -> Term:
    """In [0, 1), from the low 23 bits."""
    return ((words & 0x7FFFFF) | 0x3F800000).alias(FLOAT32) - 1


def _sample(op: Site, is_normal: bool) -> Lowering:
    output = op.output(op.sizes(0), FLOAT32)

    def lower(work: Work) -> Value:
        words, count = _draw(work, op, output.size), output.size
        if not is_normal:
            return work.compute(_unit(Term.of(words.slice(0, 0, count))), output)
        pairs = -(-count // 2)  # by Box and Muller's method
        first, second = (_unit(Term.of(words.slice(0, start, pairs, 2))) for start in (0, 1))
        radius = Term.of(work.compute((first.clamp(1e-7, 1).apply("log") * -2).apply("sqrt"), (pairs,)))
        both = [work.compute((second * (2 * math.pi)).apply(name) * radius, (pairs, 1)) for name in ("sin", "cos")]
        return work.copy(View.of(work.join(both, 1), (2 * pairs,)).slice(0, 0, count), output)

    return lower


builtin("RANDOM_UNIFORM", "RandomOptions", types="float32")(partial(_sample, is_normal=False))
builtin("RANDOM_STANDARD_NORMAL", "RandomOptions", types="float32")(partial(_sample, is_normal=True))


@builtin("MULTINOMIAL", "RandomOptions", inputs=2, types="float32")
def multinomial(op: Site) -> Lowering:
    logits, (count,) = op.input(0, FLOAT32, rank=2), op.sizes(1, 1)
    (batch, classes), shape = logits.shape, logits.shape
    op.require(classes, "it needs at least one class")
    output = op.output((batch, count), INT64, INT32)

    def lower(work: Work) -> None:
        finite = work.compute((abs(Term.of(logits)) < math.inf).select(Term.of(logits), -math.inf), shape)
        largest = Term.of(reduce(work, finite, [1], Fold.MAXIMUM), shape).clamp(-3e38, math.inf)
        weights = (Term.of(finite).cast(FLOAT64) - largest.cast(FLOAT64)).apply("exp")
        totals = running_sum(work, work.compute(weights, shape), 1)
        words = _draw(work, op, 2 * output.size, skipped=batch * (count + -count % 4) * 512)
        high, low = (Term.of(words.slice(0, start, output.size, 2)).alias(UINT32).wide() for start in (0, 1))
        unit = ((high & 0xFFFFF) << 32 | low | 1023 << 52).alias(FLOAT64) - 1
        marks = work.compute(unit * Term.of(View.of(totals).slice(1, classes - 1, 1), output.shape), output.shape)
        work.cast(search(work, totals, marks), output)

    return lower


@builtin("STABLEHLO_RNG_BIT_GENERATOR", "StablehloRngBitGeneratorOptions", types="integers of 32 and 64 bits")
def rng_bit_generator(op: Site) -> Lowering:
    state, is_threefry = op.input(0, UINT64, rank=1), op.options["algorithm"] == "THREEFRY"
    op.require(state.size in ((2,) if is_threefry else (2, 3)), f"{state} is not a generator's state")
    following, declared = op.output(state.shape, UINT64), op.next_declared()
    if declared.shape is None:
        raise UnsupportedError("no declared shape for its bits")
    output = op.output(declared.shape, UINT32, INT32, UINT64, INT64, declared=declared)

    def lower(work: Work) -> None:
        whole_state = work.join([state, View.of(state).slice(0, 0, 3 - state.size)], 0)  # the key fills a short one
        words, blocks = _words(work, whole_state, output.nbytes // 4, is_threefry)
        work.reshape(work.copy(View.of(words).slice(0, 0, output.nbytes // 4)), output)
        work.compute(_advanced(state, blocks), following)

    return lower
