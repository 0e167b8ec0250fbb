# Elementary functions on vectors, each within a few units in the last place.

from libc.float cimport FLT_MAX, FLT_MIN
from libc.math cimport INFINITY, NAN, cosf, sinf

cimport simd.vector as v


# Where an exponential must keep its relative precision.
cdef enum Precision:
    EVERYWHERE
    NEAR_ZERO
    LESS_ONE  # near zero, even once one is taken from it


# exp(x) = 2^exponent * (1 + rest * slope)
cdef struct Exponential:
    v.i32 biased_exponent  # in its low bits, as a float's
    v.f32 rest
    v.f32 slope


cdef inline v.f32 _polynomial(v.f32 x, const float* terms, const int count) noexcept nogil:
    """The highest power comes first."""
    cdef v.f32 total = v.f32_splat(terms[0])
    cdef int i
    for i in range(1, count):
        total = v.f32_fma(total, x, v.f32_splat(terms[i]))
    return total


cdef inline Exponential _split_exponential(v.f32 x, const Precision precision) noexcept nogil:
    cdef Exponential result
    cdef v.f32 shifter = v.f32_splat(12582912.0 + 127)  # adding 1.5 * 2^23 leaves the nearest integer in the low bits
    cdef v.f32 shifted = v.f32_fma(x, v.f32_splat(1.4426950408889634), shifter), whole = v.f32_sub(shifted, shifter)
    # Minimax, for |rest| <= ln 2 / 2: exp(rest) to 1.1e-7, and exp(rest) - 1 to 1.4e-8.
    cdef float[5] brief = [0.00831250896, 0.0418902749, 0.166671151, 0.499992307, 1]
    cdef float[6] fine = [0.0013882519, 0.00836653848, 0.0416672004, 0.166665435, 0.499999982, 1]
    if precision == EVERYWHERE:  # ln 2 in two parts, the first so short that its product is exact
        x = v.f32_fma(whole, v.f32_splat(2.1219444005469057e-4), v.f32_fma(whole, v.f32_splat(-0.693359375), x))
    else:
        x = v.f32_fma(whole, v.f32_splat(-0.6931471805599453), x)
    result.biased_exponent, result.rest = v.f32_bits(shifted), x
    result.slope = _polynomial(x, fine, 6) if precision == LESS_ONE else _polynomial(x, brief, 5)
    return result


cdef inline v.f32 _power_of_two(v.i32 biased_exponent) noexcept nogil:
    return v.f32_from_bits(v.i32_shift_left(biased_exponent, v.i32_splat(23)))


cdef inline v.f32 absolute(v.f32 x) noexcept nogil:
    return v.f32_from_bits(v.i32_and(v.f32_bits(x), v.i32_splat(0x7FFFFFFF)))


cdef inline v.f32 with_sign_of(v.f32 magnitude, v.f32 x) noexcept nogil:
    return v.f32_from_bits(v.i32_select(v.i32_splat(0x7FFFFFFF), v.f32_bits(magnitude), v.f32_bits(x)))


cdef inline v.f32 exp(v.f32 x) noexcept nogil:
    cdef Exponential e = _split_exponential(v.f32_clamp(x, v.f32_splat(-104), v.f32_splat(89)), EVERYWHERE)
    # The power is applied in halves, since it may lie outside the range of a float while the result does not.
    cdef v.i32 both = v.i32_add(e.biased_exponent, v.i32_splat(127)), half = v.i32_shift_right(both, v.i32_splat(1))
    return v.f32_mul(v.f32_mul(v.f32_fma(e.rest, e.slope, v.f32_splat(1)), _power_of_two(half)),
                     _power_of_two(v.i32_sub(both, half)))


cdef inline v.f32 _exp_plus(v.f32 x, const float addend, const Precision precision) noexcept nogil:
    """For |x| <= 88."""
    cdef Exponential e = _split_exponential(x, precision)
    cdef v.f32 power = _power_of_two(e.biased_exponent)
    return v.f32_fma(v.f32_mul(e.rest, power), e.slope, v.f32_add(power, v.f32_splat(addend)) if addend else power)


