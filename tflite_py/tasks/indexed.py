"""Slices whose starts are read at run time (indexing.pyx)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tflite_py import kernels
from tflite_py.graph.value import Value
from tflite_py.tasks.copying import Move
from tflite_py.tasks.reduction import NUMBERS, Fold
from tflite_py.tasks.strided import View
from tflite_py.tasks.task import Operand, Step, Task, whole
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import INT32, INT64, Shape

REFUSE, WRAP, CLAMP, SKIP_NEGATIVE = range(4)  # what becomes of a start that is out of range
_TAKE, _PUT, _COMBINE = range(3)


class Slices(NamedTuple):
    """`total` slices of a tensor. Each has `starts` along `axes`, and is otherwise the view `first`."""

    whole: View
    first: View
    axes: Sequence[int]
    starts: Value
    total: int
    stray: int

    @staticmethod
    def of(tensor: Value, shape: Shape, starts: Value, stray: int, axes: Sequence[int] | None = None) -> Slices:
        """One slice, with a start for every axis unless they are named."""
        view = View.of(tensor)
        return Slices(view, view._replace(shape=shape), range(len(shape)) if axes is None else axes, starts, 1, stray)

    @staticmethod
    def rows(tensor: Value, starts: Value, depth: int, count: int, stray: int = REFUSE) -> Slices:
        """Each start picks one position on each of the first `depth` axes."""
        return Slices.of(tensor, (1,) * depth + tensor.shape[depth:], starts, stray, range(depth))._replace(total=count)

    def step(self, slices: Value, tensor: Value, action: int, fold: Fold = Fold.SUM) -> Step:
        move = Move.between(self.first, View.of(slices, self.first.shape))
        kernel = kernels.indexing.move_slices(
            [(self.whole.shape[axis] - self.first.shape[axis], self.whole.steps[axis]) for axis in self.axes],
            move.loops or [(1, 0, 0)],
            run_count=math.prod(loop[0] for loop in move.loops),
            run_bytes=move.run_bytes,
            slice_step=slices.nbytes // self.total,
            has_wide_starts=self.starts.element is INT64,
            stray=self.stray,
            action=action,
            fold=fold,
            number=NUMBERS.index(tensor.element) if action == _COMBINE else 0,
        )
        return Step(kernel, [Operand(tensor, self.first.offset), *whole(slices, self.starts)], 0, self.total)


class Take(Task):
    def __init__(self, slices: Slices, output: Value) -> None:
        super().__init__([slices.whole.value, slices.starts], output)
        self.slices = slices

    def steps(self) -> list[Step]:
        return [self.slices.step(self.output, self.inputs[0], _TAKE)]


class Put(Task):
    """A copy of a tensor, with updates written over its slices or folded into them. It is in place if it can be."""

    def __init__(self, slices: Slices, updates: Value, output: Value, fold: Fold | None = None) -> None:
        super().__init__([slices.whole.value, updates, slices.starts], output)
        self.slices, self.fold = slices, fold

    def may_overwrite(self, source: Value) -> bool:
        return source is self.inputs[0] and source not in self.inputs[1:]

    def steps(self) -> list[Step]:
        tensor, updates, _ = self.inputs
        copy = Step(kernels.copying.contiguous(), whole(tensor, self.output), 0, tensor.nbytes)
        if not updates.size:
            return [copy]
        action = _PUT if self.fold is None else _COMBINE
        return [copy, self.slices.step(updates, self.output, action, self.fold or Fold.SUM)]


def spread(
    work: Work, source: Value, filler: Value, starts: Sequence[int], steps: Sequence[int], shape: Shape
) -> Value:
    """Element i of each axis goes to start + i * step, if that is within `shape`. The rest is `filler`."""
    base = work.fill(filler, source.like(shape))
    taken, target = View.of(source), View.of(base)
    for axis, (size, start, step, room) in enumerate(zip(source.shape, starts, steps, shape, strict=True)):
        first, last = max(0, -(start // step)), min(size, -((start - room) // step))
        taken = taken.slice(axis, first, max(0, last - first))
        target = target.slice(axis, start + first * step, max(0, last - first), step)
    slices = Slices(View.of(base), target, (), Value.zeros(INT32, (0,)), 1, REFUSE)
    return work.add(Put(slices, work.copy(taken), source.like(shape)))
