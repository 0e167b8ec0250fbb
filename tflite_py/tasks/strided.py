"""Strided views, with which a change of layout or a broadcast is described."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tflite_py.graph.shapes import with_size
from tflite_py.graph.value import Value
from tflite_py.tasks.window import Axis
from tflite_py.tensor_type import Shape

Loop = tuple[int, int, int]  # the size, and each of two views' steps


class View(NamedTuple):
    """The offset and the steps are in bytes."""

    value: Value
    offset: int
    shape: Shape
    steps: tuple[int, ...]

    @staticmethod
    def of(value: Value, shape: Shape | None = None) -> View:
        """All of a value in its stored order, with its own shape or another of the same size."""
        shape = value.shape if shape is None else shape
        steps, step = [], value.element.size
        for size in reversed(shape):
            steps.append(step)
            step *= size
        return View(value, 0, shape, tuple(reversed(steps)))

    def slice(self, axis: int, start: int, count: int, step: int = 1) -> View:
        steps = with_size(self.steps, axis, self.steps[axis] * step)
        return View(self.value, self.offset + start * self.steps[axis], with_size(self.shape, axis, count), steps)

    def reversed(self, axis: int) -> View:
        return self.slice(axis, self.shape[axis] - 1, self.shape[axis], -1)

    def windows(self, axis: int, window: Axis) -> View:
        """The axis, which includes any padding, becomes two: the outputs and the taps."""
        step, (shape, steps) = self.steps[axis], (self.shape, self.steps)
        return self._replace(
            shape=(*shape[:axis], window.outputs, window.taps, *shape[axis + 1 :]),
            steps=(*steps[:axis], step * window.stride, step * window.dilation, *steps[axis + 1 :]),
        )

    def transpose(self, order: Sequence[int]) -> View:
        return View(self.value, self.offset, tuple(self.shape[i] for i in order), tuple(self.steps[i] for i in order))

    def broadcast(self, shape: Shape) -> View:
        steps = (0 if size == 1 else step for size, step in zip(self.shape, self.steps, strict=True))
        return View(self.value, self.offset, shape, (0,) * (len(shape) - len(self.shape)) + tuple(steps))


def joint_loops(a: View, b: View) -> list[Loop]:
    """The fewest loops, innermost first, that walk two views of one shape together."""
    loops: list[Loop] = []
    for size, a_step, b_step in zip(reversed(a.shape), reversed(a.steps), reversed(b.steps), strict=True):
        if size == 1:
            continue
        if loops and (a_step, b_step) == (loops[-1][0] * loops[-1][1], loops[-1][0] * loops[-1][2]):
            loops[-1] = (loops[-1][0] * size, loops[-1][1], loops[-1][2])
        else:
            loops.append((size, a_step, b_step))
    return loops
