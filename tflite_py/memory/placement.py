"""Gives every value a region and an offset in it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tflite_py._native.runtime import Storage
from tflite_py.graph.constant import Constant
from tflite_py.graph.value import Value, VariableKey
from tflite_py.memory.arena import lay_out
from tflite_py.memory.sharing import Sharing
from tflite_py.tensor_type import TensorType

CONSTANTS, ARENA, FIRST_OWN_REGION = range(3)


class Location(NamedTuple):
    type: TensorType
    region: int
    offset: int
    constant: Constant | None


class Placement:
    def __init__(
        self,
        uses: list[list[Value]],
        sharing: Sharing,
        owners: Sequence[Value | VariableKey],
        resident: Callable[[Constant], Storage],
    ) -> None:
        """`uses` lists the values that each step touches, and each of `owners` has a region to itself."""
        self._sharing, self._resident = sharing, resident
        self._regions = {owner: region for region, owner in enumerate(owners, FIRST_OWN_REGION)}
        roots = {value: sharing.home(value)[0] for value in {value for used in uses for value in used}}
        in_arena = {value: root for value, root in roots.items() if self._in_arena(root)}
        self.blocks, self.arena_bytes = lay_out([[in_arena[x] for x in used if x in in_arena] for used in uses])
        self.constant_bytes = sum(root.nbytes for root in set(roots.values()) if root.constant)
        self.constants: list[Storage] = []  # those that have been given an address
        self._places: dict[Value, tuple[int, int]] = {}

    def _in_arena(self, root: Value) -> bool:
        return not root.constant and (root.variable or root) not in self._regions

    def _place(self, value: Value) -> tuple[int, int]:
        root, start = self._sharing.home(value)
        if root.constant:
            self.constants.append(self._resident(root.constant))
            return CONSTANTS, self.constants[-1].address + start
        if root in self.blocks:
            return ARENA, self.blocks[root].offset + start
        return self._regions[root.variable or root], start

    def addresses(self, operands: Iterable[tuple[Value, int, int]]) -> list[tuple[int, int, int]]:
        """As a Program takes them."""
        found, places = [], self._places
        for value, offset, stride in operands:
            region, start = places.get(value) or places.setdefault(value, self._place(value))
            found.append((region, start + offset, stride))
        return found

    def locate(self, value: Value) -> Location:
        if value.constant:
            return Location(value.type, CONSTANTS, 0, value.constant)
        return Location(value.type, *self._place(value), None)
