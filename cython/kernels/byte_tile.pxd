# From a tile of 32-bit sums, sums[pixel * vectors + vector], to bytes in an image.

from kernels.requantize cimport ByteRange, Narrowing, narrowed, narrowing, rescale, rescale_right, saturated
from kernels.target cimport Target, store_pixels, store_tile
cimport simd.vector as v


# Each says what the table of scales holds for a vector of channels.
cdef enum Rounding:
    TWICE                # a rounding high multiply, then a shift with ties away from zero: multipliers, exponents
    TWICE_RIGHT          # the same, where every shift is to the right
    TWICE_RECTIFIED      # and where, besides, negative results are clamped away
    IN_FLOATS            # the same results as TWICE: coarse scales, fine scales, addends
    IN_FLOATS_RECTIFIED
    ONCE                 # a product of doubles, with ties away from zero: doubles
    UNROUNDED            # the sums themselves are stored


cdef enum:
    SCALE_VECTORS = 3
    SCALE_BYTES = 4 * SCALE_VECTORS  # for each channel


cdef struct ByteOutput:
    ByteRange range
    Rounding rounding


cdef struct Requantizer:
    Narrowing to
    Rounding rounding
    bint only_saturates


cdef inline void set_requantizer(Requantizer* requantizer, ByteOutput output) noexcept nogil:
    requantizer.to, requantizer.rounding = narrowing(output.range), output.rounding
    requantizer.only_saturates = (output.range.low == output.range.zero_point
                                  and output.range.high == output.range.low + 255)


cdef inline v.i32 _rescale_in_floats(v.i32 sums, const v.i32* table, const bint is_rectified) noexcept nogil:
    """Both roundings come to floor(x * scale + addend), or to floor(x * scale + 1 - addend) where x is negative.

    The coarse part of the scale is a multiple of 2^-23, and the rest of the sum is below 2, so rounding that rest
    down cannot cross a multiple of 2^-23, nor therefore an integer. An x that is not a float saturates anyway.
    """
    cdef v.f32 x = v.f32_from_i32(sums), addend = v.f32_from_bits(table[2])
    if not is_rectified:
        addend = v.f32_larger(v.f32_smaller(x, addend), v.f32_sub(v.f32_splat(1), addend))
    return v.f32_floor(
        v.f32_fma_down(x, v.f32_from_bits(table[0]), v.f32_fma_down(x, v.f32_from_bits(table[1]), addend)))


cdef inline v.i32 _round(v.i32 x, const v.i32* table, const Rounding rounding) noexcept nogil:
    if rounding == IN_FLOATS or rounding == IN_FLOATS_RECTIFIED:
        return _rescale_in_floats(x, table, rounding == IN_FLOATS_RECTIFIED)
    if rounding == ONCE:
        return v.i32_scale_rounded(x, <const double*>table)
    if rounding == TWICE_RECTIFIED:
        return v.i32_rescale_half_up(x, table[0], v.i32_sub(v.i32_splat(0), table[1]))
    return rescale_right(x, table[0], table[1]) if rounding == TWICE_RIGHT else rescale(x, table[0], table[1])


cdef inline void _round_all(v.i32* sums, const char* scales, Py_ssize_t count, const int vectors,
                            const Rounding rounding) noexcept nogil:
    cdef v.i32[SCALE_VECTORS] table
    cdef Py_ssize_t pixel
    cdef int vector, i
    for vector in range(vectors):
        for i in range(SCALE_VECTORS):
            table[i] = v.i32_load(scales + (vector * SCALE_VECTORS + i) * v.VECTOR_BYTES)
        for pixel in range(count):
            sums[pixel * vectors + vector] = _round(sums[pixel * vectors + vector], table, rounding)


cdef inline void _round_otherwise(v.i32* sums, const char* scales, Py_ssize_t count, const int vectors,
                                  Rounding rounding) noexcept nogil:
    if rounding == ONCE:
        _round_all(sums, scales, count, vectors, ONCE)
    elif v.CAN_ROUND_DOWN and rounding == TWICE_RIGHT:
        _round_all(sums, scales, count, vectors, TWICE_RIGHT)
    else:
        _round_all(sums, scales, count, vectors, TWICE)


