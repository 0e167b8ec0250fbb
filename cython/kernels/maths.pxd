# Elementary functions on vectors, each within a few units in the last place.

cimport simd.vector as v


# exp(x) = 2^exponent * (1 + fraction)
cdef struct Exponential:
    v.i32 exponent
    v.f32 fraction


cdef inline Exponential _split_exponential(v.f32 x) noexcept nogil:
    cdef Exponential result
    cdef v.f32 shifter = v.f32_splat(12582912.0)  # adding 1.5 * 2^23 leaves the nearest integer in the low bits
    cdef v.f32 shifted = v.f32_fma(x, v.f32_splat(1.4426950408889634), shifter)
    cdef v.f32 whole = v.f32_sub(shifted, shifter)
    # ln 2 in two parts, the first so short that its product is exact.
    cdef v.f32 r = v.f32_fma(whole, v.f32_splat(2.1219444005469057e-4), v.f32_fma(whole, v.f32_splat(-0.693359375), x))
    # Taylor's series. As |r| <= ln 2 / 2, the first term left out is below 6e-9.
    cdef v.f32 series = v.f32_fma(r, v.f32_splat(1.0 / 5040), v.f32_splat(1.0 / 720))
    series = v.f32_fma(series, r, v.f32_splat(1.0 / 120))
    series = v.f32_fma(series, r, v.f32_splat(1.0 / 24))
    series = v.f32_fma(series, r, v.f32_splat(1.0 / 6))
    series = v.f32_fma(series, r, v.f32_splat(0.5))
    result.fraction = v.f32_fma(series, v.f32_mul(r, r), r)
    result.exponent = v.i32_sub(v.f32_bits(shifted), v.f32_bits(shifter))
    return result


cdef inline v.f32 _power_of_two(v.i32 exponent) noexcept nogil:
    return v.f32_from_bits(v.i32_shift_left(v.i32_add(exponent, v.i32_splat(127)), v.i32_splat(23)))


cdef inline v.f32 absolute(v.f32 x) noexcept nogil:
    return v.f32_from_bits(v.i32_and(v.f32_bits(x), v.i32_splat(0x7FFFFFFF)))


cdef inline v.f32 with_sign_of(v.f32 magnitude, v.f32 x) noexcept nogil:
    return v.f32_from_bits(v.i32_select(v.i32_splat(0x7FFFFFFF), v.f32_bits(magnitude), v.f32_bits(x)))


cdef inline v.f32 exp(v.f32 x) noexcept nogil:
    cdef Exponential e = _split_exponential(v.f32_clamp(x, v.f32_splat(-104), v.f32_splat(89)))
    # The power is applied in halves, since it may lie outside the range of a float while the result does not.
    cdef v.i32 half = v.i32_shift_right(e.exponent, v.i32_splat(1))
    cdef v.f32 power = _power_of_two(half)
    return v.f32_mul(v.f32_fma(e.fraction, power, power), _power_of_two(v.i32_sub(e.exponent, half)))


cdef inline v.f32 logistic(v.f32 x) noexcept nogil:
    return v.f32_div(v.f32_splat(1), v.f32_add(v.f32_splat(1), exp(v.f32_sub(v.f32_splat(0), x))))


cdef inline v.f32 tanh(v.f32 x) noexcept nogil:
    """As t / (t + 2) with t = exp(2|x|) - 1, which keeps its precision near zero."""
    cdef v.f32 size = v.f32_clamp(absolute(x), v.f32_splat(0), v.f32_splat(10))
    cdef Exponential e = _split_exponential(v.f32_add(size, size))
    cdef v.f32 power = _power_of_two(e.exponent)
    cdef v.f32 t = v.f32_fma(e.fraction, power, v.f32_sub(power, v.f32_splat(1)))
    return with_sign_of(v.f32_div(t, v.f32_add(t, v.f32_splat(2))), x)
