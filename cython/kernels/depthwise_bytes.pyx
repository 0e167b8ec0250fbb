"""8-bit depthwise convolution on the dot product.

The input under a block of output pixels is staged, four vectors of channels at a time, so that each
lane holds one channel of DOT_GROUP rows of the window. A 3x3 window is then three 4-way dots, or six
2-way ones. The block is small enough for its staged input and its sums to stay in the first-level cache.
"""

from libc.stdint cimport uint8_t

from kernels.quantized cimport Bytes, input_flip
from kernels.requantize cimport PAIR, QUAD, ByteRange, Rounding, Scale, Sums, requantize, sums_step
from kernels.window cimport Corners, Range, Window, extent, inside, list_corners, origin
from runtime.kernel cimport DONE, Outcome, bind, ceil_divide
cimport simd.vector as v


cdef enum:
    TILE_PIXELS = v.TILE_SUMS // 6
    BLOCK_VECTORS = 160
    FEW_GROUPS = 3  # the weights of so many stay in registers


cdef enum:  # operands
    INPUT
    PACKED
    TAP_OFFSETS  # in bytes, from a pixel's corner to each group of taps
    OUTPUT
    STAGED       # [output row][group of the window's rows][column][channel]
    ZERO_ROW     # a block's width of pixels at the zero point
    SCALES


cdef struct Depthwise:
    Window window
    Py_ssize_t row_groups
    Py_ssize_t tap_groups
    Py_ssize_t block_rows     # more than one only if a block spans the width
    Py_ssize_t block_columns
    Py_ssize_t column_bytes   # staged. A pixel of fewer than QUAD channels takes no more room than it needs.
    Py_ssize_t row_bytes      # staged
    Bytes input
    ByteRange output
    Rounding rounding


cdef inline void _fill(char* staged, const char* end, v.i32 zeros) noexcept nogil:
    while staged < end:
        v.i32_store(staged, zeros)
        staged += v.VECTOR_BYTES


cdef inline void _interleave(char* staged, const uint8_t** rows, Py_ssize_t at, v.u8 flip) noexcept nogil:
    cdef const uint8_t* members[v.DOT_GROUP]
    cdef v.i32[2] pair
    cdef int member
    for member in range(v.DOT_GROUP):
        members[member] = rows[member] + at
    v.dot_interleave(pair, members, flip)
    v.i32_store(staged, pair[0])
    v.i32_store(staged + v.VECTOR_BYTES, pair[1])


cdef inline void _stage_row(char* staged, const uint8_t** rows, Py_ssize_t columns, Py_ssize_t channels,
                            Py_ssize_t channels_left, Py_ssize_t column_bytes, v.u8 flip) noexcept nogil:
    """May write up to two vectors more."""
    cdef Py_ssize_t at = 0, end = columns * channels
    if column_bytes == 4 * channels:
        while at < end:
            _interleave(staged + 4 * at, rows, at, flip)
            at += PAIR
    else:
        while at < end:
            _interleave(staged, rows, at, flip)
            if channels_left > PAIR:
                _interleave(staged + 2 * v.VECTOR_BYTES, rows, at + PAIR, flip)
            staged, at = staged + column_bytes, at + channels


cdef void _stage(const Depthwise* params, char** operands, Range ys, Range xs, Py_ssize_t channel) noexcept nogil:
    cdef Depthwise p = params[0]  # a copy, which the stores below cannot change
    cdef const uint8_t* zero_row = <const uint8_t*>operands[ZERO_ROW]
    cdef v.u8 flip = v.u8_splat(input_flip(p.input))
    cdef v.i32 zeros = v.dot_inputs(zero_row, flip)
    cdef Py_ssize_t left = origin(&p.window.x, xs.first), width = extent(&p.window.x, xs.last - xs.first)
    cdef Range real = inside(left, 1, width, p.window.x.size)
    cdef Py_ssize_t row_size = p.window.x.size * p.window.channels, y, group, row
    cdef const uint8_t* image = <const uint8_t*>operands[INPUT] + (left + real.first) * p.window.channels + channel
    cdef const uint8_t* rows[v.DOT_GROUP]
    cdef char* staged = operands[STAGED]
    cdef int member
    for y in range(ys.first, ys.last):
        for group in range(p.row_groups):
            for member in range(v.DOT_GROUP):  # those past the window have weights of zero
                row = min(group * v.DOT_GROUP + member, p.window.y.taps - 1) * p.window.y.dilation
                row += origin(&p.window.y, y)
                rows[member] = image + row * row_size if <size_t>row < <size_t>p.window.y.size else zero_row
            _fill(staged, staged + real.first * p.column_bytes, zeros)
            _stage_row(staged + real.first * p.column_bytes, rows, real.last - real.first, p.window.channels,
                       p.window.channels - channel, p.column_bytes, flip)
            _fill(staged + real.last * p.column_bytes, staged + width * p.column_bytes, zeros)
            staged += p.row_bytes


