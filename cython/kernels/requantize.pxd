# From 32-bit sums to bytes, with the rounding of LiteRT's reference kernels.

from libc.stdint cimport int32_t

from kernels.lanes cimport store_bytes, store_integers
cimport simd.vector as v


cdef enum:
    PAIR = 2 * v.LANES
    QUAD = 4 * v.LANES  # four vectors of sums make one of bytes


cdef enum Rounding:
    TWICE            # a rounding high multiply, then a shift that rounds ties away from zero
    TWICE_RIGHT      # the same, where every shift is to the right
    TWICE_RECTIFIED  # and where, besides, negative results are clamped away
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


cdef inline v.i32 _round(v.i32 x, v.i32 multiplier, v.i32 exponent, const char* scales,
                         const Rounding rounding) noexcept nogil:
    if rounding == ONCE:
        return v.i32_scale_rounded(x, <const double*>scales)
    if rounding == TWICE_RECTIFIED:
        return v.i32_rescale_half_up(x, multiplier, v.i32_sub(v.i32_splat(0), exponent))
    return rescale_right(x, multiplier, exponent) if rounding == TWICE_RIGHT else rescale(x, multiplier, exponent)


cdef inline int sums_step(const int vectors) noexcept nogil:
    """How far apart the pixels' sums lie, in vectors, so that four in a row are whole pixels."""
    return 4 if vectors > 2 else vectors


# The 32-bit sums of some pixels, for up to QUAD channels, and where their results go.
cdef struct Sums:
    const v.i32* sums
    Py_ssize_t pixels
    Py_ssize_t channels
    const char* scales     # for each vector of channels: LANES multipliers and then LANES exponents, or LANES doubles
    char* image
    Py_ssize_t position    # in the image, in elements
    Py_ssize_t pixel_step  # likewise


cdef inline void _requantize(Sums block, ByteRange byte_range, const int vectors,
                             const Rounding rounding) noexcept nogil:
    cdef Narrowing to = narrowing(byte_range)
    cdef v.i32[4] multipliers, exponents, quad
    cdef v.u8 result
    cdef char* output = block.image + block.position
    cdef int step = sums_step(vectors), i
    cdef bint is_dense = block.channels == step * v.LANES and (step == 4 or block.pixel_step == block.channels)
    for i in range(vectors):
        multipliers[i] = v.i32_load(block.scales + 2 * i * v.VECTOR_BYTES)
        exponents[i] = v.i32_load(block.scales + (2 * i + 1) * v.VECTOR_BYTES)
    while block.pixels > 0:
        for i in range(4):
            quad[i] = quad[0] if i == vectors == 3 else _round(
                block.sums[i], multipliers[i % step], exponents[i % step],
                block.scales + 2 * (i % step) * v.VECTOR_BYTES, rounding)
        result = narrowed(quad, &to)
        if is_dense:
            store_bytes(output, result, block.pixels * step * v.LANES)
        else:
            for i in range(4 // step):
                if i < block.pixels:
                    v.store_part(output + i * block.pixel_step, v.u8_from_quarter(result, i * step), block.channels)
        output += 4 // step * block.pixel_step
        block.sums += 4
        block.pixels -= 4 // step


cdef inline void _requantize_by_width(Sums block, ByteRange byte_range, const int widest,
                                      const Rounding rounding) noexcept nogil:
    if widest > 2 and block.channels > 3 * v.LANES:
        _requantize(block, byte_range, 4, rounding)
    elif widest > 2 and block.channels > PAIR:
        _requantize(block, byte_range, 3, rounding)
    elif block.channels > v.LANES:
        _requantize(block, byte_range, 2, rounding)
    else:
        _requantize(block, byte_range, 1, rounding)


cdef inline void _store_sums(Sums block) noexcept nogil:
    cdef Py_ssize_t vectors = (block.channels + v.LANES - 1) // v.LANES, pixel, i
    for pixel in range(block.pixels):
        for i in range(vectors):
            store_integers(<int32_t*>block.image + block.position + pixel * block.pixel_step + i * v.LANES,
                           block.sums[pixel * sums_step(vectors) + i], block.channels - i * v.LANES)


cdef inline void requantize(Sums block, ByteRange byte_range, Rounding rounding, const int widest) noexcept nogil:
    """It may read three vectors past the sums. `widest` is the most vectors that a pixel can have."""
    if rounding == TWICE_RECTIFIED:
        _requantize_by_width(block, byte_range, widest, TWICE_RECTIFIED)
    elif rounding == TWICE_RIGHT:
        _requantize_by_width(block, byte_range, widest, TWICE_RIGHT)
    elif rounding == TWICE:
        _requantize_by_width(block, byte_range, widest, TWICE)
    elif rounding == ONCE:
        _requantize_by_width(block, byte_range, widest, ONCE)
    else:
        _store_sums(block)