cdef inline void _round_tile(v.i32* sums, const char* scales, Rounding rounding, const int pixels,
                             const int vectors) noexcept nogil:
    cdef v.i32[v.TILE_SUMS] spilled
    cdef int i
    # Those that most layers use get code of their own in every tile.
    if v.CAN_ROUND_DOWN and rounding == IN_FLOATS_RECTIFIED:
        _round_all(sums, scales, pixels, vectors, IN_FLOATS_RECTIFIED)
    elif rounding == (IN_FLOATS if v.CAN_ROUND_DOWN else TWICE_RIGHT):
        _round_all(sums, scales, pixels, vectors, IN_FLOATS if v.CAN_ROUND_DOWN else TWICE_RIGHT)
    elif rounding == TWICE_RECTIFIED:
        _round_all(sums, scales, pixels, vectors, TWICE_RECTIFIED)
    elif pixels == 1:
        _round_otherwise(sums, scales, 1, vectors, rounding)
    else:
        for i in range(pixels * vectors):
            spilled[i] = sums[i]
        _round_otherwise(spilled, scales, v.opaque(pixels), vectors, rounding)
        for i in range(pixels * vectors):
            sums[i] = spilled[i]


cdef inline int _quarters(const int vectors) noexcept nogil:
    """How many quarters of a vector of bytes each pixel takes."""
    return 4 if vectors > 2 else vectors


cdef inline void _narrow_tile(v.u8* packed, const v.i32* sums, const Narrowing* to, const int pixels,
                              const int vectors, const bint only_saturates) noexcept nogil:
    cdef int quarters = _quarters(vectors), whole, i, pixel
    cdef v.i32[4] quad
    for whole in range((pixels * quarters + 3) // 4):
        for i in range(4):
            pixel = min((4 * whole + i) // quarters, pixels - 1)
            quad[i] = sums[pixel * vectors + min(i % quarters, vectors - 1)]
        packed[whole] = saturated(quad, to) if only_saturates else narrowed(quad, to)


cdef inline void _store_narrowed(const v.u8* packed, Target target, const int pixels, const int vectors) noexcept nogil:
    cdef int quarters = _quarters(vectors), size = vectors * v.LANES, pixel
    cdef bint is_dense = target.step == size == target.channels and target.pixels >= pixels and not target.places
    cdef v.u8[v.TILE_SUMS] apart
    if quarters < 4 and pixels * quarters % 4 == 0 and is_dense:
        for pixel in range(pixels * quarters // 4):
            v.u8_store(target.output + pixel * v.VECTOR_BYTES, packed[pixel])
    else:
        for pixel in range(pixels):
            apart[pixel] = v.u8_from_quarter(packed[pixel * quarters // 4], pixel * quarters % 4)
        store_pixels(target, apart, pixels, 1, size, target.channels)


cdef inline void _store_sums(const v.i32* sums, Target target, const int pixels, const int vectors) noexcept nogil:
    cdef v.f32[v.TILE_SUMS] lanes
    cdef int i
    for i in range(pixels * vectors):
        lanes[i] = v.f32_from_bits(sums[i])
    store_tile(target, lanes, pixels, vectors)


cdef inline void store_byte_tile(v.i32* sums, const char* scales, const Requantizer* requantizer, Target target,
                                 const int pixels, const int vectors) noexcept nogil:
    cdef v.u8[v.TILE_SUMS] packed
    if requantizer.rounding == UNROUNDED:
        _store_sums(sums, target, pixels, vectors)
        return
    _round_tile(sums, scales, requantizer.rounding, pixels, vectors)
    if requantizer.only_saturates:
        _narrow_tile(packed, sums, &requantizer.to, pixels, vectors, True)
    else:
        _narrow_tile(packed, sums, &requantizer.to, pixels, vectors, False)
    _store_narrowed(packed, target, pixels, vectors)
