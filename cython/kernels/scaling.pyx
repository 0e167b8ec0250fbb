"""Quantizes rows of floats to int8, each with a scale of its own, for dynamic-range layers. A unit is a row."""

from libc.math cimport NAN, isfinite, lrintf

from kernels.lanes cimport MAXIMUM, MINIMUM, SUM, first_lane, fold_lanes, load_floats, store_bytes
from kernels.quantized cimport RowScale
from kernels.requantize cimport QUAD, ByteRange, Narrowing, narrowed, narrowing
from runtime.kernel cimport DONE, Outcome, bind
cimport simd.vector as v


cdef enum:  # operands
    INPUT
    OUTPUT
    ROWS


cdef enum:
    CACHED_FLOATS = 2048


cdef struct Scaling:
    Py_ssize_t length
    bint is_symmetric


cdef inline RowScale _measure(const float* row, Scaling p) noexcept nogil:
    """A row with a NaN or an infinity gets NaN for its scale, and so do the results."""
    cdef v.f32 zero = v.f32_splat(0), least = zero, greatest = zero, poison = zero, x
    cdef Py_ssize_t at = 0
    while at < p.length:
        x = load_floats(row + at, p.length - at, zero)
        least, greatest = v.f32_smaller(x, least), v.f32_larger(x, greatest)
        poison = v.f32_from_bits(v.i32_or(v.f32_bits(poison), v.f32_bits(v.f32_sub(x, x))))
        at += v.LANES
    cdef double low = first_lane(fold_lanes(least, MINIMUM)), high = first_lane(fold_lanes(greatest, MAXIMUM))
    cdef float scale = max(high, -low) / 127 if p.is_symmetric else (high - low) / 255
    if not isfinite(first_lane(fold_lanes(poison, SUM))):
        return RowScale(NAN, 0)
    if scale == 0 or p.is_symmetric:
        return RowScale(scale, 0)
    return RowScale(scale, min(127, -128 - lrintf(low / scale)))


cdef inline void _quantize(const float* row, Py_ssize_t length, RowScale found, char* output) noexcept nogil:
    cdef Narrowing to = narrowing(ByteRange(found.zero_point, -128, 127))
    cdef v.f32 inverse = v.f32_splat(1 / found.scale if found.scale > 0 else 0)
    cdef v.f32 shifter = v.f32_splat(12582912.0)  # adding 1.5 * 2^23 leaves the nearest integer in the low bits
    cdef v.i32[4] quad
    cdef int i, at
    while length > 0:
        for i in range(4):
            at = i * v.LANES * (length > i * v.LANES)
            quad[i] = v.i32_sub(v.f32_bits(v.f32_fma(v.f32_load(row + at), inverse, shifter)), v.f32_bits(shifter))
        store_bytes(output, narrowed(quad, &to), length)
        row, output, length = row + QUAD, output + QUAD, length - QUAD


cdef Outcome _quantize_rows(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    """A few rows are measured before any is quantized, so that their folds and divisions overlap."""
    cdef Scaling p = (<const Scaling*>params)[0]
    cdef const float* input = <const float*>operands[INPUT]
    cdef RowScale* scales = <RowScale*>operands[ROWS]
    cdef Py_ssize_t end, row
    while first < last:
        end = min(last, first + 1 + CACHED_FLOATS // p.length)
        for row in range(first, end):
            scales[row] = _measure(input + row * p.length, p)
        for row in range(first, end):
            _quantize(input + row * p.length, p.length, scales[row], operands[OUTPUT] + row * p.length)
        first = end
    return DONE


def quantize_rows(**fields):
    cdef Scaling params = fields
    return bind(_quantize_rows, &params, sizeof(params))
