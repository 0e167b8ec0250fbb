"""Operators that repeat, reverse or regroup elements."""

from __future__ import annotations

import math
from functools import partial
from itertools import chain

from tflite_py.graph.shapes import agree, broadcast, resolve_axis, scaled, with_size
from tflite_py.graph.value import Value
from tflite_py.ops.joining import margins_of, padded_shape
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site
from tflite_py.tasks.copying import Gather, Pad
from tflite_py.tasks.indexed import REFUSE, Put, Slices, spread
from tflite_py.tasks.quantized import zero_of
from tflite_py.tasks.strided import View
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import INT32, INT64, UNKNOWN


@builtin("TILE", inputs=2)
def tile(op: Site) -> Lowering:
    source = op.input(0)
    counts = op.sizes(1, len(source.shape))
    output = op.rearranged(source, tuple(map(scaled, source.shape, counts)))
    spaced = tuple(chain.from_iterable((1, size) for size in source.shape))
    tiled = tuple(chain.from_iterable(zip(counts, source.shape, strict=True)))
    return lambda work: work.copy(View.of(source, spaced).broadcast(tiled), output)


@builtin("BROADCAST_TO", inputs=2)
def broadcast_to(op: Site) -> Lowering:
    source, shape = op.input(0), op.sizes(1)
    op.require(
        UNKNOWN in source.shape or broadcast(source.shape, shape) == shape, f"{source} cannot become {list(shape)}"
    )
    output = op.rearranged(source, shape)
    return lambda work: work.copy(View.of(source).broadcast(shape), output)


@builtin("REVERSE_V2", inputs=2)
def reverse(op: Site) -> Lowering:
    source = op.input(0)
    axes, output = op.axes(1, len(source.shape)), op.rearranged(source, source.shape)

    def lower(work: Work) -> None:
        view = View.of(source)
        for axis in set(axes):
            view = view.reversed(axis)
        work.copy(view, output)

    return lower


@builtin("REVERSE_SEQUENCE", "ReverseSequenceOptions", inputs=2)
def reverse_sequence(op: Site) -> Lowering:
    source, lengths = op.input(0), op.input(1, INT32, INT64, rank=1)
    batch, time = (resolve_axis(op.options[name], len(source.shape)) for name in ("batch_dim", "seq_dim"))
    op.require(batch != time and agree(lengths.size, source.shape[batch]), f"{lengths} does not fit {source}")
    output = op.rearranged(source, source.shape)

    def lower(work: Work) -> None:
        order = [batch, time, *(axis for axis in range(len(source.shape)) if axis not in (batch, time))]
        rows = work.copy(View.of(source).transpose(order))
        shape = rows.shape[:2]
        step = Term.of(Value.counting(shape[1]), shape)
        length = Term.of(View.of(lengths, (shape[0], 1)), shape).clamp(-1, 2**31 - 1).cast(INT32)
        picks = work.compute(((step < length) | (length < 0)).select(length - step - 1, step), shape)
        turned = work.add(Gather(rows, picks, 1, 1, rows.like(rows.shape)))
        work.copy(View.of(turned).transpose([order.index(axis) for axis in range(len(order))]), output)

    return lower


def _divided(op: Site, size: int, parts: int) -> int:
    op.require(size == UNKNOWN or size % parts == 0, f"a dimension of {size} does not divide by {parts}")
    return UNKNOWN if size == UNKNOWN else size // parts


def _between_depth_and_space(op: Site, to_depth: bool) -> Lowering:
    source, n = op.input(0, rank=4), op.options["block_size"]
    op.require(n > 0, f"block_size cannot be {n}")
    batch, height, width, depth = source.shape
    if to_depth:
        height, width = _divided(op, height, n), _divided(op, width, n)
        parts, shape = (batch, height, n, width, n, depth), (batch, height, width, scaled(depth, n * n))
    else:
        depth = _divided(op, depth, n * n)
        parts, shape = (batch, height, width, n, n, depth), (batch, scaled(height, n), scaled(width, n), depth)
    output = op.rearranged(source, shape)
    return lambda work: work.copy(View.of(source, parts).transpose((0, 1, 3, 2, 4, 5)), output)


builtin("SPACE_TO_DEPTH", "SpaceToDepthOptions")(partial(_between_depth_and_space, to_depth=True))
builtin("DEPTH_TO_SPACE", "DepthToSpaceOptions")(partial(_between_depth_and_space, to_depth=False))


