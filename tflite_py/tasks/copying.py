"""Tasks that move elements and compute nothing."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tflite_py import kernels
from tflite_py.graph.value import Value
from tflite_py.tasks.strided import Loop, View, joint_loops
from tflite_py.tasks.task import Operand, Step, Task, whole
from tflite_py.tensor_type import INT64


class Move(NamedTuple):
    """Runs of bytes from a value to the task's output. With no loops it is one run, which may need no copy."""

    source: Value
    source_offset: int
    target_offset: int
    run_bytes: int
    loops: list[Loop]

    @staticmethod
    def between(source: View, target: View) -> Move:
        loops, run_bytes = joint_loops(source, target), source.value.element.size
        if loops and loops[0][1:] == (run_bytes, run_bytes):
            run_bytes *= loops.pop(0)[0]
        return Move(source.value, source.offset, target.offset, run_bytes, loops)


class Copy(Task):
    def __init__(self, output: Value, moves: list[Move]) -> None:
        super().__init__([move.source for move in moves], output)
        self.moves = moves

    @staticmethod
    def whole(source: Value, output: Value) -> Copy:
        return Copy(output, [Move(source, 0, 0, source.nbytes, [])])

    @staticmethod
    def of(source: View, output: Value) -> Copy:
        """The view's elements, in order."""
        return Copy(output, [Move.between(source, View.of(output, source.shape))])

    @staticmethod
    def joining(parts: Iterable[View], axis: int, output: Value) -> Copy:
        moves, start, target = [], 0, View.of(output)
        for part in parts:
            if 0 not in part.shape:
                moves.append(Move.between(part, target.slice(axis, start, part.shape[axis])))
            start += part.shape[axis]
        return Copy(output, moves)

    def steps(self) -> list[Step]:
        steps = []
        for source, source_offset, target_offset, run_bytes, loops in self.moves:
            operands = Operand(source, source_offset), Operand(self.output, target_offset)
            if loops:
                runs = math.prod(loop[0] for loop in loops)
                steps.append(Step(kernels.copying.strided(loops, run_bytes), operands, 0, runs))
            else:
                steps.append(Step(kernels.copying.contiguous(), operands, 0, run_bytes))
        return steps


class Pad(Copy):
    """`margins` holds the sizes before and after each axis, and `filler` one element."""

    def __init__(self, source: Value, filler: Value, margins: Sequence[Sequence[int]], output: Value) -> None:
        moves, inner = [], View.of(output)
        for axis, (size, (before, after)) in enumerate(zip(source.shape, margins, strict=True)):
            for border in (inner.slice(axis, 0, before), inner.slice(axis, before + size, after)):
                if 0 not in border.shape:
                    moves.append(Move.between(View.of(filler, ()).broadcast(border.shape), border))
            inner = inner.slice(axis, before, size)
        if source.size:
            moves.append(Move.between(View.of(source), inner))
        super().__init__(output, moves)
        self.source, self.filler, self.margins = source, filler, margins


class Gather(Task):
    def __init__(self, source: Value, indices: Value, axis: int, batch_axes: int, output: Value) -> None:
        super().__init__([source, indices], output)
        self.axis, self.batch_axes = axis, batch_axes

    def steps(self) -> list[Step]:
        source, indices = self.inputs
        kernel = kernels.copying.gather(
            batch_units=math.prod(source.shape[self.batch_axes : self.axis]),
            index_count=math.prod(indices.shape[self.batch_axes :]),
            axis_size=source.shape[self.axis],
            run_bytes=math.prod(source.shape[self.axis + 1 :]) * source.element.size,
            has_wide_indices=indices.element is INT64,
        )
        return [Step(kernel, whole(source, self.output, indices), 0, math.prod(source.shape[: self.axis]))]
