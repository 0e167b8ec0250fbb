"""The discrete Fourier transform down the columns of [outer, 2, length, columns], real plane first.

Each lane transforms one column, by radix-2 decimation in time. A unit is a position of the outer axis.
"""

from kernels.lanes cimport store_floats
from runtime.kernel cimport DONE, Outcome, bind
cimport simd.vector as v


cdef enum:  # operands
    INPUT
    OUTPUT
    TWIDDLES  # cos and -sin of 2 pi k / length, for k below length / 2
    SCRATCH   # a Complex for each row


cdef struct Transform:
    Py_ssize_t length   # a power of two
    Py_ssize_t kept     # the output has only so many rows
    Py_ssize_t columns
    bint is_real        # the input has no imaginary plane


cdef struct Complex:
    v.f32 real
    v.f32 imaginary


cdef inline void _butterflies(Complex* rows, Py_ssize_t length, const float* twiddles) noexcept nogil:
    cdef Py_ssize_t half = 1, spacing = length // 2, k, at
    cdef v.f32 cosine, sine, real, imaginary
    cdef Complex a, b
    while half < length:
        for k in range(half):
            cosine, sine = v.f32_splat(twiddles[2 * k * spacing]), v.f32_splat(twiddles[2 * k * spacing + 1])
            at = k
            while at < length:
                a, b = rows[at], rows[at + half]
                real = v.f32_sub(v.f32_mul(b.real, cosine), v.f32_mul(b.imaginary, sine))
                imaginary = v.f32_fma(b.real, sine, v.f32_mul(b.imaginary, cosine))
                rows[at].real, rows[at + half].real = v.f32_add(a.real, real), v.f32_sub(a.real, real)
                rows[at].imaginary = v.f32_add(a.imaginary, imaginary)
                rows[at + half].imaginary = v.f32_sub(a.imaginary, imaginary)
                at += 2 * half
        half, spacing = 2 * half, spacing // 2


cdef inline void _load_reversed(Transform p, Complex* rows, const float* input) noexcept nogil:
    cdef Py_ssize_t mirror = 0, row, bit
    for row in range(p.length):
        rows[mirror].real = v.f32_load(input + row * p.columns)
        rows[mirror].imaginary = v.f32_splat(0) if p.is_real else v.f32_load(input + (p.length + row) * p.columns)
        bit = p.length >> 1  # count on, with the bits in reverse
        while mirror & bit:
            mirror, bit = mirror ^ bit, bit >> 1
        mirror |= bit


cdef Outcome _transform(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef Transform p = (<const Transform*>params)[0]
    cdef Complex* rows = <Complex*>operands[SCRATCH]
    cdef Py_ssize_t unit, column, row
    cdef const float* input
    cdef float* output
    for unit in range(first, last):
        input, column = <const float*>operands[INPUT] + unit * (2 - p.is_real) * p.length * p.columns, 0
        while column < p.columns:
            _load_reversed(p, rows, input + column)
            _butterflies(rows, p.length, <const float*>operands[TWIDDLES])
            output = <float*>operands[OUTPUT] + unit * 2 * p.kept * p.columns + column
            for row in range(p.kept):
                store_floats(output + row * p.columns, rows[row].real, p.columns - column)
                store_floats(output + (p.kept + row) * p.columns, rows[row].imaginary, p.columns - column)
            column += v.LANES
    return DONE


def transform(**fields):
    cdef Transform params = fields
    return bind(_transform, &params, sizeof(params))
