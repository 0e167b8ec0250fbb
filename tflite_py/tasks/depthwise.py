"""Depthwise convolution."""

from __future__ import annotations

import numpy as np

from tflite_py import kernels
from tflite_py.graph.constant import Computed
from tflite_py.graph.value import Value
from tflite_py.tasks.filtering import PANELS, Filter, offset_table
from tflite_py.tasks.quantized import byte_fields, zero_point
from tflite_py.tasks.task import Step, each_image, whole
from tflite_py.tasks.window import Axis, Window
from tflite_py.tensor_type import UINT8

STAGING_BYTES = 16 * 1024
# The kernel, its operands before and after the output, and the steps that must come first.
Parts = tuple[bytes, list[Value], list[Value], list[Step]]


class Depthwise(Filter):
    """The weights are [1, rows, columns, channels]."""

    @property
    def products(self) -> int:
        return self.output.size * self.window.y.taps * self.window.x.taps

    def row_window(self, source: Value) -> Axis | None:
        return None if Axis(1, 1) in self.window[:2] else super().row_window(source)

    def steps(self) -> list[Step]:
        window, images = self._along_rows() if self.is_float else self._along_columns()
        kernel, weights, others, packing = (self._floats if self.is_float else self._bytes)(window)
        operands = [
            each_image(self.inputs[0], images),
            *whole(*weights),
            each_image(self.output, images),
            *whole(*others),
        ]
        cost = self.output.size * (window.y.taps * window.x.taps + 8) // 48
        return [*packing, Step(kernel, operands, 0, window.y.outputs, images, cost=cost)]

    def _along_columns(self) -> tuple[Window, int]:
        """The byte kernel wants taps down a column. Columns that each give one output are parts of a long one."""
        y, x, channels = self.window
        if Axis(1, 1) not in (y, x):
            return self.window, self.batch
        line = y if x == Axis(1, 1) else x
        if line.outputs == 1 and line.padded_size == line.size:
            return Window(
                line._replace(size=self.batch * line.size, outputs=self.batch, stride=line.size), Axis(1, 1), channels
            ), 1
        return Window(line, Axis(1, 1), channels), self.batch

    def _floats(self, window: Window) -> Parts:
        kernel = kernels.depthwise_floats.convolve(window=window.fields(), low=self.low, high=self.high)
        return kernel, self.inputs[1:], [Value.scratch(4 * window.x.taps)], []

    def _bytes(self, window: Window) -> Parts:
        (y, x, channels), lanes, group = window, kernels.packing.LANES, kernels.packing.DOT_GROUP
        groups, is_column = -(-y.taps // group), x == Axis(1, 1)
        column_bytes = 4 * min(channels + -channels % kernels.depthwise_bytes.CHANNEL_MULTIPLE, 4 * lanes)
        may_join = x.stride == 1 and column_bytes == 4 * channels
        joined = max(n for n in range(1, 4 * lanes // channels + 1) if x.outputs % n == 0) if may_join else 1
        phases = 2 if y.dilation == 1 and y.taps + y.stride <= groups * group and not is_column else 1
        shape = {"channels": channels, "run_count": y.taps, "run_length": x.taps, "layout": PANELS}
        packer, size, passes = kernels.packing.byte_windows(
            each={"shape": shape, **self._weight_fields()}, joined=joined, phases=phases, phase_rows=y.stride
        )
        packed, packing = self._packed(packer, size, self.inputs[2])

        most_pixels = kernels.depthwise_bytes.PIXELS_PER_BLOCK
        fitting = (STAGING_BYTES // (groups * column_bytes) - x.extent(0)) // x.stride
        widest = min(most_pixels, max(fitting, 2 * x.extent(0), 4) // joined + 1)
        columns = joined * -(-x.outputs // joined // -(-x.outputs // joined // widest))
        row_bytes = x.extent(columns) * column_bytes
        row_bytes += -row_bytes % (4 * lanes)
        sets = min(most_pixels * joined // columns, STAGING_BYTES // (groups * row_bytes), -(-y.outputs // phases)) or 1
        offsets = offset_table((passes, 0), (groups, row_bytes), (x.taps, x.dilation * column_bytes))
        scales, output = self._requantizing(joined)
        kernel = kernels.depthwise_bytes.convolve(
            is_column,
            window=window.fields(),
            joined=joined,
            phases=phases,
            row_groups=groups,
            most_passes=passes,
            block_rows=sets * phases,
            block_columns=columns,
            column_bytes=column_bytes,
            row_bytes=row_bytes,
            input=byte_fields(self.inputs[0]),
            output=output,
        )
        staged = Value.scratch(0 if is_column else sets * groups * row_bytes + 2 * 4 * lanes)
        zeros = min(x.size, x.extent(columns)) * channels + 4 * lanes, zero_point(self.inputs[0]) & 255
        zero_row = Value(UINT8, zeros[:1], constant=Computed(("full", zeros), zeros[0], lambda: np.full(*zeros, "u1")))
        return kernel, [packed, offsets], [staged, zero_row, scales], packing
