"""One step of an LSTM, in floats, in LiteRT's integers and in TFLite Micro's."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tflite_py.errors import InvalidGraphError, UnsupportedError
from tflite_py.graph.value import Value
from tflite_py.ops.recurrence import activation, hybrid, stacked
from tflite_py.ops.site import Site, check_quantized
from tflite_py.tasks.fixed_point import Scale, inverse_sqrt, rescale, shift_right, split_multipliers
from tflite_py.tasks.linear import Arithmetic, Weights, dense, dequantized
from tflite_py.tasks.quantized import scale, stored_in, zero_point
from tflite_py.tasks.reduction import Fold, mean, reduce
from tflite_py.tasks.strided import View
from tflite_py.tasks.tables import exponent_of, gemmlowp_16, interpolated_16
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import INT8, INT16, INT32, INT64, Quantization

GATES = INPUT, FORGET, CELL, OUTPUT = range(4)
_GATE_SCALE = np.float32(2**-12)


class Tensors(NamedTuple):
    """By gate. With no input gate, the forget gate's complement serves."""

    inputs: dict[int, Value]
    recurrent: dict[int, Value]
    biases: dict[int, Value]
    peepholes: dict[int, Value]
    norms: dict[int, Value]
    projection: Weights | None
    auxiliary: dict[int, Value]


class Cell:
    """The inputs of all steps are projected at once. Each step then adds the recurrent part."""

    def __init__(self, op: Site, work: Work, tensors: Tensors, hidden: Value, memory: Value) -> None:
        self.op, self.tensors, self.hidden, self.memory = op, tensors, hidden, memory
        self.gates, self.shape = list(tensors.inputs), memory.shape
        # With layer normalization, the bias comes after it.
        self.bias = None if tensors.norms else work.join(list(tensors.biases.values()), 0)
        self.recurrent = stacked(work, list(tensors.recurrent.values()))

    def gate(self, sums: Value, gate: int) -> Term:
        return Term.of(View.of(sums).slice(1, self.gates.index(gate) * self.shape[1], self.shape[1]))

    def project(self, work: Work, source: Value, auxiliary: Value | None) -> Value:
        raise NotImplementedError

    def advance(self, work: Work, projected: Value, states: list[Value]) -> list[Value]:
        raise NotImplementedError


class FloatCell(Cell):
    def project(self, work: Work, source: Value, auxiliary: Value | None) -> Value:
        sums = dense(work, source, stacked(work, list(self.tensors.inputs.values()), self.bias), None, hybrid(self.op))
        if not auxiliary:
            return sums
        more = dense(work, auxiliary, stacked(work, list(self.tensors.auxiliary.values())), None, hybrid(self.op))
        return work.compute(Term.of(sums) + Term.of(more), sums.shape)

    def _vector(self, work: Work, value: Value) -> Term:
        return Term.of(dequantized(work, Weights.of(value), 0), self.shape)

    def _open(self, work: Work, sums: Value, gate: int, memory: Value) -> Term:
        x, tensors = self.gate(sums, gate), self.tensors
        if gate in tensors.peepholes:
            x = x + self._vector(work, tensors.peepholes[gate]) * Term.of(memory)
        if tensors.norms:
            whole = work.compute(x, self.shape)
            x = Term.of(whole) - Term.of(mean(work, whole), self.shape)
            variance = Term.of(mean(work, work.compute(x * x, self.shape)), self.shape)
            x = x * (variance + 1e-8).apply("rsqrt") * self._vector(work, tensors.norms[gate])
            x = x + self._vector(work, tensors.biases[gate])
        return activation(self.op)(x) if gate == CELL else x.apply("logistic")

    def advance(self, work: Work, projected: Value, states: list[Value]) -> list[Value]:
        (hidden, memory), options = states, self.op.options
        if len(self.recurrent.values.shape) == 1:  # each gate's recurrent weights are a diagonal
            repeated = View.of(hidden, (self.shape[0], 1, self.shape[1]))
            layout = (self.shape[0], len(self.gates), self.shape[1])
            recurrent = Term.of(repeated, layout) * Term.of(dequantized(work, self.recurrent, 0), projected.shape)
        else:
            recurrent = Term.of(dense(work, hidden, self.recurrent, None, hybrid(self.op)))
        sums = work.compute(recurrent + Term.of(projected), projected.shape)
        forget = self._open(work, sums, FORGET, memory)
        admit = self._open(work, sums, INPUT, memory) if INPUT in self.gates else 1 - forget
        updated = forget * Term.of(memory) + admit * self._open(work, sums, CELL, memory)
        memory = work.compute(_clipped(updated, options["cell_clip"]), self.shape)
        hidden = work.compute(self._open(work, sums, OUTPUT, memory) * activation(self.op)(Term.of(memory)), self.shape)
        if self.tensors.projection:
            hidden = dense(work, hidden, self.tensors.projection, None, hybrid(self.op))
            hidden = work.compute(_clipped(Term.of(hidden), options["proj_clip"]), hidden.shape)
        return [hidden, memory]


