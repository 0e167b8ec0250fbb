"""The plain recurrent layers, and SVDF."""

from __future__ import annotations

from functools import partial

from tflite_py.graph.shapes import scaled
from tflite_py.graph.value import Value
from tflite_py.ops.lstm import both_ways, two_sources
from tflite_py.ops.recurrence import WEIGHTS, Timing, activation, hybrid, remember, shaped, started, state, sweep
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site, check_quantized
from tflite_py.tasks.fixed_point import Scale
from tflite_py.tasks.linear import Weights, dense, dequantized
from tflite_py.tasks.quantized import steps_of, stored_in, zero_point
from tflite_py.tasks.reduction import Fold, reduce
from tflite_py.tasks.strided import View
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import FLOAT32, INT8, INT16, INT32, UNKNOWN

TYPES = "float32; dynamic range"


class _Direction:
    """Its inputs start at `first`: the weights, the recurrent weights, the bias and the state."""

    def __init__(self, op: Site, source: Value, timing: Timing, first: int, auxiliary: tuple[Value, int] | None = None):
        self.op, self.timing, self.first = op, timing, first
        self.width = width = op.input(first, *WEIGHTS, rank=2).shape[0]
        bias = shaped(op, first + 2, (width,), FLOAT32)
        self.layers = [(source, Weights.of(shaped(op, first, (width, source.shape[-1]), *WEIGHTS), bias))]
        if auxiliary:
            other, position = auxiliary
            self.layers.append((other, Weights.of(shaped(op, position, (width, other.shape[-1]), *WEIGHTS))))
        self.recurrent = Weights.of(shaped(op, first + 1, (width, width), *WEIGHTS))
        self.hidden, self.activate = state(op, first + 3, width, FLOAT32), activation(op)

    def _advance(self, work: Work, projected: Value, states: list[Value]) -> list[Value]:
        sums = Term.of(dense(work, states[0], self.recurrent, None, hybrid(self.op))) + Term.of(projected)
        return [work.compute(self.activate(sums), projected.shape)]

    def run(self, work: Work, is_reversed: bool = False) -> Value:
        projected, *others = (
            dense(work, self.timing.by_time(work, source), weights, None, hybrid(self.op))
            for source, weights in self.layers
        )
        for other in others:
            projected = work.compute(Term.of(projected) + Term.of(other), projected.shape)
        hidden = started(work, self.hidden, self.timing.batch, self.width)
        history, (final,) = sweep(work, projected, [hidden], self._advance, is_reversed)
        remember(work, self.op, self.first + 3, final)
        return history


def _one_way(op: Site, rank: int) -> Lowering:
    source = op.input(0, FLOAT32)
    timing = Timing.of(op, source, rank)
    direction = _Direction(op, source, timing, 1)
    output = op.output((*source.shape[:-1], direction.width), FLOAT32)
    return lambda work: timing.store(work, [direction.run(work)], output)


builtin("RNN", "RNNOptions", inputs=5, types=TYPES)(partial(_one_way, rank=2))
builtin("UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNNOptions", inputs=5, types=TYPES)(partial(_one_way, rank=3))


@builtin("BIDIRECTIONAL_SEQUENCE_RNN", "BidirectionalSequenceRNNOptions", inputs=12, types=TYPES)
def bidirectional_rnn(op: Site) -> Lowering:
    source, backward_source, auxiliary = two_sources(op, 9, 10)
    timing = Timing.of(op, source, 3)
    forward = _Direction(op, source, timing, 1, (auxiliary, 10) if auxiliary else None)
    backward = _Direction(op, backward_source, timing, 5, (auxiliary, 11) if auxiliary else None)
    widths = forward.width, backward.width
    return both_ways(op, timing, widths, lambda work: [forward.run(work), backward.run(work, is_reversed=True)])


@builtin("SVDF", "SVDFOptions", inputs=5, types=f"{TYPES}; int8, with a state of 8 or 16 bits")
def svdf(op: Site) -> Lowering:
    """Each filter projects the input to one number, and weighs its last few. `rank` filters add up to a unit."""
    source, rank = op.input(0, FLOAT32, INT8, rank=2), op.options["rank"]
    is_float, (batch, depth), (filters, length) = source.element is FLOAT32, source.shape, op.input(2, rank=2).shape
    op.require(rank > 0 and (filters == UNKNOWN or filters % rank == 0), f"{filters} filters do not have rank {rank}")
    features = shaped(op, 1, (filters, depth), *(WEIGHTS if is_float else (INT8,)))
    over_time = shaped(op, 2, (filters, length), *(WEIGHTS if is_float else (INT16, INT8)))
    units = filters // rank
    bias = op.optional(3) and shaped(op, 3, (units,), FLOAT32 if is_float else INT32)
    stored = state(op, 4, scaled(filters, length), FLOAT32 if is_float else over_time.element)
    output, activate = op.output((batch, units), source.element), activation(op)
    check_quantized(source, output, stored, *(() if is_float else (features, over_time)))

    def lower(work: Work) -> None:
        latest, shape = dense(work, source, Weights.of(features), None, hybrid(op)), (batch, filters, length)
        if not is_float:
            steps = Scale.of(op.scale(source) * op.scale(features) / op.scale(stored)).apply(Term.of(latest))
            wrapped = (steps.clamp(*stored.element.limits) + zero_point(stored)).cast(stored.element)
            latest = work.compute(wrapped, stored.like(latest.shape))
        earlier = View.of(started(work, stored, batch, filters * length), shape).slice(2, 1, length - 1)
        memory = work.join([earlier, View.of(latest, (batch, filters, 1))], 2)
        remember(work, op, 4, work.reshape(memory, (batch, filters * length)))
        if is_float:
            products = Term.of(memory) * Term.of(dequantized(work, Weights.of(over_time), 0), shape)
        else:
            products = steps_of(memory) * Term.of(over_time, shape).wide()
        sums = Term.of(reduce(work, work.compute(products, (batch, units, rank * length)), [2], Fold.SUM))
        sums = sums + Term.of(bias, output.shape) if bias else sums
        if is_float:
            work.compute(activate(sums), output)
        else:  # the reference applies no activation here
            work.compute(
                stored_in(output, Scale.of(op.scale(stored) * op.scale(over_time) / op.scale(output)).apply(sums)),
                output,
            )

    return lower
