"""The StableHLO operators that LiteRT runs and that have no plain twin."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tflite_py.errors import UnsupportedError
from tflite_py.graph.shapes import with_size
from tflite_py.graph.value import Value
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site
from tflite_py.tasks.copying import Gather
from tflite_py.tasks.indexed import SKIP_NEGATIVE, Put, Slices, spread
from tflite_py.tasks.reduction import Fold, reduce
from tflite_py.tasks.strided import View
from tflite_py.tasks.term import Term
from tflite_py.tasks.window import Axis
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import BOOL, INT32, INT64, REALS, UINT64, UNKNOWN, Shape

_ORDERED = (*(element for element in REALS if element is not UINT64), BOOL)
_FOLDS = {
    **dict.fromkeys(("ADD",), Fold.SUM),
    **dict.fromkeys(("MUL", "MULTIPLY"), Fold.PRODUCT),
    **dict.fromkeys(("MAXIMUM", "ANY", "OR", "LOGICAL_OR"), Fold.MAXIMUM),
    **dict.fromkeys(("MINIMUM", "ALL", "AND", "LOGICAL_AND"), Fold.MINIMUM),
}
_INSTRUCTIONS = "add", "mul", "maximum", "minimum"


def _listed(op: Site, name: str, count: int | None = None, default: int | None = None) -> list[int]:
    given: Any = op.options[name]
    values = [] if given is None else list(map(int, given))
    values = [default] * count if not values and default is not None and count else values
    op.require(count in (None, len(values)) and len(values) <= 16, f"{name} has the wrong length: {values[:16]}")
    return values


def _fold_named(name: str, source: Value) -> Fold:
    name = str(name).removeprefix("STABLEHLO_")
    if name not in _FOLDS or (name in ("AND", "OR") and source.element is not BOOL):
        raise UnsupportedError(f"{name} as its computation")
    return _FOLDS[name]


def _computation(op: Site, option: str, source: Value) -> Fold | None:
    """A subgraph of one operator. One with none returns the update."""
    index, subgraphs = op.options[option], op.scope.graph.subgraphs
    op.require(0 < index < len(subgraphs), f"it cannot call subgraph {index}")
    if len(subgraphs[index].nodes) > 1:
        raise UnsupportedError("a computation of several operators")
    return _fold_named(subgraphs[index].nodes[0].operator, source) if subgraphs[index].nodes else None


def _spread_shape(op: Site, shape: Shape, lows: Sequence[int], highs: Sequence[int], steps: Sequence[int]) -> Shape:
    sizes = tuple(
        low + max(0, (n - 1) * step + 1) + high for n, low, high, step in zip(shape, lows, highs, steps, strict=True)
    )
    op.require(min(steps, default=1) > 0, f"the steps must be positive: {steps}")
    return tuple(UNKNOWN if n == UNKNOWN else max(0, size) for n, size in zip(shape, sizes, strict=True))


@builtin("STABLEHLO_PAD", "StablehloPadOptions", inputs=2)
def pad(op: Site) -> Lowering:
    source = op.input(0)
    filler, names = op.scalar(1, source.element), ("edge_padding_low", "edge_padding_high", "interior_padding")
    lows, highs, gaps = (_listed(op, name, len(source.shape), 0) for name in names)
    steps = [gap + 1 for gap in gaps]
    output = op.rearranged(source, _spread_shape(op, source.shape, lows, highs, steps))
    return lambda work: work.reshape(spread(work, source, filler, lows, steps, output.shape), output)


def _over_windows(op: Site, fold: Fold, windows: list[list[int]], margins: list[int], steps: list[int]) -> Lowering:
    """`windows` holds the taps, the strides and the dilations."""
    source = op.input(0)
    initial, shape = op.scalar(1, source.element), _spread_shape(op, source.shape, margins[::2], margins[1::2], steps)
    op.require(
        min((1, *(n for each in windows for n in each))) > 0, "a window's size, stride and dilation must be positive"
    )
    axes = [
        Axis(
            size,
            size if size == UNKNOWN else max(0, (size - (taps - 1) * dilation - 1) // stride + 1),
            taps,
            stride,
            dilation,
        )
        for size, taps, stride, dilation in zip(shape, *windows, strict=True)
    ]
    output = op.rearranged(source, tuple(axis.outputs for axis in axes))

    def lower(work: Work) -> None:
        result = work.widen(spread(work, source, initial, margins[::2], steps, shape))
        for position, axis in enumerate(axes):  # a box is folded one axis at a time
            folded = reduce(work, work.copy(View.of(result).windows(position, axis)), [position + 1], fold)
            result = work.reshape(folded, with_size(result.shape, position, axis.outputs))
        start = Term.of(View.of(initial, ()), output.shape).wide()
        work.compute(Term.of(result).arithmetic(_INSTRUCTIONS[fold], start).cast(output.element), output)

    return lower


@builtin("STABLEHLO_REDUCE_WINDOW", "StablehloReduceWindowOptions", inputs=2, types="real, bool")
def stablehlo_reduce_window(op: Site) -> Lowering:
    source = op.input(0, *_ORDERED)
    rank, fold = len(source.shape), _computation(op, "body_subgraph_index", source)
    if fold is None:
        raise UnsupportedError("an empty computation")
    windows = [_listed(op, f"window_{name}", rank, 1) for name in ("dimensions", "strides", "dilations")]
    return _over_windows(op, fold, windows, _listed(op, "padding", 2 * rank, 0), _listed(op, "base_dilations", rank, 1))


@builtin("REDUCE_WINDOW", "ReduceWindowOptions", inputs=5, types="real, bool")
def reduce_window(op: Site) -> Lowering:
    source = op.input(0, *_ORDERED)
    rank, fold = len(source.shape), _fold_named(op.options["reduce_function"], source)
    return _over_windows(op, fold, [op.integers(position, rank) for position in (2, 3, 4)], [0] * 2 * rank, [1] * rank)


class _Addressing:
    """How gather and scatter pair each element of the slices with one of the operand."""

    def __init__(self, op: Site, names: tuple[str, str, str]) -> None:
        self.operand, self.indices = op.input(0), op.input(1, INT32, INT64)
        self.window_axes, dropped, self.indexed = (_listed(op, name) for name in names)
        self.vector_axis, rank = op.options["index_vector_dim"], len(self.operand.shape)
        shape = self.indices.shape + (1,) * (self.vector_axis == len(self.indices.shape))
        op.require(0 <= self.vector_axis < len(shape), f"index_vector_dim cannot be {self.vector_axis}")
        self.shape, self.batch = shape, shape[: self.vector_axis] + shape[self.vector_axis + 1 :]
        self.kept = [axis for axis in range(rank) if axis not in dropped]
        self.rank = len(self.batch) + len(self.kept)
        is_sound = self.window_axes == [axis for axis in range(self.rank) if axis in self.window_axes]
        is_sound &= len(self.window_axes) == len(self.kept) and shape[self.vector_axis] in (len(self.indexed), UNKNOWN)
        op.require(
            is_sound and len(set(self.indexed) & set(range(rank))) == len(self.indexed),
            "its dimension numbers do not fit",
        )

    def slices_shape(self, windows: Sequence[int], batch: Sequence[int]) -> Shape:
        along_window, along_batch = iter(windows), iter(batch)
        return tuple(next(along_window if axis in self.window_axes else along_batch) for axis in range(self.rank))

    def coordinates(self, shape: Shape, axis: int, greatest_start: int | None = None) -> Term:
        """Along one of the operand's axes, for each element of slices of this shape."""
        position = Term.number(0, INT64)
        if axis in self.indexed:
            starts = View.of(self.indices, self.shape).slice(self.vector_axis, self.indexed.index(axis), 1)
            steps = self.slices_shape(
                [0] * self.rank, starts.steps[: self.vector_axis] + starts.steps[self.vector_axis + 1 :]
            )
            position = Term.of(starts._replace(shape=shape, steps=steps)).cast(INT64)
            position = position.clamp(-(2**40), 2**40) if greatest_start is None else position.clamp(0, greatest_start)
        if axis in self.kept:
            along = self.window_axes[self.kept.index(axis)]
            offsets = View.of(Value.counting(shape[along]), with_size((1,) * self.rank, along, shape[along]))
            position = position + Term.of(offsets, shape).cast(INT64)
        return position


