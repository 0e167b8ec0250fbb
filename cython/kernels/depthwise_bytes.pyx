"""8-bit depthwise convolution on the dot product. A unit is an output row.

The input under a block of output pixels is staged, four vectors of channels at a time, so that each
lane holds one channel of DOT_GROUP rows of the window. A 3x3 window is then three 4-way dots, or six
2-way ones. Where that leaves a row to spare, two output rows share what is staged, each with its own
weights. The block is small enough for its staged input to stay in the first-level cache.
"""

from libc.stdint cimport int32_t, uint8_t

from kernels.byte_tile cimport SCALE_BYTES, UNROUNDED, ByteOutput, Requantizer, set_requantizer, store_byte_tile
from kernels.quantized cimport Bytes, input_flip
from kernels.requantize cimport PAIR, QUAD
from kernels.target cimport Target
from kernels.window cimport Axis, Range, Window, extent, inside, origin
from runtime.kernel cimport DONE, Outcome, bind
cimport simd.vector as v


cdef enum:
    TILE_VECTORS = 8 + v.TILE_SUMS // 16 * 8  # 16 where the registers hold them, or else 8
    BLOCK_PIXELS = 128


cdef enum:  # operands
    INPUT
    PACKED       # see `_byte_windows` in packing.pyx
    TAP_OFFSETS  # in bytes, from a pixel's corner to each group of taps
    OUTPUT
    STAGED       # [set of output rows][group of the window's rows][column][channel]
    ZERO_ROW     # a block's width of pixels at the zero point
    SCALES


cdef struct Depthwise:
    Window window
    Py_ssize_t joined         # so many neighbouring pixels are computed as one, with all their channels
    Py_ssize_t phases         # output rows in a set
    Py_ssize_t row_groups
    Py_ssize_t most_passes
    Py_ssize_t block_rows     # whole sets
    Py_ssize_t block_columns
    Py_ssize_t column_bytes   # staged. A pixel of fewer than QUAD channels takes no more room than it needs.
    Py_ssize_t row_bytes      # staged
    Bytes input
    ByteOutput output


# One output row of each set, for up to QUAD channels. The lists repeat a pixel to fill the last tile.
cdef struct Block:
    Requantizer requantizer
    const char** corners
    Target target
    const v.i32* biases
    const v.i32* weights
    const Py_ssize_t* offsets
    Py_ssize_t tap_groups
    const char* scales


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


cdef inline Py_ssize_t _rows_needed(const Axis* y, Py_ssize_t outputs) noexcept nogil:
    """In a chain, the rows after these are not there to be read. Their weights are zero."""
    return max(0, min(y.size, origin(y, 0) + extent(y, outputs)))


cdef inline void _find_rows(const uint8_t** rows, const Axis* y, Py_ssize_t output, Py_ssize_t group, Py_ssize_t height,
                            const uint8_t* image, Py_ssize_t row_size, const uint8_t* zero_row) noexcept nogil:
    cdef Py_ssize_t row
    cdef int member
    for member in range(v.DOT_GROUP):
        row = origin(y, output) + (group * v.DOT_GROUP + member) * y.dilation
        rows[member] = image + row * row_size if <size_t>row < <size_t>height else zero_row


cdef void _stage(const Depthwise* params, char** operands, Range ys, Range xs, Py_ssize_t channel) noexcept nogil:
    cdef Depthwise p = params[0]  # a copy, which the stores below cannot change
    cdef const uint8_t* zero_row = <const uint8_t*>operands[ZERO_ROW]
    cdef v.u8 flip = v.u8_splat(input_flip(p.input))
    cdef v.i32 zeros = v.dot_inputs(zero_row, flip)
    cdef Py_ssize_t left = origin(&p.window.x, xs.first), width = extent(&p.window.x, xs.last - xs.first)
    cdef Range real = inside(left, 1, width, p.window.x.size)
    cdef Py_ssize_t row_size = p.window.x.size * p.window.channels, y = ys.first, group
    cdef const uint8_t* image = <const uint8_t*>operands[INPUT] + (left + real.first) * p.window.channels + channel
    cdef const uint8_t* rows[v.DOT_GROUP]
    cdef char* staged = operands[STAGED]
    cdef Py_ssize_t height = _rows_needed(&p.window.y, ys.last)
    while y < ys.last:
        for group in range(p.row_groups):
            _find_rows(rows, &p.window.y, y, group, height, image, row_size, zero_row)
            _fill(staged, staged + real.first * p.column_bytes, zeros)
            _stage_row(staged + real.first * p.column_bytes, rows, real.last - real.first, p.window.channels,
                       p.window.channels - channel, p.column_bytes, flip)
            _fill(staged + real.last * p.column_bytes, staged + width * p.column_bytes, zeros)
            staged += p.row_bytes
        y += p.phases


