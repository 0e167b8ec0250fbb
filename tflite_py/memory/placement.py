"""Gives every value a region and an offset in it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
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
        roots = [[sharing.home(value)[0] for value in used] for used in uses]
        self.blocks, self.arena_bytes = lay_out([[root for root in used if self._in_arena(root)] for used in roots])
        self.constant_bytes = sum({id(root): root.nbytes for used in roots for root in used if root.constant}.values())
        self.constants: list[Storage] = []  # those that have been given an address

    def _in_arena(self, root: Value) -> bool:
        return not root.constant and (root.variable or root) not in self._regions

    def address(self, value: Value, offset: int = 0, stride: int = 0) -> tuple[int, int, int]:
        """An operand as a Program takes it."""
        root, start = self._sharing.home(value)
        if root.constant:
            self.constants.append(self._resident(root.constant))
            return CONSTANTS, self.constants[-1].address + start + offset, stride
        if root in self.blocks:
            return ARENA, self.blocks[root].offset + start + offset, stride
        return self._regions[root.variable or root], start + offset, stride

    def locate(self, value: Value) -> Location:
        if value.constant:
            return Location(value.type, CONSTANTS, 0, value.constant)
        return Location(value.type, *self.address(value)[:2], None)
