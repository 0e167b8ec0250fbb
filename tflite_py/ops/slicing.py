"""Operators that take parts of a tensor."""

from __future__ import annotations

from tflite_py.graph.shapes import agree, resolve_axis, with_size
from tflite_py.graph.value import Value
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site
from tflite_py.tasks.copying import Copy, Gather
from tflite_py.tasks.strided import View
from tflite_py.tasks.task import Task
from tflite_py.tensor_type import INT32, INT64, UNKNOWN, Shape


def _sliced(op: Site, source: Value, picks: list[range], shape: Shape) -> Lowering:
    """`picks` holds the positions that are taken along each axis."""
    output = op.rearranged(source, shape)

    def lower() -> list[Task]:
        view = View.of(source)
        for axis, pick in enumerate(picks):
            if pick != range(source.shape[axis]):
                view = view.slice(axis, pick.start, len(pick), pick.step)
        return [Copy.of(view, output)]

    return lower


@builtin("SLICE", inputs=3)
def slice_(op: Site) -> Lowering:
    source = op.input(0)
    starts, counts = (op.integers(position, count=len(source.shape)) for position in (1, 2))
    picks, shape = [], []
    for size, start, count in zip(source.shape, starts, counts, strict=True):
        stop = size if count == -1 else start + count
        fits = start >= 0 and count >= -1 and (size == UNKNOWN or start <= stop <= size)
        op.require(fits, f"{counts} elements from {starts} do not lie within {source}")
        picks.append(range(start, stop))
        shape.append(UNKNOWN if stop == UNKNOWN else stop - start)
    return _sliced(op, source, picks, tuple(shape))


def _subscripts(op: Site, rank: int) -> list[slice | int | None]:
    """The masks, read as a Python subscript with one entry for each axis, and None for each new one."""
    begins = op.integers(1)
    ends, strides = (op.integers(position, count=len(begins)) for position in (2, 3))
    entries: list[slice | int | None] = []
    ellipsis = None
    for i, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
        has = {
            name
            for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
            if op.options[f"{name}_mask"] >> i & 1
        }
        op.require(stride or has & {"ellipsis", "new_axis"}, "a stride cannot be zero")
        if "ellipsis" in has:
            op.require(ellipsis is None, "it can have only one ellipsis")
            ellipsis = len(entries)
        elif "new_axis" in has:
            entries.append(None)
        elif "shrink_axis" in has:
            entries.append(0 if "begin" in has else begin)
        else:
            stop = begin + end if op.options["offset"] else end
            entries.append(slice(None if "begin" in has else begin, None if "end" in has else stop, stride))
    missing = rank - sum(entry is not None for entry in entries)
    op.require(missing >= 0, f"it has more subscripts than its input's {rank} dimensions")
    at = len(entries) if ellipsis is None else ellipsis
    return [*entries[:at], *[slice(None)] * missing, *entries[at:]]


@builtin("STRIDED_SLICE", "StridedSliceOptions", inputs=4)
def strided_slice(op: Site) -> Lowering:
    source = op.input(0)
    picks: list[range] = []
    shape = []
    for entry in _subscripts(op, len(source.shape)):
        if entry is None:
            shape.append(1)
            continue
        size = source.shape[len(picks)]
        if isinstance(entry, slice):
            picks.append(range(size)[entry])
            shape.append(UNKNOWN if size == UNKNOWN else len(picks[-1]))
        else:
            op.require(size == UNKNOWN or -size <= entry < size, f"index {entry} is out of range for {source}")
            picks.append(range(size)[entry : entry + 1 or None])
    return _sliced(op, source, picks, tuple(shape))


def _split(op: Site, source: Value, axis: int, sizes: list[int], keeps_axis: bool = True) -> Lowering:
    before, after = source.shape[:axis], source.shape[axis + 1 :]
    outputs = [op.rearranged(source, with_size(source.shape, axis, n) if keeps_axis else before + after) for n in sizes]

    def lower() -> list[Task]:
        tasks: list[Task] = []
        start, view = 0, View.of(source)
        for size, output in zip(sizes, outputs, strict=True):
            tasks.append(Copy.of(view.slice(axis, start, size), output))
            start += size
        return tasks

    return lower


def _output_count(op: Site, option: str) -> int:
    count: int = op.options[option]
    op.require(0 < count <= 2**16, f"{option} cannot be {count}")
    return count


@builtin("SPLIT", "SplitOptions", inputs=2)
def split(op: Site) -> Lowering:
    source, count = op.input(1), _output_count(op, "num_splits")
    axis = resolve_axis(op.integers(0, count=1)[0], len(source.shape))
    size = source.shape[axis]
    op.require(size == UNKNOWN or size % count == 0, f"axis {axis} of {source} does not split evenly in {count}")
    return _split(op, source, axis, [UNKNOWN if size == UNKNOWN else size // count] * count)


@builtin("SPLIT_V", "SplitVOptions", inputs=3)
def split_v(op: Site) -> Lowering:
    source, sizes = op.input(0), op.integers(1, count=_output_count(op, "num_splits"))
    axis = resolve_axis(op.integers(2, count=1)[0], len(source.shape))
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


@builtin("GATHER", "GatherOptions", inputs=2)
def gather(op: Site) -> Lowering:
    source, indices = op.input(0), op.input(1, INT32, INT64)
    axis, batch_axes = resolve_axis(op.options["axis"], len(source.shape)), op.options["batch_dims"]
    batch_axes += len(indices.shape) * (batch_axes < 0)
    fits = 0 <= batch_axes <= min(axis, len(indices.shape)) and all(
        map(agree, source.shape[:batch_axes], indices.shape)
    )
    op.require(fits, f"{source} and {indices} do not share {batch_axes} batch dimensions")
    output = op.rearranged(source, (*source.shape[:axis], *indices.shape[batch_axes:], *source.shape[axis + 1 :]))
    return lambda: [Gather(source, indices, axis, batch_axes, output)]
