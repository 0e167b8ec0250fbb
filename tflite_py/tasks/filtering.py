"""What dense and depthwise convolutions have in common."""

from __future__ import annotations

import math
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py import kernels
from tflite_py._native.runtime import ALIGNMENT
from tflite_py.graph.constant import Computed
from tflite_py.graph.value import Value
from tflite_py.tasks.batch import Batch
from tflite_py.tasks.folding import fold
from tflite_py.tasks.quantized import Requantization, byte_fields, range_fields, zero_point
from tflite_py.tasks.task import Clamping, Operand, Step, Task, each_image
from tflite_py.tasks.window import Axis, Window
from tflite_py.tensor_type import FLOAT32, UINT8, ElementType

if TYPE_CHECKING:
    from numpy.typing import NDArray

NOTHING = Value.zeros(UINT8, (0,))  # in place of an operand that a kernel does not use
PANELS, PAIRS, COLUMNS, LINES = range(4)  # the layouts of product.pxd
STAGING_BYTES = 24 * 1024  # a staged band should stay in the first-level cache
_OFFSET = ElementType.of(np.dtype(np.intp))


class Filter(Clamping):
    """A window of weights over `batch` images. Bytes with no requantization give their int32 sums."""

    def __init__(
        self,
        inputs: list[Value],
        output: Value,
        batch: int,
        window: Window,
        limits: tuple[float, float],
        requantization: Requantization | None,
    ) -> None:
        """The inputs are the images, the weights and the bias."""
        super().__init__(inputs, output)
        self.batch, self.window, self.requantization = batch, window, requantization
        self.low, self.high = limits
        self.out_channels = output.shape[-1]

    def row_window(self, source: Value) -> Axis | None:
        is_one_image = self.batch == 1 and source.shape[1:3] == (self.window.y.size, self.window.x.size)
        return self.window.y if is_one_image and source is self.inputs[0] else None

    def batched(self, batch: Batch) -> Task:
        images, weights, bias, *others = self.inputs
        if weights in batch or bias in batch or not all(value in batch for value in (images, *others)):
            return super().batched(batch)
        twin = self.on_twins(batch)
        twin.batch *= batch.count
        return twin

    def _along_rows(self) -> tuple[Window, int]:
        """The window and the number of images. Images of one row, or of one column, are the rows of one image."""
        y, x, channels = self.window
        if Axis(1, 1) not in (y, x):
            return self.window, self.batch
        return Window(Axis(self.batch, self.batch), y if x == Axis(1, 1) else x, channels), 1

    @property
    def is_float(self) -> bool:
        return self.inputs[0].element is FLOAT32

    def _packed(self, kernel: bytes, size: int, bias: Value, count: int = 1) -> tuple[Value, list[Step]]:
        """`count` sets of packed weights, and the steps that pack them on every call if they are not constants."""
        size += -size % ALIGNMENT
        packed, weights = Value.scratch(size * count), self.inputs[1]
        step = Step(kernel, [each_image(weights, count), Operand(bias), each_image(packed, count)], 0, 1, count)
        return packed, fold([step._replace(cost=packed.nbytes // 8)], (weights, bias), packed, self.label)

    def _weight_fields(self) -> dict[str, Any]:
        return {"input": byte_fields(self.inputs[0]), "weights": byte_fields(self.inputs[1])}

    def _requantizing(self, copies: int = 1) -> tuple[Value, dict[str, Any]]:
        """The table of scales for so many copies of the channels, and the kernel's `ByteOutput`."""
        if not self.requantization:
            return NOTHING, {"range": range_fields(self.output, 0, 0), "rounding": kernels.packing.NO_ROUNDING}
        scales, rounding = self.requantization.table(copies * self.out_channels, self.low >= zero_point(self.output))
        return scales, {"range": range_fields(self.output, self.low, self.high), "rounding": rounding}


def offset_table(*loops: tuple[int, int]) -> Value:
    """The offsets that nested loops of (count, step) visit. A window may be huge, so they wait for the memory check."""
    moving = tuple(loop for loop in loops if loop[0] != 1) or ((1, 0),)

    def compute() -> NDArray[np.intp]:
        return reduce(np.add.outer, [np.arange(count, dtype=np.intp) * step for count, step in moving])

    table = Value(_OFFSET, (math.prod(count for count, _ in loops),))
    table.constant = Computed(("offsets", moving), table.nbytes, compute)
    return table


def band_rows(rows: Axis, staged_row_bytes: int, least: int = 1, multiple: int = 1) -> int:
    """How many output rows to stage at a time: what fits, but enough that overlaps are not staged too often."""
    overlap = rows.extent(1) - rows.stride
    fitting = (STAGING_BYTES // staged_row_bytes - overlap) // rows.stride
    band = max(fitting // multiple * multiple, least, 2 * overlap // rows.stride)
    return rows.outputs if rows.outputs <= band * 1.25 else band