cdef inline void _tile(v.i32* output, const char** corners, const v.i32* packed, const Py_ssize_t* offsets,
                       Py_ssize_t tap_groups, const int pixels, const int vectors) noexcept nogil:
    cdef v.i32[4 * TILE_PIXELS] sums
    cdef Py_ssize_t group = 0
    cdef int pixel, i
    for pixel in range(pixels):
        for i in range(vectors):
            sums[4 * pixel + i] = packed[i]
    while True:  # there is always one
        packed += 4
        for pixel in range(pixels):
            for i in range(vectors):
                sums[4 * pixel + i] = v.dot(
                    sums[4 * pixel + i], v.i32_load(corners[pixel] + offsets[group] + i * v.VECTOR_BYTES), packed[i])
        group += 1
        if group == tap_groups:
            break
    for pixel in range(pixels):
        for i in range(vectors):
            output[pixel * sums_step(vectors) + i] = sums[4 * pixel + i]


cdef inline void _multiply(v.i32* sums, const char** corners, Py_ssize_t count, const v.i32* packed,
                           const Py_ssize_t* offsets, Py_ssize_t tap_groups, const int vectors) noexcept nogil:
    cdef v.i32[4 * (1 + FEW_GROUPS)] held
    cdef Py_ssize_t[FEW_GROUPS] held_offsets
    cdef Py_ssize_t pixel = 0
    cdef int i
    if v.DOT_GROUP == 4 and tap_groups == FEW_GROUPS:
        for i in range(4 * (1 + FEW_GROUPS)):
            held[i] = packed[i]
        for i in range(FEW_GROUPS):
            held_offsets[i] = offsets[i]
        for pixel in range(count):
            _tile(sums + pixel * sums_step(vectors), corners + pixel, held, held_offsets, FEW_GROUPS, 1, vectors)
        return
    while pixel + TILE_PIXELS <= count:
        _tile(sums + pixel * sums_step(vectors), corners + pixel, packed, offsets, tap_groups, TILE_PIXELS, vectors)
        pixel += TILE_PIXELS
    while pixel < count:
        _tile(sums + pixel * sums_step(vectors), corners + pixel, packed, offsets, tap_groups, 1, vectors)
        pixel += 1


cdef void _sum(const Depthwise* p, char** operands, v.i32* sums, const char** corners, Py_ssize_t count,
               Py_ssize_t channel) noexcept nogil:
    cdef const v.i32* packed = <const v.i32*>operands[PACKED] + channel // v.LANES * (1 + p.tap_groups)
    cdef const Py_ssize_t* offsets = <const Py_ssize_t*>operands[TAP_OFFSETS]
    cdef Py_ssize_t vectors = ceil_divide(p.window.channels - channel, v.LANES)
    if vectors >= 4:
        _multiply(sums, corners, count, packed, offsets, p.tap_groups, 4)
    elif vectors == 3:
        _multiply(sums, corners, count, packed, offsets, p.tap_groups, 3)
    elif vectors == 2:
        _multiply(sums, corners, count, packed, offsets, p.tap_groups, 2)
    else:
        _multiply(sums, corners, count, packed, offsets, p.tap_groups, 1)


cdef void _finish(const Depthwise* p, const Sums* block) noexcept nogil:
    requantize(block[0], p.output, p.rounding, 4)


cdef inline void _convolve_block(const Depthwise* p, char** operands, Range ys, Range xs) noexcept nogil:
    cdef v.i32[BLOCK_VECTORS + 3] sums
    cdef const char* corners[BLOCK_VECTORS]
    cdef Py_ssize_t channels = p.window.channels, count = (ys.last - ys.first) * (xs.last - xs.first), channel = 0
    cdef Corners cursor = Corners(operands[STAGED], 0, xs.last - xs.first, p.window.x.stride * p.column_bytes,
                                  p.row_groups * p.row_bytes)
    cdef Sums block
    list_corners(&cursor, corners, count)
    while channel < channels:
        _stage(p, operands, ys, xs, channel)
        _sum(p, operands, sums, corners, count, channel)
        block = Sums(&sums[0], count, min(channels - channel, <Py_ssize_t>QUAD),
                     operands[SCALES] + channel * sizeof(Scale),
                     operands[OUTPUT], (ys.first * p.window.x.outputs + xs.first) * channels + channel, channels)
        _finish(p, &block)
        channel += QUAD


cdef Outcome _depthwise(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const Depthwise* p = <const Depthwise*>params
    cdef Range ys = Range(first, first), xs
    while ys.last < last:
        ys, xs = Range(ys.last, min(last, ys.last + p.block_rows)), Range(0, 0)
        while xs.last < p.window.x.outputs:
            xs = Range(xs.last, min(p.window.x.outputs, xs.last + p.block_columns))
            _convolve_block(p, operands, ys, xs)
    return DONE


def convolve(**fields):
    """A unit is an output row."""
    cdef Depthwise params = fields
    return bind(_depthwise, &params, sizeof(params))


VECTORS_PER_BLOCK = BLOCK_VECTORS
# Where a lane's members lie apart, a staged pixel must start with a vector.
CHANNEL_MULTIPLE = 1 if v.dot_position(0, 1) == 1 else v.LANES
