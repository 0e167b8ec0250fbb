"""Operators that put tensors side by side."""

from __future__ import annotations

import numpy as np

from tflite_py.errors import InvalidGraphError, UnsupportedError
from tflite_py.graph.shapes import common_shape, resolve_axis, total, with_size
from tflite_py.graph.value import Value
from tflite_py.ops.registry import ANY_NUMBER, Lowering, builtin
from tflite_py.ops.site import Site, check_quantized
from tflite_py.tasks.copying import Copy, Pad
from tflite_py.tasks.elementwise import Lookup
from tflite_py.tasks.fixed_point import round_away
from tflite_py.tasks.quantized import scale, zero_point
from tflite_py.tasks.strided import View
from tflite_py.tasks.task import Task
from tflite_py.tensor_type import BYTES, UINT8, UNKNOWN, Shape


def _rescaled(source: Value, output: Value) -> Lookup:
    """In floats, as the reference's uint8 concatenation does it."""
    ratio = scale(source) * (np.float32(1) / scale(output))
    reals = Lookup.domain(source).astype(np.float32) * ratio + np.float32(-zero_point(source)) * ratio
    part = Value(source.element, source.shape, output.quantization)
    return Lookup.saturating(source, part, round_away(reals) + zero_point(output))


def _join(op: Site, parts: list[Value], shapes: list[Shape], axis: int) -> Lowering:
    others = common_shape(with_size(shape, axis, UNKNOWN) for shape in shapes)
    if others is None or any(len(shape) != len(others) for shape in shapes):
        raise InvalidGraphError(f"{', '.join(map(str, parts))} cannot be joined along axis {axis}")
    output = op.rearranged(parts[0], with_size(others, axis, total(shape[axis] for shape in shapes)))
    unlike = [part for part in parts if part.element in BYTES and part.quantization != output.quantization]
    unlike = [part for part in unlike if part.quantization and output.quantization]
    check_quantized(*unlike)
    unlike = [part for part in unlike if (scale(part), zero_point(part)) != (scale(output), zero_point(output))]
    if unlike and output.element is not UINT8:
        raise UnsupportedError("int8 inputs whose quantization is not the output's")

    def lower() -> list[Task]:
        rescaling = {part: _rescaled(part, output) for part in unlike}
        sources = [rescaling[part].output if part in rescaling else part for part in parts]
        return [*rescaling.values(), Copy.joining(map(View.of, sources, shapes), axis, output)]

    return lower


def _parts(op: Site) -> list[Value]:
    return [op.same_type(position, op.input(0)) for position in range(len(op.inputs))]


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


@builtin("PADV2", inputs=(2, 3))
@builtin("PAD", inputs=(2, 3))
def pad(op: Site) -> Lowering:
    source = op.input(0)
    sizes = op.integers(1, count=2 * len(source.shape))
    op.require(min(sizes, default=0) >= 0, f"padding cannot be negative: {sizes}")
    margins = list(zip(sizes[::2], sizes[1::2], strict=True))
    output = op.rearranged(source, tuple(total((n, *margin)) for n, margin in zip(source.shape, margins, strict=True)))
    if op.optional(2):
        filler = op.same_type(2, source)
        op.require(filler.size == 1, f"it pads with one value, not with {filler}")
    else:
        filler = Value.of(np.array(zero_point(output) if source.element in BYTES else 0).astype(source.element.dtype))
    return lambda: [Pad(source, filler, margins, output)]
