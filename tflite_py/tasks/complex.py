"""Complex values, as pairs of real ones."""

from __future__ import annotations

from tflite_py.graph.value import Value
from tflite_py.tasks.strided import View
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import COMPLEX64, FLOAT32, FLOAT64, ElementType, Shape


def part_element(element: ElementType) -> ElementType:
    return FLOAT32 if element is COMPLEX64 else FLOAT64


def parts_of(work: Work, value: Value, shape: Shape | None = None) -> tuple[Term, Term]:
    """The real and the imaginary part."""
    pairs = work.reshape(value, Value(part_element(value.element), (value.size, 2)))
    real = View.of(value)._replace(value=pairs)
    return Term.of(real, shape), Term.of(real._replace(offset=pairs.element.size), shape)


def interleave(work: Work, real: Term, imaginary: Term, output: Value) -> Value:
    columns = [work.compute(term.cast(part_element(output.element)), (output.size, 1)) for term in (real, imaginary)]
    return work.reshape(work.join(columns, 1), output)
