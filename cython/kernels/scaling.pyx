"""Quantizes rows of floats to int8, each with a scale of its own, for dynamic-range layers. A unit is a row."""

from libc.math cimport NAN, isfinite, lrintf

cimport kernels.maths as maths
from kernels.lanes cimport MAXIMUM, MINIMUM, SUM, first_lane, fold_lanes, load_floats
from kernels.quantized cimport RowScale
from kernels.requantize cimport PAIR, ByteRange, Narrowing, narrowing, store_narrowed
from runtime.kernel cimport DONE, Outcome, bind
cimport simd.vector as v


cdef enum:  # operands
    INPUT
    OUTPUT
    ROWS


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


cdef Outcome _quantize_rows(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef Scaling p = (<const Scaling*>params)[0]
    cdef const float* row
    cdef RowScale found
    cdef Narrowing to
    cdef v.f32 inverse
    cdef Py_ssize_t unit, at
    for unit in range(first, last):
        row = <const float*>operands[INPUT] + unit * p.length
        (<RowScale*>operands[ROWS])[unit] = found = _measure(row, p)
        to, at = narrowing(ByteRange(found.zero_point, -128, 127)), 0
        inverse = v.f32_splat(1 / found.scale if found.scale > 0 else 0)
        while at < p.length:
            store_narrowed(operands[OUTPUT] + unit * p.length + at,
                           maths.round_away(v.f32_mul(v.f32_load(row + at), inverse)),
                           maths.round_away(v.f32_mul(v.f32_load(row + at + v.LANES), inverse)), &to, p.length - at)
            at += PAIR
    return DONE


def quantize_rows(**fields):
    cdef Scaling params = fields
    return bind(_quantize_rows, &params, sizeof(params))