def _blocks(op: Site, source: Value) -> tuple[list[int], list[tuple[int, int]]]:
    """The block's size and the margins along every axis after the first."""
    blocks = op.integers(1)
    rest = len(source.shape) - 1 - len(blocks)
    op.require(rest >= 0 and min(blocks, default=1) > 0, f"the blocks {blocks} do not fit {source}")
    margins = margins_of(op, 2, len(blocks))
    return blocks + [1] * rest, margins + [(0, 0)] * rest


@builtin("SPACE_TO_BATCH_ND", inputs=3)
def space_to_batch(op: Site) -> Lowering:
    source = op.input(0)
    blocks, margins = _blocks(op, source)
    batch, *sizes = padded_shape(source.shape, [(0, 0), *margins])
    counts = [_divided(op, size, block) for size, block in zip(sizes, blocks, strict=True)]
    output = op.rearranged(source, (scaled(batch, math.prod(blocks)), *counts))

    def lower(work: Work) -> None:
        padded = work.add(Pad(source, zero_of(output), [(0, 0), *margins], source.like((batch, *sizes))))
        parts = View.of(padded, (batch, *chain.from_iterable(zip(counts, blocks, strict=True))))
        rank = len(parts.shape)
        work.copy(parts.transpose((*range(2, rank, 2), 0, *range(1, rank, 2))), output)

    return lower


@builtin("BATCH_TO_SPACE_ND", inputs=3)
def batch_to_space(op: Site) -> Lowering:
    source = op.input(0)
    blocks, crops = _blocks(op, source)
    batch, sizes = _divided(op, source.shape[0], math.prod(blocks)), list(map(scaled, source.shape[1:], blocks))
    kept = [size if size == UNKNOWN else size - sum(crop) for size, crop in zip(sizes, crops, strict=True)]
    op.require(all(n >= 0 or size == UNKNOWN for n, size in zip(kept, sizes, strict=True)), f"it cannot crop {crops}")
    output = op.rearranged(source, (batch, *kept))

    def lower(work: Work) -> None:
        n = len(blocks)
        order = (n, *chain.from_iterable((n + 1 + i, i) for i in range(n)))
        view = View.of(
            work.copy(View.of(source, (*blocks, batch, *source.shape[1:])).transpose(order), (batch, *sizes))
        )
        for axis, ((before, _), size) in enumerate(zip(crops, kept, strict=True), 1):
            view = view.slice(axis, before, size)
        work.copy(view, output)

    return lower


@builtin("DILATE", inputs=3)
def dilate(op: Site) -> Lowering:
    source = op.input(0)
    steps, filler = op.integers(1, len(source.shape)), op.scalar(2, source.element)
    op.require(min(steps, default=1) > 0, f"the dilations must be positive: {steps}")
    shape = tuple(size if size <= 0 else (size - 1) * step + 1 for size, step in zip(source.shape, steps, strict=True))
    output = op.rearranged(source, shape)
    return lambda work: work.reshape(spread(work, source, filler, (0,) * len(shape), steps, shape), output)


def _with_diagonal(work: Work, matrices: Value, diagonal: Value, output: Value) -> None:
    view = View.of(matrices)
    line = View(matrices, 0, diagonal.shape, (*view.steps[:-2], view.steps[-2] + view.steps[-1]))
    work.add(Put(Slices(view, line, (), Value.zeros(INT32, (0,)), 1, REFUSE), diagonal, output))


@builtin("MATRIX_DIAG")
def matrix_diag(op: Site) -> Lowering:
    diagonal = op.input(0)
    op.require(diagonal.shape, "its input must have at least one dimension")
    output = op.rearranged(diagonal, (*diagonal.shape, diagonal.shape[-1]))
    return lambda work: _with_diagonal(work, work.fill(Value.zeros(output.element, ()), output.shape), diagonal, output)


@builtin("MATRIX_SET_DIAG", inputs=2)
def matrix_set_diag(op: Site) -> Lowering:
    matrices = op.input(0)
    diagonal, shape = op.same_type(1, matrices), matrices.shape
    fits = len(shape) == len(diagonal.shape) + 1 > 1
    expected = with_size(shape[:-1], len(shape) - 2, min(shape[-2:], default=0))
    op.require(fits and all(map(agree, diagonal.shape, expected)), f"{diagonal} is not the diagonal of {matrices}")
    output = op.rearranged(matrices, shape)
    return lambda work: _with_diagonal(work, matrices, diagonal, output)