cdef inline v.f32 _bounded(v.f32 x) noexcept nogil:
    return v.f32_clamp(x, v.f32_splat(-88), v.f32_splat(88))


cdef inline v.f32 bounded_exp(v.f32 x) noexcept nogil:
    """Cheaper, for terms of a sum: it stops growing at exp(88), and is zero below exp(-87.7)."""
    return _exp_plus(_bounded(x), 0, NEAR_ZERO)


cdef inline v.f32 logistic(v.f32 x) noexcept nogil:
    return v.f32_div(v.f32_splat(1), _exp_plus(_bounded(v.f32_sub(v.f32_splat(0), x)), 1, EVERYWHERE))


cdef inline v.f32 tanh(v.f32 x) noexcept nogil:
    """As t / (t + 2), with t = exp(2|x|) - 1."""
    cdef v.f32 size = v.f32_smaller(v.f32_splat(10), absolute(x)), t = _exp_plus(v.f32_add(size, size), -1, LESS_ONE)
    return with_sign_of(v.f32_div(t, v.f32_add(t, v.f32_splat(2))), x)


cdef inline v.f32 prelu(v.f32 x, v.f32 slope) noexcept nogil:
    return v.f32_select(v.f32_less(x, v.f32_splat(0)), v.f32_mul(x, slope), x)


cdef inline v.f32 hard_swish(v.f32 x) noexcept nogil:
    cdef v.f32 gate = v.f32_fma(x, v.f32_splat(1.0 / 6), v.f32_splat(0.5))
    return v.f32_mul(x, v.f32_clamp(gate, v.f32_splat(0), v.f32_splat(1)))


cdef inline v.f32 elu(v.f32 x) noexcept nogil:
    cdef v.f32 below = _exp_plus(v.f32_larger(x, v.f32_splat(-20)), -1, LESS_ONE)
    return v.f32_select(v.f32_less(x, v.f32_splat(0)), below, x)


cdef inline v.f32 gelu(v.f32 x) noexcept nogil:
    """The normal distribution's tail is a polynomial to the power -16, as in Abramowitz and Stegun's 26.2.19.

    This one is fitted to the result, which is off by less than 3e-7 before rounding.
    """
    cdef float[7] minimax = [6.56029415e-06, 4.36809759e-05, 6.08728381e-05, 0.00339527675, 0.0220928518, 0.0520718287,
                             1.04427389]
    cdef v.f32 size = v.f32_smaller(v.f32_splat(20), absolute(x)), power = _polynomial(size, minimax, 7)
    cdef int _
    for _ in range(4):
        power = v.f32_mul(power, power)
    return v.f32_sub(v.f32_larger(x, v.f32_splat(0)), v.f32_div(size, power))


cdef inline v.f32 sine(v.f32 x, const bint is_cosine) noexcept nogil:
    """Around the nearest zero. Pi is in three parts, two so short that their products are exact for a near x."""
    cdef v.f32 shifter = v.f32_splat(12582912.0), phase = v.f32_splat(0.5 * is_cosine)
    cdef v.f32 shifted = v.f32_add(v.f32_fma(x, v.f32_splat(0.3183098861837907), phase), shifter)
    cdef v.f32 turns = v.f32_sub(v.f32_sub(shifted, shifter), phase), r = v.f32_fma(turns, v.f32_splat(-3.140625), x)
    cdef float[5] minimax = [2.60578015e-06, -0.000198096027, 0.00833306624, -0.166666596, 1]
    cdef v.i32 is_far = v.f32_less(v.f32_splat(12000), absolute(x))
    cdef float[v.LANES] lanes
    cdef int i
    r = v.f32_fma(turns, v.f32_splat(-1.509957990978376e-7), v.f32_fma(turns, v.f32_splat(-9.67502593994140625e-4), r))
    r = v.f32_mul(r, _polynomial(v.f32_mul(r, r), minimax, 5))
    r = v.f32_from_bits(v.i32_xor(v.f32_bits(r), v.i32_shift_left(v.f32_bits(shifted), v.i32_splat(31))))
    if not v.i32_any(is_far):
        return r
    v.f32_store(lanes, x)
    for i in range(v.opaque(v.LANES)):
        lanes[i] = cosf(lanes[i]) if is_cosine else sinf(lanes[i])
    return v.f32_select(is_far, v.f32_load(lanes), r)


