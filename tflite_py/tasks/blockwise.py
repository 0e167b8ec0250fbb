"""A fully connected layer whose 4-bit weights have a scale for each block (blockwise.pyx)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tflite_py import kernels
from tflite_py.graph.value import Value
from tflite_py.tasks.copying import Pad
from tflite_py.tasks.filtering import PANELS
from tflite_py.tasks.general import Several
from tflite_py.tasks.reduction import Fold, reduce
from tflite_py.tasks.strided import View
from tflite_py.tasks.task import Step, whole
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import FLOAT32, INT8, INT16, INT32

if TYPE_CHECKING:
    from numpy.typing import NDArray

BLOCK_MULTIPLE = 8


def _in_whole_panels(work: Work, value: Value) -> Value:
    extra = -value.shape[0] % kernels.packing.CHANNELS_PER_PANEL
    margins, padded = (
        [(0, extra), *[(0, 0)] * (len(value.shape) - 1)],
        value.like((value.shape[0] + extra, *value.shape[1:])),
    )
    return work.add(Pad(value, Value.zeros(value.element, ()), margins, padded)) if extra else value


def _packed(work: Work, weights: Value) -> Value:
    channels, blocks, length = weights.shape
    low, high = (Term.of(View.of(weights).slice(2, start, length // 2)).wide() + 8 for start in (0, length // 2))
    pairs, signed = (
        work.compute((low | high << 4).cast(INT8), (channels, blocks * length // 2)),
        {"zero_point": 0, "is_signed": True},
    )
    layout = {"channels": channels, "run_count": 1, "run_length": pairs.shape[1], "layout": PANELS}
    kernel, size, _ = kernels.packing.byte_matrix(shape=layout, input=signed, weights=signed)
    inputs, packed = [pairs, Value.zeros(INT32, (channels,))], Value.scratch(size)
    return work.add(Several(Step(kernel, whole(*inputs, packed), 0, 1), inputs, [packed]))


def _factors(work: Work, weights: Value, scales: Value) -> Value:
    panel, sums = kernels.packing.CHANNELS_PER_PANEL, reduce(work, work.widen(weights), [2], Fold.SUM)
    totals = reduce(work, work.compute(Term.of(sums).cast(FLOAT32) * Term.of(scales), scales.shape), [1], Fold.SUM)
    both = work.join([scales, totals], 1)
    return work.copy(View.of(both, (both.shape[0] // panel, panel, both.shape[1])).transpose((0, 2, 1)))


class _Product(Several):
    def __init__(self, step: Step, inputs: list[Value], output: Value, products: int) -> None:
        super().__init__(step._replace(cost=products // 64), inputs, [output])
        self._products = products

    @property
    def products(self) -> int:
        return self._products


def multiply_blocks(
    work: Work,
    quantized: Value,
    rows: Value,
    weights: Value,
    scales: NDArray[np.float32],
    bias: Value,
    output: Value,
    limits: tuple[float, float],
) -> Value:
    """`quantized` and `rows` are the inputs, quantized row by row, and `scales` is [channels, blocks]."""
    (channels, blocks), length = scales.shape, weights.size // scales.size
    weights = _in_whole_panels(work, work.reshape(weights, Value(INT8, (channels, blocks, length))))
    member = INT8 if kernels.packing.DOT_GROUP == 4 else INT16
    staged = work.compute((Term.of(quantized).wide() + kernels.packing.STAGED_SHIFT).cast(member), quantized.shape)
    inputs = [
        staged,
        rows,
        reduce(work, work.widen(work.reshape(quantized, (rows.shape[0], blocks, length))), [2], Fold.SUM),
    ]
    factors = _factors(work, weights, _in_whole_panels(work, Value.of(scales[..., np.newaxis])))
    others = [_packed(work, weights), factors, _in_whole_panels(work, work.reshape(bias, (channels,)))]
    kernel = kernels.blockwise.multiply(
        pixels=output.size // channels, channels=channels, blocks=blocks, length=length, low=limits[0], high=limits[1]
    )
    step = Step(kernel, whole(*inputs, output, *others), 0, factors.shape[0])
    return work.add(_Product(step, [*inputs, *others], output, output.size * blocks * length))
