"""Convolutions and fully connected layers, as matrix products with packed weights (see tile.pxd).

Inputs that need padding or converting are first staged in scratch, a band of rows at a time.
A band's pixels are then multiplied a block at a time, so that each panel is reused from the cache.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t

from kernels.lanes cimport store_floats
from kernels.lines cimport Lines, multiply_lines
from kernels.quantized cimport Bytes, RowScale, input_flip, staged_zero_point
from kernels.requantize cimport ByteRange, Rounding, Scale, Sums, requantize, sums_step
from kernels.tile cimport (
    CACHE_LINE,
    GROUP_BYTES,
    MAX_TILE_PIXELS,
    PANEL_CHANNELS,
    Runs,
    multiply_tile,
    sums_t,
    tile_pixels,
    weight_bytes,
)
from kernels.window cimport Corners, Range, Window, extent, inside, list_corners, origin
from runtime.kernel cimport DONE, Outcome, bind, ceil_divide
cimport simd.vector as v


cdef enum:
    BLOCK_PIXELS = 48


cdef enum:  # operands
    INPUT
    PACKED
    RUN_OFFSETS
    OUTPUT
    SCRATCH
    SCALES    # bytes: as `requantize` reads them. Scaled bytes: a float for each channel.
    BIAS      # unless it is in the panels
    RESIDUAL  # added before the clamp; may be OUTPUT
    ROWS      # scaled bytes: a RowScale for each pixel, or one for all


cdef enum Layout:  # of float weights
    PANELS
    COLUMNS  # a plain matrix, with a column for each output channel
    LINES    # a plain matrix, with a row for each: every output is a dot product of its own


cdef struct Geometry:
    Window window
    Py_ssize_t out_channels
    Py_ssize_t run_count
    Py_ssize_t run_bytes     # once staged, in whole groups
    Py_ssize_t band_rows     # output rows staged at a time; 0 reads the input where it is
    Py_ssize_t staged_width  # in pixels, padding included
    bint is_by_panels        # a unit is a panel of output channels, and not a row


cdef struct FloatOutput:
    float low
    float high
    bint has_residual


cdef struct FloatConvolution:
    Geometry geometry
    Layout layout
    FloatOutput output


cdef struct ByteConvolution:
    Geometry geometry
    Bytes input
    ByteRange output
    Rounding rounding
    # With a weight zero point, a first panel of one vector multiplies it by each pixel's inputs.
    bint has_weight_offset
    # Scaled bytes are floats that were quantized at run time, and give floats.
    bint is_scaled
    bint has_scale_per_pixel
    bint is_symmetric
    FloatOutput floats


# Some pixels times one panel.
cdef struct Product:
    const char** corners  # the last repeated to fill a tile
    Py_ssize_t pixels
    bint is_lone          # the only pixel of all. Floats are then summed in another order.
    Runs runs
    const char* biases
    const char* panel
    const char* following  # the panel that will be needed next. The tiles share out fetching it.
    char* output          # floats: the output itself. Bytes: the sums, as `requantize` reads them.
    Py_ssize_t output_step
    const char* addend    # floats: the residual, laid out like the output. Bytes: one vector a pixel to subtract.
    Py_ssize_t channels   # from this panel's first to the last that is wanted
    Py_ssize_t first_channel
    float low
    float high


cdef inline void _finish_floats(const Product* product, v.f32* sums, Py_ssize_t first, const int pixels,
                                const int vectors) noexcept nogil:
    cdef v.f32 low = v.f32_splat(product.low), high = v.f32_splat(product.high)
    cdef Py_ssize_t step = product.output_step, count = product.pixels - first
    cdef Py_ssize_t last_lanes = product.channels - (vectors - 1) * v.LANES
    cdef const char* residual = product.addend
    cdef char* output = product.output + first * step
    cdef int pixel, vector
    if residual:
        residual += first * step
        for pixel in range(pixels):
            for vector in range(vectors):
                sums[pixel * vectors + vector] = v.f32_add(sums[pixel * vectors + vector],
                                                           v.f32_load(residual + vector * v.VECTOR_BYTES))
            residual += step if pixel + 1 < count else 0
    for pixel in range(pixels):
        for vector in range(vectors):
            sums[pixel * vectors + vector] = v.f32_clamp(sums[pixel * vectors + vector], low, high)
    if count >= pixels and last_lanes >= v.LANES:
        for pixel in range(pixels):
            for vector in range(vectors):
                v.f32_store(output + vector * v.VECTOR_BYTES, sums[pixel * vectors + vector])
            output += step
    else:
        for pixel in range(pixels):
            if pixel < count:
                for vector in range(vectors):
                    store_floats(output + vector * v.VECTOR_BYTES, sums[pixel * vectors + vector],
                                 last_lanes if vector == vectors - 1 else v.LANES)
                output += step


cdef inline void _finish_sums(const Product* product, v.i32* sums, Py_ssize_t first, const int pixels,
                              const int vectors) noexcept nogil:
    cdef v.i32* output = <v.i32*>product.output + first * sums_step(vectors)
    cdef const v.i32* offsets = <const v.i32*>product.addend
    cdef int pixel, vector
    if offsets:
        for pixel in range(pixels):
            for vector in range(vectors):
                output[pixel * sums_step(vectors) + vector] = v.i32_sub(
                    sums[pixel * vectors + vector], offsets[first + pixel])
    else:
        for pixel in range(pixels):
            for vector in range(vectors):
                output[pixel * sums_step(vectors) + vector] = sums[pixel * vectors + vector]


cdef inline void _tile(const sums_t* _kind, const Product* product, Py_ssize_t first, const int pixels,
                       const int vectors) noexcept nogil:
    cdef sums_t[v.TILE_SUMS] sums
    cdef Py_ssize_t lines = product.runs.count * (product.runs.run_bytes // GROUP_BYTES)
    multiply_tile(&sums[0], product.corners + first, &product.runs, product.biases, product.panel,
                  product.following + min(<size_t>first // tile_pixels(vectors), <size_t>3) * lines * CACHE_LINE,
                  pixels, vectors)
    if sums_t is v.f32:
        _finish_floats(product, sums, first, pixels, vectors)
    else:
        _finish_sums(product, sums, first, pixels, vectors)


cdef inline void _tiles(const sums_t* kind, const Product* product, const int vectors) noexcept nogil:
    cdef Py_ssize_t first = 0
    while product.pixels - first > (tile_pixels(vectors) + 1) // 2:
        _tile(kind, product, first, tile_pixels(vectors), vectors)
        first += tile_pixels(vectors)
    if product.pixels - first == 1 and (product.is_lone or sums_t is v.i32):
        _tile(kind, product, first, 1, vectors)
    elif product.pixels > first:
        _tile(kind, product, first, (tile_pixels(vectors) + 1) // 2, vectors)


cdef void _multiply(const sums_t* kind, const Product* product, int vectors) noexcept nogil:
    if vectors == v.TILE_VECTORS:
        _tiles(kind, product, v.TILE_VECTORS)
    elif vectors == 1 or v.TILE_VECTORS == 2:
        _tiles(kind, product, 1)
    elif vectors == 2:
        _tiles(kind, product, 2)
    else:
        _tiles(kind, product, v.TILE_VECTORS - 1)


cdef inline void _multiply_panel(const sums_t* kind, Product* product, int vectors) noexcept nogil:
    """Also moves on to the next panel."""
    product.biases, product.runs.weight_step = product.panel, vectors * weight_bytes(kind)
    product.panel += vectors * v.VECTOR_BYTES
    product.following = product.panel + (
        product.runs.count * (product.runs.run_bytes // GROUP_BYTES) * product.runs.weight_step)
    _multiply(kind, product, vectors)
    product.panel = product.following


cdef inline void _skip_to_first_panel(const sums_t* kind, Product* product) noexcept nogil:
    cdef Py_ssize_t groups = product.runs.count * (product.runs.run_bytes // GROUP_BYTES)
    product.panel += product.first_channel // v.LANES * (v.VECTOR_BYTES + groups * weight_bytes(kind))


cdef inline int _panel_vectors(Py_ssize_t channels) noexcept nogil:
    return min(<Py_ssize_t>v.TILE_VECTORS, ceil_divide(channels, v.LANES))


cdef inline void _float_block(const FloatConvolution* p, char** operands, Product* product,
                              Py_ssize_t first_pixel) noexcept nogil:
    cdef Py_ssize_t row_bytes = p.geometry.out_channels * sizeof(float), start = first_pixel * row_bytes
    cdef Py_ssize_t at = product.first_channel * sizeof(float)
    cdef const char* residual = operands[RESIDUAL] + start if p.output.has_residual else NULL
    product.output_step, product.low, product.high = row_bytes, p.output.low, p.output.high
    if p.layout == LINES:
        multiply_lines(Lines(product.corners, product.pixels, product.runs, operands[PACKED], <float*>operands[BIAS],
                             product.channels, <float*>(operands[OUTPUT] + start), <const float*>residual,
                             p.output.low, p.output.high))
        return
    _skip_to_first_panel(<v.f32*>NULL, product)
    while product.channels > 0:
        product.output, product.addend = operands[OUTPUT] + start + at, residual + at if residual else NULL
        if p.layout == PANELS:
            _multiply_panel(<v.f32*>NULL, product, _panel_vectors(product.channels))
        else:
            product.biases, product.panel = operands[BIAS] + at, operands[PACKED] + at
            product.runs.weight_step, product.following = row_bytes, product.panel
            _multiply(<v.f32*>NULL, product, _panel_vectors(product.channels))
        product.channels -= PANEL_CHANNELS
        at += PANEL_CHANNELS * sizeof(float)


cdef inline void _scale(const ByteConvolution* p, char** operands, const Product* product, Py_ssize_t first_pixel,
                        Py_ssize_t channel, const int vectors, const bint is_symmetric) noexcept nogil:
    """Unless the zero points are all zero, the panel was packed for a staged one of one: see the use of its biases."""
    cdef Py_ssize_t channels = p.geometry.out_channels, row_step = p.has_scale_per_pixel, _
    cdef Py_ssize_t at = first_pixel * channels + channel, last_lanes = channels - channel - (vectors - 1) * v.LANES
    cdef const RowScale* row = <const RowScale*>operands[ROWS] + first_pixel * row_step
    cdef const float* residual = <const float*>operands[RESIDUAL] if p.floats.has_residual else NULL
    cdef const v.i32* sums = <const v.i32*>product.output
    cdef float* output = <float*>operands[OUTPUT]
    cdef v.f32 low = v.f32_splat(p.floats.low), high = v.f32_splat(p.floats.high), x
    cdef v.f32[v.TILE_VECTORS] scales, biases
    cdef v.i32[v.TILE_VECTORS] minus_weight_sums
    cdef v.i32 total
    cdef int shift = staged_zero_point(Bytes(0, True)), i
    for i in range(vectors):
        scales[i] = v.f32_load(<const float*>operands[SCALES] + channel + i * v.LANES)
        biases[i] = v.f32_load(<const float*>operands[BIAS] + channel + i * v.LANES)
        minus_weight_sums[i] = v.i32_load(product.biases + i * v.VECTOR_BYTES)
    for _ in range(product.pixels):
        for i in range(vectors):
            total = sums[i]
            if not is_symmetric:
                total = v.i32_add(total, v.i32_mul(minus_weight_sums[i], v.i32_splat(row.zero_point + shift - 1)))
            x = v.f32_fma(v.f32_from_i32(total), v.f32_mul(scales[i], v.f32_splat(row.scale)), biases[i])
            if residual:
                x = v.f32_add(x, v.f32_load(residual + at + i * v.LANES))
            store_floats(output + at + i * v.LANES, v.f32_clamp(x, low, high),
                         last_lanes if i == vectors - 1 else v.LANES)
        sums, row, at = sums + sums_step(vectors), row + row_step, at + channels


cdef void _finish_scaled(const ByteConvolution* p, char** operands, const Product* product, Py_ssize_t first_pixel,
                         Py_ssize_t channel, int vectors) noexcept nogil:
    if vectors < v.TILE_VECTORS:
        _scale(p, operands, product, first_pixel, channel, vectors, p.is_symmetric)
    elif p.is_symmetric:
        _scale(p, operands, product, first_pixel, channel, v.TILE_VECTORS, True)
    else:
        _scale(p, operands, product, first_pixel, channel, v.TILE_VECTORS, False)


cdef void _finish_bytes(const ByteConvolution* p, const Sums* block) noexcept nogil:
    requantize(block[0], p.output, p.rounding, v.TILE_VECTORS)


cdef inline void _byte_block(const ByteConvolution* p, char** operands, Product* product,
                             Py_ssize_t first_pixel) noexcept nogil:
    cdef v.i32[(BLOCK_PIXELS + MAX_TILE_PIXELS + 2) * v.TILE_VECTORS] sums
    cdef v.i32[BLOCK_PIXELS + MAX_TILE_PIXELS] offsets
    cdef Py_ssize_t channels = p.geometry.out_channels, channel = product.first_channel
    cdef Py_ssize_t end = channel + product.channels
    cdef Sums block
    cdef int vectors
    product.addend = NULL
    if p.has_weight_offset:
        product.output = <char*>offsets
        _multiply_panel(<v.i32*>NULL, product, 1)
        product.addend = <char*>offsets
    product.output = <char*>sums
    _skip_to_first_panel(<v.i32*>NULL, product)
    while channel < end:
        vectors = _panel_vectors(end - channel)
        _multiply_panel(<v.i32*>NULL, product, vectors)
        if p.is_scaled:
            _finish_scaled(p, operands, product, first_pixel, channel, vectors)
        else:
            block = Sums(&sums[0], product.pixels, min(end - channel, <Py_ssize_t>PANEL_CHANNELS),
                         operands[SCALES] + channel * sizeof(Scale), operands[OUTPUT],
                         first_pixel * channels + channel, channels)
            _finish_bytes(p, &block)
        channel += PANEL_CHANNELS


cdef inline Py_ssize_t _staged_size(const sums_t* _kind) noexcept nogil:
    if sums_t is v.f32:
        return sizeof(float)
    else:
        return sizeof(v.dot_member)


cdef inline char* _stage_run(const sums_t* kind, char* staged, const char* source, Py_ssize_t count,
                             const bint advances, v.u8 flip) noexcept nogil:
    """Converts `count` elements, and may write up to a vector more."""
    cdef char* end = staged + count * _staged_size(kind)
    while staged < end:
        if sums_t is v.f32:
            v.f32_store(staged, v.f32_load(source))
        else:
            v.i32_store(staged, v.dot_inputs(source, flip))
        staged += v.VECTOR_BYTES
        if advances:
            source += weight_bytes(kind)
    return end


cdef inline void _stage_band(const sums_t* kind, const Geometry* g, char** operands, Py_ssize_t first_row,
                             Py_ssize_t rows, uint8_t zero_byte, uint8_t flip_byte) noexcept nogil:
    cdef v.u8 zeros = v.u8_splat(zero_byte), flip = v.u8_splat(flip_byte)
    cdef const char* padding = <const char*>&zeros
    cdef Py_ssize_t top = origin(&g.window.y, first_row), height = extent(&g.window.y, rows)
    cdef Range real = inside(top, 1, height, g.window.y.size)
    cdef Py_ssize_t row = g.window.x.size * g.window.channels, staged_row = g.staged_width * g.window.channels
    cdef Py_ssize_t row_bytes = row * (sizeof(float) if sums_t is v.f32 else 1)
    cdef const char* source = operands[INPUT] + (top + real.first) * row_bytes
    cdef char* staged = operands[SCRATCH]
    cdef Py_ssize_t _
    staged = _stage_run(kind, staged, padding, real.first * staged_row + g.window.x.padding * g.window.channels,
                        False, flip)
    if row == staged_row:
        staged = _stage_run(kind, staged, source, (real.last - real.first) * row, True, flip)
    else:
        for _ in range(real.last - real.first):
            staged = _stage_run(kind, staged, source, row, True, flip)
            staged = _stage_run(kind, staged, padding, staged_row - row, False, flip)
            source += row_bytes
    _stage_run(kind, staged, padding, (height - real.last) * staged_row, False, flip)


cdef inline uint8_t _zero_byte(const ByteConvolution* p, char** operands) noexcept nogil:
    return (<const RowScale*>operands[ROWS]).zero_point if p.is_scaled else p.input.zero_point


cdef inline void _convolve(const sums_t* kind, const Geometry* g, char** operands, Py_ssize_t first,
                           Py_ssize_t last) noexcept nogil:
    cdef const char* corners[BLOCK_PIXELS + MAX_TILE_PIXELS]
    cdef Py_ssize_t pixel_bytes = g.window.channels * _staged_size(kind), rows, pixel, end, i
    cdef Corners cursor = Corners(NULL, 0, g.window.x.outputs, g.window.x.stride * pixel_bytes,
                                  g.window.y.stride * g.staged_width * pixel_bytes)
    cdef Product product
    product.corners = corners
    product.runs = Runs(<const Py_ssize_t*>operands[RUN_OFFSETS], g.run_count, g.run_bytes, 0)
    product.is_lone = g.window.y.outputs * g.window.x.outputs == 1
    cdef Py_ssize_t end_channel = g.out_channels
    product.first_channel = 0
    if g.is_by_panels:
        product.first_channel, end_channel = first * PANEL_CHANNELS, min(last * PANEL_CHANNELS, end_channel)
        first, last = 0, g.window.y.outputs
    while first < last:
        rows = last - first
        if g.band_rows:
            rows = min(rows, g.band_rows)
            cursor.row = operands[SCRATCH]
            if sums_t is v.f32:
                _stage_band(kind, g, operands, first, rows, 0, 0)
            else:
                _stage_band(kind, g, operands, first, rows, _zero_byte(<const ByteConvolution*>g, operands),
                            input_flip((<const ByteConvolution*>g).input))
        else:
            cursor.row = operands[INPUT] + first * cursor.row_step
        pixel, end = first * cursor.columns, (first + rows) * cursor.columns
        while pixel < end:
            # A short last block would fetch every panel for a few pixels.
            product.pixels = end - pixel if end - pixel < BLOCK_PIXELS + MAX_TILE_PIXELS // 2 else BLOCK_PIXELS
            list_corners(&cursor, corners, product.pixels)
            for i in range(MAX_TILE_PIXELS // 2):
                corners[product.pixels + i] = corners[product.pixels - 1]
            product.panel, product.channels = operands[PACKED], end_channel - product.first_channel
            if sums_t is v.f32:
                _float_block(<const FloatConvolution*>g, operands, &product, pixel)
            else:
                _byte_block(<const ByteConvolution*>g, operands, &product, pixel)
            pixel += product.pixels
        first += rows


cdef Outcome _convolve_floats(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    _convolve(<v.f32*>NULL, <const Geometry*>params, operands, first, last)
    return DONE


cdef Outcome _convolve_bytes(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    _convolve(<v.i32*>NULL, <const Geometry*>params, operands, first, last)
    return DONE


def floats(**fields):
    cdef FloatConvolution params = fields
    return bind(_convolve_floats, &params, sizeof(params))


def quantized(**fields):
    cdef ByteConvolution params = fields
    return bind(_convolve_bytes, &params, sizeof(params))


PIXELS_PER_BLOCK = BLOCK_PIXELS
CHANNELS_PER_PANEL = PANEL_CHANNELS

include "winograd.pxi"
