"""Tasks that move elements and compute nothing."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tflite_py import kernels
from tflite_py.graph.value import Value
from tflite_py.tasks.batch import Batch
from tflite_py.tasks.strided import Loop, View, joint_loops
from tflite_py.tasks.task import Operand, Step, Task, whole
from tflite_py.tensor_type import INT64, Shape

_LEAST_TRANSPOSED = 6  # rows and columns; below this, most of a tile would be idle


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

    def batched(self, batch: Batch, target_stride: int) -> Move:
        source, stride = batch[self.source], batch.stride(self.source)
        if not self.loops and stride == target_stride == self.run_bytes:
            return self._replace(source=source, run_bytes=batch.count * self.run_bytes)
        return self._replace(source=source, loops=batch.around(self.loops, stride, target_stride))

    def step(self, target: Value) -> Step:
        operands = Operand(self.source, self.source_offset), Operand(target, self.target_offset)
        loops, runs = self.loops, math.prod(loop[0] for loop in self.loops)
        cost = runs * (2 + self.run_bytes // 16)
        if not loops:
            return Step(kernels.copying.contiguous(), operands, 0, self.run_bytes, cost=cost)
        across = next((loop for loop in loops[1:] if loop[1] == self.run_bytes), None)
        fills_tiles = across and across[0] >= _LEAST_TRANSPOSED <= loops[0][0]
        makes_pairs = across and (loops[0][0], self.run_bytes, across[2]) == (2, 4, 8)
        if across and self.run_bytes == loops[0][2] in (1, 2, 4) and (fills_tiles or makes_pairs):
            (rows, source_step, _), (columns, _, target_step) = loops[0], across
            outer = [loop for loop in loops[1:] if loop is not across]
            kernel = kernels.copying.transposed(outer, self.run_bytes, rows, columns, source_step, target_step)
            return Step(kernel, operands, 0, runs // (rows * columns), cost=runs // 2)
        # The longest of two short innermost loops goes inside, unless the other is one store of a filler.
        if len(loops) > 1 and loops[0][1:] != (0, self.run_bytes) and loops[0][0] < min(_LEAST_TRANSPOSED, loops[1][0]):
            loops = [loops[1], loops[0], *loops[2:]]
        return Step(kernels.copying.strided(loops, self.run_bytes), operands, 0, runs, cost=cost)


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
    def joining(parts: Iterable[View], axis: int, shape: Shape, output: Value) -> Copy:
        moves, start, target = [], 0, View.of(output, shape)
        for part in parts:
            if 0 not in part.shape:
                moves.append(Move.between(part, target.slice(axis, start, part.shape[axis])))
            start += part.shape[axis]
        return Copy(output, moves)

    def divides_into(self, count: int, source: Value | None) -> bool:
        return source is not None and self.moves == [Move(source, 0, 0, source.nbytes, [])]

    def batched(self, batch: Batch) -> Task:
        return Copy(batch[self.output], [move.batched(batch, self.output.nbytes) for move in self.moves])

    def steps(self) -> list[Step]:
        return [move.step(self.output) for move in self.moves if move.run_bytes]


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
        units = math.prod(source.shape[: self.axis])
        return [Step(kernel, whole(source, self.output, indices), 0, units, cost=self.output.nbytes // 8)]