@builtin("STABLEHLO_GATHER", "StablehloGatherOptions", inputs=2)
def gather(op: Site) -> Lowering:
    addressing = _Addressing(op, ("offset_dims", "collapsed_slice_dims", "start_index_map"))
    source = addressing.operand
    sizes = _listed(op, "slice_sizes", len(source.shape))
    op.require(
        all(0 <= n <= size or size == UNKNOWN for n, size in zip(sizes, source.shape, strict=True)),
        f"{sizes} does not fit in {source}",
    )
    output = op.rearranged(source, addressing.slices_shape([sizes[axis] for axis in addressing.kept], addressing.batch))

    def lower(work: Work) -> None:
        places = Value.zeros(INT64, output.shape)
        for axis, size in enumerate(source.shape):
            places = work.compute(
                Term.of(places) * size + addressing.coordinates(output.shape, axis, size - sizes[axis]), output.shape
            )
        work.add(Gather(work.reshape(source, (source.size,)), places, 0, 0, output))

    return lower


@builtin("STABLEHLO_SCATTER", "StablehloScatterOptions", inputs=3, types="real, bool")
def scatter(op: Site) -> Lowering:
    addressing = _Addressing(op, ("update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims"))
    source = op.input(0, *_ORDERED)
    updates, fold = (
        op.input(2, source.element, rank=addressing.rank),
        _computation(op, "update_computation_subgraph_index", source),
    )
    shape = updates.shape
    expected = addressing.slices_shape([shape[axis] for axis in addressing.window_axes], addressing.batch)
    op.require(UNKNOWN in shape + expected or shape == expected, f"{updates} does not go with {addressing.indices}")
    output = op.rearranged(source, source.shape)

    def lower(work: Work) -> None:
        places = Value.zeros(INT64, shape)
        for axis, size in enumerate(source.shape):  # an element that falls outside is left out
            before, here = Term.of(places), addressing.coordinates(shape, axis)
            places = work.compute(((before >= 0) & (here >= 0) & (here < size)).select(before * size + here, -1), shape)
        flat = work.reshape(work.widen(source), (source.size,))
        slices = Slices.rows(flat, places, 1, math.prod(shape), SKIP_NEGATIVE)
        work.cast(work.add(Put(slices, work.widen(updates), flat.like(source.shape), fold)), output)

    return lower
