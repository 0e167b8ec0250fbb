# From 32-bit sums to bytes, with the rounding of LiteRT's reference kernels.

from libc.stdint cimport int32_t

cimport simd.vector as v


cdef enum:
    PAIR = 2 * v.LANES
    QUAD = 4 * v.LANES  # four vectors of sums make one of bytes


cdef struct ByteRange:
    int32_t zero_point
    int32_t low
    int32_t high


# A multiplier in [2^30, 2^31) and a power of two.
cdef struct Scale:
    int32_t multiplier
    int32_t exponent


# Signed bytes are clamped as unsigned ones 128 higher, and then flipped back.
cdef struct Narrowing:
    v.i16 zero_point
    v.u8 low
    v.u8 high
    v.u8 flip


cdef inline Narrowing narrowing(ByteRange output) noexcept nogil:
    cdef Narrowing result
    cdef int32_t shift = 128 if output.low < 0 else 0
    result.zero_point, result.flip = v.i16_splat(output.zero_point + shift), v.u8_splat(shift)
    result.low, result.high = v.u8_splat(output.low + shift), v.u8_splat(output.high + shift)
    return result


cdef inline v.u8 narrowed(const v.i32* quad, const Narrowing* to) noexcept nogil:
    cdef v.u8 unclamped = v.i16_pack(v.i16_add(v.i32_pack(quad[0], quad[1]), to.zero_point),
                                     v.i16_add(v.i32_pack(quad[2], quad[3]), to.zero_point))
    return v.u8_xor(v.u8_min(v.u8_max(unclamped, to.low), to.high), to.flip)


cdef inline v.u8 saturated(const v.i32* quad, const Narrowing* to) noexcept nogil:
    """`narrowed`, where the range is all of a byte's and starts at the zero point."""
    return v.u8_xor(v.i16_pack(v.i32_pack(quad[0], quad[1]), v.i32_pack(quad[2], quad[3])), to.flip)


cdef inline void store_narrowed(void* p, v.i32 a, v.i32 b, const Narrowing* to, Py_ssize_t remaining) noexcept nogil:
    cdef v.i32[4] quad
    quad[0], quad[1], quad[2], quad[3] = a, b, a, b
    if remaining >= PAIR:
        v.store_part(p, narrowed(quad, to), PAIR)
    else:
        v.store_part(p, narrowed(quad, to), remaining)


cdef inline v.i32 shift_rounding_away(v.i32 x, v.i32 bits) noexcept nogil:
    cdef v.i32 one = v.i32_splat(1), sign_bit = v.i32_splat(31)
    cdef v.i32 mask = v.i32_sub(v.i32_shift_left(one, bits), one)
    cdef v.i32 threshold = v.i32_sub(v.i32_shift_right(mask, one), v.i32_shift_right(x, sign_bit))
    cdef v.i32 minus_carry = v.i32_shift_right(v.i32_sub(threshold, v.i32_and(x, mask)), sign_bit)
    return v.i32_sub(v.i32_shift_right(x, bits), minus_carry)


cdef inline v.i32 rescale(v.i32 x, v.i32 multiplier, v.i32 exponent) noexcept nogil:
    """x * multiplier * 2^(exponent - 31), rounded TWICE."""
    cdef v.i32 left = v.i32_max(exponent, v.i32_splat(0))
    cdef v.i32 product = v.i32_rounding_high_multiply(v.i32_shift_left(x, left), multiplier)
    return shift_rounding_away(product, v.i32_sub(left, exponent))


cdef inline v.i32 rescale_all(v.i32 x, Scale scale) noexcept nogil:
    return rescale(x, v.i32_splat(scale.multiplier), v.i32_splat(scale.exponent))


cdef inline v.i32 rescale_right(v.i32 x, v.i32 multiplier, v.i32 exponent) noexcept nogil:
    """`rescale` for a negative exponent. Taking one from a negative number first makes its ties go down."""
    cdef v.i32 one = v.i32_splat(1)
    cdef v.i32 product = v.i32_add(v.i32_rounding_high_multiply(x, multiplier), v.i32_shift_right(x, v.i32_splat(31)))
    return v.i32_shift_right(v.i32_add(v.i32_shift_right(product, v.i32_xor(exponent, v.i32_splat(-1))), one), one)
