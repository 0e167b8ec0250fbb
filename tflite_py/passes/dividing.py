"""Divides steps among threads, and long ones into pieces between which a call can be stopped."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tflite_py._native.runtime import GO_TO, IN_PARALLEL
from tflite_py.tasks.chain import DepthFirst
from tflite_py.tasks.task import Operand, Step, Task

# In cycles.
LEAST_LANE_COST = 12_000  # handing over a lane, and moving its data to another core, takes a few thousand
LEAST_PROGRAM_COST = 60_000
_COST_BETWEEN_LOOKS = 100_000_000
_BYTES_MOVED_PER_CYCLE = 4
_MOST_PIECES = 256
_MANY_UNITS = 4096  # so many are small ones, and are cut at a multiple of 64, as cache lines are


def _pieces(step: Step, count: int) -> list[Step]:
    units = step.last - step.first
    if step.repeats > 1 and (step.repeats % count == 0 or step.repeats >= min(units, 4 * count)):
        bounds = sorted({step.repeats * i // count for i in range(count + 1)})
        return [
            step._replace(
                operands=[Operand(value, offset + first * stride, stride) for value, offset, stride in step.operands],
                repeats=last - first,
                cost=step.cost // count,
            )
            for first, last in pairwise(bounds)
        ]
    grain = 64 if units >= _MANY_UNITS else 1
    bounds = sorted({step.last, *(step.first + units * i // count // grain * grain for i in range(count))})
    return [step._replace(first=first, last=last, cost=step.cost // count) for first, last in pairwise(bounds)]


def _section(lanes: Sequence[list[Step]], label: str) -> list[Step]:
    """Everything that any lane touches is alive from the first step to the last."""
    if len(lanes) == 1:
        return lanes[0]
    held = list({operand.value: None for lane in lanes for step in lane for operand in step.operands})
    inner = [step for lane in lanes for step in (Step(GO_TO, [], len(lane), 0, 0), *lane)]
    return [Step(IN_PARALLEL, [], len(lanes), 0, holds=held, label=label), *inner, Step(GO_TO, [], 1, 0, 0, holds=held)]


def _divided(task: Task, steps: list[Step], threads: int) -> Iterator[Step]:
    uses = Counter(value for step in steps for value in {operand.value for operand in step.operands})
    private = {value for value, count in uses.items() if count == 1 and not value.constant}
    private -= {*task.inputs, *task.outputs}
    for step in steps:
        if step.cost < 2 * LEAST_LANE_COST:
            yield step
            continue
        for piece in _pieces(step, min(_MOST_PIECES, 1 + step.cost // _COST_BETWEEN_LOOKS)):
            first, *others = _pieces(piece, max(1, min(threads, piece.cost // LEAST_LANE_COST)))
            yield from _section([[first], *([each.with_own(private)] for each in others)], task.label)


def divide(task: Task, steps: list[Step], threads: int) -> list[Step]:
    """`steps` are the task's own, for one thread."""
    if isinstance(task, DepthFirst):
        if threads == 1:
            return steps
        preparation, lanes = task.lanes(threads)
        return [*preparation, *_section(lanes, task.label)]
    if threads > 1 and len(steps) == 1 and steps[0].cost:
        # Left to one thread, a step would fetch most of its data from the others' caches, and they fetch it back.
        moved = sum(value.nbytes for value in (*task.inputs, task.output) if not value.constant)
        steps = [steps[0]._replace(cost=steps[0].cost + moved // _BYTES_MOVED_PER_CYCLE)]
    if max((step.cost for step in steps), default=0) < (2 * LEAST_LANE_COST if threads > 1 else _COST_BETWEEN_LOOKS):
        return steps
    return list(_divided(task, steps, threads))


def with_looks(steps: list[Step]) -> list[Step]:
    """Adds chances to notice Ctrl-C and the deadline, though not inside a section or a nested task."""
    result, cost, section_ends = [], 0, 0
    for position, step in enumerate(steps):
        result.append(step)
        cost += step.cost
        if step.kernel is IN_PARALLEL:
            section_ends = position + 1
            for _ in range(step.first):
                section_ends += 1 + steps[section_ends].first
        if cost > _COST_BETWEEN_LOOKS // 2 and position >= section_ends:
            result.append(Step(GO_TO, [], 1, 0))
            cost = 0
    return result
