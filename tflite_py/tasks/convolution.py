"""Dense convolution. A fully connected layer is one with a 1x1 window."""

from __future__ import annotations

from typing import Any, NamedTuple

from tflite_py import kernels
from tflite_py.graph.value import Value
from tflite_py.tasks.batch import Batch
from tflite_py.tasks.filtering import COLUMNS, LINES, NOTHING, PAIRS, PANELS, Filter, band_rows, offset_table
from tflite_py.tasks.quantized import byte_fields
from tflite_py.tasks.task import Operand, Step, Task, each_image, whole
from tflite_py.tasks.window import Axis, Window
from tflite_py.tensor_type import INT32

_GROUP_BYTES = 4
_WIDEST_VECTOR_BYTES = 64
STRAIGHT, PRELU, HARD_SWISH = range(3)
_PIXELS_FOR_ONE_THREAD = 52
_FEW_PIXELS = 8  # for so few, packing weights on every call costs more than it saves


class Scaling(NamedTuple):
    """Of inputs that were quantized at run time."""

    rows: Value  # the scale and the zero point of each pixel, or of each image
    weight_scales: Value
    is_per_pixel: bool
    is_symmetric: bool


class Convolution(Filter):
    """The weights are [outputs, rows, columns, channels]. A float residual may join the sum, and a curve follow it."""

    curve = STRAIGHT
    slopes = NOTHING  # of PRELU: a constant for each channel
    residual: Value | None = None
    scaling: Scaling | None = None
    is_seldom_run = False  # so its weights are not worth packing
    has_weights_per_image = False
    has_weights_in_columns = False  # float32 [inputs, outputs] instead

    @property
    def products(self) -> int:
        y, x, channels = self.window
        return self.output.size * y.taps * x.taps * channels

    def scale_by(self, scaling: Scaling) -> None:
        self.scaling = scaling
        self.inputs.append(scaling.rows)

    def add_residual(self, residual: Value) -> None:
        self.residual = residual
        self.inputs.append(residual)

    def may_overwrite(self, source: Value) -> bool:
        return source is self.residual and self.inputs.count(source) == 1

    def row_window(self, source: Value) -> Axis | None:
        return None if source is self.residual or self.scaling or self._has_few_pixels else super().row_window(source)

    @property
    def _has_few_pixels(self) -> bool:
        """So few that threads had better share out the weights."""
        return self.output.size <= self.out_channels * min(_PIXELS_FOR_ONE_THREAD, self.out_channels // 4)

    def divides_into(self, count: int, source: Value | None) -> bool:
        is_plain = self.has_weights_per_image and self.batch == count and not self.inputs[1].constant
        return is_plain and source not in self.inputs[1:]

    def batched(self, batch: Batch) -> Task:
        if self.has_weights_per_image:
            return Task.batched(self, batch)
        twin = super().batched(batch)
        if isinstance(twin, Convolution):
            twin.residual = self.residual and batch[self.residual]
            twin.scaling = self.scaling and self.scaling._replace(rows=batch[self.scaling.rows])
        return twin

    def steps(self) -> list[Step]:
        window, batch = self._simplest_window()
        y, x, channels = window
        group = 1 if self.is_float else kernels.packing.DOT_GROUP
        pixel_bytes = channels * _GROUP_BYTES // group
        run_offsets, run_pixels = _runs(window, pixel_bytes)
        shape = {"channels": self.out_channels, "run_count": run_offsets.size, "run_length": run_pixels * channels}
        run_bytes = -(-run_pixels * channels // group) * _GROUP_BYTES
        is_vector = y.outputs == x.outputs == run_offsets.size == 1 and not window.is_padded
        layout = self._float_layout(shape, y.outputs * x.outputs) if self.is_float else _byte_layout(shape, is_vector)
        if layout == PANELS and not is_vector:
            is_narrow = suits_pairs(self.out_channels, run_offsets.size, run_bytes // _GROUP_BYTES, self.is_float)
            layout = PAIRS if is_narrow else PANELS
        copies = batch if self.has_weights_per_image else 1
        weights, has_offset, packing = self._weights(layout, shape, copies)
        scales, arithmetic = self._arithmetic(layout, has_offset)

        is_by_panels = batch == 1 and self._has_few_pixels and layout != LINES
        if is_vector and not (self.is_float and layout == LINES):
            kernel = kernels.matrix_vector.multiply(self.is_float, arithmetic=arithmetic, run_bytes=run_bytes)
            scratch_bytes, is_by_panels = 0 if self.is_float else run_bytes + _WIDEST_VECTOR_BYTES, True
        else:
            band, scratch_bytes = self._staging(window, pixel_bytes)
            kernel = kernels.convolution.convolve(
                self.is_float,
                arithmetic=arithmetic,
                window=window.fields(),
                run_count=run_offsets.size,
                run_bytes=run_bytes,
                band_rows=band,
                staged_width=x.padded_size,
                is_by_panels=is_by_panels,
            )
        has_own_bias = weights is self.inputs[1] or self.scaling
        operands = [
            each_image(self.inputs[0], batch),
            each_image(weights, copies) if copies > 1 else Operand(weights),
            Operand(run_offsets),
            each_image(self.output, batch),
            *whole(Value.scratch(scratch_bytes), scales, self.inputs[2] if has_own_bias else NOTHING),
            each_image(self.residual, batch) if self.residual else Operand(NOTHING),
            Operand(self.slopes),
            *([each_image(self.scaling.rows, batch)] if self.scaling else []),
        ]
        products = self.output.size * run_offsets.size * run_pixels * channels
        cost = products // (28 * group) + self.output.size // 4 + weights.nbytes // 16
        units = -(-self.out_channels // kernels.packing.CHANNELS_PER_PANEL) if is_by_panels else y.outputs
        return [*packing, Step(kernel, operands, 0, units, batch, cost=cost)]

    def _staging(self, window: Window, pixel_bytes: int) -> tuple[int, int]:
        """How many output rows are staged at a time, and in how many bytes. None are, if the input will do."""
        y, x, channels = window
        is_dot_input = pixel_bytes == channels and (self.inputs[0].element.kind == "i") != bool(
            kernels.packing.STAGED_SHIFT
        )
        if (self.is_float or is_dot_input) and not window.is_padded:
            return 0, 0
        block, row_bytes = kernels.convolution.PIXELS_PER_BLOCK, x.padded_size * pixel_bytes
        band = band_rows(y, row_bytes, -(-block // x.outputs), block if x.outputs == 1 else 1)
        return band, y.extent(band) * row_bytes + x.padding * pixel_bytes + _WIDEST_VECTOR_BYTES

    @property
    def float_output(self) -> dict[str, Any]:
        return {"low": self.low, "high": self.high, "has_residual": bool(self.residual), "curve": self.curve}

    def _float_layout(self, shape: dict[str, int], pixels: int) -> int:
        if self.has_weights_in_columns:
            return COLUMNS
        lanes = kernels.packing.LANES
        channels, runs, length = shape.values()
        in_panels = runs * length * -(-channels // lanes)
        is_packed_each_call = not self.inputs[1].constant and pixels * self.batch_per_packing <= _FEW_PIXELS
        return (
            LINES
            if self.is_seldom_run
            or cost_in_lines(channels, runs, length) < in_panels
            or (is_packed_each_call and length >= lanes)
            else PANELS
        )

    @property
    def batch_per_packing(self) -> int:
        return 1 if self.has_weights_per_image else self._simplest_window()[1]

    def _weights(self, layout: int, shape: dict[str, int], copies: int) -> tuple[Value, bool, list[Step]]:
        """As the kernel reads them, whether they start with their zero point, and any steps that must come first."""
        bias, has_offset = self.inputs[2], False
        if not self.is_float:
            fields = self._weight_fields()
            if self.scaling:  # see _scale in product.pxd
                bias = Value.zeros(INT32, bias.shape)
                fields["input"]["zero_point"] = 0 if self.scaling.is_symmetric else 1 - kernels.packing.STAGED_SHIFT
            packer, size, has_offset = kernels.packing.byte_matrix(shape=shape | {"layout": layout}, **fields)
        elif layout in (PANELS, PAIRS):
            packer, size = kernels.packing.float_panels(**shape, layout=layout)
        else:
            return self.inputs[1], False, []
        packed, packing = self._packed(packer, size, bias, copies)
        return packed, has_offset, packing

    def _arithmetic(self, layout: int, has_offset: bool) -> tuple[Value, dict[str, Any]]:
        """The table of scales, and the struct of product.pxd."""
        scales, byte_output = self._requantizing()
        return self.scaling.weight_scales if self.scaling else scales, {
            "out_channels": self.out_channels,
            "layout": layout,
            "floats": self.float_output,
            "input": byte_fields(self.inputs[0]),
            "bytes": byte_output,
            "has_weight_offset": has_offset,
            "is_scaled": bool(self.scaling),
            "has_scale_per_pixel": bool(self.scaling and self.scaling.is_per_pixel),
            "is_symmetric": bool(self.scaling and self.scaling.is_symmetric),
        }

    def _simplest_window(self) -> tuple[Window, int]:
        """Where no two outputs share an input, the whole batch is one column of pixels: a plain matrix."""
        y, x, channels = self.window
        if self.has_weights_per_image or (self.scaling and not self.scaling.is_per_pixel):
            return self.window, self.batch
        if y.is_identity and x.is_identity:
            pixels = self.batch * y.size * x.size
        elif y == Axis(y.size, 1, y.size) and x == Axis(x.size, 1, x.size):
            pixels, channels = self.batch, y.size * x.size * channels
        else:
            return self._along_rows() if self.batch > 1 else (self.window, 1)
        return Window(Axis(pixels, pixels), Axis(1, 1), channels), 1


def cost_in_lines(channels: int, runs: int, length: int) -> float:
    """Of one pixel, in multiply-adds of vectors."""
    return (channels if channels < 3 else channels + -channels % 4) * (
        1.4 * runs * -(-length // kernels.packing.LANES) + 10
    )


def _byte_layout(shape: dict[str, int], is_vector: bool) -> int:
    channels, _, length = shape.values()
    lanes, groups = kernels.packing.LANES, length // kernels.packing.DOT_GROUP
    return LINES if is_vector and channels < lanes and channels * (2 * groups // lanes + 12) < groups else PANELS


def suits_pairs(channels: int, runs: int, groups: int, may_be_odd: bool = False) -> bool:
    """Adding up the halves takes as long as a few groups."""
    halves, is_whole = -(-2 * channels // kernels.packing.LANES), groups % 2 == 0 or (may_be_odd and groups > 5)
    return bool(kernels.packing.PACKS_PAIRS) and halves in (2, 3) and is_whole and runs * groups >= 8


def _runs(window: Window, pixel_bytes: int) -> tuple[Value, int]:
    """Where each run of neighbouring taps starts in the staged image, and how many pixels it has."""
    y, x, _ = window
    rows = y.taps, y.dilation * x.padded_size * pixel_bytes
    if x.dilation > 1:
        return offset_table(rows, (x.taps, x.dilation * pixel_bytes)), 1
    if x.taps == x.padded_size and y.dilation == 1:
        return offset_table(), y.taps * x.taps
    return offset_table(rows), x.taps
