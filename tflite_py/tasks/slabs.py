"""Depth-first execution over a batch, as attention needs it: each head goes through all its layers in turn."""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise

from tflite_py.graph.value import Value
from tflite_py.tasks.chain import DepthFirst
from tflite_py.tasks.copying import Copy
from tflite_py.tasks.task import Operand, Step, Task


class Slabs(DepthFirst):
    """Each member is the only reader of the one before, and they all divide into `count` independent parts."""

    def __init__(self, members: list[Task], count: int) -> None:
        super().__init__(members)
        self.count = count

    @cached_property
    def _steps(self) -> list[Step]:
        own = [(member, member.steps()) for member in self.members if not isinstance(member, Copy)]
        return [step.labelled(member.label) for member, steps in own for step in steps]

    def lanes(self, count: int) -> tuple[list[Step], list[list[Step]]]:
        bounds = sorted({self.count * lane // count for lane in range(count + 1)})
        return [], [self._slabs(first, last) for first, last in pairwise(bounds)]

    def _slabs(self, first: int, last: int) -> list[Step]:
        links: dict[Value, Value] = {}
        for before, member in zip([None, *self.members], self.members[:-1], strict=False):
            is_in_place = before and (isinstance(member, Copy) or member.may_overwrite(before.output))
            links[member.output] = (
                links[before.output] if before and is_in_place else Value.scratch(member.output.nbytes // self.count)
            )
        # Scratch with a stride, such as packed weights, has a part for each slab, and needs only one.
        outside = {*self.inputs, self.output, *links}
        operands = (each for step in self._steps for each in step.operands)
        scratch = {
            x: Value.scratch(stride or x.nbytes) for x, _, stride in operands if x not in outside and not x.constant
        }

        def placed(operand: Operand, slab: int) -> Operand:
            value, offset, stride = operand
            if value in scratch:
                return Operand(scratch[value], offset)
            start = slab * (value.nbytes // self.count) if value in links else 0
            return Operand(links.get(value, value), offset + slab * stride - start)

        steps = []
        for slab in range(first, last):
            for step in self._steps:
                units = step.last // self.count
                part = (slab * units, (slab + 1) * units) if step.repeats == 1 else (step.first, step.last)
                own = [placed(each, slab) for each in step.operands]
                steps.append(Step(step.kernel, own, *part, label=step.label, cost=step.cost // self.count))
        return steps
