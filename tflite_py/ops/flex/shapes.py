"""The gradients of slicing, joining and broadcasting, and the arithmetic on shapes that goes with them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from tflite_py.graph.constant import Literal
from tflite_py.graph.shapes import broadcast, common_shape, resolve_axis
from tflite_py.graph.value import Value
from tflite_py.ops.flex.attributes import attribute, flex
from tflite_py.ops.registry import ANY_NUMBER, Lowering, nothing
from tflite_py.ops.site import Site
from tflite_py.ops.slicing import picked, subscripts
from tflite_py.tasks.indexed import Put, Slices, spread
from tflite_py.tasks.strided import View
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import INT32, INT64, UNKNOWN

_INDICES = "int32, int64"
_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def _give(op: Site, *vectors: Sequence[int]) -> Lowering:
    for vector in vectors:
        output = op.output((len(vector),), INT32, INT64)
        output.constant = (
            None if UNKNOWN in vector else Literal(np.array(vector).astype(output.element.dtype).tobytes())
        )
    return nothing


@flex("ShapeN", ANY_NUMBER, "any")
def shape_n(op: Site) -> Lowering:
    return _give(op, *(op.input(position).shape for position in range(len(op.inputs))))


@flex("BroadcastGradientArgs", 2, _INDICES)
def broadcast_gradient_args(op: Site) -> Lowering:
    """The axes over which each operand's gradient is summed."""
    shapes = op.sizes(0), op.sizes(1)
    rank = len(broadcast(*shapes))
    if shapes[0] == shapes[1]:
        return _give(op, [], [])
    return _give(
        op, *([axis for axis, size in enumerate((1,) * (rank - len(each)) + each) if size == 1] for each in shapes)
    )


@flex("ConcatOffset", (2, ANY_NUMBER[1]), _INDICES)
def concat_offset(op: Site) -> Lowering:
    shapes = [op.sizes(position) for position in range(1, len(op.inputs))]
    op.require(len(set(map(len, shapes))) == 1, f"the shapes {shapes} must have one rank")
    axis = resolve_axis(op.integers(0, 1, [0])[0], len(shapes[0]))
    starts = accumulate((shape[axis] for shape in shapes[:-1]), initial=0)
    return _give(op, *([start * (each == axis) for each in range(len(shapes[0]))] for start in starts))


@flex("InvertPermutation", 1, _INDICES)
def invert_permutation(op: Site) -> Lowering:
    order = op.integers(0)
    op.require(sorted(order) == list(range(len(order))), f"{order!r:.60} is not a permutation")
    return _give(op, np.argsort(order).tolist())


@flex("StridedSliceGrad", 5, "any")
def strided_slice_grad(op: Site) -> Lowering:
    sizes, gradient = op.sizes(0), op.input(4)
    output = op.rearranged(gradient, sizes)
    if op.guesses:
        return nothing
    masks = {name: attribute(op, name, 0) for name in _MASKS}
    entries = subscripts(masks, len(sizes), *(op.integers(position) for position in (1, 2, 3)))
    picks, shape = picked(op, sizes, [entry for _, entry in entries])
    op.require(common_shape([shape, gradient.shape]) is not None, f"{gradient} is not the slice's shape, {list(shape)}")

    def lower(work: Work) -> Value:
        zero, view = Value.zeros(output.element, ()), View.of(gradient, tuple(map(len, picks)))
        if not gradient.size:
            return work.fill(zero, output)
        for axis, pick in enumerate(picks):
            view = view.reversed(axis) if pick.step < 0 else view
        starts, steps = [min(pick[0], pick[-1]) for pick in picks], [abs(pick.step) for pick in picks]
        return work.reshape(spread(work, work.copy(view), zero, starts, steps, sizes), output)

    return lower


@flex("DynamicStitch", (2, ANY_NUMBER[1]), "any")
def dynamic_stitch(op: Site) -> Lowering:
    count = len(op.inputs) // 2
    pairs = [(op.input(i, INT32), op.same_type(count + i, op.input(count))) for i in range(count)]
    item = pairs[0][1].shape[len(pairs[0][0].shape) :]
    for indices, rows in pairs:
        op.require(
            common_shape([rows.shape, (*indices.shape, *item)]) is not None, f"{rows} does not go with {indices}"
        )
    output = op.rearranged(pairs[0][1], (1 + max(max(op.sizes(i), default=-1) for i in range(count)), *item))

    def lower(work: Work) -> None:
        result = work.fill(Value.zeros(output.element, ()), output.shape)
        for indices, rows in pairs:
            result = work.add(Put(Slices.rows(result, indices, 1, indices.size), rows, result.like(result.shape)))
        work.reshape(result, output)

    return lower
