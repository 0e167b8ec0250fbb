"""Fourier transforms, and the audio features that are built on them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from tflite_py import kernels
from tflite_py.format.options import number, read_map
from tflite_py.graph.value import Value
from tflite_py.ops.registry import Lowering, builtin, custom
from tflite_py.ops.site import Site
from tflite_py.tasks.general import Call
from tflite_py.tasks.indexed import spread
from tflite_py.tasks.linear import Weights, dense
from tflite_py.tasks.quantized import zero_of
from tflite_py.tasks.strided import View
from tflite_py.tasks.term import Term
from tflite_py.tasks.window import Axis
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import COMPLEX64, FLOAT32, UNKNOWN, Shape

if TYPE_CHECKING:
    from numpy.typing import NDArray

_LONGEST_TRANSFORM = 1 << 22
_MOST_MEL_WEIGHTS = 1 << 22
_COMPLEX_VECTOR_BYTES = 128


def _fitted(work: Work, source: Value, shape: Shape) -> Value:
    """Cut, or padded with zeros."""
    return (
        source
        if source.shape == shape
        else spread(work, source, zero_of(source), [0] * len(shape), [1] * len(shape), shape)
    )


def _transform(work: Work, planes: Value) -> Value:
    """Down the columns of [outer, 1 or 2, length, columns]: one real plane, or a real and an imaginary one.

    Of a real plane, it gives the first half and the middle.
    """
    outer, count, length, columns = planes.shape
    if length == 1:
        return _fitted(work, planes, (outer, 2, 1, columns))
    angles = np.arange(length // 2 + 1) * (2 * math.pi / length)
    twiddles = Value.of(np.stack([np.cos(angles), -np.sin(angles)], axis=1).astype(np.float32))
    kernel = kernels.fourier.transform(length=length, columns=columns, is_real=count == 1)
    output = Value(FLOAT32, (outer, 2, length if count == 2 else length // 2 + 1, columns))
    return work.add(Call(kernel, [planes], output, outer, [twiddles], count * length // 2 * _COMPLEX_VECTOR_BYTES, 0.3))


def _spectra(work: Work, rows: Value) -> Value:
    """From real [count, length], to [1, 2, length / 2 + 1, count]."""
    count, length = rows.shape
    return _transform(work, work.copy(View.of(rows).transpose((1, 0)), (1, 1, length, count)))


@builtin("RFFT2D", inputs=2, types="float32")
def rfft2d(op: Site) -> Lowering:
    source, (height, width) = op.input(0, FLOAT32), op.sizes(1, 2)
    op.require(len(source.shape) >= 2, f"its input must have at least two dimensions: {source}")
    op.require(
        all(n.bit_count() == 1 and n <= _LONGEST_TRANSFORM for n in (height, width)),
        "its lengths must be powers of two",
    )
    count, bins = math.prod(source.shape[:-2]), width // 2 + 1
    output = op.output((*source.shape[:-2], height, bins), COMPLEX64)

    def lower(work: Work) -> None:
        images = _fitted(work, work.reshape(source, (count, *source.shape[-2:])), (count, height, width))
        spectra = _spectra(work, work.reshape(images, (count * height, width)))
        planes = work.copy(View.of(spectra, (2, bins, count, height)).transpose((2, 0, 3, 1)))
        work.reshape(work.copy(View.of(_transform(work, planes)).transpose((0, 2, 3, 1))), output)

    return lower


@custom("AudioSpectrogram", read_map, types="float32")
def audio_spectrogram(op: Site) -> Lowering:
    source = op.input(0, FLOAT32, rank=2)
    (samples, channels), size, stride = (
        source.shape,
        *(int(number(op.options, name)) for name in ("window_size", "stride")),
    )
    op.require(2 <= size <= _LONGEST_TRANSFORM and stride > 0, f"it cannot take windows of {size} every {stride}")
    frames, length = (
        UNKNOWN if samples == UNKNOWN else max(0, (samples - size) // stride + 1),
        1 << (size - 1).bit_length(),
    )
    output = op.output((channels, frames, length // 2 + 1), FLOAT32)

    def lower(work: Work) -> None:
        windows = View.of(source).transpose((1, 0)).windows(1, Axis(samples, frames, size, stride))
        hann = Value.of((0.5 - 0.5 * np.cos(2 * math.pi * np.arange(size) / size)).astype(np.float32))
        tapered = work.compute(Term.of(windows) * Term.of(hann, windows.shape), (channels * frames, size))
        spectra = View.of(_spectra(work, _fitted(work, tapered, (channels * frames, length))))
        real, imaginary = (Term.of(spectra.slice(1, plane, 1)) for plane in (0, 1))
        power = real * real + imaginary * imaginary
        result = power if number(op.options, "magnitude_squared", 0) else power.apply("sqrt")
        work.copy(View.of(work.compute(result, spectra.shape[2:])).transpose((1, 0)), output)

    return lower


def _mel_filters(bins: int, rate: int, low: float, high: float, count: int) -> NDArray[np.float32]:
    """Triangles that overlap by half, evenly spaced in mels."""
    step, positions = rate / 2 / (bins - 1), np.arange(bins)
    mels, edges = (
        np.log1p(positions * step / 700),
        np.linspace(math.log1p(low / 700), math.log1p(high / 700), count + 2),
    )
    triangles = np.maximum(0, 1 - abs(mels - edges[1:-1, np.newaxis]) / (edges[1] - edges[0]))
    filters: NDArray[np.float32] = (triangles * (positions >= int(1.5 + low / step))).astype(np.float32)
    return filters


@custom("Mfcc", read_map, inputs=2, types="float32")
def mfcc(op: Site) -> Lowering:
    source, (rate,) = op.input(0, FLOAT32, rank=3), op.sizes(1, 1)
    names = "lower_frequency_limit", "upper_frequency_limit", "filterbank_channel_count", "dct_coefficient_count"
    (low, high, count, kept), bins = (int(number(op.options, name)) for name in names), source.shape[2]
    is_sound = rate and 0 <= low < high and 0 < kept <= count and bins not in (0, 1)
    op.require(is_sound and count * max(bins, kept) <= _MOST_MEL_WEIGHTS, "its options make no filter bank")
    output = op.output((*source.shape[:2], kept), FLOAT32)

    def lower(work: Work) -> None:
        filters = Weights.of(Value.of(_mel_filters(bins, rate, low, high, count)))
        bands = dense(work, work.compute(Term.of(source).apply("sqrt"), source.shape), filters)
        cosines = np.cos(np.outer(np.arange(kept), np.arange(count) + 0.5) * math.pi / count) * math.sqrt(2 / count)
        logs = work.compute(Term.of(bands).clamp(1e-12, math.inf).apply("log"), bands.shape)
        dense(work, logs, Weights.of(Value.of(cosines.astype(np.float32))), output)

    return lower


@custom("aeq.hadamard_rotation", read_map, types="float32")
def hadamard_rotation(op: Site) -> Lowering:
    """The transform of 2^(a + b) points is that of 2^a along one axis and of 2^b along the other."""
    source, size = op.input(0, FLOAT32), int(number(op.options, "hadamard_size"))
    op.require(size > 0 and size.bit_count() == 1, f"its size must be a power of two, not {size}")
    op.require(
        source.shape and (source.shape[-1] == UNKNOWN or source.shape[-1] % size == 0),
        f"{size} does not divide {source}",
    )
    output = op.output(source.shape, FLOAT32)

    def lower(work: Work) -> None:
        result, left = source, size
        while left > 1:
            part = min(left, 64)
            signs = [[(-1) ** (row & column).bit_count() for column in range(part)] for row in range(part)]
            rows = work.reshape(result, (source.size // size, size // part, part))
            rows = dense(work, rows, Weights.of(Value.of((np.array(signs) / math.sqrt(part)).astype(np.float32))))
            result, left = work.copy(View.of(rows).transpose((0, 2, 1))), left // part
        work.reshape(result, output)

    return lower
