"""A float 3x3 convolution with a quarter of the products (winograd.pxi)."""

from __future__ import annotations

import math

import numpy as np

from tflite_py import kernels
from tflite_py.graph.value import Value
from tflite_py.tasks.convolution import Convolution, suits_pairs
from tflite_py.tasks.filtering import NOTHING
from tflite_py.tasks.strided import View
from tflite_py.tasks.task import Operand, Step, Task, each_image, whole
from tflite_py.tasks.window import Axis, Window
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import FLOAT32

# Points whose powers stay closer to one than the usual 1 and 2 do, and so lose fewer bits.
_A, _B = 0.625, 1.5
_POSITIONS = 36
_BLOCK_BYTES = 40 * 1024


def tile_count(window: Window) -> int:
    return -(-window.y.outputs // 4) * -(-window.x.outputs // 4)


def _weight_transform() -> Value:
    """From the 9 taps to the 36 positions."""
    points = (0, _A, -_A, _B, -_B)
    rows = [np.array([1, x, x * x]) / math.prod(x - other for other in points if other != x) for x in points]
    along = np.array([*rows, [0, 0, 1]])
    return Value.of(np.kron(along, along).astype(np.float32))


class Winograd(Task):
    def __init__(self, direct: Convolution) -> None:
        super().__init__(list(direct.inputs), direct.output)
        self.direct, self.label = direct, direct.label

    def _transformed_weights(self, panel_width: int, together: int) -> Value:
        """So many neighbouring input channels stay together."""
        weights, work, depth = self.inputs[1], Work(self.label), self.direct.window.channels
        shape = (self.direct.out_channels // panel_width, panel_width, 9, depth // together, together)
        columns = work.copy(View.of(weights, shape).transpose((2, 0, 3, 1, 4)))
        inputs, output = (
            [_weight_transform(), columns, Value.zeros(FLOAT32, (weights.size // 9,))],
            Value(FLOAT32, (_POSITIONS, weights.size // 9)),
        )
        product = Convolution(
            inputs, output, _POSITIONS, Window(Axis(1, 1), Axis(1, 1), 9), (-math.inf, math.inf), None
        )
        product.has_weights_in_columns = True
        return work.add(product)

    def steps(self) -> list[Step]:
        direct, lanes, panel = self.direct, kernels.packing.LANES, kernels.packing.CHANNELS_PER_PANEL
        depth, channels, tiles = direct.window.channels, direct.out_channels, tile_count(direct.window)
        # One vector more keeps the tiles from falling on the same sets of the cache.
        patch_bytes, tile_bytes = (4 * (_POSITIONS * (n + -n % lanes) + lanes) for n in (depth, min(channels, panel)))
        block = 8 if 8 * (patch_bytes + tile_bytes) <= _BLOCK_BYTES else 24
        panel_width = channels if channels % panel else panel
        is_in_pairs = 2 * channels % lanes == 0 and suits_pairs(channels, 1, depth)
        kernel = kernels.convolution.winograd(
            window=direct.window.fields(),
            out_channels=channels,
            panel_width=panel_width,
            is_in_pairs=is_in_pairs,
            block_tiles=block,
            patch_bytes=patch_bytes,
            tile_bytes=tile_bytes,
            a=_A,
            b=_B,
            output=direct.float_output,
        )
        patches, products = (Value.scratch(min(block, tiles) * size) for size in (patch_bytes, tile_bytes))
        operands = [
            each_image(self.inputs[0], direct.batch),
            *whole(self._transformed_weights(panel_width, 1 + is_in_pairs), Value.zeros(FLOAT32, (panel,))),
            each_image(self.output, direct.batch),
            *whole(patches, products, self.inputs[2]),
            each_image(direct.residual, direct.batch) if direct.residual else Operand(NOTHING),
            Operand(direct.slopes),
        ]
        return [Step(kernel, operands, 0, tiles, direct.batch, cost=direct.products // 80)]
