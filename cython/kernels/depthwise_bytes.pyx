"""8-bit depthwise convolution on the dot product.

For a pair of vectors of channels, a band of the padded image is staged so that each lane holds
DOT_GROUP neighbouring taps of one channel. A 3x3 window is then three 4-way dots, or six 2-way ones.
"""

from libc.stdint cimport uint8_t

from kernels.quantized cimport Bytes, input_flip
from kernels.requantize cimport PAIR, ByteRange, Rounding, Scale, requantize
from kernels.window cimport Corners, Window, extent, list_corners, origin
from runtime.kernel cimport DONE, Outcome, bind
cimport simd.vector as v


cdef enum:
    TILE_PIXELS = 4
    BLOCK_PIXELS = 64
    ENTRY_BYTES = 2 * v.VECTOR_BYTES


cdef enum:  # operands
    INPUT
    PACKED
    TAP_OFFSETS  # in bytes, from a pixel's first staged entry to that of each group of taps
    OUTPUT
    STAGED
    CORNERS      # scratch: a pointer for each output pixel of a band
    SCALES


cdef struct Depthwise:
    Window window
    Py_ssize_t tap_groups
    Py_ssize_t band_rows       # output rows staged at a time
    Py_ssize_t staged_width    # entries in a staged row
    Py_ssize_t entry_columns   # input columns from one entry to the next
    Py_ssize_t pixel_entries   # entries from one output pixel to the next
    Py_ssize_t first_interior  # the entries whose members all lie inside the image
    Py_ssize_t last_interior
    Bytes input
    ByteRange output
    Rounding rounding


cdef inline void _stage_edge(const Depthwise* p, v.i32* staged, const uint8_t* row, Py_ssize_t first, Py_ssize_t last,
                             const uint8_t* padding, v.u8 flip) noexcept nogil:
    cdef const uint8_t* members[v.DOT_GROUP]
    cdef Py_ssize_t entry, column
    cdef int member
    for entry in range(first, last):
        column = entry * p.entry_columns - p.window.x.padding
        for member in range(v.DOT_GROUP):
            members[member] = row + column * p.window.channels if <size_t>column < <size_t>p.window.x.size else padding
            column += p.window.x.dilation
        v.dot_interleave(staged + 2 * entry, members, flip)


cdef void _stage_band(const Depthwise* params, v.i32* staged, const uint8_t* image, Py_ssize_t first_row,
                      Py_ssize_t rows) noexcept nogil:
    cdef Depthwise p = params[0]  # a copy, which the stores below cannot change
    cdef v.u8 zeros = v.u8_splat(p.input.zero_point), flip = v.u8_splat(input_flip(p.input))
    cdef v.i32 staged_zeros = v.dot_inputs(&zeros, flip)
    cdef const uint8_t* members[v.DOT_GROUP]
    cdef const uint8_t* row
    cdef const uint8_t* source
    cdef Py_ssize_t top = origin(&p.window.y, first_row), y, entry
    cdef Py_ssize_t member_step = p.window.x.dilation * p.window.channels
    cdef Py_ssize_t entry_step = p.entry_columns * p.window.channels
    cdef int member
    for y in range(top, top + extent(&p.window.y, rows)):
        if 0 <= y < p.window.y.size:
            row = image + y * p.window.x.size * p.window.channels
            _stage_edge(&p, staged, row, 0, p.first_interior, <const uint8_t*>&zeros, flip)
            source = row + p.first_interior * entry_step - p.window.x.padding * p.window.channels
            for entry in range(p.first_interior, p.last_interior):
                for member in range(v.DOT_GROUP):
                    members[member] = source + member * member_step
                v.dot_interleave(staged + 2 * entry, members, flip)
                source += entry_step
            _stage_edge(&p, staged, row, p.last_interior, p.staged_width, <const uint8_t*>&zeros, flip)
        else:
            for entry in range(2 * p.staged_width):
                staged[entry] = staged_zeros
        staged += 2 * p.staged_width


cdef inline void _tile(v.i32* output, const char** corners, const v.i32* packed, const Py_ssize_t* offsets,
                       Py_ssize_t tap_groups, const int pixels) noexcept nogil:
    cdef v.i32[2 * TILE_PIXELS] sums
    cdef Py_ssize_t group = 0
    cdef int pixel, half
    for pixel in range(pixels):
        sums[2 * pixel], sums[2 * pixel + 1] = packed[0], packed[1]
    while True:  # there is always one
        packed += 2
        for pixel in range(pixels):
            for half in range(2):
                sums[2 * pixel + half] = v.dot(
                    sums[2 * pixel + half], (<const v.i32*>(corners[pixel] + offsets[group]))[half], packed[half])
        group += 1
        if group == tap_groups:
            break
    for pixel in range(pixels):
        output[2 * pixel], output[2 * pixel + 1] = sums[2 * pixel], sums[2 * pixel + 1]


cdef void _convolve_block(const Depthwise* p, char** operands, const char** corners, Py_ssize_t count,
                          Py_ssize_t channel, Py_ssize_t position) noexcept nogil:
    cdef v.i32[2 * BLOCK_PIXELS] sums
    cdef const v.i32* packed = <const v.i32*>operands[PACKED] + channel // PAIR * 2 * (1 + p.tap_groups)
    cdef const Py_ssize_t* offsets = <const Py_ssize_t*>operands[TAP_OFFSETS]
    cdef Py_ssize_t channels = p.window.channels, pixel = 0
    while pixel + TILE_PIXELS <= count:
        _tile(&sums[2 * pixel], corners + pixel, packed, offsets, p.tap_groups, TILE_PIXELS)
        pixel += TILE_PIXELS
    while pixel < count:
        _tile(&sums[2 * pixel], corners + pixel, packed, offsets, p.tap_groups, 1)
        pixel += 1
    requantize(sums, 2, count, operands[SCALES] + channel * sizeof(Scale), p.output, operands[OUTPUT],
               position + channel, channels, channels - channel, p.rounding)


cdef Outcome _depthwise(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const Depthwise* p = <const Depthwise*>params
    cdef const char** corners = <const char**>operands[CORNERS]
    cdef Py_ssize_t columns = p.window.x.outputs, channels = p.window.channels, rows, channel, pixel, count
    cdef Corners cursor = Corners(operands[STAGED], 0, columns, p.pixel_entries * ENTRY_BYTES,
                                  p.window.y.stride * p.staged_width * ENTRY_BYTES)
    list_corners(&cursor, corners, min(last - first, p.band_rows) * columns)
    while first < last:
        rows, channel = min(last - first, p.band_rows), 0
        while channel < channels:
            _stage_band(p, <v.i32*>operands[STAGED], <const uint8_t*>operands[INPUT] + channel, first, rows)
            pixel = 0
            while pixel < rows * columns:
                count = min(rows * columns - pixel, <Py_ssize_t>BLOCK_PIXELS)
                _convolve_block(p, operands, corners + pixel, count, channel, (first * columns + pixel) * channels)
                pixel += count
            channel += PAIR
        first += rows
    return DONE


def convolve(**fields):
    """A unit is an output row."""
    cdef Depthwise params = fields
    return bind(_depthwise, &params, sizeof(params))
