"""Operators that fold values into places that are data."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py.errors import OutOfRangeError
from tflite_py.graph.shapes import agree, element_count
from tflite_py.graph.value import Value
from tflite_py.ops.registry import Later, Lowering, builtin
from tflite_py.ops.site import Site
from tflite_py.tasks.indexed import REFUSE, SKIP_NEGATIVE, Put, Slices
from tflite_py.tasks.reduction import Fold, neutral
from tflite_py.tasks.strided import View
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import BOOL, FLOAT32, INT32, INT64, REALS, UNKNOWN, Shape

if TYPE_CHECKING:
    from numpy.typing import NDArray


def scatter(work: Work, updates: Value, indices: Value, depth: int, fold: Fold, stray: int, output: Value) -> None:
    """Each `depth` indices pick a slice of the output, which starts neutral."""
    count = indices.size // depth if depth else math.prod(indices.shape[:-1])
    updates = work.widen(updates)
    base = work.fill(work.widen(neutral(fold, output.element)), output.shape)
    slices = Slices.rows(base, work.widen(indices), depth, count, stray)
    work.cast(work.add(Put(slices, updates, base.like(base.shape), fold)), output)


def _is_alike(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(map(agree, a, b))


@builtin("SCATTER_ND", inputs=3, types="real, bool")
def scatter_nd(op: Site) -> Lowering:
    indices, updates, shape = op.input(0, INT32, INT64), op.input(1, *REALS, BOOL), op.sizes(2)
    op.require(indices.shape and indices.shape[-1] <= len(shape), f"{indices} cannot index {list(shape)}")
    *positions, depth = indices.shape
    op.require(_is_alike(updates.shape, (*positions, *shape[depth:])), f"{updates} does not go with {indices}")
    output = op.rearranged(updates, shape)
    return lambda work: scatter(work, updates, indices, depth, Fold.SUM, REFUSE, output)


def _unsorted_segments(op: Site, fold: Fold) -> Lowering:
    source, segments, (count,) = op.input(0, *REALS), op.input(1, INT32, INT64), op.sizes(2, 1)
    rank = len(segments.shape)
    op.require(_is_alike(source.shape[:rank], segments.shape), f"{segments} does not go with {source}")
    output = op.rearranged(source, (count, *source.shape[rank:]))
    return lambda work: scatter(work, source, segments, 1, fold, SKIP_NEGATIVE, output)


for _name, _fold in zip(("SUM", "PROD", "MAX", "MIN"), Fold, strict=True):
    builtin(f"UNSORTED_SEGMENT_{_name}", inputs=3, types="real")(partial(_unsorted_segments, fold=_fold))


def _segment_sums(source: NDArray[Any], segments: NDArray[Any]) -> list[NDArray[Any]]:
    gaps = np.diff(segments, prepend=0)
    if segments.size and (gaps.min() < 0 or segments[-1] >= 16 * segments.size + 65536):
        raise OutOfRangeError("the segment numbers must rise from zero, with no huge gap")
    sums = np.zeros((segments[-1] + 1 if segments.size else 0, *source.shape[1:]), source.dtype)
    starts = np.flatnonzero(np.diff(segments, prepend=-1))
    sums[segments[starts]] = np.add.reduceat(source, starts) if starts.size else 0
    return [sums]


@builtin("SEGMENT_SUM", inputs=2, types="float32, int32, int64")
def segment_sum(op: Site) -> Lowering:
    source, segments = op.input(0, FLOAT32, INT32, INT64), op.input(1, INT32, INT64, rank=1)
    op.require(_is_alike(source.shape[:1], segments.shape), f"{segments} does not go with {source}")
    if not segments.constant:
        op.rearranged(source, (UNKNOWN, *source.shape[1:]))
        return Later.on_arrays(op, _segment_sums)
    output = op.rearranged(source, (int(segments.array().max(initial=-1)) + 1, *source.shape[1:]))
    return lambda work: scatter(work, source, segments, 1, Fold.SUM, REFUSE, output)


@builtin("SPARSE_TO_DENSE", "SparseToDenseOptions", inputs=4)
def sparse_to_dense(op: Site) -> Lowering:
    indices, shape, values = op.input(0, INT32, INT64), op.sizes(1), op.input(2)
    default, (count, depth, *_) = op.scalar(3, values.element), (*indices.shape, 1, 1)
    op.require(len(indices.shape) <= 2 and agree(depth, len(shape)), f"{indices} cannot index {list(shape)}")
    op.require(not values.shape or agree(element_count(values.shape), count), f"{values} does not go with {indices}")
    output = op.rearranged(values, shape)

    def lower(work: Work) -> None:
        updates = work.copy(View.of(values, (values.size,)).broadcast((count,)))
        work.add(Put(Slices.rows(work.fill(default, shape), indices, depth, count), updates, output))

    return lower


def _combine_embeddings(
    ids: NDArray[Any],
    places: NDArray[Any],
    sizes: NDArray[Any],
    weights: NDArray[Any],
    table: NDArray[Any],
    combiner: str,
) -> list[NDArray[Any]]:
    shape = tuple(sizes[:-1].tolist())
    is_inside = ((ids >= 0) & (ids < len(table))).all() and ((places >= 0) & (places < sizes))[:, :-1].all()
    if not is_inside or min(shape, default=0) < 0 or math.prod(shape) * math.prod(table.shape[1:]) >= 2**31:
        raise OutOfRangeError("an index is out of range")
    rows = np.ravel_multi_index(tuple(places.T[:-1]), shape) if shape and ids.size else np.zeros_like(ids)
    sums = np.zeros((math.prod(shape), math.prod(table.shape[1:])), np.float32)
    np.add.at(sums, rows, table[ids].reshape(ids.size, sums.shape[1]) * weights[:, np.newaxis])
    if combiner != "SUM":
        totals = np.bincount(rows.astype(np.intp), weights if combiner == "MEAN" else weights**2, len(sums))
        used = np.unique(rows)
        sums[used] /= (totals if combiner == "MEAN" else np.sqrt(totals))[used, np.newaxis]
    return [sums.reshape(shape + table.shape[1:])]


@builtin("EMBEDDING_LOOKUP_SPARSE", "EmbeddingLookupSparseOptions", inputs=5, types="float32")
def embedding_lookup_sparse(op: Site) -> Lowering:
    ids, places, sizes = op.input(0, INT32, rank=1), op.input(1, INT32, rank=2), op.input(2, INT32, rank=1)
    weights, table = op.input(3, FLOAT32, rank=1), op.input(4, FLOAT32)
    fits = _is_alike(places.shape, (*ids.shape, *sizes.shape)) and _is_alike(weights.shape, ids.shape)
    op.require(fits and sizes.size and len(table.shape) > 1, "the shapes of its inputs do not go together")
    op.output((UNKNOWN,) * (sizes.size - 1) + table.shape[1:], FLOAT32)
    return Later.on_arrays(op, partial(_combine_embeddings, combiner=op.options["combiner"]))
