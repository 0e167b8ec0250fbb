"""Depthwise convolution."""

from __future__ import annotations

import math

import numpy as np

from tflite_py import kernels
from tflite_py.graph.value import Value
from tflite_py.tasks.filtering import Filter, band_rows
from tflite_py.tasks.task import Operand, Step, each_image, whole
from tflite_py.tasks.window import Axis, Window


class Depthwise(Filter):
    """The weights are [1, rows, columns, channels]."""

    @property
    def products(self) -> int:
        return self.output.size * self.window.y.taps * self.window.x.taps

    def row_window(self, source: Value) -> Axis | None:
        return None if Axis(1, 1) in self.window[:2] else super().row_window(source)

    def steps(self) -> list[Step]:
        window = self._along_rows()[0]
        return [self._float_step(window)] if self.is_float else self._byte_steps(window)

    def _step(self, kernel: bytes, window: Window, weights: list[Operand], others: list[Operand]) -> Step:
        images = self._along_rows()[1]
        operands = [each_image(self.inputs[0], images), *weights, each_image(self.output, images), *others]
        cost = self.output.size * (window.y.taps * window.x.taps + 8) // 48
        return Step(kernel, operands, 0, window.y.outputs, images, cost=cost)

    def _float_step(self, window: Window) -> Step:
        kernel = kernels.depthwise_floats.convolve(window=window.fields(), low=self.low, high=self.high)
        return self._step(kernel, window, whole(*self.inputs[1:]), whole(Value.scratch(4 * window.x.taps)))

    def _byte_steps(self, window: Window) -> list[Step]:
        y, x, channels = window
        layout = {"channels": channels, "run_count": y.taps, "run_length": x.taps}
        packer, size, passes = kernels.packing.byte_windows(shape=layout, **self._weight_fields())
        packed, packing = self._packed(packer, size, self.inputs[2])

        # An entry holds `members` neighbouring taps. Only those entries are staged at which a group of taps starts.
        members, entry_bytes = kernels.packing.DOT_GROUP, 2 * 4 * kernels.packing.LANES
        groups = -(-x.taps // members)
        pixel_columns, group_columns = x.stride * (x.outputs > 1), members * x.dilation * (groups > 1)
        entry_columns = math.gcd(pixel_columns, group_columns) or 1
        width = ((x.outputs - 1) * pixel_columns + (groups - 1) * group_columns) // entry_columns + 1
        first_interior = min(width, -(-x.padding // entry_columns))
        last_interior = min(width, -(-(x.size + x.padding - (members - 1) * x.dilation) // entry_columns))
        offsets = passes * [
            (row * y.dilation * width + group * group_columns // entry_columns) * entry_bytes
            for row in range(y.taps)
            for group in range(groups)
        ]
        band = band_rows(y, width * entry_bytes)
        scales, fields = self._requantizing(channels)
        kernel = kernels.depthwise_bytes.convolve(
            window=window.fields(),
            tap_groups=len(offsets),
            band_rows=band,
            staged_width=width,
            entry_columns=entry_columns,
            pixel_entries=pixel_columns // entry_columns,
            first_interior=first_interior,
            last_interior=max(first_interior, last_interior),
            **fields,
        )
        weights = whole(packed, Value.of(np.array(offsets, np.intp)))
        staged, corners = Value.scratch(y.extent(band) * width * entry_bytes), Value.scratch(8 * band * x.outputs)
        return [*packing, self._step(kernel, window, weights, whole(staged, corners, scales))]
