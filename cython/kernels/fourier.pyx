"""The discrete Fourier transform down the columns of [outer, 2, length, columns], real plane first.

Each lane transforms one column, by decimation in time. A real column is transformed as a complex one of half the
length, whose parts are its even and its odd rows. A unit is a position of the outer axis.
"""

from kernels.lanes cimport store_floats
from runtime.kernel cimport DONE, Outcome, bind
cimport simd.vector as v


cdef enum:  # operands
    INPUT
    OUTPUT
    TWIDDLES  # cos and -sin of 2 pi k / length, for k up to length / 2
    SCRATCH   # a Complex for each row


cdef struct Transform:
    Py_ssize_t length   # a power of two
    Py_ssize_t columns
    bint is_real        # the input has no imaginary plane, the length is at least 2, and the output stops at its half


cdef struct Complex:
    v.f32 real
    v.f32 imaginary


cdef inline void _butterfly(Complex* a, Complex* b, const float* twiddle) noexcept nogil:
    cdef v.f32 cosine = v.f32_splat(twiddle[0]), sine = v.f32_splat(twiddle[1])
    cdef v.f32 real = v.f32_sub(v.f32_mul(b.real, cosine), v.f32_mul(b.imaginary, sine))
    cdef v.f32 imaginary = v.f32_fma(b.real, sine, v.f32_mul(b.imaginary, cosine))
    b.real, b.imaginary = v.f32_sub(a.real, real), v.f32_sub(a.imaginary, imaginary)
    a.real, a.imaginary = v.f32_add(a.real, real), v.f32_add(a.imaginary, imaginary)


cdef inline void _butterflies(Complex* rows, Py_ssize_t count, const float* twiddles, Py_ssize_t length) noexcept nogil:
    """Two stages at a time, which halves the loads and the stores."""
    cdef Py_ssize_t half = 1, spacing = length // 2, k, at
    cdef Complex a, b, c, d
    while 4 * half <= count:
        for k in range(half):
            at = k
            while at < count:
                a, b, c, d = rows[at], rows[at + half], rows[at + 2 * half], rows[at + 3 * half]
                _butterfly(&a, &b, twiddles + 2 * k * spacing)
                _butterfly(&c, &d, twiddles + 2 * k * spacing)
                _butterfly(&a, &c, twiddles + k * spacing)
                _butterfly(&b, &d, twiddles + (k + half) * spacing)
                rows[at], rows[at + half], rows[at + 2 * half], rows[at + 3 * half] = a, b, c, d
                at += 4 * half
        half, spacing = 4 * half, spacing // 4
    for k in range(count - half):
        _butterfly(&rows[k], &rows[k + half], twiddles + 2 * k * spacing)


cdef inline void _load_reversed(Complex* rows, Py_ssize_t count, const float* input, Py_ssize_t step,
                                Py_ssize_t to_imaginary) noexcept nogil:
    cdef Py_ssize_t mirror = 0, row, bit
    for row in range(count):
        rows[mirror].real = v.f32_load(input + row * step)
        rows[mirror].imaginary = v.f32_load(input + row * step + to_imaginary)
        bit = count >> 1  # count on, with the bits in reverse
        while mirror & bit:
            mirror, bit = mirror ^ bit, bit >> 1
        mirror |= bit


cdef inline Complex _untangled(const Complex* rows, Py_ssize_t count, Py_ssize_t k,
                               const float* twiddles) noexcept nogil:
    """The transforms of the even rows and of the odd ones are the two symmetric parts of what was computed."""
    cdef Complex z = rows[k & (count - 1)], mirror = rows[-k & (count - 1)], even, odd
    cdef v.f32 half = v.f32_splat(0.5)
    even.real, even.imaginary = v.f32_add(z.real, mirror.real), v.f32_sub(z.imaginary, mirror.imaginary)
    odd.real, odd.imaginary = v.f32_add(z.imaginary, mirror.imaginary), v.f32_sub(mirror.real, z.real)
    _butterfly(&even, &odd, twiddles + 2 * k)
    even.real, even.imaginary = v.f32_mul(even.real, half), v.f32_mul(even.imaginary, half)
    return even


cdef Outcome _transform(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef Transform p = (<const Transform*>params)[0]
    cdef Complex* rows = <Complex*>operands[SCRATCH]
    cdef const float* twiddles = <const float*>operands[TWIDDLES]
    cdef Py_ssize_t count = p.length >> p.is_real, kept = count + p.is_real, unit, column, row
    cdef Complex result
    cdef float* output
    for unit in range(first, last):
        column = 0
        while column < p.columns:
            _load_reversed(rows, count, <const float*>operands[INPUT] + unit * 2 * count * p.columns + column,
                           p.columns << p.is_real, p.columns * (1 if p.is_real else count))
            _butterflies(rows, count, twiddles, p.length)
            output = <float*>operands[OUTPUT] + unit * 2 * kept * p.columns + column
            for row in range(kept):
                result = _untangled(rows, count, row, twiddles) if p.is_real else rows[row]
                store_floats(output + row * p.columns, result.real, p.columns - column)
                store_floats(output + (kept + row) * p.columns, result.imaginary, p.columns - column)
            column += v.LANES
    return DONE


def transform(**fields):
    cdef Transform params = fields
    return bind(_transform, &params, sizeof(params))
