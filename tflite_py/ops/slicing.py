"""Operators that take parts of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py.errors import InvalidGraphError, OutOfRangeError
from tflite_py.graph.shapes import agree, resolve_axis, with_size
from tflite_py.graph.value import Value
from tflite_py.ops.registry import Later, Lowering, builtin
from tflite_py.ops.site import Site
from tflite_py.tasks.indexed import REFUSE, WRAP, Slices, Take
from tflite_py.tasks.strided import View
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import UNKNOWN, Shape

if TYPE_CHECKING:
    from numpy.typing import NDArray

Subscript = slice | int | None


def _view(source: Value, picks: list[range]) -> View:
    """`picks` holds the positions that are taken along each axis."""
    view = View.of(source)
    for axis, pick in enumerate(picks):
        if pick != range(source.shape[axis]):
            view = view.slice(axis, pick.start, len(pick), pick.step if len(pick) > 1 else 1)
    return view


def _cut(source: NDArray[Any], starts: NDArray[Any], counts: NDArray[Any]) -> list[NDArray[Any]]:
    stops = np.where(counts == -1, source.shape, starts + counts)
    if ((starts < 0) | (counts < -1) | (starts > stops) | (stops > source.shape)).any():
        raise OutOfRangeError(f"{counts.tolist()} elements from {starts.tolist()} do not lie within {source.shape}")
    subscript: Any = (*map(slice, starts.tolist(), stops.tolist()), ...)
    return [source[subscript]]


@builtin("SLICE", inputs=3)
def slice_(op: Site) -> Lowering:
    source, starts, counts = op.input(0), op.partly_known(1), op.partly_known(2)
    problem = f"{counts} elements from {starts} do not lie within {source}"
    if not len(starts) == len(counts) == len(source.shape):
        raise InvalidGraphError(problem)
    shape, is_static = [], True
    for size, start, count in zip(source.shape, starts, counts, strict=True):
        is_static &= count is not None and (count != -1 or start is not None)
        stop = (start or 0) + count if count is not None and count != -1 else size
        op.require(
            (start or 0) >= 0 and (count or 0) >= -1 and (size == UNKNOWN or (start or 0) <= stop <= size), problem
        )
        is_open = count is None or (count == -1 and (start is None or size == UNKNOWN))
        shape.append(UNKNOWN if is_open else stop - (start or 0))
    output = op.rearranged(source, tuple(shape))
    if not is_static:
        return Later.on_arrays(op, _cut)
    if None in starts:
        return lambda work: work.add(Take(Slices.of(source, output.shape, op.input(1), REFUSE), output))
    picks = [range(start or 0, (start or 0) + count) for start, count in zip(starts, shape, strict=True)]
    return lambda work: work.copy(_view(source, picks), output)


def subscripts(options: dict[str, Any], rank: int, *bounds: Sequence[Any]) -> list[tuple[int, Subscript]]:
    """The masks, read as a Python subscript: an entry for each axis, and None for each new one.

    Each comes with its place in the begins, ends and strides.
    """
    if len({len(each) for each in bounds}) > 1:
        raise InvalidGraphError("its begins, ends and strides must have one length")
    entries: list[tuple[int, Subscript]] = []
    ellipsis = None
    for i, (begin, end, stride) in enumerate(zip(*bounds, strict=True)):
        if options["ellipsis_mask"] >> i & 1:
            if ellipsis is not None:
                raise InvalidGraphError("it can have only one ellipsis")
            ellipsis = len(entries)
        elif options["new_axis_mask"] >> i & 1:
            entries.append((i, None))
        elif stride == 0:
            raise InvalidGraphError("a stride cannot be zero")
        elif options["shrink_axis_mask"] >> i & 1:
            entries.append((i, 0 if options["begin_mask"] >> i & 1 else begin))
        else:
            stop = None if options["end_mask"] >> i & 1 else begin + end if options.get("offset") else end
            entries.append((i, slice(None if options["begin_mask"] >> i & 1 else begin, stop, stride)))
    missing = rank - sum(entry is not None for _, entry in entries)
    if missing < 0:
        raise InvalidGraphError(f"it has more subscripts than its input's {rank} dimensions")
    at = len(entries) if ellipsis is None else ellipsis
    return [*entries[:at], *[(-1, slice(None))] * missing, *entries[at:]]


def picked(op: Site, sizes: Shape, entries: list[Subscript]) -> tuple[list[range], Shape]:
    """The positions taken along each axis, and the result's shape."""
    picks: list[range] = []
    shape = []
    for entry in entries:
        size = 1 if entry is None else sizes[len(picks)]
        if isinstance(entry, slice):
            picks.append(range(size)[entry])
            shape.append(UNKNOWN if size == UNKNOWN else len(picks[-1]))
        elif entry is None:
            shape.append(1)
        else:
            op.require(size == UNKNOWN or -size <= entry < size, f"index {entry} is out of range for {list(sizes)}")
            picks.append(range(size)[entry : entry + 1 or None])
    return picks, tuple(shape)


