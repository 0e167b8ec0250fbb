"""Conversions between element types, and between real values and stored ones."""

from __future__ import annotations

from functools import partial

import numpy as np

from tflite_py._native.runtime import Tensor
from tflite_py.errors import InvalidArgumentError, InvalidGraphError
from tflite_py.graph.shapes import resolve_axis, with_size
from tflite_py.graph.value import Value
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site, check_channels, check_scales
from tflite_py.tasks.complex import interleave, part_element, parts_of
from tflite_py.tasks.fixed_point import Scale
from tflite_py.tasks.general import InPython
from tflite_py.tasks.linear import Weights, dequantized
from tflite_py.tasks.quantized import quantized_in, real_of, scale, steps_of, stored_in
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import (
    COMPLEX64,
    COMPLEX128,
    ELEMENT_TYPES,
    FLOAT16,
    FLOAT32,
    INT8,
    INT16,
    INT32,
    SUB_BYTES,
    UINT8,
    UINT16,
    ElementType,
    Quantization,
)

_NUMBERS = tuple(element for element in ELEMENT_TYPES.values() if element.kind not in ("", "s"))
_NARROW_FLOATS = tuple(element for element in _NUMBERS if element.kind == "f" and element.size < 4)
_STORED = (INT8, UINT8, INT16, UINT16, INT32, *SUB_BYTES)


def _channels(value: Value) -> tuple[Quantization, int]:
    """The quantization, checked, and the axis along which it varies."""
    quantization = check_scales(value)
    if quantization.scales.size == 1 or quantization.block_size:
        return check_channels(value, 0), 0
    axis = resolve_axis(quantization.axis, len(value.shape))
    return check_channels(value, axis), axis


def _per_channel(value: Value) -> tuple[Term, Term]:
    """The scale and the zero point of each element."""
    quantization, axis = _channels(value)
    shape = with_size((1,) * len(value.shape), axis, quantization.scales.size)
    arrays = quantization.scales, quantization.zero_points.astype(np.int32)
    scales, zero_points = (Term.of(Value.of(array.reshape(shape)), value.shape) for array in arrays)
    return scales, zero_points


@builtin("QUANTIZE", types="floats or integers of up to 32 bits, to such integers")
def quantize(op: Site) -> Lowering:
    source = op.input(0, FLOAT32, *_NARROW_FLOATS, *_STORED)
    output = op.output(source.shape, *_STORED)
    quantization, _ = _channels(output)
    op.require(not quantization.block_size, "it cannot quantize in blocks")
    if source.element.is_integer:
        op.require(check_scales(source).scales.size == quantization.scales.size == 1, "it cannot rescale per channel")

    def result() -> Term:
        if source.element.is_integer:
            return stored_in(output, Scale.of(float(scale(source)) / float(scale(output))).apply(steps_of(source)))
        if quantization.scales.size == 1:
            return quantized_in(output, real_of(source))
        scales, zero_points = _per_channel(output)
        return ((real_of(source) / scales).apply("round_away", result=INT32) + zero_points).narrow(output.element)

    return lambda work: work.compute(result(), output)


@builtin("DEQUANTIZE", types="narrow floats or integers of up to 32 bits, to float32")
def dequantize(op: Site) -> Lowering:
    source = op.input(0, *_NARROW_FLOATS, *_STORED)
    output = op.output(source.shape, FLOAT32, FLOAT16)
    quantization = _channels(source)[0] if source.element.is_integer else None

    def lower(work: Work) -> None:
        if quantization and quantization.block_size:
            reals = Term.of(dequantized(work, Weights.of(source), 0))
        elif quantization and quantization.scales.size > 1:
            scales, zero_points = _per_channel(source)
            reals = (Term.of(source).wide() - zero_points).cast(FLOAT32) * scales
        else:
            reals = real_of(source)
        work.compute(reals.cast(output.element), output)

    return lower


def _cast_in_numpy(tensors: list[Tensor], _: object) -> None:
    source, output = tensors
    output.view()[...] = source.view().real.astype(np.float32)


@builtin("CAST", "CastOptions", types="numbers and bool")
def cast(op: Site) -> Lowering:
    source = op.input(0, *_NUMBERS)
    output = op.output(source.shape, source.element, *_NUMBERS)

    def lower(work: Work) -> Value:
        if output.element is source.element:
            return work.reshape(source, output)
        if output.element.kind == "f" and output.element.size == 1:
            return work.add(InPython(_cast_in_numpy, [source], [output]))
        is_complex = source.element.kind == "c"
        real, imaginary = parts_of(work, source) if is_complex else (Term.of(source), Term.number(0, FLOAT32))
        if output.element.kind == "c":
            return interleave(work, real, imaginary, output)
        return work.compute(real.cast(output.element), output)

    return lower


@builtin("BITCAST", types="numbers")
def bitcast(op: Site) -> Lowering:
    source, declared = op.input(0), op.next_declared()
    element: ElementType = declared.element or source.element
    try:
        output = op.output(source.type.bitcast(element).shape, element, declared=declared)
    except InvalidArgumentError as error:
        raise InvalidGraphError(str(error)) from None
    return lambda work: work.reshape(source, output)


@builtin("DENSIFY")
def densify(op: Site) -> Lowering:
    """The reader has already made the constant dense."""
    source = op.input(0)
    output = op.rearranged(source, source.shape)
    return lambda work: work.reshape(source, output)


def _of_complex(op: Site, name: str) -> Lowering:
    source = op.input(0, COMPLEX64, COMPLEX128)
    output = op.output(source.shape, part_element(source.element))

    def lower(work: Work) -> None:
        real, imaginary = parts_of(work, source)
        if name == "COMPLEX_ABS":
            work.compute(real.apply("hypot", imaginary), output)
        else:
            work.compute(real if name == "REAL" else imaginary, output)

    return lower


for _name in ("REAL", "IMAG", "COMPLEX_ABS"):
    builtin(_name, types="complex")(partial(_of_complex, name=_name))
