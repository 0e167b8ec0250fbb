"""Takes a recurrent layer's input projection out of its loop: one product of many rows is cheaper than many of one.

The converter writes the layer as a WHILE that gathers a row on each turn. Any product of that row alone
is made beforehand for all the rows, and its result is gathered instead.
"""

from __future__ import annotations

from tflite_py.graph.value import Value
from tflite_py.passes.fusion import without_dead
from tflite_py.tasks.batch import Batch
from tflite_py.tasks.control import Loop
from tflite_py.tasks.convolution import Convolution
from tflite_py.tasks.copying import Copy, Gather
from tflite_py.tasks.elementwise import Elementwise
from tflite_py.tasks.general import Several
from tflite_py.tasks.task import Task

_MOST_BYTES = 4 << 20  # of one result for all the rows


def _counters(body: list[Task]) -> set[Value]:
    """The values that are read from a cell, which then gets them plus a constant."""
    sources = {task.output: task.inputs[0] for task in body if len(task.inputs) == 1}
    sums = (task for task in body if isinstance(task, Elementwise) and task.term.instruction == "add_int32")
    added_to = {task.output: sources.get(task.output) for task in sums}
    return {x for cell, new in sources.items() if (x := added_to.get(new)) and sources.get(x) is cell and x.size == 1}


def _depending_on(gather: Gather, body: list[Task]) -> list[Task]:
    """The tasks that need only that row and constants, and that cannot fail on a row that is never reached."""
    found, known = list[Task](), {gather.output}
    for task in body:
        if not isinstance(task, (Convolution, Copy, Several)) or task.has_effects or task.output.variable:
            continue
        is_small = task.output.nbytes * gather.inputs[0].shape[0] <= _MOST_BYTES
        if is_small and not known.isdisjoint(task.inputs) and all(x in known or x.constant for x in task.inputs):
            found.append(task)
            known.update(task.outputs)
    return found


def _for_all_rows(gather: Gather, tasks: list[Task]) -> tuple[list[Task], list[Task]]:
    """The tasks that go before the loop, and those that take the given ones' place in it."""
    source, index = gather.inputs
    batch, before, inside = Batch(source.shape[0]), list[Task](), list[Task]()
    batch.put(gather.output, source, gather.output.nbytes)
    for task in tasks:
        rows = {value: value.like((batch.count, *value.shape)) for value in task.outputs}
        windows = [Copy.whole(batch.widen(value), whole) for value, whole in rows.items()]
        added = [task.batched(batch), *windows]
        gathers = [Gather(whole, index, 0, 0, value) for value, whole in rows.items()]
        for each in (*added, *gathers):
            each.label = task.label
        before += added
        inside += gathers
    return before, inside


def hoist(loop: Loop) -> list[Task]:
    """The loop, after whatever could leave it."""
    (condition, body), before = loop.blocks, list[Task]()
    counters, outside = _counters(body), {value for value in loop.inputs if not (value.variable or value.constant)}
    for gather in [task for task in body if isinstance(task, Gather) and not task.axis]:
        source, index = gather.inputs
        tasks = _depending_on(gather, body) if source in outside and index in counters else []
        if any(isinstance(task, Convolution) for task in tasks):
            hoisted, gathers = _for_all_rows(gather, tasks)
            position = body.index(gather)
            body = [*body[:position], *gathers, *(task for task in body[position:] if task not in tasks)]
            before += hoisted
    if not before:
        return [loop]
    lighter = Loop([condition, without_dead(body, ())], loop.flag)
    lighter.label = loop.label
    return [*before, lighter]
