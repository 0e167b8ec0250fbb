# From 32-bit sums to bytes, with the rounding of LiteRT's reference kernels.

from libc.stdint cimport int32_t, uint8_t

from kernels.lanes cimport store_integers
cimport simd.vector as v


cdef enum:
    PAIR = 2 * v.LANES  # bytes are narrowed two vectors of sums at a time


cdef enum Rounding:
    TWICE            # a rounding high multiply, then a shift that rounds ties away from zero
    TWICE_RECTIFIED  # the same, where every shift is to the right and negative results are clamped away
    ONCE             # a product of doubles, with ties away from zero
    UNROUNDED        # the 32-bit sums themselves are stored


cdef struct ByteRange:
    int32_t zero_point
    int32_t low
    int32_t high


# A multiplier in [2^30, 2^31) and a power of two. It has the size of the double that ONCE uses.
cdef struct Scale:
    int32_t multiplier
    int32_t exponent


cdef struct Narrowing:
    v.i16 zero_point
    v.i16 low   # both less the zero point
    v.i16 high


cdef inline Narrowing narrowing(ByteRange output) noexcept nogil:
    cdef Narrowing result
    result.zero_point = v.i16_splat(output.zero_point)
    result.low = v.i16_splat(output.low - output.zero_point)
    result.high = v.i16_splat(output.high - output.zero_point)
    return result


cdef inline void store_narrowed(void* p, v.i32 a, v.i32 b, const Narrowing* to, Py_ssize_t remaining) noexcept nogil:
    cdef v.i16 clamped = v.i16_min(v.i16_max(v.i32_pack(a, b), to.low), to.high)
    cdef v.u8 narrow = v.i16_low_bytes(v.i16_add(clamped, to.zero_point))
    if remaining >= PAIR:
        v.store_part(p, narrow, PAIR)
    elif remaining == v.LANES:
        v.store_part(p, narrow, v.LANES)
    else:
        v.store_part(p, narrow, remaining)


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


cdef inline v.i32 _round(v.i32 x, v.i32 multiplier, v.i32 exponent, const char* scales,
                         const Rounding rounding) noexcept nogil:
    if rounding == ONCE:
        return v.i32_scale_rounded(x, <const double*>scales)
    if rounding == TWICE_RECTIFIED:
        return v.i32_rescale_half_up(x, multiplier, v.i32_sub(v.i32_splat(0), exponent))
    return rescale(x, multiplier, exponent)


cdef inline void _requantize(const v.i32* sums, Py_ssize_t sums_step, Py_ssize_t pixels, const char* scales,
                             ByteRange byte_range, uint8_t* output, Py_ssize_t output_step, Py_ssize_t channels,
                             const bint is_pair, const Rounding rounding) noexcept nogil:
    cdef Narrowing to = narrowing(byte_range)
    cdef const char* next_scales = scales + 2 * v.VECTOR_BYTES
    cdef v.i32 multiplier = v.i32_load(scales), exponent = v.i32_load(scales + v.VECTOR_BYTES)
    cdef v.i32 next_multiplier = v.i32_load(next_scales), next_exponent = v.i32_load(next_scales + v.VECTOR_BYTES)
    cdef v.i32 a, b
    cdef Py_ssize_t _
    for _ in range(pixels):
        a = _round(sums[0], multiplier, exponent, scales, rounding)
        b = _round(sums[1], next_multiplier, next_exponent, next_scales, rounding) if is_pair else a
        store_narrowed(output, a, b, &to, channels)
        sums += sums_step
        output += output_step


cdef inline void _requantize_by_width(const v.i32* sums, Py_ssize_t sums_step, Py_ssize_t pixels, const char* scales,
                                      ByteRange byte_range, uint8_t* output, Py_ssize_t output_step,
                                      Py_ssize_t channels, const Rounding rounding) noexcept nogil:
    if channels >= PAIR:
        _requantize(sums, sums_step, pixels, scales, byte_range, output, output_step, PAIR, True, rounding)
    elif channels > v.LANES:
        _requantize(sums, sums_step, pixels, scales, byte_range, output, output_step, channels, True, rounding)
    else:
        _requantize(sums, sums_step, pixels, scales, byte_range, output, output_step, channels, False, rounding)


cdef inline void _store_sums(const v.i32* sums, Py_ssize_t sums_step, Py_ssize_t pixels, int32_t* output,
                             Py_ssize_t output_step, Py_ssize_t channels) noexcept nogil:
    cdef Py_ssize_t pixel
    for pixel in range(pixels):
        store_integers(output + pixel * output_step, sums[pixel * sums_step], channels)
        if channels > v.LANES:
            store_integers(output + pixel * output_step + v.LANES, sums[pixel * sums_step + 1], channels - v.LANES)


cdef inline void requantize(const v.i32* sums, Py_ssize_t sums_step, Py_ssize_t pixels, const char* scales,
                            ByteRange byte_range, char* image, Py_ssize_t position, Py_ssize_t output_step,
                            Py_ssize_t channels, Rounding rounding) noexcept nogil:
    """Writes min(channels, PAIR) elements for each pixel, from `position` on. `sums_step` counts vectors.

    For each vector of channels, `scales` holds LANES multipliers and then LANES exponents, or LANES doubles.
    """
    cdef uint8_t* output = <uint8_t*>image + position
    if rounding == TWICE_RECTIFIED:
        _requantize_by_width(sums, sums_step, pixels, scales, byte_range, output, output_step, channels,
                             TWICE_RECTIFIED)
    elif rounding == TWICE:
        _requantize_by_width(sums, sums_step, pixels, scales, byte_range, output, output_step, channels, TWICE)
    elif rounding == ONCE:
        _requantize_by_width(sums, sums_step, pixels, scales, byte_range, output, output_step, channels, ONCE)
    else:
        _store_sums(sums, sums_step, pixels, <int32_t*>image + position, output_step, channels)
