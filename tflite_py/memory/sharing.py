"""Lets values share bytes, so that copies become addressing.

- A reshape, a contiguous slice or a read of a variable is a window on its source.
- A contiguous part of a concatenation, or a model's output, is computed where it will end up.
- An elementwise result overwrites an input that nothing reads afterwards.
- A variable's next value is computed in the variable, once nothing needs the old one.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Set

from tflite_py.graph.value import Value, VariableKey
from tflite_py.tasks.copying import Copy, Move
from tflite_py.tasks.task import Task


class Sharing:
    def __init__(self) -> None:
        self._hosts: dict[Value, tuple[Value, int]] = {}

    def put(self, guest: Value, host: Value, offset: int) -> None:
        root, start = self.home(host)
        self._hosts[guest] = root, start + offset

    def home(self, value: Value) -> tuple[Value, int]:
        """The value that owns the bytes, and the offset in it."""
        offset = 0
        while value in self._hosts:
            value, inner = self._hosts[value]
            offset += inner
        return value, offset


def share(tasks: list[Task], pinned: Set[Value], sharing: Sharing) -> list[Task]:
    """Notes who lives where, and returns the tasks that are still needed. Pinned values have homes of their own."""
    sharer = _Sharer(tasks, pinned, sharing)
    tasks = [task for position, task in enumerate(tasks) if not isinstance(task, Copy) or sharer.trim(task, position)]
    tasks = sharer.assign_in_place(tasks)
    sharer.overwrite(tasks)
    return tasks


def _window(task: Task) -> Move | None:
    """The one run that a task copies. A wider type would need a stricter alignment than the source has."""
    if not isinstance(task, Copy) or len(task.moves) != 1 or task.moves[0].loops:
        return None
    return task.moves[0] if task.moves[0].source.element.size >= task.output.element.size else None


def _assignments(tasks: list[Task]) -> dict[VariableKey, list[int]]:
    positions = defaultdict(list)
    for position, task in enumerate(tasks):
        for output in task.outputs:
            if output.variable:
                positions[output.variable].append(position)
    return positions


def _any_between(positions: list[int], after: int, until: int) -> bool:
    return bisect_right(positions, until) > bisect_right(positions, after)


class _Sharer:
    def __init__(self, tasks: list[Task], pinned: Set[Value], sharing: Sharing) -> None:
        self.sharing, self._assignments = sharing, _assignments(tasks)
        made = (value for task in tasks for value in task.outputs)
        self._free = {value for value in made if not (value.constant or value.variable or value in pinned)}
        self._last_read: dict[Value, int] = {}  # through any window on the value, too
        for position, task in reversed(list(enumerate(tasks))):
            is_window = task.output in self._free and _window(task)
            until = self._last_read.get(task.output, position) if is_window else position
            for value in task.inputs:
                self._last_read[value] = max(until, self._last_read.get(value, 0))

    def _root(self, value: Value) -> Value:
        return self.sharing.home(value)[0]

    def _is_assigned_meanwhile(self, source: Value, window: Value, position: int) -> bool:
        variable = self._root(source).variable
        return bool(variable and _any_between(self._assignments[variable], position, self._last_read.get(window, 0)))

    def trim(self, copy: Copy, position: int) -> bool:
        """Drops the moves that sharing makes needless, and says whether any are left."""
        output, window = copy.output, _window(copy)
        if output.variable:
            return True
        if window and output in self._free and not self._is_assigned_meanwhile(window.source, output, position):
            self.sharing.put(output, window.source, window.source_offset)
            return False
        moves = []
        for move in copy.moves:
            root = self._root(move.source)
            is_all_of_it = not move.loops and move.run_bytes == root.nbytes and root.element.size <= output.element.size
            if is_all_of_it and root in self._free and root is not output:
                self.sharing.put(root, output, move.target_offset)
            else:
                moves.append(move)
        copy.moves = moves
        return bool(moves)

    def _may_overwrite(self, task: Task, root: Value) -> bool:
        """Whether the task can write its whole output over `root`, as far as its own reading goes."""
        is_whole = task.output.nbytes == root.nbytes and len(task.outputs) == 1
        return all(is_whole and task.may_overwrite(value) for value in task.inputs if self._root(value) is root)

    def assign_in_place(self, tasks: list[Task]) -> list[Task]:
        assignments = _assignments(tasks)
        if not assignments:
            return tasks
        uses: dict[Value, list[int]] = defaultdict(list)
        for position, task in enumerate(tasks):
            for root in {self._root(value) for value in (*task.inputs, *task.outputs)}:
                uses[root].append(position)
        needless = set()
        for position, task in enumerate(tasks):
            stored, window = task.output, _window(task)
            if not (stored.variable and window):
                continue
            fresh = self._root(window.source)
            if fresh not in self._free or fresh.nbytes != stored.nbytes or fresh.element.size != stored.element.size:
                continue
            first, last = uses[fresh][0], uses[fresh][-1]
            is_contested = _any_between(uses[stored], first, position - 1)
            is_contested |= _any_between(assignments[stored.variable], position, last)
            if not is_contested and stored not in tasks[first].outputs and self._may_overwrite(tasks[first], stored):
                self.sharing.put(fresh, stored, 0)
                at = bisect_left(uses[stored], first)
                uses[stored][at:] = sorted({*uses[stored][at:], *uses[fresh]})
                needless.add(task)
        return [task for task in tasks if task not in needless]

    def overwrite(self, tasks: list[Task]) -> None:
        last_use = {
            self._root(value): position
            for position, task in enumerate(tasks)
            for value in (*task.inputs, *task.outputs)
        }
        for position, task in enumerate(tasks):
            output = task.output
            if output not in self._free or self._root(output) is not output:
                continue
            for source in task.inputs:
                root = self._root(source)
                dies_here = root in self._free and root is not output and last_use[root] == position
                if dies_here and task.may_overwrite(source) and self._may_overwrite(task, root):
                    self.sharing.put(output, root, 0)
                    last_use[root] = last_use[output]
                    break