cdef inline int _tile_pixels(const int vectors) noexcept nogil:
    return min(8, TILE_VECTORS // vectors)


cdef inline void _tiles(const Block* block, const int vectors) noexcept nogil:
    cdef v.i32[TILE_VECTORS] sums
    cdef const v.i32* weights
    cdef Target target = block.target
    cdef Py_ssize_t first = 0, group, offset
    cdef int pixels = _tile_pixels(vectors), pixel, i
    while first < block.target.pixels:
        for i in range(pixels * vectors):
            sums[i] = block.biases[i % vectors]
        weights, group = block.weights, 0
        while True:  # there is always one
            offset = block.offsets[group]
            for pixel in range(pixels):
                for i in range(vectors):
                    sums[pixel * vectors + i] = v.dot(
                        sums[pixel * vectors + i],
                        v.i32_load(block.corners[first + pixel] + offset + i * v.VECTOR_BYTES), weights[i])
            weights, group = weights + 4, group + 1
            if group == block.tap_groups:
                break
        store_byte_tile(sums, block.scales, &block.requantizer,
                        Target(target.output, 0, target.places + first, pixels, target.channels), pixels, vectors)
        first += pixels


cdef void _multiply(const Block* block) noexcept nogil:
    if block.target.channels > 3 * v.LANES:
        _tiles(block, 4)
    elif block.target.channels > 2 * v.LANES:
        _tiles(block, 3)
    elif block.target.channels > v.LANES:
        _tiles(block, 2)
    else:
        _tiles(block, 1)


cdef inline Py_ssize_t _element_bytes(const Depthwise* p) noexcept nogil:
    return 4 if p.output.rounding == UNROUNDED else 1


cdef inline void _choose_channels(Block* block, const Depthwise* p, char** operands, Py_ssize_t channel,
                                  Py_ssize_t phase) noexcept nogil:
    cdef Py_ssize_t groups = p.row_groups * p.window.x.taps, phase_vectors = 4 * p.most_passes * groups
    cdef const v.i32* packed = <const v.i32*>operands[PACKED] + <size_t>channel // QUAD * (5 + p.phases * phase_vectors)
    block.tap_groups, block.biases = (<const int32_t*>packed)[0] * groups, packed + 1
    block.weights, block.scales = packed + 5 + phase * phase_vectors, operands[SCALES] + channel * SCALE_BYTES
    block.target.channels = p.joined * p.window.channels - channel


cdef inline void _fill_lists(const char** corners, Py_ssize_t* places, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count, count + 7):
        corners[i], places[i] = corners[0], 0


cdef inline void _convolve_block(const Depthwise* p, char** operands, Block* block, Range ys, Range xs) noexcept nogil:
    cdef const char* corners[2][BLOCK_PIXELS + 7]
    cdef Py_ssize_t[2][BLOCK_PIXELS + 7] places
    cdef Py_ssize_t[2] counts
    cdef Py_ssize_t pixel_bytes = p.window.channels * _element_bytes(p), row_bytes = p.window.x.outputs * pixel_bytes
    cdef Py_ssize_t columns = (xs.last - xs.first) // p.joined, channel = 0, phase, row, x, count
    cdef Py_ssize_t corner_step = p.joined * p.window.x.stride * p.column_bytes, place_step = p.joined * pixel_bytes
    cdef const char* staged
    for phase in range(p.phases):
        staged, row, count = operands[STAGED], 0, 0
        while ys.first + phase + row < ys.last:
            for x in range(columns):
                corners[phase][count + x] = staged + x * corner_step
                places[phase][count + x] = row * row_bytes + x * place_step
            staged, row, count = staged + p.row_groups * p.row_bytes, row + p.phases, count + columns
        counts[phase] = count
        if count:
            _fill_lists(corners[phase], places[phase], count)
    while channel < p.window.channels:
        _stage(p, operands, ys, xs, channel)
        for phase in range(p.phases):
            _choose_channels(block, p, operands, channel, phase)
            block.corners, block.target.places, block.target.pixels = corners[phase], places[phase], counts[phase]
            block.target.output = (operands[OUTPUT] + (ys.first + phase) * row_bytes + xs.first * pixel_bytes
                                   + channel * _element_bytes(p))
            _multiply(block)
        channel += QUAD


cdef Outcome _depthwise(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const Depthwise* p = <const Depthwise*>params
    cdef Range ys = Range(first, first), xs
    cdef Block block
    set_requantizer(&block.requantizer, p.output)
    block.offsets = <const Py_ssize_t*>operands[TAP_OFFSETS]
    while ys.last < last:
        ys, xs = Range(ys.last, min(last, ys.last + p.block_rows)), Range(0, 0)
        while xs.last < p.window.x.outputs:
            xs = Range(xs.last, min(p.window.x.outputs, xs.last + p.block_columns))
            _convolve_block(p, operands, &block, ys, xs)
    return DONE


cdef inline void _column_pixel(const Depthwise* p, char** operands, const Block* block, Py_ssize_t y,
                               Py_ssize_t channel, const int vectors) noexcept nogil:
    cdef const uint8_t* rows[v.DOT_GROUP]
    cdef const v.i32* weights = block.weights
    cdef v.u8 flip = v.u8_splat(input_flip(p.input))
    cdef Py_ssize_t height = _rows_needed(&p.window.y, y + 1), group = 0, _
    cdef v.i32[4] sums, inputs
    cdef int i
    for i in range(vectors):
        sums[i] = block.biases[i]
    for _ in range(block.tap_groups):
        _find_rows(rows, &p.window.y, y, group, height, <const uint8_t*>operands[INPUT] + channel, p.window.channels,
                   <const uint8_t*>operands[ZERO_ROW])
        for i in range((vectors + 1) // 2):
            _interleave(<char*>&inputs[2 * i], rows, i * PAIR, flip)
        for i in range(vectors):
            sums[i] = v.dot(sums[i], inputs[i], weights[i])
        weights, group = weights + 4, group + 1 if group + 1 < p.row_groups else 0
    store_byte_tile(sums, block.scales, &block.requantizer,
                    Target(operands[OUTPUT] + (y * p.window.channels + channel) * _element_bytes(p), 0, NULL, 1,
                           block.target.channels), 1, vectors)


cdef Outcome _depthwise_column(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    """In an image one pixel wide, nothing that was staged would be used twice."""
    cdef const Depthwise* p = <const Depthwise*>params
    cdef Py_ssize_t y, channel
    cdef Block block
    set_requantizer(&block.requantizer, p.output)
    for y in range(first, last):
        channel = 0
        while channel < p.window.channels:
            _choose_channels(&block, p, operands, channel, 0)
            if block.target.channels > 3 * v.LANES:
                _column_pixel(p, operands, &block, y, channel, 4)
            elif block.target.channels > 2 * v.LANES:
                _column_pixel(p, operands, &block, y, channel, 3)
            elif block.target.channels > v.LANES:
                _column_pixel(p, operands, &block, y, channel, 2)
            else:
                _column_pixel(p, operands, &block, y, channel, 1)
            channel += QUAD
    return DONE


def convolve(bint is_column, **fields):
    cdef Depthwise params = fields
    if is_column:
        return bind(_depthwise_column, &params, sizeof(params))
    return bind(_depthwise, &params, sizeof(params))


PIXELS_PER_BLOCK = BLOCK_PIXELS
# Where a lane's members lie apart, a staged pixel must start with a vector.
CHANNEL_MULTIPLE = 1 if v.dot_position(0, 1) == 1 else v.LANES
