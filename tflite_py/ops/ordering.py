"""Operators that find elements by their values."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py.graph.value import Value
from tflite_py.ops.registry import Later, Lowering, builtin
from tflite_py.ops.site import Site
from tflite_py.tasks.copying import Gather
from tflite_py.tasks.reduction import position_of_extreme, reduced_shape, search, top
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import BOOL, FLOAT32, FLOAT64, INT16, INT32, INT64, REALS, UINT64, UNKNOWN

if TYPE_CHECKING:
    from numpy.typing import NDArray

_ORDERED = tuple(element for element in (*REALS, BOOL) if element is not UINT64)
_FEW = 512  # elements, for which each call of numpy costs more than its work


def _extreme(op: Site, is_maximum: bool) -> Lowering:
    source = op.input(0, *_ORDERED)
    (axis,) = op.axes(1, len(source.shape), 1)
    indices = (INT64, INT32) if op.options["output_type"] == "INT64" else (INT32, INT64)
    output = op.output(reduced_shape(source.shape, [axis], keeps_axes=False), *indices)
    op.require(source.shape[axis] or not output.size, f"axis {axis} of {source} is empty")
    return lambda work: work.cast(position_of_extreme(work, source, axis, is_maximum), output)


builtin("ARG_MAX", "ArgMaxOptions", inputs=2, types="real, bool")(partial(_extreme, is_maximum=True))
builtin("ARG_MIN", "ArgMinOptions", inputs=2, types="real, bool")(partial(_extreme, is_maximum=False))


@builtin("TOPK_V2", inputs=2, types="real")
def top_k(op: Site) -> Lowering:
    source, (count,) = op.input(0, *_ORDERED), op.sizes(1, 1)
    op.require(
        source.shape and (count <= source.shape[-1] or source.shape[-1] == UNKNOWN), f"{source} has no top {count}"
    )
    shape, axis = (*source.shape[:-1], count), len(source.shape) - 1
    values, indices = op.rearranged(source, shape), op.output(shape, INT32, INT16)

    def lower(work: Work) -> None:
        positions = top(work, source, count)
        work.add(Gather(source, positions, axis, axis, values))
        work.cast(positions, indices)

    return lower


@builtin("BUCKETIZE", "BucketizeOptions", types="float32, float64, int32, int64")
def bucketize(op: Site) -> Lowering:
    source, listed = op.input(0, FLOAT32, FLOAT64, INT32, INT64), op.options["boundaries"]
    boundaries = np.array(() if listed is None else listed, np.float32)
    op.require((boundaries[:-1] <= boundaries[1:]).all(), "its boundaries must be in order")
    output, element = op.output(source.shape, INT32), FLOAT64 if source.element is FLOAT64 else FLOAT32
    rising = Value.of(boundaries.astype(element.dtype))
    return lambda work: work.reshape(search(work, rising, work.cast(source, element)), output)


def _coordinates(condition: NDArray[Any]) -> list[NDArray[Any]]:
    """Several times quicker than argwhere: numpy has vector loops for flat bools, and for dividing by one number."""
    rest = np.flatnonzero(condition.astype(bool, copy=False)).astype(np.uint32)
    found = np.empty((rest.size, condition.ndim), np.int64)
    for axis in range(condition.ndim - 1, 0, -1):
        above = rest // condition.shape[axis]
        found[:, axis], rest = rest - above * condition.shape[axis], above
    found[:, 0] = rest
    return [found]


@builtin("WHERE", types="real, bool")
def where(op: Site) -> Lowering:
    condition = op.input(0, *REALS, BOOL)
    op.output((UNKNOWN, len(condition.shape)), INT64)
    return Later.on_arrays(op, _coordinates if condition.size > _FEW else lambda array: [np.argwhere(array)])


def _unique(values: NDArray[Any]) -> list[NDArray[Any]]:
    """In the order in which they first appear."""
    if values.dtype.kind == "i" and values.size and (span := int(values.max()) - int(values.min())) < values.size:
        classes = values.astype(np.int64) - values.min()  # which spares sorting them
    else:
        classes, span = np.unique(values, return_inverse=True)[1], values.size
    firsts = np.full(span + 1, values.size)
    np.minimum.at(firsts, classes, np.arange(values.size))
    firsts = np.sort(firsts[firsts < values.size])
    ranks = np.empty(span + 1, np.int64)
    ranks[classes[firsts]] = np.arange(firsts.size)
    return [values[firsts], ranks[classes]]


@builtin("UNIQUE", "UniqueOptions")
def unique(op: Site) -> Lowering:
    source = op.input(0, rank=1)
    op.rearranged(source, (UNKNOWN,))
    op.output(source.shape, *((INT64, INT32) if op.options["idx_out_type"] == "INT64" else (INT32, INT64)))
    return Later.on_arrays(op, _unique)
