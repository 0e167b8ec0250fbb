"""Operators that make a tensor from a few numbers."""

from __future__ import annotations

import math

import numpy as np

from tflite_py.graph.constant import Literal
from tflite_py.graph.shapes import broadcast, resolve_axis
from tflite_py.graph.value import Value
from tflite_py.ops.registry import Lowering, builtin, nothing
from tflite_py.ops.site import Site
from tflite_py.tasks.quantized import zero_of
from tflite_py.tasks.reduction import running_sum
from tflite_py.tasks.strided import View
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import FLOAT32, INT32, INT64, UNKNOWN


@builtin("FILL", inputs=2)
def fill(op: Site) -> Lowering:
    element = op.scalar(1)
    output = op.rearranged(element, op.sizes(0))
    return lambda work: work.fill(element, output)


@builtin("ZEROS_LIKE")
def zeros_like(op: Site) -> Lowering:
    source = op.input(0)
    output = op.rearranged(source, source.shape)
    return lambda work: work.fill(zero_of(output), output)


@builtin("RANK")
def rank(op: Site) -> Lowering:
    op.output((), INT32).constant = Literal(np.int32(len(op.input(0).shape)).tobytes())
    return nothing


@builtin("BROADCAST_ARGS", inputs=2, types="int32, int64")
def broadcast_args(op: Site) -> Lowering:
    shape, element = broadcast(op.sizes(0), op.sizes(1)), op.input(0, INT32, INT64).element
    op.output((len(shape),), element).constant = Literal(np.array(shape).astype(element.dtype).tobytes())
    return nothing


@builtin("RANGE", inputs=3, types="float32, int32, int64")
def range_(op: Site) -> Lowering:
    element = op.scalar(0, FLOAT32, INT32, INT64).element
    if op.guesses:
        op.output((UNKNOWN,), element)
        return nothing
    start, limit, delta = (op.known(i, op.scalar(i, element).element).flat[0] for i in range(3))
    span = (limit - start) / delta if element is FLOAT32 and delta else 0
    op.require(
        delta and math.isfinite(span) and (start == limit or (start < limit) == (delta > 0)),
        f"it cannot count from {start} to {limit} by {delta}",
    )
    count = math.ceil(span) if element is FLOAT32 else -((int(start) - int(limit)) // int(delta))
    output = op.output((count,), element)

    def lower(work: Work) -> None:
        """Floats are added up one by one, as the reference does it."""
        steps = work.join([View.of(op.input(0), (1,)), View.of(op.input(2), ()).broadcast((count - 1,))], 0)
        work.reshape(running_sum(work, steps, 0), output)

    return lower


@builtin("ONE_HOT", "OneHotOptions", inputs=4)
def one_hot(op: Site) -> Lowering:
    indices, (depth,), on = op.input(0, INT32, INT64), op.sizes(1, 1), op.scalar(2)
    off, axis = op.scalar(3, on.element), resolve_axis(op.options["axis"], len(indices.shape) + 1)
    op.require(on.element.size <= INT64.size, f"it cannot make {on.element}")
    before, after = indices.shape[:axis], indices.shape[axis:]
    output = op.rearranged(on, (*before, depth, *after))

    def lower(work: Work) -> None:
        index = Term.of(View.of(indices, (*before, 1, *after)), output.shape)
        position = Term.of(View.of(Value.counting(depth), (depth, *[1] * len(after))), output.shape)
        chosen, otherwise = (Term.of(View.of(each, ()), output.shape) for each in (on, off))
        work.compute(index.equals(position.cast(indices.element)).select(chosen, otherwise), output)

    return lower
