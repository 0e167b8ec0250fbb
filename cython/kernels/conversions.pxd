# Between 32-bit lanes and the narrow floats.

from libc.stdint cimport int32_t

cimport kernels.maths as maths
cimport simd.vector as v


cdef inline v.f32 widen_half(v.i32 half) noexcept nogil:
    cdef int32_t rebias = (127 - 15) << 23
    cdef v.i32 magnitude = v.i32_and(half, v.i32_splat(0x7FFF))
    cdef v.i32 bits = v.i32_add(v.i32_shift_left(magnitude, v.i32_splat(13)), v.i32_splat(rebias))
    cdef v.i32 is_special = v.i32_less(v.i32_splat(0x7BFF), magnitude)
    cdef v.f32 normal = v.f32_from_bits(v.i32_add(bits, v.i32_and(is_special, v.i32_splat(rebias))))
    cdef v.f32 subnormal = v.f32_mul(v.f32_from_i32(magnitude), v.f32_splat(1.0 / (1 << 24)))
    return maths.with_sign_of(v.f32_select(v.i32_less(magnitude, v.i32_splat(0x400)), subnormal, normal),
                              v.f32_from_bits(v.i32_shift_left(half, v.i32_splat(16))))


cdef inline v.i32 _drop_bits(v.i32 bits, const int count) noexcept nogil:
    """Ties go to even."""
    cdef v.i32 odd = v.i32_and(v.i32_shift_right(bits, v.i32_splat(count)), v.i32_splat(1))
    return v.i32_shift_right(v.i32_add(v.i32_add(bits, odd), v.i32_splat((1 << (count - 1)) - 1)), v.i32_splat(count))


cdef inline v.i32 narrow_to_half(v.f32 x) noexcept nogil:
    cdef v.f32 size = maths.absolute(x), half = v.f32_splat(0.5)
    cdef v.i32 normal = v.i32_min(_drop_bits(v.i32_sub(v.f32_bits(size), v.i32_splat((127 - 15) << 23)), 13),
                                  v.i32_splat(0x7C00))
    # The last bit of a float just above one half is worth 2^-24, as is that of a subnormal half.
    cdef v.i32 subnormal = v.i32_sub(v.f32_bits(v.f32_add(size, half)), v.f32_bits(half))
    cdef v.i32 magnitude = v.i32_select(v.f32_less(size, v.f32_splat(1.0 / (1 << 14))), subnormal, normal)
    cdef v.i32 sign = v.i32_and(v.i32_shift_right(v.f32_bits(x), v.i32_splat(16)), v.i32_splat(0x8000))
    return v.i32_or(v.i32_select(v.f32_equal(x, x), magnitude, v.i32_splat(0x7E00)), sign)


cdef inline v.i32 narrow_to_bfloat(v.f32 x) noexcept nogil:
    return v.i32_select(v.f32_equal(x, x), _drop_bits(v.f32_bits(x), 16), v.i32_splat(0x7FC0))


cdef inline v.i32 truncate_saturating(v.f32 x) noexcept nogil:
    """NaN becomes zero."""
    cdef v.f32 inside = v.f32_smaller(v.f32_larger(x, v.f32_splat(-2147483648.0)), v.f32_splat(2147483520.0))
    cdef v.i32 is_beyond = v.f32_less(v.f32_splat(2147483520.0), x)
    return v.i32_and(v.i32_select(is_beyond, v.i32_splat(0x7FFFFFFF), v.f32_truncate(inside)), v.f32_equal(x, x))
