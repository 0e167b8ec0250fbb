"""A formula over broadcast inputs, which formula.pyx evaluates in one pass."""

from __future__ import annotations

import math
from typing import Any

from tflite_py import kernels
from tflite_py.graph.constant import Literal
from tflite_py.graph.value import Value
from tflite_py.tasks.batch import Batch
from tflite_py.tasks.folding import fold
from tflite_py.tasks.task import Step, Task, whole
from tflite_py.tasks.term import ALIAS, Scalar, Source, Table, Term
from tflite_py.tasks.window import Axis

MOST_INPUTS = 15
_BLOCK = 512  # elements: enough to hide the cost of a call, and few enough for the first-level cache
_GROUP = 16
_LONG_RUN = 96  # from here on, a block had better be one run than have its inputs gathered
_EVERY_BYTE = Literal(bytes(range(256)))
_MAY_FAIL = frozenset(("div_int64", "floor_div_int64", "floor_mod_int64"))
_REGISTER, _LITERAL, _SCALAR, _TABLE, _WHOLE, _STRIDED, _PERIODIC = range(7)


class Elementwise(Task):
    """`replaced` puts other terms in place of some sources. Terms are immutable, so that tasks can share them."""

    def __init__(self, term: Term, output: Value, replaced: dict[Term, Term] | None = None) -> None:
        self.term, self.replaced = term, replaced or {}
        self.lines: dict[Term, list[Term]] = {}  # each instruction with its operands, in an order that can run
        self.sources: list[Source] = []
        self._seen: set[Term] = set()
        self._visit(term)
        super().__init__(list({source.value: None for source in self.sources}), output)

    def _visit(self, term: Term) -> Term:
        while term.instruction is ALIAS or term in self.replaced:
            term = term.operands[0] if term.instruction else self.replaced[term]
        if term not in self._seen:
            self._seen.add(term)
            if term.instruction:
                self.lines[term] = [self._visit(operand) for operand in term.operands]
            elif isinstance(term, Source):
                self.sources.append(term)
        return term

    def reads_whole(self, value: Value) -> bool:
        return value.size == self.output.size and all(each.is_whole for each in self.sources if each.value is value)

    def may_overwrite(self, source: Value) -> bool:
        return source.nbytes == self.output.nbytes and self.reads_whole(source)

    def row_window(self, source: Value) -> Axis | None:
        is_alike = source.shape == self.output.shape and self.reads_whole(source)
        return Axis(source.shape[1], source.shape[1]) if is_alike else None

    def divides_into(self, count: int, source: Value | None) -> bool:
        return self.output.size % count == 0 and (source is None or self.reads_whole(source))

    def batched(self, batch: Batch) -> Task:
        if any(isinstance(source, Table) and source.value in batch for source in self.sources):
            return super().batched(batch)
        wider: dict[Term, Term] = {
            source: Source(
                batch[source.value], source.offset, batch.around(source.loops, batch.stride(source.value), 0)
            )
            for source in self.sources
            if source.loops
        }
        return Elementwise(self.term, batch[self.output], self.replaced | wider)

    @property
    def is_table(self) -> bool:
        """Whether it is a function from one byte to another, and so can be tabulated."""
        if self.output.element.size > 1:
            return False
        values = {source.value for source in self.sources if not isinstance(source, Table)}
        if len(values) != 1 or any(line.instruction in _MAY_FAIL for line in self.lines):
            return False
        (value,) = values
        return value.element.size == 1 and self.reads_whole(value) and all(v.constant for v in {*self.inputs} - values)

    def steps(self) -> list[Step]:
        return (self._tabulated() if self.is_table else self)._evaluation()

    def _tabulated(self) -> Elementwise:
        sources = [source for source in self.sources if not isinstance(source, Table)]
        domain = Term.of(Value(sources[0].element, (256,), constant=_EVERY_BYTE))
        filling = Elementwise(self.term, self.output.like((256,)), self.replaced | dict.fromkeys(sources, domain))
        fold(filling._evaluation(), filling.inputs, filling.output, self.label)
        return Elementwise(Term(self.output.element, "look_up_uint8", (Table(filling.output), sources[0])), self.output)

    def _evaluation(self) -> list[Step]:
        output = self.output
        slots: list[tuple[Any, ...]] = [(_REGISTER, output.element.size, len(self.inputs), 0, None)]
        numbers: dict[Term, int] = {}
        leaves: dict[tuple[Any, ...], int] = {}
        last_use = {operand: line for line, operands in self.lines.items() for operand in operands}
        free: dict[int, list[int]] = {1: [], 2: [], 4: [], 8: []}
        lines = []
        for line, operands in self.lines.items():
            for operand in operands:
                if operand not in numbers:
                    slot = self._slot(operand)
                    numbers[operand] = leaves.setdefault(slot, len(slots))
                    if numbers[operand] == len(slots):
                        slots.append(slot)
            if line not in last_use:
                numbers[line] = 0
            elif free[line.element.size]:
                numbers[line] = free[line.element.size].pop()
            else:
                numbers[line] = len(slots)
                slots.append((_REGISTER, line.element.size, 0, 0, None))
            lines.append((_address(line.instruction), numbers[line], [numbers[x] for x in operands], line.parameters))
            for operand in dict.fromkeys(operands):
                if operand.instruction and last_use[operand] is line:
                    free[operand.element.size].append(numbers[operand])
        kernel = kernels.formula.assemble(slots, lines, _block_size(slots))
        return [Step(kernel, whole(*self.inputs, output), 0, output.size, cost=output.size * (len(lines) + 1) // 8)]

    def _slot(self, leaf: Term) -> tuple[Any, ...]:
        size = leaf.element.size
        if isinstance(leaf, Scalar):
            return _LITERAL, size, 0, leaf.bits, None
        assert isinstance(leaf, Source)
        loops, place = leaf.loops, (size, self.inputs.index(leaf.value), leaf.offset)
        if not loops:
            return _TABLE, *place, None
        if len(loops) == 1 and loops[0][1] in (0, size):
            return _WHOLE if loops[0][1] else _SCALAR, *place, None
        return _PERIODIC if len(loops) == 2 and not loops[1][1] else _STRIDED, *place, tuple(loops)


def _address(instruction: str) -> int:
    return kernels.instructions.INSTRUCTIONS.get(instruction) or kernels.wide_instructions.INSTRUCTIONS[instruction]


def _block_size(slots: list[tuple[Any, ...]]) -> int:
    """Where it can, a block is whole runs of every input, so that each is read in place or gathered just once."""
    runs = [(slot[4][0][0], slot[0]) for slot in slots if slot[4]]
    if not runs:
        return 2 * _BLOCK if max(slot[1] for slot in slots if slot[0] != _TABLE) == 1 else _BLOCK
    run = min(runs)[0]
    if _LONG_RUN <= run <= 2 * _BLOCK and run % _GROUP == 0 and any(role == _STRIDED for _, role in runs):
        return int(run)
    period = math.lcm(run, _GROUP)
    return _BLOCK if period > 2 * _BLOCK else max(1, _BLOCK // period) * period
