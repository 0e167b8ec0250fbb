"""Operators that put tensors side by side."""

from __future__ import annotations

import numpy as np

from tflite_py._native.runtime import MAX_RANK
from tflite_py.errors import InvalidGraphError, UnsupportedError
from tflite_py.graph.shapes import common_shape, resolve_axis, total, with_size
from tflite_py.graph.value import Value
from tflite_py.ops.registry import ANY_NUMBER, Lowering, builtin
from tflite_py.ops.site import Site, check_quantized, is_quantized
from tflite_py.tasks.copying import Pad
from tflite_py.tasks.quantized import scale, stored_in, zero_of, zero_point
from tflite_py.tasks.strided import View
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import FLOAT32, INT32, INT64, UNKNOWN, Shape


def _rescaled(work: Work, source: Value, output: Value) -> Value:
    """In floats, as the reference's uint8 concatenation does it."""
    ratio = scale(source) * (np.float32(1) / scale(output))
    reals = Term.of(source).cast(FLOAT32) * float(ratio) + float(np.float32(-zero_point(source)) * ratio)
    return work.compute(stored_in(output, reals.apply("round_away", result=INT32)), output.like(source.shape))


def _entries(part: Value) -> list[int | None]:
    return part.array().ravel().tolist() if part.constant else part.entries or [None] * part.size


def _join(op: Site, parts: list[Value], shapes: list[Shape], axis: int) -> Lowering:
    rank = len(shapes[0])
    others = common_shape(with_size(shape, axis, UNKNOWN) for shape in shapes)
    if others is None or any(len(shape) != rank for shape in shapes):
        raise InvalidGraphError(f"{', '.join(map(str, parts))} cannot be joined along axis {axis}")
    output = op.rearranged(parts[0], with_size(others, axis, total(shape[axis] for shape in shapes)))
    unlike = [part for part in parts if is_quantized(part) and part.quantization != output.quantization]
    if unlike:
        check_quantized(output, *unlike)
        unlike = [part for part in unlike if (scale(part), zero_point(part)) != (scale(output), zero_point(output))]

    def lower(work: Work) -> None:
        sources = [_rescaled(work, part, output) if part in unlike else part for part in parts]
        work.join(list(map(View.of, sources, shapes)), axis, output)
        if output.element in (INT32, INT64) and rank == 1 and output.size <= MAX_RANK and not output.constant:
            output.entries = [entry for part in parts for entry in _entries(part)]

    return lower


def _parts(op: Site) -> list[Value]:
    first = op.input(0)
    return [op.same_type(position, first) for position in range(len(op.inputs))]


@builtin("CONCATENATION", "ConcatenationOptions", inputs=ANY_NUMBER)
def concatenation(op: Site) -> Lowering:
    if op.options["fused_activation_function"] != "NONE":
        raise UnsupportedError("a fused activation")
    parts = _parts(op)
    shapes = [part.shape or (1,) for part in parts]
    return _join(op, parts, shapes, resolve_axis(op.options["axis"], len(shapes[0])))


@builtin("PACK", "PackOptions", inputs=ANY_NUMBER)
def pack(op: Site) -> Lowering:
    parts = _parts(op)
    op.require(op.options["values_count"] == len(parts), f"values_count must be {len(parts)}, the number of inputs")
    axis = resolve_axis(op.options["axis"], len(parts[0].shape) + 1)
    return _join(op, parts, [(*part.shape[:axis], 1, *part.shape[axis:]) for part in parts], axis)


def margins_of(op: Site, position: int, rank: int) -> list[tuple[int, int]]:
    sizes = op.sizes(position, 2 * rank)
    return list(zip(sizes[::2], sizes[1::2], strict=True))


def padded_shape(shape: Shape, margins: list[tuple[int, int]]) -> Shape:
    return tuple(total((size, *margin)) for size, margin in zip(shape, margins, strict=True))


@builtin("PADV2", inputs=(2, 3))
@builtin("PAD", inputs=(2, 3))
def pad(op: Site) -> Lowering:
    source = op.input(0)
    margins = margins_of(op, 1, len(source.shape))
    output = op.rearranged(source, padded_shape(source.shape, margins))
    filler = op.scalar(2, source.element) if op.optional(2) else zero_of(output)
    return lambda work: work.add(Pad(source, filler, margins, output))


@builtin("MIRROR_PAD", "MirrorPadOptions", inputs=2)
def mirror_pad(op: Site) -> Lowering:
    source, skipped = op.input(0), int(op.options["mode"] == "REFLECT")
    margins = margins_of(op, 1, len(source.shape))
    for size, margin in zip(source.shape, margins, strict=True):
        op.require(size == UNKNOWN or max(margin) <= max(0, size - skipped), f"{source} is too small for {margins}")
    output = op.rearranged(source, padded_shape(source.shape, margins))

    def lower(work: Work) -> None:
        result = source
        for axis, (before, after) in reversed(list(enumerate(margins))):
            if before or after:
                view, size = View.of(result), result.shape[axis]
                head, tail = (
                    view.slice(axis, before - 1 + skipped, before, -1),
                    view.slice(axis, size - 1 - skipped, after, -1),
                )
                result = work.join([head, view, tail], axis)
        work.reshape(result, output)

    return lower
