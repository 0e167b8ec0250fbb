"""The fused LSTM operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tflite_py.errors import UnsupportedError
from tflite_py.graph.shapes import agree, total
from tflite_py.graph.value import Value
from tflite_py.ops.lstm_cells import FORGET, GATES, INPUT, OUTPUT, FloatCell, IntegerCell, MicroCell, Tensors
from tflite_py.ops.recurrence import WEIGHTS, Timing, activation, remember, shaped, started, state, sweep
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site, check_quantized
from tflite_py.tasks.fixed_point import SHORT, Scale, shift_right
from tflite_py.tasks.linear import Weights, dense
from tflite_py.tasks.quantized import scale
from tflite_py.tasks.strided import View
from tflite_py.tasks.tables import gemmlowp_16
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import FLOAT32, INT8, INT16, INT32, INT64, UINT8, ElementType, Quantization, Shape

TYPES = "float32; dynamic range; int8; int16 as in TFLite Micro"


class _Positions(NamedTuple):
    """Of one direction's inputs."""

    weights: int  # the first of 17: by gate for inputs, recurrences, peepholes and biases; then the projection
    states: int
    norms: int | None = None
    auxiliary: int | None = None


class _Direction:
    def __init__(self, op: Site, source: Value, auxiliary: Value | None, timing: Timing, at: _Positions) -> None:
        self.op, self.source, self.auxiliary, self.timing, self.at = op, source, auxiliary, timing, at
        is_float, first = source.element is FLOAT32, at.weights
        matrices, biases = (WEIGHTS, (FLOAT32,)) if is_float else ((INT8,), (INT32, INT64)[: source.element.size])
        gates = GATES if op.optional(first) else GATES[1:]
        self.cells = cells = op.input(first + OUTPUT, *matrices, rank=2).shape[0]
        is_diagonal = is_float and len(op.input(first + 4 + OUTPUT).shape) == 1
        self.width = width = cells if is_diagonal else op.input(first + 4 + OUTPUT, rank=2).shape[1]

        def by_gate(
            start: int | None, shape: Shape, elements: tuple[ElementType, ...], is_needed: bool = False
        ) -> dict[int, Value]:
            if start is None or not (is_needed or op.optional(start + OUTPUT)):
                return {}
            return {gate: shaped(op, start + gate, shape, *elements) for gate in gates}

        vectors = WEIGHTS if is_float else (INT16,)
        places = {INPUT: first + 8, FORGET: first + 9, OUTPUT: first + 10} if op.optional(first + 10) else {}
        projection = None
        if op.optional(first + 15):
            bias = op.optional(first + 16) and shaped(op, first + 16, (width,), *biases)
            projection = Weights.of(shaped(op, first + 15, (width, cells), *matrices), bias)
        op.require(
            projection or agree(width, cells), f"with no projection, its {cells} cells cannot give {width} outputs"
        )
        self.tensors = Tensors(
            by_gate(first, (cells, source.shape[-1]), matrices, is_needed=True),
            by_gate(first + 4, (cells,) if is_diagonal else (cells, width), matrices, is_needed=True),
            by_gate(first + 11, (cells,), biases, is_needed=True),
            {gate: shaped(op, place, (cells,), *vectors) for gate, place in places.items() if gate in gates},
            by_gate(at.norms, (cells,), vectors),
            projection,
            by_gate(at.auxiliary, (cells, auxiliary.shape[-1]), matrices, is_needed=True) if auxiliary else {},
        )
        self.hidden = state(op, at.states, width, source.element)
        self.memory = state(op, at.states + 1, cells, FLOAT32 if is_float else INT16)
        activation(op)

    def run(self, work: Work, is_reversed: bool = False) -> Value:
        op, batch, element = self.op, self.timing.batch, self.source.element
        states = [started(work, self.hidden, batch, self.width), started(work, self.memory, batch, self.cells)]
        kind = FloatCell if element is FLOAT32 else MicroCell if op.scope.is_micro or element is INT16 else IntegerCell
        cell = kind(op, work, self.tensors, *states)
        auxiliary = self.auxiliary and self.timing.by_time(work, self.auxiliary)
        projected = cell.project(work, self.timing.by_time(work, self.source), auxiliary)
        history, states = sweep(work, projected, states, cell.advance, is_reversed)
        for position, final in enumerate(states, self.at.states):
            remember(work, op, position, final)
        return history


def _one_way(op: Site, rank: int) -> Lowering:
    source = op.input(0, FLOAT32, INT8, INT16)
    if len(op.intermediates) == 12:
        raise UnsupportedError("8-bit gates")
    timing = Timing.of(op, source, rank)
    direction = _Direction(op, source, None, timing, _Positions(1, 18, 20))
    output = op.rearranged(direction.hidden, (*source.shape[:-1], direction.width))
    return lambda work: timing.store(work, [direction.run(work)], output)


