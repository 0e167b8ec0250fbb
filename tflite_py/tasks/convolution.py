"""Dense convolution. A fully connected layer is one with a 1x1 window."""

from __future__ import annotations

import numpy as np

from tflite_py import kernels
from tflite_py.graph.value import Value
from tflite_py.tasks.filtering import Filter, band_rows
from tflite_py.tasks.task import Operand, Step, each_image, whole
from tflite_py.tasks.window import Axis, Window

_GROUP_BYTES = 4
_WIDEST_VECTOR_BYTES = 64


class Convolution(Filter):
    """The weights are [outputs, rows, columns, channels]. A fourth input, a float residual, joins the sum."""

    @property
    def residual(self) -> Value | None:
        return self.inputs[3] if len(self.inputs) > 3 else None

    def may_overwrite(self, source: Value) -> bool:
        return source is self.residual and source not in self.inputs[:3]

    def row_window(self, source: Value) -> Axis | None:
        return None if source is self.residual else super().row_window(source)

    def steps(self) -> list[Step]:
        window, batch = self._simplest_window()
        y, x, channels = window
        group = kernels.packing.DOT_GROUP if self.requantization else 1
        pixel_bytes = channels * _GROUP_BYTES // group
        row_bytes = x.padded_size * pixel_bytes
        run_offsets, run_pixels = _runs(window, pixel_bytes)
        out_channels = self.inputs[1].shape[0]

        band = scratch_bytes = 0
        if self.requantization or (y.padded_size, x.padded_size) != (y.size, x.size):
            block = kernels.convolution.PIXELS_PER_BLOCK
            band = band_rows(y, row_bytes, -(-block // x.outputs), block if x.outputs == 1 else 1)
            scratch_bytes = y.extent(band) * row_bytes + x.padding * pixel_bytes + _WIDEST_VECTOR_BYTES
        geometry = {
            "window": window.fields(),
            "out_channels": out_channels,
            "run_count": len(run_offsets),
            "run_bytes": -(-run_pixels * channels // group) * _GROUP_BYTES,
            "band_rows": band,
            "staged_width": x.padded_size,
        }
        layout = {"channels": out_channels, "run_count": len(run_offsets), "run_length": run_pixels * channels}

        if self.requantization:
            packer, size, has_offset = kernels.packing.byte_panels(shape=layout, **self._weight_fields())
            scales, fields = self._requantizing(out_channels)
            kernel = kernels.convolution.quantized(geometry=geometry, has_weight_offset=has_offset, **fields)
            extra = [Operand(scales)]
        else:
            packer, size = kernels.packing.float_panels(**layout)
            extra = [each_image(self.residual, batch)] if self.residual else []
            kernel = kernels.convolution.floats(
                geometry=geometry, low=self.low, high=self.high, has_residual=bool(extra)
            )
        packed, packing = self._packed(packer, size)
        operands = [
            each_image(self.inputs[0], batch),
            *whole(packed, Value.of(np.array(run_offsets, np.intp))),
            each_image(self.output, batch),
            Operand(Value.scratch(scratch_bytes)),
            *extra,
        ]
        return [*packing, Step(kernel, operands, 0, y.outputs, batch)]

    def _simplest_window(self) -> tuple[Window, int]:
        """Where no two outputs share an input, the whole batch is one column of pixels: a plain matrix."""
        y, x, channels = self.window
        if y.is_identity and x.is_identity:
            pixels = self.batch * y.size * x.size
        elif y == Axis(y.size, 1, y.size) and x == Axis(x.size, 1, x.size):
            pixels, channels = self.batch, y.size * x.size * channels
        else:
            return self.window, self.batch
        return Window(Axis(pixels, pixels), Axis(1, 1), channels), 1


def _runs(window: Window, pixel_bytes: int) -> tuple[list[int], int]:
    """Where each run of neighbouring taps starts in the staged image, and how many pixels it has."""
    y, x, _ = window
    rows = [tap * y.dilation * x.padded_size * pixel_bytes for tap in range(y.taps)]
    if x.dilation > 1:
        return [row + tap * x.dilation * pixel_bytes for row in rows for tap in range(x.taps)], 1
    if x.taps == x.padded_size and y.dilation == 1:
        return [0], y.taps * x.taps
    return rows, x.taps
