"""Operators that read or write at indices that are data."""

from __future__ import annotations

import math

from tflite_py.graph.shapes import agree, resolve_axis
from tflite_py.graph.value import Value
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site, check_channels
from tflite_py.tasks.copying import Gather
from tflite_py.tasks.indexed import CLAMP, REFUSE, Put, Slices, Take
from tflite_py.tasks.strided import View
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import FLOAT16, FLOAT32, INT8, INT16, INT32, INT64, UINT8, UNKNOWN

INDICES = (INT32, INT64, INT16)


@builtin("GATHER", "GatherOptions", inputs=2)
def gather(op: Site) -> Lowering:
    source, indices = op.input(0), op.input(1, *INDICES)
    axis, batch_axes = resolve_axis(op.options["axis"], len(source.shape)), op.options["batch_dims"]
    batch_axes += len(indices.shape) * (batch_axes < 0)
    fits = 0 <= batch_axes <= min(axis, len(indices.shape))
    fits = fits and all(map(agree, source.shape[:batch_axes], indices.shape))
    op.require(fits, f"{source} and {indices} do not share {batch_axes} batch dimensions")
    output = op.rearranged(source, (*source.shape[:axis], *indices.shape[batch_axes:], *source.shape[axis + 1 :]))
    return lambda work: work.add(Gather(source, work.widen(indices), axis, batch_axes, output))


@builtin("GATHER_ND", inputs=2)
def gather_nd(op: Site) -> Lowering:
    source, indices = op.input(0), op.input(1, *INDICES)
    op.require(indices.shape and indices.shape[-1] <= len(source.shape), f"{indices} cannot index {source}")
    *positions, depth = indices.shape
    output = op.rearranged(source, (*positions, *source.shape[max(depth, 0) :]))
    return lambda work: work.add(Take(Slices.rows(source, work.widen(indices), depth, math.prod(positions)), output))


def _update(op: Site, starts: Value, stray: int) -> Lowering:
    target = op.input(0)
    update, rank = op.same_type(1, target), len(target.shape)
    fits = len(update.shape) == rank and all(
        a <= b or b == UNKNOWN for a, b in zip(update.shape, target.shape, strict=True)
    )
    op.require(fits, f"{update} does not fit in {target}")
    output = op.rearranged(target, target.shape)
    return lambda work: work.add(
        Put(Slices.of(target, update.shape, starts, stray, range(starts.size)), update, output)
    )


@builtin("DYNAMIC_UPDATE_SLICE", inputs=3)
def dynamic_update_slice(op: Site) -> Lowering:
    starts = op.input(2, INT32, INT64, rank=1)
    op.require(agree(starts.shape[0], len(op.input(0).shape)), f"{starts} must have a start for each axis")
    return _update(op, starts, CLAMP)


@builtin("update of one row", inputs=3, types="")
def update_row(op: Site) -> Lowering:
    """See passes/simplification.py."""
    target, row = op.input(0), op.input(1)
    fits = row.shape[:1] == (1,) and all(map(agree, row.shape[1:], target.shape[1:]))
    op.require(fits, f"{row} is not a row of {target}")
    return _update(op, op.scalar(2, INT32, INT64), REFUSE)


@builtin("EMBEDDING_LOOKUP", inputs=2, types="any; weights of 2 to 8 bits, per tensor, row or block, to floats")
def embedding_lookup(op: Site) -> Lowering:
    indices, table, declared = op.input(0, INT32, INT64), op.input(1), op.next_declared()
    op.require(len(table.shape) >= 2, f"its table must have at least two dimensions: {table}")
    shape = (*indices.shape, *table.shape[1:])
    if declared.element in (None, table.element) or not (table.element.is_integer and table.element.size == 1):
        output = op.rearranged(table, shape, declared)
        return lambda work: work.add(Gather(table, indices, 0, 0, output))
    output, scales = op.output(shape, FLOAT32, FLOAT16, declared=declared), check_channels(table, 0).scales

    def lower(work: Work) -> None:
        steps = Term.of(work.add(Gather(table, indices, 0, 0, table.like(shape))))
        factors = Value.of(scales.reshape(table.shape[0] if scales.size > 1 else 1, -1))
        if scales.size > 1:
            factors = work.add(Gather(factors, indices, 0, 0, factors.like((indices.size, factors.shape[1]))))
        factor = Term.of(View.of(factors, (factors.size, 1)), (factors.size, output.size // factors.size))
        reals = (steps.alias(INT8) if table.element is UINT8 else steps).cast(FLOAT32) * factor
        work.compute(reals.cast(output.element), output)

    return lower
