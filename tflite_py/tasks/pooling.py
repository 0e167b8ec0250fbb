"""Maximum and average pooling."""

from __future__ import annotations

from tflite_py import kernels
from tflite_py.graph.value import Value
from tflite_py.tasks.task import Clamping, Step, each_image
from tflite_py.tasks.window import Axis, Window
from tflite_py.tensor_type import FLOAT32, INT8


class Pool(Clamping):
    def __init__(
        self, source: Value, output: Value, window: Window, limits: tuple[float, float], is_average: bool
    ) -> None:
        super().__init__([source], output)
        self.window, self.is_average = window, is_average
        self.low, self.high = limits

    def row_window(self, source: Value) -> Axis:
        return self.window.y

    def steps(self) -> list[Step]:
        kernel = kernels.pooling.pool(
            window=self.window.fields(),
            is_average=self.is_average,
            is_float=self.output.element is FLOAT32,
            is_signed=self.output.element is INT8,
            low=self.low,
            high=self.high,
        )
        batch = self.output.shape[0]
        operands = each_image(self.inputs[0], batch), each_image(self.output, batch)
        return [Step(kernel, operands, 0, self.window.y.outputs, batch)]
