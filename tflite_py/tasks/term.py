"""Elementwise expressions. Each node is an instruction of instructions.pyx.tp or wide_instructions.pyx.tp.

Arithmetic is done in float32, float64, int32 or int64: `wide` gets there, and `cast` or `narrow` back.
Both sides of an operator have the same type, a Python number takes the other side's, and a truth is int32 0 or 1.
"""

from __future__ import annotations

import math
import struct

import numpy as np

from tflite_py.graph.value import Value
from tflite_py.tasks.strided import Loop, View, joint_loops
from tflite_py.tensor_type import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT32,
    UINT64,
    ElementType,
    Shape,
)

ALIAS = "alias"  # the same bits as another type; it needs no instruction
_NO_LIMITS = (-math.inf, math.inf)
_PACKING = {FLOAT32: "<f", FLOAT64: "<d"}
_BITS = {1: INT8, 2: INT16, 4: INT32, 8: INT64}


class Term:
    __slots__ = ("element", "instruction", "operands", "parameters")

    def __init__(
        self,
        element: ElementType,
        instruction: str = "",
        operands: tuple[Term, ...] = (),
        parameters: tuple[float, ...] = (),
    ) -> None:
        self.element, self.instruction, self.operands, self.parameters = element, instruction, operands, parameters

    @staticmethod
    def of(source: Value | View, shape: Shape | None = None) -> Term:
        """The elements in order, broadcast to `shape`. Terms combine by position, so only their sizes need agree."""
        if isinstance(source, Value):
            if source.size == 1 and source.constant and source.constant.size <= 8 and source.element.kind != "s":
                return Scalar(source.element, int.from_bytes(source.constant.read()[: source.nbytes], "little"))
            if shape is None or math.prod(shape) == source.size:
                return Source(source, 0, [(source.size, source.element.size, 0)])
            source = View.of(source)
        view = source if shape is None else source.broadcast(shape)
        loops = joint_loops(view, view._replace(steps=(0,) * len(view.shape)))
        return Source(view.value, view.offset, loops or [(1, view.value.element.size, 0)])

    @staticmethod
    def number(value: float, element: ElementType) -> Term:
        if element.kind == "f":
            if element is FLOAT32 and abs(value) > 3.4028235e38:
                value = math.copysign(math.inf, value)
            return Scalar(element, int.from_bytes(struct.pack(_PACKING[element], value), "little"))
        return Scalar(element, int(value) & ((1 << element.bits) - 1))

    def number_held(self) -> float | None:
        """The value of a constant float32 or int32."""
        if not isinstance(self, Scalar) or self.element not in (FLOAT32, INT32):
            return None
        return float(np.uint32(self.bits).view(self.element.dtype))

    def _term(self, other: Term | float) -> Term:
        if not isinstance(other, Term):
            return Term.number(other, self.element)
        assert other.element is self.element, (self.element, other.element)
        return other

    def apply(
        self, name: str, *others: Term | float, result: ElementType | None = None, parameters: tuple[float, ...] = ()
    ) -> Term:
        operands = (self, *map(self._term, others))
        return Term(result or self.element, f"{name}_{self.element.name}", operands, parameters)

    def arithmetic(self, name: str, other: Term | float, limits: tuple[float, float] = _NO_LIMITS) -> Term:
        """The result is clamped to `limits`."""
        if self.element is FLOAT32 and name in ("add", "sub", "mul", "div"):
            return self.apply(name, other, parameters=(float(limits[0]), float(limits[1])))
        if self.element is INT32 and name in ("div", "floor_div", "floor_mod", "pow"):
            return self.cast(INT64).apply(name, self._term(other).cast(INT64)).cast(INT32).clamp(*limits)
        return self.apply(name, other).clamp(*limits)

    def clamp(self, low: float, high: float) -> Term:
        least, greatest = self.element.limits if self.element.is_integer else _NO_LIMITS
        low, high = max(low, least), min(high, greatest)
        if (low, high) == (least, greatest):
            return self
        if self.element.size == 8:
            return self._term(high).minimum(self._term(low).maximum(self))
        kind = float if self.element is FLOAT32 else int
        return self.apply("clamp", parameters=(kind(low), kind(high)))

    def __add__(self, other: Term | float) -> Term:
        return self.arithmetic("add", other)

    def __sub__(self, other: Term | float) -> Term:
        return self.arithmetic("sub", other)

    def __rsub__(self, other: float) -> Term:
        return self._term(other) - self

    def __mul__(self, other: Term | float) -> Term:
        return self.arithmetic("mul", other)

    def __truediv__(self, other: Term | float) -> Term:
        """Integers truncate."""
        return self.arithmetic("div", other)

    def __rtruediv__(self, other: float) -> Term:
        return self._term(other) / self

    def __neg__(self) -> Term:
        return self * -1

    def __abs__(self) -> Term:
        return self.apply("abs") if self.element is FLOAT32 else self.maximum(-self)

    def __and__(self, other: Term | int) -> Term:
        return self.apply("and", other)

    def __or__(self, other: Term | int) -> Term:
        return self.apply("or", other)

    def __xor__(self, other: Term | int) -> Term:
        return self.apply("xor", other)

    def __lshift__(self, bits: Term | int) -> Term:
        return self.apply("shift_left", bits) if bits else self

    def __rshift__(self, bits: Term | int) -> Term:
        return self.apply("shift_right", bits) if bits else self

    def __lt__(self, other: Term | float) -> Term:
        return self.apply("less", other, result=INT32)

    def __le__(self, other: Term | float) -> Term:
        return self.apply("less_equal", other, result=INT32)

    def __gt__(self, other: Term | float) -> Term:
        return self._term(other) < self

    def __ge__(self, other: Term | float) -> Term:
        return self._term(other) <= self

    def equals(self, other: Term | float) -> Term:
        return self.apply("equal", other, result=INT32)

    def maximum(self, other: Term | float) -> Term:
        return self.apply("maximum", other)

    def minimum(self, other: Term | float) -> Term:
        return self.apply("minimum", other)

    def select(self, chosen: Term, otherwise: Term | float) -> Term:
        """`chosen` where this int32 is not zero. They may be of any one type."""
        a, b = (term.alias(_BITS[chosen.element.size]).wide() for term in (chosen, chosen._term(otherwise)))
        result = Term(a.element, f"select_{a.element.name}", (self, a, b))
        return result.cast(_BITS[chosen.element.size]).alias(chosen.element)

    def take(self, table: Value) -> Term:
        """The entry of a table of 4-byte elements at this int32, which is clamped to it."""
        return Term(table.element, "take_int32", (Table(table), self), (table.size - 1,))

    def alias(self, element: ElementType) -> Term:
        assert element.size == self.element.size
        return self if element is self.element else Term(element, ALIAS, (self,))

    def centred(self, zero_point: int, shift: int = 0) -> Term:
        """(x - zero_point) << shift, as int32."""
        element = self.element
        if element.size > 2:
            return (self - zero_point if zero_point else self) << shift
        flip = 1 << 8 * element.size - 1 if element.kind == "i" else 0
        return Term(INT32, f"widen_uint{8 * element.size}", (self,), (flip, flip + zero_point, shift))

    def narrow(self, element: ElementType, zero_point: int = 0, limits: tuple[float, float] | None = None) -> Term:
        """From int32: x + zero_point, clamped to `limits` or else to the type's own."""
        low, high = (int(limit) - zero_point for limit in limits or element.limits)
        if element.size > 2:
            return (self.clamp(low, high) + zero_point if zero_point else self.clamp(low, high)).cast(element)
        return self.apply(
            "to_byte" if element.size == 1 else "to_word", result=element, parameters=(low, high, zero_point)
        )

    def wide(self) -> Term:
        """The same value in a type that has arithmetic. A uint64 keeps its bits."""
        element = self.element
        if element is BOOL:
            return self.apply("widen", result=INT32)
        if element is FLOAT16 or element is BFLOAT16:
            return self.apply("widen", result=FLOAT32)
        if element.kind == "f" and element.size == 1:
            every = np.arange(256, dtype=np.uint8).view(element.dtype).astype(np.float32)
            return (self.alias(INT8).wide() & 255).take(Value.of(every))
        if element.size <= 2:
            return self.centred(0)
        if element is UINT32:
            return self.alias(INT32).cast(INT64) & 0xFFFFFFFF
        return self if element.kind in "if" else self.alias(INT64)

    def cast(self, element: ElementType) -> Term:
        """Integers wrap, and floats that become integers truncate and saturate."""
        if element is self.element:
            return self
        x = self.apply("to_float64", result=FLOAT64) if self.element is UINT64 and element.kind == "f" else self.wide()
        if element is BOOL:
            return (x.equals(0) ^ 1).narrow(BOOL)
        if element.kind == "f":
            return x._to_float(element)
        if x.element.kind == "f":
            x = x._to_integer(element)
        if element.size == 8:
            return x._converted(INT64).alias(element)
        if element.size == 4:
            return x._converted(INT32).alias(element)
        return x._converted(INT32).narrow(element, 0, element.limits if element.bits < 8 else INT32.limits)

    def _converted(self, element: ElementType) -> Term:
        return self if element is self.element else self.apply(f"to_{element.name}", result=element)

    def _to_float(self, element: ElementType) -> Term:
        if element is FLOAT64:
            return (self._converted(INT64) if self.element is INT32 else self)._converted(FLOAT64)
        return self._converted(FLOAT32)._converted(element)

    def _to_integer(self, element: ElementType) -> Term:
        if self.element is FLOAT32 and element.limits[1] < 2**31:
            return self._converted(INT32).clamp(*element.limits)
        x = self._converted(FLOAT64)
        if element is UINT64:
            upper = (x - 2.0**63)._converted(INT64) ^ 1 << 63
            return (x >= 2.0**63).select(upper, x._converted(INT64).maximum(0))
        return x._converted(INT64).clamp(*element.limits)


class Scalar(Term):
    __slots__ = ("bits",)

    def __init__(self, element: ElementType, bits: int) -> None:
        super().__init__(element)
        self.bits = bits


class Source(Term):
    """A value, read through nested loops: (size, step in bytes, 0), innermost first."""

    __slots__ = ("loops", "offset", "value")

    def __init__(self, value: Value, offset: int, loops: list[Loop]) -> None:
        super().__init__(value.element)
        self.value, self.offset, self.loops = value, offset, loops

    @property
    def is_in_order(self) -> bool:
        return len(self.loops) == 1 and self.loops[0][1] == self.element.size

    @property
    def is_whole(self) -> bool:
        return self.is_in_order and self.loops[0][0] == self.value.size


class Table(Source):
    __slots__ = ()

    def __init__(self, value: Value) -> None:
        super().__init__(value, 0, [])