cdef inline v.f32 hypotenuse(v.f32 a, v.f32 b) noexcept nogil:
    """Both are first scaled by a power of two, so that their squares neither overflow nor vanish."""
    cdef v.i32 power = v.i32_and(v.i32_max(v.f32_bits(absolute(a)), v.f32_bits(absolute(b))), v.i32_splat(0x7F800000))
    power = v.i32_min(v.i32_max(power, v.i32_splat(0x00800000)), v.i32_splat(0x7E800000))
    cdef v.f32 inverse = v.f32_from_bits(v.i32_sub(v.i32_splat(0x7F000000), power))
    a, b = v.f32_mul(a, inverse), v.f32_mul(b, inverse)
    return v.f32_mul(v.f32_sqrt(v.f32_fma(a, a, v.f32_mul(b, b))), v.f32_from_bits(power))


cdef inline v.f32 log(v.f32 x) noexcept nogil:
    """With x = 2^e * m and m within a factor of sqrt 2 of one, log m = 2 atanh((m - 1) / (m + 1))."""
    cdef v.i32 exponent = v.i32_shift_right(v.i32_sub(v.f32_bits(x), v.i32_splat(0x3F3504F3)), v.i32_splat(23))
    cdef v.f32 m = v.f32_from_bits(v.i32_sub(v.f32_bits(x), v.i32_shift_left(exponent, v.i32_splat(23))))
    cdef v.f32 s = v.f32_div(v.f32_sub(m, v.f32_splat(1)), v.f32_add(m, v.f32_splat(1))), square = v.f32_mul(s, s)
    cdef float[5] series = [2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2]
    cdef v.f32 result = v.f32_fma(v.f32_from_i32(exponent), v.f32_splat(0.6931471805599453),
                                  v.f32_mul(_polynomial(square, series, 5), s))
    # Adding one to the exponent puts zero, denormals, infinity, NaN and negative numbers below all others.
    if not v.i32_any(v.i32_less(v.i32_add(v.i32_max(v.f32_bits(x), v.i32_splat(0)), v.i32_splat(1 << 23)),
                                v.i32_splat(2 << 23))):
        return result
    result = v.f32_select(v.f32_less_equal(x, v.f32_splat(FLT_MAX)), result, x)
    result = v.f32_select(v.f32_less(x, v.f32_splat(FLT_MIN)), v.f32_splat(-INFINITY), result)
    return v.f32_select(v.f32_less(x, v.f32_splat(0)), v.f32_splat(NAN), result)


cdef inline v.f32 round_even(v.f32 x) noexcept nogil:
    cdef v.f32 size = absolute(x), whole = v.f32_splat(8388608.0)  # from 2^23 on, a float has no fraction
    return v.f32_select(v.f32_less(size, whole), with_sign_of(v.f32_sub(v.f32_add(size, whole), whole), x), x)


cdef inline v.f32 floor(v.f32 x) noexcept nogil:
    cdef v.f32 nearest = round_even(x)
    return v.f32_select(v.f32_less(x, nearest), v.f32_sub(nearest, v.f32_splat(1)), nearest)


cdef inline v.i32 round_within(v.f32 x, v.f32 low, v.f32 high) noexcept nogil:
    """Ties go away from zero, and NaN to the bottom. The limits are whole numbers."""
    x = v.f32_smaller(v.f32_larger(x, low), high)
    return v.f32_truncate(v.f32_add(x, with_sign_of(v.f32_splat(0.49999997), x)))


cdef inline v.i32 round_away(v.f32 x) noexcept nogil:
    return round_within(x, v.f32_splat(-1073741824.0), v.f32_splat(1073741824.0))