@builtin("UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTMOptions", inputs=(20, 24), types=TYPES)
def sequence_lstm(op: Site) -> Lowering:
    return _one_way(op, 3)


@builtin("LSTM", "LSTMOptions", inputs=(5, 24), types=f"{TYPES}; uint8 for the basic kernel")
def lstm(op: Site) -> Lowering:
    return _basic(op) if op.options["kernel_type"] == "BASIC" else _one_way(op, 2)


def both_ways(op: Site, timing: Timing, widths: tuple[int, int], run: Callable[[Work], list[Value]]) -> Lowering:
    merges = op.options["merge_outputs"]
    outputs = [op.output((*timing.shape[:-1], width), FLOAT32) for width in ([total(widths)] if merges else widths)]

    def lower(work: Work) -> None:
        histories = run(work)
        for output, parts in zip(outputs, [histories] if merges else [[each] for each in histories], strict=True):
            timing.store(work, parts, output)

    return lower


def two_sources(op: Site, position: int, weights: int) -> tuple[Value, Value, Value | None]:
    """The forward input, the backward one, and an auxiliary one. That is the backward one if it has no weights."""
    source, other = op.input(0, FLOAT32, rank=3), op.optional(position) and op.input(position, FLOAT32, rank=3)
    op.require(not other or all(map(agree, source.shape[:2], other.shape)), f"{other} does not go with {source}")
    return (source, source, other) if op.optional(weights) else (source, other or source, None)


@builtin("BIDIRECTIONAL_SEQUENCE_LSTM", "BidirectionalSequenceLSTMOptions", inputs=48, types="float32; dynamic range")
def bidirectional_lstm(op: Site) -> Lowering:
    source, backward_source, auxiliary = two_sources(op, 39, 40 + OUTPUT)
    timing = Timing.of(op, source, 3)
    forward = _Direction(op, source, auxiliary, timing, _Positions(1, 35, None, 40))
    backward = _Direction(op, backward_source, auxiliary, timing, _Positions(18, 37, None, 44))
    widths = forward.width, backward.width
    return both_ways(op, timing, widths, lambda work: [forward.run(work), backward.run(work, is_reversed=True)])


def _basic(op: Site) -> Lowering:
    """The oldest form: one matrix for the input and the last output, and the states as plain tensors."""
    source = op.input(0, FLOAT32, UINT8, rank=2)
    is_float, (batch, depth), width = source.element is FLOAT32, source.shape, op.input(1, rank=2).shape[1]
    previous = op.input(1, source.element)
    weights = shaped(op, 2, (4 * width, depth + width), source.element)
    bias = shaped(op, 3, (4 * width,), FLOAT32 if is_float else INT32)
    memory = shaped(op, 4, (batch, width), FLOAT32 if is_float else INT16)
    op.require(agree(previous.shape[0], batch) and (is_float or bias.quantization), "its inputs do not go together")
    check_quantized(*(() if is_float else (weights,)))
    hidden, updated = op.rearranged(previous, (batch, width)), op.rearranged(memory, (batch, width))
    joined, sums = op.rearranged(source, (batch, depth + width)), op.output((batch, 4 * width), memory.element)

    def lower(work: Work) -> None:
        work.join([source, previous], 1, joined)
        if is_float:
            dense(work, joined, Weights.of(weights, bias), sums)
        else:
            centred = work.reshape(joined, Value(UINT8, joined.shape, Quantization(1, 128)))
            products = Term.of(dense(work, centred, Weights.of(weights, bias)))
            work.compute(Scale.of(4096 * scale(bias)).apply(products).narrow(INT16), sums)
        gates = [Term.of(View.of(sums).slice(1, gate * width, width)).wide() for gate in range(4)]
        (_basic_floats if is_float else _basic_integers)(work, gates, memory, updated, hidden)
        op.updates = {1: hidden, 4: updated}

    return lower


def _basic_floats(work: Work, gates: list[Term], memory: Value, updated: Value, hidden: Value) -> None:
    admit, fresh, forget, show = (x.apply("tanh" if gate == 1 else "logistic") for gate, x in enumerate(gates))
    work.compute(admit * fresh + forget * Term.of(memory), updated)
    work.compute(show * Term.of(updated).apply("tanh"), hidden)


def _basic_integers(work: Work, gates: list[Term], memory: Value, updated: Value, hidden: Value) -> None:
    """The memory is in Q4, and the output in 128ths."""
    admit, fresh, forget, show = (gemmlowp_16(x, is_tanh=gate == 1) for gate, x in enumerate(gates))
    kept = SHORT.multiply(forget, Term.of(memory).wide())
    work.compute((shift_right(SHORT.multiply(admit, fresh), 4) + kept).narrow(INT16), updated)
    squashed = gemmlowp_16(SHORT.shift(Term.of(updated).wide(), 1), is_tanh=True)
    work.compute(shift_right(SHORT.multiply(show, squashed), 8).narrow(UINT8, 128), hidden)
