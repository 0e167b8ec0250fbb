"""Float depthwise convolution, on the weights as the file has them: [rows, columns, channels].

A tile is a few neighbouring outputs of one vector of channels. For the common window widths each
input is loaded once and added to every output that covers it. A mask skips the columns of padding.
"""

from libc.stdint cimport uint32_t

from kernels.lanes cimport store_floats
from kernels.window cimport Range, Window, inside, origin, taps_inside
from runtime.kernel cimport DONE, Outcome, bind, ceil_divide
cimport simd.vector as v


cdef enum:
    TILE_PIXELS = 8
    MAX_SLIDING_TAPS = 5
    ANY_WIDTH = 0


cdef enum:  # operands
    INPUT
    WEIGHTS
    BIAS
    OUTPUT
    SCRATCH  # one mask for each column of the window


cdef struct Depthwise:
    Window window
    float low
    float high


# Steps count floats.
cdef struct Tile:
    const float* input    # under the first tap of the first row that is not padding
    const float* weights  # of that row
    const float* bias
    float* output
    Py_ssize_t rows
    Py_ssize_t pixels
    Py_ssize_t input_step   # from one bit of a mask to the next
    Py_ssize_t output_step
    uint32_t* masks


cdef inline void _add_row(v.f32* sums, const float* input, Py_ssize_t input_step, const float* weights,
                          Py_ssize_t channels, uint32_t mask, const int pixels, const int taps, const int stride,
                          const bint masked) noexcept nogil:
    cdef v.f32[MAX_SLIDING_TAPS] weight
    cdef v.f32 x
    cdef int column, tap
    for tap in range(taps):
        weight[tap] = v.f32_load(weights + tap * channels)
    for column in range((pixels - 1) * stride + taps):
        if not masked or mask & (1U << column):
            x = v.f32_load(input)
            for tap in range(taps):
                if 0 <= column - tap < pixels * stride and (column - tap) % stride == 0:
                    sums[(column - tap) // stride] = v.f32_fma(x, weight[tap], sums[(column - tap) // stride])
        input += input_step


cdef inline void _tile(const Depthwise* p, const Tile* tile, const int pixels, const int taps, const int stride,
                       const bint masked) noexcept nogil:
    cdef v.f32[TILE_PIXELS] sums
    cdef v.f32 low = v.f32_splat(p.low), high = v.f32_splat(p.high)
    cdef Py_ssize_t channels = p.window.channels, channel = 0, tap, _
    cdef Py_ssize_t row_step = p.window.y.dilation * p.window.x.size * channels
    cdef uint32_t mask = tile.masks[0]
    cdef const float* input
    cdef const float* weights
    cdef float* output
    cdef int pixel
    while channel < channels:
        for pixel in range(pixels):
            sums[pixel] = v.f32_load(tile.bias + channel)
        input, weights, output = tile.input + channel, tile.weights + channel, tile.output + channel
        for _ in range(tile.rows):
            if taps == ANY_WIDTH:
                for tap in range(p.window.x.taps):
                    _add_row(sums, input + tap * p.window.x.dilation * channels, tile.input_step,
                             weights + tap * channels, channels, tile.masks[tap], pixels, 1, 1, True)
            else:
                _add_row(sums, input, tile.input_step, weights, channels, mask, pixels, taps, stride, masked)
            input += row_step
            weights += p.window.x.taps * channels
        for pixel in range(pixels):
            if not masked or pixel < tile.pixels:
                store_floats(output, v.f32_clamp(sums[pixel], low, high), channels - channel)
                output += tile.output_step
        channel += v.LANES


cdef inline uint32_t _mask(Range bits) noexcept nogil:
    return (1U << bits.last) - (1U << bits.first)


cdef inline void _sliding_row(const Depthwise* p, Tile row, const int taps, const int stride) noexcept nogil:
    """With dilation (and so a stride of one), outputs that far apart share their inputs."""
    cdef Py_ssize_t dilation = p.window.x.dilation, channels = p.window.channels, phase, column, left
    cdef uint32_t mask
    cdef Tile tile = row
    tile.masks, tile.input_step, tile.output_step = &mask, dilation * channels, dilation * channels
    for phase in range(min(dilation, p.window.x.outputs)):
        column = phase
        while column < p.window.x.outputs:
            left = origin(&p.window.x, column)
            tile.pixels = inside(column, dilation, TILE_PIXELS, p.window.x.outputs).last
            tile.input, tile.output = row.input + left * channels, row.output + column * channels
            mask = _mask(inside(left, dilation, (tile.pixels - 1) * stride + taps, p.window.x.size))
            if mask == _mask(Range(0, (TILE_PIXELS - 1) * stride + taps)):
                _tile(p, &tile, TILE_PIXELS, taps, stride, False)
            elif tile.pixels > TILE_PIXELS // 2:
                _tile(p, &tile, TILE_PIXELS, taps, stride, True)
            else:
                _tile(p, &tile, TILE_PIXELS // 2, taps, stride, True)
            column += TILE_PIXELS * dilation


cdef inline void _any_row(const Depthwise* p, Tile row) noexcept nogil:
    cdef Py_ssize_t channels = p.window.channels, number, column, left, tap
    cdef Tile tile = row
    tile.input_step, tile.output_step = p.window.x.stride * channels, channels
    for number in range(ceil_divide(p.window.x.outputs, TILE_PIXELS)):
        column = number * TILE_PIXELS
        left = origin(&p.window.x, column)
        tile.pixels = min(<Py_ssize_t>TILE_PIXELS, p.window.x.outputs - column)
        tile.input, tile.output = row.input + left * channels, row.output + column * channels
        for tap in range(p.window.x.taps):
            tile.masks[tap] = _mask(
                inside(left + tap * p.window.x.dilation, p.window.x.stride, tile.pixels, p.window.x.size))
        if tile.pixels == 1:
            _tile(p, &tile, 1, ANY_WIDTH, 1, True)
        else:
            _tile(p, &tile, TILE_PIXELS, ANY_WIDTH, 1, True)


cdef Outcome _depthwise(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef Depthwise p = (<const Depthwise*>params)[0]
    cdef Py_ssize_t channels = p.window.channels, taps = p.window.x.taps, stride = p.window.x.stride, y
    cdef bint slides = stride == 1 or (stride == 2 and p.window.x.dilation == 1)
    cdef Range rows
    cdef Tile row
    row.bias, row.masks = <const float*>operands[BIAS], <uint32_t*>operands[SCRATCH]
    for y in range(first, last):
        rows = taps_inside(&p.window.y, y)
        row.rows = rows.last - rows.first
        row.input = <const float*>operands[INPUT] + (
            origin(&p.window.y, y) + rows.first * p.window.y.dilation) * p.window.x.size * channels
        row.weights = <const float*>operands[WEIGHTS] + rows.first * taps * channels
        row.output = <float*>operands[OUTPUT] + y * p.window.x.outputs * channels
        if not slides or (taps != 3 and taps != 5):
            _any_row(&p, row)
        elif taps == 3 and stride == 1:
            _sliding_row(&p, row, 3, 1)
        elif taps == 3:
            _sliding_row(&p, row, 3, 2)
        elif stride == 1:
            _sliding_row(&p, row, 5, 1)
        else:
            _sliding_row(&p, row, 5, 2)
    return DONE


def convolve(**fields):
    """A unit is an output row."""
    cdef Depthwise params = fields
    return bind(_depthwise, &params, sizeof(params))