def _subscript(options: dict[str, Any], source: NDArray[Any], *bounds: NDArray[Any]) -> list[NDArray[Any]]:
    entries = subscripts(options, source.ndim, *(each.tolist() for each in bounds))
    try:
        return [source[(*(entry for _, entry in entries), ...)]]
    except IndexError as error:
        raise OutOfRangeError(str(error)) from None


@builtin("STRIDED_SLICE", "StridedSliceOptions", inputs=4)
def strided_slice(op: Site) -> Lowering:
    source, options, bounds = op.input(0), op.options, [op.partly_known(position) for position in (1, 2, 3)]
    known = subscripts(
        options,
        len(source.shape),
        *([unknown if n is None else n for n in each] for each, unknown in zip(bounds, (0, 0, 1), strict=True)),
    )
    begins, ends, strides = bounds
    indices, open_ends = [], []  # the axes whose index is data, with its place; and the results' whose size is
    for axis, (i, entry) in enumerate(pair for pair in known if pair[1] is not None):
        is_begun = i < 0 or begins[i] is not None or options["begin_mask"] >> i & 1
        if isinstance(entry, int):
            indices += [] if is_begun else [(axis, i)]
        elif i >= 0 and not (is_begun and (ends[i] is not None or options["end_mask"] >> i & 1) and strides[i]):
            open_ends.append(i)
    picks, shape = picked(op, source.shape, [entry for _, entry in known])
    places = [i for i, entry in known if not isinstance(entry, int)]
    output = op.rearranged(source, tuple(UNKNOWN if i in open_ends else n for i, n in zip(places, shape, strict=True)))
    if open_ends:
        return Later.on_arrays(op, partial(_subscript, options))

    def lower(work: Work) -> Value:
        if not indices:
            return work.copy(_view(source, picks), output)
        starts = work.join([View.of(op.input(1)).slice(0, i, 1) for _, i in indices], 0)
        slices = Slices(View.of(source), _view(source, picks), [axis for axis, _ in indices], starts, 1, WRAP)
        return work.add(Take(slices, output))

    return lower


def _split(op: Site, source: Value, axis: int, sizes: list[int], keeps_axis: bool = True) -> Lowering:
    before, after = source.shape[:axis], source.shape[axis + 1 :]
    outputs = [op.rearranged(source, with_size(source.shape, axis, n) if keeps_axis else before + after) for n in sizes]

    def lower(work: Work) -> None:
        start, view = 0, View.of(source)
        for size, output in zip(sizes, outputs, strict=True):
            work.copy(view.slice(axis, start, size), output)
            start += size

    return lower


def _output_count(op: Site, option: str) -> int:
    count: int = op.options[option]
    op.require(0 < count <= 2**16, f"{option} cannot be {count}")
    return count


@builtin("SPLIT", "SplitOptions", inputs=2)
def split(op: Site) -> Lowering:
    source, count = op.input(1), _output_count(op, "num_splits")
    (axis,) = op.axes(0, len(source.shape), count=1)
    size = source.shape[axis]
    op.require(size == UNKNOWN or size % count == 0, f"axis {axis} of {source} does not split evenly in {count}")
    return _split(op, source, axis, [UNKNOWN if size == UNKNOWN else size // count] * count)


@builtin("SPLIT_V", "SplitVOptions", inputs=3)
def split_v(op: Site) -> Lowering:
    source, sizes = op.input(0), op.integers(1, count=_output_count(op, "num_splits"))
    (axis,) = op.axes(2, len(source.shape), count=1)
    size, problem = source.shape[axis], f"axis {axis} of {source} does not split into {sizes}"
    op.require(sizes.count(-1) <= 1 and min(sizes) >= -1, problem)
    if size != UNKNOWN:
        sizes = [size - sum(sizes) - 1 if n == -1 else n for n in sizes]
        op.require(min(sizes) >= 0 and sum(sizes) == size, problem)
    return _split(op, source, axis, sizes)


@builtin("UNPACK", "UnpackOptions")
def unpack(op: Site) -> Lowering:
    source, count = op.input(0), _output_count(op, "num")
    axis = resolve_axis(op.options["axis"], len(source.shape))
    op.require(agree(source.shape[axis], count), f"axis {axis} of {source} does not unpack into {count}")
    return _split(op, source, axis, [1] * count, keeps_axis=False)
