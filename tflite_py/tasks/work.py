"""Where a rule puts its tasks. Those on constants are folded as they arrive."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tflite_py.graph.constant import Literal, Zeros
from tflite_py.graph.shapes import total, with_size
from tflite_py.graph.value import Value
from tflite_py.tasks.copying import Copy, Move
from tflite_py.tasks.elementwise import MOST_INPUTS, Elementwise
from tflite_py.tasks.folding import fold
from tflite_py.tasks.strided import View
from tflite_py.tasks.task import Task
from tflite_py.tasks.term import ALIAS, Scalar, Source, Term
from tflite_py.tensor_type import STRING, ElementType, Shape

# A result may be this much larger than its inputs and still be stored. Beyond that, it is computed on each call.
_FOLDED_GROWTH = 8
_FOLDED_BYTES = 1 << 16


class Work:
    """A method that takes `into` writes that value, or else a new one of that shape, and returns it."""

    def __init__(self, label: str = "") -> None:
        self.tasks: list[Task] = []
        self.label = label  # of the node being lowered
        self.shared: dict[Hashable, tuple[Value, ...]] = {}  # results that a later node may need again

    def add(self, task: Task) -> Value:
        task.label, output = self.label, task.output
        if task.has_effects or output.variable or len(task.outputs) > 1:
            self.tasks.append(task)
        elif not output.size:
            output.constant = Zeros(0)
        elif _is_foldable(task):
            fold(task.steps(), task.inputs, output, self.label)
        else:
            self.tasks.append(task)
        return output

    def copy(self, source: View, into: Value | Shape | None = None) -> Value:
        output = into if isinstance(into, Value) else source.value.like(source.shape if into is None else into)
        return self.add(Copy.of(source, output))

    def reshape(self, source: Value, into: Value | Shape) -> Value:
        """The same bytes."""
        if into == source.shape:
            return source
        output = into if isinstance(into, Value) else source.like(into)
        if source.constant and not output.variable:
            output.constant = source.constant
            return output
        return self.add(Copy.whole(source, output))

    def fill(self, element: Value, into: Value | Shape) -> Value:
        shape = into.shape if isinstance(into, Value) else into
        return self.copy(View.of(element, ()).broadcast(shape), into)

    def join(self, parts: Sequence[Value | View], axis: int, into: Value | None = None) -> Value:
        views = [View.of(part) if isinstance(part, Value) else part for part in parts]
        shape = with_size(views[0].shape, axis, total(view.shape[axis] for view in views))
        return self.add(Copy.joining(views, axis, shape, into or views[0].value.like(shape)))

    def compute(self, term: Term, into: Value | Shape) -> Value:
        output = into if isinstance(into, Value) else Value(term.element, into)
        assert output.element.size == term.element.size
        while term.instruction is ALIAS:
            term = term.operands[0]
        if isinstance(term, Scalar):
            content = Literal(term.bits.to_bytes(term.element.size, "little"))
            return self.fill(Value(output.element, (), constant=content), output)
        if isinstance(term, Source):
            sizes, steps, _ = zip(*reversed(term.loops), strict=True)
            view = View(term.value, term.offset, sizes, steps)
            return self.add(Copy(output, [Move.between(view, View.of(output, sizes))]))
        task = Elementwise(term, output)
        if len(task.inputs) > MOST_INPUTS:
            parts = (
                Term.of(self.compute(each, (output.size,))) if each.instruction else each for each in term.operands
            )
            task = Elementwise(Term(term.element, term.instruction, tuple(parts), term.parameters), output)
        return self.add(task)

    def cast(self, source: Value, into: Value | ElementType) -> Value:
        if into is source.element:
            return source
        element = into.element if isinstance(into, Value) else into
        return self.compute(Term.of(source).cast(element), into if isinstance(into, Value) else source.shape)

    def widen(self, source: Value) -> Value:
        return self.cast(source, Term.of(source).wide().element)


def _is_foldable(task: Task) -> bool:
    if not all(value.constant for value in task.inputs) or task.output.element is STRING:
        return False
    held = sum(min(x.nbytes, _FOLDED_BYTES) if x.constant and x.constant.is_pattern else x.nbytes for x in task.inputs)
    return task.output.nbytes <= _FOLDED_BYTES + _FOLDED_GROWTH * held