def _clipped(x: Term, limit: float) -> Term:
    return x.clamp(-limit, limit) if limit > 0 else x


def _in_steps(limit: float, value: Value) -> int:
    return int(min(float(np.float32(limit) / scale(value)), value.element.limits[1])) if limit > 0 else 0


def _memory_exponent(hidden: Value, memory: Value) -> int:
    check_quantized(hidden, memory)
    exponent = exponent_of(float(scale(memory)))
    if exponent is None or not -15 <= exponent <= -9:
        raise InvalidGraphError(f"the scale of its cell state must be a power of two up to 2^-9, not {scale(memory)}")
    return exponent


class IntegerCell(Cell):
    """int8 inputs and weights, with gates in Q3 and activations in Q0."""

    def _gate_scales(self) -> dict[int, np.float32]:
        found = self.op.intermediates
        if len(found) != 5 or not found[4] or (self.tensors.norms and not all(found[gate] for gate in self.gates)):
            raise UnsupportedError("integer inputs without the quantization of 5 intermediates")
        return {
            gate: each.scales[0] if self.tensors.norms and (each := found[gate]) else _GATE_SCALE for gate in self.gates
        }

    def _rescaled(self, work: Work, source: Value, weights: Weights) -> Term:
        sums, gate_scales = dense(work, source, weights), np.repeat(list(self._gate_scales().values()), self.shape[1])
        reals = weights.channel_scales(sums.shape[-1])[:, 0] * scale(source) / gate_scales
        factors = (
            Term.of(Value.of(each.astype(np.int32)), sums.shape) for each in split_multipliers(reals.astype(float))
        )
        return rescale(Term.of(sums), *factors)

    def project(self, work: Work, source: Value, auxiliary: Value | None) -> Value:
        check_quantized(source, self.hidden)
        sums = self._rescaled(work, source, stacked(work, list(self.tensors.inputs.values()), self.bias))
        return work.compute(sums.clamp(*INT16.limits), (*source.shape[:2], len(self.gates) * self.shape[1]))

    def _normalized(self, work: Work, x: Term, gate: int) -> Term:
        weights, width = self.tensors.norms[gate], self.shape[1]
        check_quantized(weights)
        whole = work.compute(x.cast(INT64), self.shape)
        squares = work.compute(Term.of(whole) * Term.of(whole), self.shape)
        total, square_total = (reduce(work, each, [1], Fold.SUM) for each in (whole, squares))
        average = Term.of(total) * 1024 / width
        variance = ((Term.of(square_total) * (2**20 // width) - average * average) / 2**20).cast(INT32)
        guard = max(1, int(min(float(10000 * scale(weights)), 2**30)))
        by_row = average.cast(INT32), *inverse_sqrt((variance > 0).select(variance, guard))
        centre, multiplier, exponent = (Term.of(work.compute(each, total.shape), self.shape) for each in by_row)
        standard = rescale(Term.of(whole).cast(INT32) * 1024 - centre, multiplier, exponent)
        scaled = standard * Term.of(weights, self.shape).wide() + Term.of(self.tensors.biases[gate], self.shape)
        ratio = Scale.of(float(scale(weights)) * 4096)
        return ratio.apply(shift_right(scaled.cast(INT64), 10).cast(INT32)).clamp(*INT16.limits)

    def _open(self, work: Work, sums: Value, gate: int, memory: Value) -> Term:
        x = self.gate(sums, gate)
        if peephole := self.tensors.peepholes.get(gate):
            check_quantized(peephole)
            step = 2.0 ** _memory_exponent(self.hidden, memory) * float(scale(peephole))
            ratio = Scale.of(np.float32(step / float(self._gate_scales()[gate])))
            x = (x + ratio.apply(Term.of(peephole, self.shape).wide() * Term.of(memory).wide())).clamp(*INT16.limits)
        return gemmlowp_16(self._normalized(work, x, gate) if self.tensors.norms else x, is_tanh=gate == CELL)

    def advance(self, work: Work, projected: Value, states: list[Value]) -> list[Value]:
        (hidden, memory), exponent = states, _memory_exponent(*states)
        sums = (self._rescaled(work, hidden, self.recurrent) + Term.of(projected)).clamp(*INT16.limits)
        gates = work.compute(sums, projected.shape)
        forget = self._open(work, gates, FORGET, memory)
        admit = self._open(work, gates, INPUT, memory) if INPUT in self.gates else 32767 - forget
        fresh = shift_right(admit * self._open(work, gates, CELL, memory), 30 + exponent)
        limit = _in_steps(self.op.options["cell_clip"], memory)
        updated = shift_right(forget * Term.of(memory).wide(), 15) + fresh
        memory = work.compute(updated.narrow(INT16, 0, (-limit, limit) if limit else None), memory.like(self.shape))
        shown = self._open(work, gates, OUTPUT, memory) * gemmlowp_16(Term.of(memory).wide(), True, 15 + exponent)
        return [self._output(work, shown), memory]

    def _output(self, work: Work, shown: Term) -> Value:
        inner, projection = self.op.intermediates[4], self.tensors.projection
        assert inner
        steps, zero = Scale.of(np.float32(2.0**-30 / float(inner.scales[0]))).apply(shown), int(inner.zero_points[0])
        self.op.require(-128 <= zero <= 127, "an intermediate's zero point is out of range")
        if not projection:
            return work.compute(steps.narrow(INT8, zero), self.hidden.like(self.shape))
        # LiteRT stores these with the opposite zero point, which decides where they saturate.
        narrow = work.compute(steps.narrow(INT8, -zero), Value(INT8, self.shape, Quantization(inner.scales[0], -zero)))
        sums, limit = dense(work, narrow, projection), _in_steps(self.op.options["proj_clip"], self.op.outputs[0])
        ratio = Scale.of(scale(projection.values) * inner.scales[0] / scale(self.hidden))
        result = stored_in(self.hidden, ratio.apply(Term.of(sums)), (-limit, limit) if limit else None)
        return work.compute(result, self.hidden.like(sums.shape))


class MicroCell(Cell):
    """Each product is an ordinary fully connected layer to int16, and the activations are interpolated."""

    def _layer(self, work: Work, source: Value, weights: Weights) -> Value:
        check_quantized(source)
        output = Value(INT16, (*source.shape[:-1], weights.values.shape[0]), Quantization(_GATE_SCALE))
        return dense(work, source, weights, output, Arithmetic(multiplies_scales_as_floats=True))

    def project(self, work: Work, source: Value, auxiliary: Value | None) -> Value:
        if self.tensors.peepholes or self.tensors.norms or self.tensors.projection or INPUT not in self.gates:
            raise UnsupportedError("Micro's arithmetic and a peephole, projection, normalization or coupled gate")
        return self._layer(work, source, stacked(work, list(self.tensors.inputs.values()), self.bias))

    def advance(self, work: Work, projected: Value, states: list[Value]) -> list[Value]:
        (hidden, memory), exponent = states, _memory_exponent(*states)
        sums = Term.of(self._layer(work, hidden, self.recurrent)).wide() + Term.of(projected).wide()
        gates = work.compute(sums.clamp(*INT16.limits), projected.shape)
        opened = {gate: interpolated_16(self.gate(gates, gate), is_tanh=gate == CELL) for gate in GATES}
        kept = Scale.of(2.0**-15).apply(opened[FORGET] * Term.of(memory).wide()).clamp(*INT16.limits)
        fresh = Scale.of(2.0**-30 / float(scale(memory))).apply(opened[INPUT] * opened[CELL]).clamp(*INT16.limits)
        limit = _in_steps(self.op.options["cell_clip"], memory)
        memory = work.compute(
            (kept + fresh).narrow(INT16, 0, (-limit, limit) if limit else None), memory.like(self.shape)
        )
        squashed = interpolated_16(Term.of(memory).wide(), True, 15 + exponent)
        steps = Scale.of(2.0**-30 / float(scale(hidden))).apply(opened[OUTPUT] * squashed)
        return [work.compute(steps.narrow(hidden.element, zero_point(hidden)), hidden.like(self.shape)), memory]
