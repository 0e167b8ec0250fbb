# Elementary functions on vectors, each within a few units in the last place.

from libc.float cimport FLT_MAX, FLT_MIN
from libc.math cimport INFINITY, NAN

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


cdef inline v.f32 bounded_exp(v.f32 x) noexcept nogil:
    """Cheaper, but it stops growing at exp(88), and is zero below exp(-87.7)."""
    cdef Exponential e = _split_exponential(v.f32_clamp(x, v.f32_splat(-88), v.f32_splat(88)))
    cdef v.f32 power = _power_of_two(e.exponent)
    return v.f32_fma(e.fraction, power, power)


cdef inline v.f32 logistic(v.f32 x) noexcept nogil:
    return v.f32_div(v.f32_splat(1), v.f32_add(v.f32_splat(1), bounded_exp(v.f32_sub(v.f32_splat(0), x))))


cdef inline v.f32 _exp_minus_one(v.f32 x) noexcept nogil:
    """For |x| < 80. It keeps its precision near zero."""
    cdef Exponential e = _split_exponential(x)
    cdef v.f32 power = _power_of_two(e.exponent)
    return v.f32_fma(e.fraction, power, v.f32_sub(power, v.f32_splat(1)))


cdef inline v.f32 tanh(v.f32 x) noexcept nogil:
    """As t / (t + 2), with t = exp(2|x|) - 1."""
    cdef v.f32 size = v.f32_clamp(absolute(x), v.f32_splat(0), v.f32_splat(10))
    cdef v.f32 t = _exp_minus_one(v.f32_add(size, size))
    return with_sign_of(v.f32_div(t, v.f32_add(t, v.f32_splat(2))), x)


cdef inline v.f32 elu(v.f32 x) noexcept nogil:
    return v.f32_select(v.f32_less(x, v.f32_splat(0)), _exp_minus_one(v.f32_larger(x, v.f32_splat(-20))), x)


cdef inline v.f32 gelu(v.f32 x) noexcept nogil:
    """The normal distribution's tail is Abramowitz and Stegun's 26.2.17, which is off by less than 7.5e-8."""
    cdef v.f32 t = v.f32_div(v.f32_splat(1), v.f32_fma(absolute(x), v.f32_splat(0.2316419), v.f32_splat(1)))
    cdef v.f32 series = v.f32_fma(t, v.f32_splat(1.330274429), v.f32_splat(-1.821255978))
    series = v.f32_fma(series, t, v.f32_splat(1.781477937))
    series = v.f32_fma(series, t, v.f32_splat(-0.356563782))
    series = v.f32_fma(series, t, v.f32_splat(0.319381530))
    cdef v.f32 density = bounded_exp(v.f32_fma(v.f32_mul(x, x), v.f32_splat(-0.5), v.f32_splat(-0.9189385332)))
    cdef v.f32 tail = v.f32_mul(v.f32_mul(series, t), density)
    return v.f32_mul(x, v.f32_select(v.f32_less(x, v.f32_splat(0)), tail, v.f32_sub(v.f32_splat(1), tail)))


cdef inline v.f32 log(v.f32 x) noexcept nogil:
    """With x = 2^e * m and m within a factor of sqrt 2 of one, log m = 2 atanh((m - 1) / (m + 1))."""
    cdef v.i32 exponent = v.i32_shift_right(v.i32_sub(v.f32_bits(x), v.i32_splat(0x3F3504F3)), v.i32_splat(23))
    cdef v.f32 m = v.f32_from_bits(v.i32_sub(v.f32_bits(x), v.i32_shift_left(exponent, v.i32_splat(23))))
    cdef v.f32 s = v.f32_div(v.f32_sub(m, v.f32_splat(1)), v.f32_add(m, v.f32_splat(1))), square = v.f32_mul(s, s)
    cdef v.f32 series = v.f32_fma(square, v.f32_splat(2.0 / 9), v.f32_splat(2.0 / 7))
    series = v.f32_fma(series, square, v.f32_splat(2.0 / 5))
    series = v.f32_fma(series, square, v.f32_splat(2.0 / 3))
    series = v.f32_mul(v.f32_fma(series, square, v.f32_splat(2)), s)
    cdef v.f32 result = v.f32_fma(v.f32_from_i32(exponent), v.f32_splat(0.6931471805599453), series)
    result = v.f32_select(v.f32_less_equal(x, v.f32_splat(FLT_MAX)), result, x)
    result = v.f32_select(v.f32_less(x, v.f32_splat(FLT_MIN)), v.f32_splat(-INFINITY), result)
    return v.f32_select(v.f32_less(x, v.f32_splat(0)), v.f32_splat(NAN), result)


cdef inline v.f32 round_even(v.f32 x) noexcept nogil:
    cdef v.f32 size = absolute(x), whole = v.f32_splat(8388608.0)  # from 2^23 on, a float has no fraction
    return v.f32_select(v.f32_less(size, whole), with_sign_of(v.f32_sub(v.f32_add(size, whole), whole), x), x)


cdef inline v.f32 floor(v.f32 x) noexcept nogil:
    cdef v.f32 nearest = round_even(x)
    return v.f32_select(v.f32_less(x, nearest), v.f32_sub(nearest, v.f32_splat(1)), nearest)


cdef inline v.i32 round_away(v.f32 x) noexcept nogil:
    """Ties go away from zero. Values beyond 2^30 saturate, and NaN goes to the bottom."""
    x = v.f32_smaller(v.f32_larger(x, v.f32_splat(-1073741824.0)), v.f32_splat(1073741824.0))
    return v.f32_truncate(v.f32_add(x, with_sign_of(v.f32_splat(0.49999997), x)))
