"""Resizing images. Positions are computed in float32, or in 1024ths, exactly as the reference has them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py.graph.value import Value
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site
from tflite_py.tasks.copying import Copy, Gather
from tflite_py.tasks.resizing import Bilinear
from tflite_py.tasks.strided import View
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import FLOAT32, INT8, INT16, QUANTIZED

if TYPE_CHECKING:
    from numpy.typing import NDArray

_LONGEST_SIDE = 1 << 20
_ONE = 1024


def _resized(op: Site, source: Value) -> Value:
    height, width = op.sizes(1, 2)
    sides = (height, width, *source.shape[1:3])
    op.require(0 not in sides and max(sides) <= _LONGEST_SIDE, f"{source} cannot be resized to {height} by {width}")
    return op.rearranged(source, (source.shape[0], height, width, source.shape[3]))


def _spans(op: Site, inputs: int, outputs: int) -> tuple[int, int]:
    return (inputs - 1, outputs - 1) if op.options["align_corners"] and outputs > 1 else (inputs, outputs)


def _samples(op: Site, inputs: int, outputs: int, is_integer: bool) -> Value:
    """For each output: two neighbouring inputs, and the weight of the second."""
    (covered, steps), is_centred = _spans(op, inputs, outputs), op.options["half_pixel_centers"]
    positions: NDArray[Any]
    if is_integer:
        step = (_ONE * covered + steps // 2) // steps
        positions = np.arange(outputs) * step + (step // 2 - _ONE // 2) * is_centred
        low, high = np.maximum(positions, 0) // _ONE, np.maximum(positions + _ONE - 1, 0) // _ONE
        weights = (positions - low * _ONE).astype(np.int32)
    else:
        half = np.float32(0.5 * is_centred)
        positions = (np.arange(outputs, dtype=np.float32) + half) * (np.float32(covered) / np.float32(steps)) - half
        low, high = np.maximum(np.floor(positions), 0), np.ceil(positions)
        weights = (positions - low).view(np.int32)
    return Value.of(np.stack([*np.clip([low, high], 0, inputs - 1).astype(np.int32), weights], axis=1))


@builtin("RESIZE_BILINEAR", "ResizeBilinearOptions", inputs=2, types="float32, quantized")
def resize_bilinear(op: Site) -> Lowering:
    source = op.input(0, FLOAT32, *QUANTIZED, rank=4)
    output = _resized(op, source)

    def lower(work: Work) -> Value:
        if source.shape == output.shape:
            return work.reshape(source, output)
        rows, columns = (
            _samples(op, source.shape[i], output.shape[i], source.element in (INT8, INT16)) for i in (1, 2)
        )
        return work.add(Bilinear(source, rows, columns, output))

    return lower


def _nearest(op: Site, inputs: int, outputs: int) -> NDArray[np.int32]:
    covered, steps = _spans(op, inputs, outputs)
    half = np.float32(0.5 * op.options["half_pixel_centers"])
    positions = (np.arange(outputs, dtype=np.float32) + half) * (np.float32(covered) / np.float32(steps))
    nearest: NDArray[np.int32] = (positions.astype(np.float64) + 0.5 * op.options["align_corners"]).astype(np.int32)
    return np.minimum(nearest, inputs - 1)


@builtin("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighborOptions", inputs=2)
def resize_nearest_neighbor(op: Site) -> Lowering:
    source = op.input(0, rank=4)
    output = _resized(op, source)

    def lower(work: Work) -> Value:
        batch, height, width, channels = source.shape
        rows, columns = (_nearest(op, source.shape[axis], output.shape[axis]) for axis in (1, 2))
        down, across = rows.size // height, columns.size // width
        if all(
            np.array_equal(picks, np.arange(n).repeat(k))
            for picks, n, k in ((rows, height, down), (columns, width, across))
        ):
            pixels = View.of(source, (batch, height, 1, width, 1, channels))
            return work.add(Copy.of(pixels.broadcast((batch, height, down, width, across, channels)), output))
        wide = work.add(Gather(source, Value.of(columns), 2, 0, source.like((batch, height, columns.size, channels))))
        return work.add(Gather(wide, Value.of(rows), 1, 0, output))

    return lower
