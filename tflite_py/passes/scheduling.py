"""From a list of tasks to a list of steps: the rewrites, in their order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tflite_py.errors import InvalidGraphError
from tflite_py.graph.value import Value
from tflite_py.memory.sharing import Sharing, share
from tflite_py.passes.chaining import chain
from tflite_py.passes.fusion import fuse, without_dead
from tflite_py.tasks.control import Nested
from tflite_py.tasks.task import Step, Task


class Settings(NamedTuple):
    """What an interpreter asks of its programs."""

    preserves_all: bool = False  # nothing is rewritten, and no memory is reused
    threads: int = 1
    extra_outputs: tuple[int, ...] = ()  # tensor indices


def schedule(tasks: list[Task], outputs: Sequence[Value], sharing: Sharing, settings: Settings) -> list[Step]:
    for task in tasks:
        if isinstance(task, Nested):
            task.block_steps = [schedule(block, (), sharing, settings) for block in task.blocks]
    if not settings.preserves_all:
        tasks = share(chain(fuse(without_dead(tasks, outputs))), {*outputs}, sharing)
    steps: list[Step] = []
    for task in tasks:
        try:
            steps += [step if step.label else step.labelled(task.label) for step in task.steps()]
        except InvalidGraphError as error:
            raise InvalidGraphError(f"{task.label}: {error}") from None
    return steps
