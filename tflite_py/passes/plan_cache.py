"""The plans that a model keeps."""

from __future__ import annotations

from collections import OrderedDict
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tflite_py.passes.planning import Entry, Plan

PLANS_KEPT = 256
# More stay while they are this small together: a loop whose values grow needs two for each turn.
BYTES_KEPT = 32 << 20
_PLAN_BYTES, _PART_BYTES = 2048, 256  # about what Python needs for a plan, and for each of its steps and tensors


class PlanCache:
    """Forgets the least recently used first."""

    def __init__(self) -> None:
        self._sized: OrderedDict[Entry, tuple[Plan, int]] = OrderedDict()
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._sized)

    def get(self, entry: Entry) -> Plan | None:
        found = self._sized.get(entry)
        if not found:
            return None
        self._sized.move_to_end(entry)
        return found[0]

    def add(self, entry: Entry, plan: Plan, constant_bytes: int) -> None:
        """`constant_bytes` counts what no earlier plan had loaded."""
        size = _PLAN_BYTES + _PART_BYTES * (len(plan.labels) + len(plan.shapes)) + constant_bytes
        self._sized[entry] = plan, size
        self._bytes += size
        while len(self._sized) > PLANS_KEPT and self._bytes > BYTES_KEPT:
            self._bytes -= self._sized.popitem(last=False)[1][1]
