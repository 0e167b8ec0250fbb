"""Bilinear resizing."""

from __future__ import annotations

from tflite_py import kernels
from tflite_py.graph.value import Value
from tflite_py.tasks.task import Step, Task, each_image, whole
from tflite_py.tensor_type import FLOAT32, INT8, INT16, UINT8


class Bilinear(Task):
    """`rows` and `columns` hold the kernel's samples."""

    def __init__(self, source: Value, rows: Value, columns: Value, output: Value) -> None:
        super().__init__([source, rows, columns], output)

    def steps(self) -> list[Step]:
        (source, *samples), (batch, height, width, channels) = self.inputs, self.output.shape
        kind = (FLOAT32, UINT8, INT8, INT16).index(source.element)
        kernel = kernels.resizing.bilinear(kind=kind, in_width=source.shape[2], out_width=width, channels=channels)
        operands = [each_image(source, batch), each_image(self.output, batch), *whole(*samples)]
        return [Step(kernel, operands, 0, height, batch, cost=self.output.size // 4 + 4 * batch * height * width)]
