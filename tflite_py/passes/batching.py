"""Rewrites one call's tasks as those of many calls: of independent streams, or of successive steps of one.

Successive steps can run as one if every variable that they assign is a sliding window: its new value is the end
of its old one, followed by bytes that do not depend on it. All its values are then windows on one sequence.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from tflite_py.graph.value import Value
from tflite_py.tasks.batch import Batch, NotBatchable
from tflite_py.tasks.convolution import Convolution
from tflite_py.tasks.copying import Copy, Move
from tflite_py.tasks.task import Task

_MOST_PIECES = 64


def _widened(task: Task, batch: Batch, outputs: Sequence[Value]) -> Task:
    if task.has_effects:
        raise NotBatchable
    if not (task.output.variable or task.output in outputs or any(value in batch for value in task.inputs)):
        return task
    for output in task.outputs:
        batch.widen(output)
    wide = task.batched(batch)
    wide.label = task.label
    return wide


def over_streams(tasks: list[Task], batch: Batch, outputs: Sequence[Value]) -> list[Task]:
    for task in tasks:
        for value in task.inputs:
            if value.variable:
                batch.widen(value)
    return [_widened(task, batch, outputs) for task in tasks]


class _Piece(NamedTuple):
    source: Value
    offset: int
    size: int


def _cut(pieces: Iterable[_Piece], start: int, size: int) -> Iterable[_Piece]:
    for source, offset, length in pieces:
        first, last = max(0, start), min(length, start + size)
        if first < last:
            yield _Piece(source, offset + first, last - first)
        start -= length


def _pieces_of(task: Task, known: dict[Value, list[_Piece]]) -> list[_Piece] | None:
    """Where a plain copy's bytes first came from, in order."""
    if not isinstance(task, Copy) or any(move.loops for move in task.moves):
        return None
    pieces: list[_Piece] = []
    for source, offset, _, size, _ in sorted(task.moves, key=lambda move: move.target_offset):
        pieces += _cut(known.get(source) or [_Piece(source, 0, source.nbytes)], offset, size)
    return pieces if len(pieces) <= _MOST_PIECES else None


def _joined(pieces: Iterable[_Piece], output: Value, label: str) -> Copy:
    moves, position = [], 0
    for source, offset, size in pieces:
        moves.append(Move(source, offset, position, size, []))
        position += size
    copy = Copy(output, moves)
    copy.label = label
    return copy


class _Slide(Copy):
    """Stands for the making of a variable's sequence, from the bytes that each step adds."""

    def __init__(self, stored: Value, pieces: list[_Piece], label: str) -> None:
        first = pieces[0]
        self.added = pieces[1:] if first.source is stored and 0 < first.offset == stored.nbytes - first.size else pieces
        self.step_bytes = sum(piece.size for piece in self.added)
        super().__init__(stored, _joined(self.added, stored, label).moves)
        self.label = label

    def tasks(self, batch: Batch) -> list[Task]:
        stored, step = self.output, self.step_bytes
        sequence = Value(stored.element, (stored.size + batch.count * step // stored.element.size,))
        moves = [
            move._replace(target_offset=stored.nbytes + move.target_offset).batched(batch, step) for move in self.moves
        ]
        batch.put(stored, sequence, step)
        tasks: list[Task] = [
            Copy(sequence, [Move(stored, 0, 0, stored.nbytes, []), *moves]),
            Copy(stored, [Move(sequence, batch.count * step, 0, stored.nbytes, [])]),
        ]
        tasks[0].label = tasks[1].label = self.label
        return tasks

    def shortened(self, pieces: list[_Piece]) -> list[_Piece]:
        """The end of the old value, followed by what this step adds, is one run of the sequence."""
        first = pieces[0]
        if first.source is self.output and first.offset + first.size == self.output.nbytes and pieces[1:] == self.added:
            return [first._replace(size=first.size + self.step_bytes)]
        return pieces


def over_time(tasks: list[Task], batch: Batch, outputs: Sequence[Value]) -> list[Task]:
    known: dict[Value, list[_Piece]] = {}
    slides: dict[Value, _Slide] = {}
    makers: dict[Value, Task] = {}
    for task in tasks:
        # A float product of one row is summed in another order than one of many.
        is_inexact = isinstance(task, Convolution) and task.is_float
        if is_inexact or task.has_effects or any(value in slides for value in (*task.inputs, task.output)):
            raise NotBatchable
        pieces = _pieces_of(task, known)
        if task.output.variable:
            if not pieces:
                raise NotBatchable
            makers[task.output] = slides[task.output] = _Slide(task.output, pieces, task.label)
        else:
            makers.update(dict.fromkeys(task.outputs, task))
            known.update({task.output: pieces} if pieces else {})
    for value, pieces in known.items():
        slide = slides.get(pieces[0].source)
        makers[value] = _joined(slide.shortened(pieces) if slide else pieces, value, makers[value].label)
    if any(value in slides and not isinstance(task, Copy) for task in makers.values() for value in task.inputs):
        raise NotBatchable
    needs = {task: [makers[value] for value in task.inputs if value in makers] for task in makers.values()}
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError:
        raise NotBatchable from None
    return [
        wide
        for task in order
        for wide in (task.tasks(batch) if isinstance(task, _Slide) else [_widened(task, batch, outputs)])
    ]
