"""From a list of tasks to a list of steps: the rewrites, in their order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tflite_py.errors import InvalidGraphError
from tflite_py.graph.value import Value
from tflite_py.memory.sharing import Sharing, share
from tflite_py.passes.chaining import chain
from tflite_py.passes.dividing import LEAST_PROGRAM_COST, divide, with_looks
from tflite_py.passes.fusion import fuse, without_dead
from tflite_py.passes.specialising import specialise
from tflite_py.tasks.control import Guarded, Loop
from tflite_py.tasks.task import Nested, Step, Task


class Settings(NamedTuple):
    """What an interpreter asks of its programs."""

    preserves_all: bool = False  # nothing is rewritten, and no memory is reused
    threads: int = 1
    streams: int = 0  # if set, a program makes a call for each of so many streams
    steps: int = 0  # if set, it makes so many successive calls


def _steps_of(task: Task) -> list[Step]:
    try:
        return task.steps()
    except InvalidGraphError as error:
        raise InvalidGraphError(f"{task.label}: {error}") from None


def _hoisted(tasks: list[Task]) -> list[Task]:
    if not any(isinstance(task, Loop) for task in tasks):
        return tasks
    from tflite_py.passes.hoisting import hoist

    return [each for task in tasks for each in (hoist(task) if isinstance(task, Loop) else [task])]


def schedule(tasks: list[Task], outputs: Sequence[Value], sharing: Sharing, settings: Settings) -> list[Step]:
    if not settings.preserves_all:
        tasks = specialise(fuse(without_dead(_hoisted(tasks), outputs)))
    for task in tasks:
        if isinstance(task, Guarded):
            task.block_steps = [_in_order(block, settings) for block in task.blocks]
        elif isinstance(task, Nested):
            task.block_steps = [schedule(block, (), sharing, settings) for block in task.blocks]
    return _in_order(tasks if settings.preserves_all else share(chain(tasks), {*outputs}, sharing), settings)


def _in_order(tasks: list[Task], settings: Settings) -> list[Step]:
    groups = [(task, _steps_of(task)) for task in tasks]
    cost = sum(step.cost for _, own in groups for step in own)
    has_nested = any(isinstance(task, Nested) for task in tasks)
    threads = settings.threads if has_nested or cost >= LEAST_PROGRAM_COST else 1
    steps: list[Step] = []
    for task, own in groups:
        if isinstance(task, Nested):  # its jumps count steps, so nothing may be put between them
            steps += [step._replace(cost=0) for step in own]
        else:
            steps += [step if step.label else step.labelled(task.label) for step in divide(task, own, threads)]
    return with_looks(steps)
