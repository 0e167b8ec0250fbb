"""Float depthwise convolution, on the weights as the file has them: [rows, columns, channels].

A tile is a few neighbouring outputs of one vector of channels. For the common window widths each
input is loaded once and added to every output that covers it. A mask skips the columns of padding.
"""

from libc.stdint cimport uint32_t

from kernels.lanes cimport store_floats
from kernels.window cimport Axis, Range, Window, inside, origin, taps_inside
from runtime.kernel cimport DONE, Outcome, bind
cimport simd.vector as v


cdef enum:
    TILE_PIXELS = 8
    MAX_SLIDING_TAPS = 5
    ANY_WIDTH = 0
    SLICE_CHANNELS = 128  # so few that a window's rows stay in the first-level cache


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
    Py_ssize_t repeats    # of the tile, along the row
    Py_ssize_t rows
    Py_ssize_t taps
    Py_ssize_t channels   # of a pixel
    Py_ssize_t slice      # how many of them to compute
    Py_ssize_t input_step  # from one bit of a mask to the next
    Py_ssize_t tap_step
    Py_ssize_t row_step
    Py_ssize_t output_step
    uint32_t* masks
    float low
    float high


cdef inline void _add_row(v.f32* sums, const float* input, Py_ssize_t input_step, const float* weights,
                          Py_ssize_t channels, uint32_t mask, const int pixels, const int taps,
                          const int stride) noexcept nogil:
    """The mask says which columns are inside the image. In a window of several taps, the middle ones always are."""
    cdef v.f32[MAX_SLIDING_TAPS] weight
    cdef v.f32 x
    cdef int column, tap
    for tap in range(taps):
        weight[tap] = v.f32_load(weights + tap * channels)
    for column in range((pixels - 1) * stride + taps):
        if (taps > 1 and 0 <= column - taps // 2 <= (pixels - 1) * stride) or mask & (1U << column):
            x = v.f32_held(v.f32_load(input)) if taps > 1 else v.f32_load(input)
            for tap in range(taps):
                if 0 <= column - tap < pixels * stride and (column - tap) % stride == 0:
                    sums[(column - tap) // stride] = v.f32_fma(x, weight[tap], sums[(column - tap) // stride])
        input += input_step


cdef inline void _store(const Tile* tile, v.f32* sums, float* output, Py_ssize_t lanes,
                        const int pixels) noexcept nogil:
    cdef int pixel
    for pixel in range(pixels):
        store_floats(output, v.f32_clamp(sums[pixel], v.f32_splat(tile.low), v.f32_splat(tile.high)), lanes)
        output += tile.output_step


cdef inline void _tile(Tile tile, const int pixels, const int taps, const int stride) noexcept nogil:
    cdef v.f32[TILE_PIXELS] sums
    cdef Py_ssize_t channel = 0, tap, _
    cdef uint32_t mask = tile.masks[0]
    cdef const float* input
    cdef const float* weights
    cdef int pixel
    while tile.repeats:
        for pixel in range(pixels):
            sums[pixel] = v.f32_load(tile.bias + channel)
        input, weights = tile.input + channel, tile.weights + channel
        for _ in range(tile.rows):
            if taps == ANY_WIDTH:
                for tap in range(tile.taps):
                    _add_row(sums, input + tap * tile.tap_step, tile.input_step, weights + tap * tile.channels,
                             tile.channels, tile.masks[tap], pixels, 1, 1)
            else:
                _add_row(sums, input, tile.input_step, weights, tile.channels, mask, pixels, taps, stride)
            input += tile.row_step
            weights += tile.taps * tile.channels
        if channel + v.LANES <= tile.slice:
            _store(&tile, sums, tile.output + channel, v.LANES, pixels)
        else:
            _store(&tile, sums, tile.output + channel, tile.slice - channel, pixels)
        channel += v.LANES
        if channel >= tile.slice:
            tile.input += pixels * stride * tile.input_step
            tile.output += pixels * tile.output_step
            channel, tile.repeats = 0, tile.repeats - 1


cdef inline void _tile_of_size(const Tile* tile, Py_ssize_t size, const int taps, const int stride) noexcept nogil:
    if size == 8:
        _tile(tile[0], 8, taps, stride)
    elif size == 7:
        _tile(tile[0], 7, taps, stride)
    elif size == 6:
        _tile(tile[0], 6, taps, stride)
    elif size == 5:
        _tile(tile[0], 5, taps, stride)
    elif size == 4:
        _tile(tile[0], 4, taps, stride)
    elif size == 3:
        _tile(tile[0], 3, taps, stride)
    elif size == 2:
        _tile(tile[0], 2, taps, stride)
    else:
        _tile(tile[0], 1, taps, stride)


cdef void _run_tile(const Tile* tile, Py_ssize_t pixels, Py_ssize_t sliding_stride) noexcept nogil:
    if sliding_stride == 0:
        _tile_of_size(tile, pixels, ANY_WIDTH, 1)
    elif tile.taps == 3 and sliding_stride == 1:
        _tile_of_size(tile, pixels, 3, 1)
    elif tile.taps == 3:
        _tile_of_size(tile, pixels, 3, 2)
    elif sliding_stride == 1:
        _tile_of_size(tile, pixels, 5, 1)
    else:
        _tile_of_size(tile, pixels, 5, 2)


cdef inline uint32_t _mask(Range bits) noexcept nogil:
    return (1U << bits.last) - (1U << bits.first)


cdef inline bint _slides(const Axis* x) noexcept nogil:
    cdef Py_ssize_t middle = x.taps // 2 * x.dilation
    return ((x.taps == 3 or x.taps == 5) and (x.stride == 1 or (x.stride == 2 and x.dilation == 1))
            and origin(x, 0) + middle >= 0 and origin(x, x.outputs - 1) + middle < x.size)


cdef inline void _row(const Axis* x, Tile* tile, const float* input, float* output, bint slides) noexcept nogil:
    # With dilation, it is outputs that far apart that share their inputs.
    cdef Py_ssize_t spacing = x.dilation if slides else 1, phase, column, left, pixels, tap
    tile.input_step, tile.output_step = (x.dilation if slides else x.stride) * tile.channels, spacing * tile.channels
    for phase in range(min(spacing, x.outputs)):
        column = phase
        while column < x.outputs:
            pixels = inside(column, spacing, 2 * TILE_PIXELS, x.outputs).last
            if pixels > TILE_PIXELS:  # the last two tiles share what is left evenly
                pixels = (pixels + 1) >> 1
            left = origin(x, column)
            tile.input, tile.output = input + left * tile.channels, output + column * tile.channels
            if slides:
                tile.masks[0] = _mask(inside(left, spacing, (pixels - 1) * x.stride + x.taps, x.size))
            else:
                for tap in range(x.taps):
                    tile.masks[tap] = _mask(inside(left + tap * x.dilation, x.stride, pixels, x.size))
            tile.repeats = 1
            if slides and spacing == 1 and left >= 0:  # all but the last tiles have this mask
                tile.repeats = max(1, (x.outputs - column - x.taps) // TILE_PIXELS)
            _run_tile(tile, pixels, x.stride if slides else 0)
            column += tile.repeats * pixels * spacing


cdef Outcome _depthwise(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef Depthwise p = (<const Depthwise*>params)[0]
    cdef Py_ssize_t channels = p.window.channels, row_size = p.window.x.size * channels, channel = 0, y, top
    cdef bint slides = _slides(&p.window.x)
    cdef Range rows
    cdef Tile tile
    tile.masks = <uint32_t*>operands[SCRATCH]
    tile.channels, tile.taps, tile.low, tile.high = channels, p.window.x.taps, p.low, p.high
    tile.tap_step, tile.row_step = p.window.x.dilation * channels, p.window.y.dilation * row_size
    while channel < channels:
        tile.bias = <const float*>operands[BIAS] + channel
        tile.slice = min(<Py_ssize_t>SLICE_CHANNELS, channels - channel)
        for y in range(first, last):
            rows = taps_inside(&p.window.y, y)
            top, tile.rows = origin(&p.window.y, y) + rows.first * p.window.y.dilation, rows.last - rows.first
            tile.weights = <const float*>operands[WEIGHTS] + rows.first * tile.taps * channels + channel
            _row(&p.window.x, &tile, <const float*>operands[INPUT] + top * row_size + channel,
                 <float*>operands[OUTPUT] + y * p.window.x.outputs * channels + channel, slides)
        channel += tile.slice
    return DONE


def convolve(**fields):
    """A unit is an output row."""
    cdef Depthwise params = fields
    return bind(_depthwise, &params, sizeof(params))
