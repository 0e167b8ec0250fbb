"""Lets values share bytes, so that copies become addressing.

- A reshape, a contiguous slice or a read of a variable is a window on its source.
- A contiguous part of a concatenation, or a model's output, is computed where it will end up.
- An elementwise result overwrites an input that nothing reads afterwards.
"""

from __future__ import annotations

from bisect import bisect_right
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


def share(tasks: list[Task], pinned: Set[Value]) -> tuple[list[Task], Sharing]:
    """The tasks that are still needed, and who lives where. Pinned values have homes outside the arena."""
    sharer = _Sharer(tasks, pinned)
    kept = [task for position, task in enumerate(tasks) if not isinstance(task, Copy) or sharer.trim(task, position)]
    sharer.overwrite(kept)
    return kept, sharer.sharing


def _window(task: Task) -> Move | None:
    is_one_run = isinstance(task, Copy) and len(task.moves) == 1 and not task.moves[0].loops
    return task.moves[0] if isinstance(task, Copy) and is_one_run else None


class _Sharer:
    def __init__(self, tasks: list[Task], pinned: Set[Value]) -> None:
        self.sharing, self._pinned = Sharing(), pinned
        self._assignments: dict[VariableKey, list[int]] = defaultdict(list)
        self._last_read: dict[Value, int] = {}  # through any window on the value, too
        for position, task in enumerate(tasks):
            if task.output.variable:
                self._assignments[task.output.variable].append(position)
        for position, task in reversed(list(enumerate(tasks))):
            until = (
                self._last_read.get(task.output, position) if _window(task) and self._is_free(task.output) else position
            )
            for value in task.inputs:
                self._last_read[value] = max(until, self._last_read.get(value, 0))

    def _is_free(self, value: Value) -> bool:
        return not (value.constant or value.variable or value in self._pinned)

    def _is_assigned_meanwhile(self, source: Value, window: Value, position: int) -> bool:
        variable = self.sharing.home(source)[0].variable
        assignments = self._assignments[variable] if variable else []
        return bisect_right(assignments, self._last_read.get(window, position)) > bisect_right(assignments, position)

    def trim(self, copy: Copy, position: int) -> bool:
        """Drops the moves that sharing makes needless, and says whether any are left."""
        output, window = copy.output, _window(copy)
        if output.variable:
            return True
        if window and self._is_free(output) and not self._is_assigned_meanwhile(window.source, output, position):
            self.sharing.put(output, window.source, window.source_offset)
            return False
        moves = []
        for move in copy.moves:
            root = self.sharing.home(move.source)[0]
            if not move.loops and move.run_bytes == root.nbytes and self._is_free(root) and root is not output:
                self.sharing.put(root, output, move.target_offset)
            else:
                moves.append(move)
        copy.moves = moves
        return bool(moves)

    def overwrite(self, tasks: list[Task]) -> None:
        home = self.sharing.home
        last_use = {
            home(value)[0]: position for position, task in enumerate(tasks) for value in (*task.inputs, task.output)
        }
        for position, task in enumerate(tasks):
            output = task.output
            if not self._is_free(output) or home(output)[0] is not output:
                continue
            for source in task.inputs:
                root = home(source)[0]
                dies_here = self._is_free(root) and last_use[root] == position and root.nbytes == output.nbytes
                if dies_here and all(task.may_overwrite(value) for value in task.inputs if home(value)[0] is root):
                    self.sharing.put(output, root, 0)
                    last_use[root] = last_use[output]
                    break
