"""Convolutions and fully connected layers, as matrix products with packed weights (see tile.pxd).

Inputs that need padding or converting are first staged in scratch, a band of rows at a time.
A band's pixels are then multiplied a block at a time, so that each panel is reused from the cache.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint64_t

from kernels.activation cimport STRAIGHT, FloatOutput, activate
from kernels.lanes cimport store_floats, sum_each
from kernels.lines cimport Lines, multiply_lines
from kernels.product cimport (
    BIAS,
    COLUMNS,
    INPUT,
    LINES,
    OUTPUT,
    PACKED,
    PAIRS,
    PANELS,
    RESIDUAL,
    ROWS,
    RUN_OFFSETS,
    SCALES,
    SCRATCH,
    SLOPES,
    Arithmetic,
    Destination,
    finish_tile,
    line_bytes,
    set_destination,
    stage_run,
    staged_size,
)
from kernels.quantized cimport RowScale, input_flip
from kernels.sparsity cimport MOST_PAIRS, MOST_WORDS, WORD_BYTES, find_nonzeros, multiply_sparse_tile
from kernels.tile cimport (
    CACHE_LINE,
    CAN_PAIR,
    GROUP_BYTES,
    MAX_TILE_PIXELS,
    PANEL_CHANNELS,
    Runs,
    clear,
    multiply_tile,
    multiply_tile_in_pairs,
    panel_offset,
    panel_vectors,
    sums_t,
    tile_pixels,
    weight_bytes,
)
from kernels.window cimport Corners, Range, Window, extent, inside, list_corners, origin
from runtime.kernel cimport DONE, Outcome, bind, ceil_divide
cimport simd.vector as v


cdef enum:
    BLOCK_PIXELS = 48


cdef struct Convolution:
    Arithmetic arithmetic
    Window window
    Py_ssize_t run_count
    Py_ssize_t run_bytes     # once staged, in whole groups
    Py_ssize_t band_rows     # output rows staged at a time; 0 reads the input where it is
    Py_ssize_t staged_width  # in pixels, padding included
    Py_ssize_t is_by_panels  # a unit is a panel of output channels, and not a row


# Some pixels times one panel.
cdef struct Product:
    Destination to
    const char** corners  # the last repeated to fill a tile
    Runs runs
    const uint64_t* nonzeros  # or null
    const char* biases
    const char* panel
    const char* following  # the panel that will be needed next. The tiles share out fetching it.
    const char* ahead
    Py_ssize_t ahead_step
    Py_ssize_t done        # pixels


cdef inline void _set_runs(Product* product, Runs runs) noexcept nogil:
    product.nonzeros = NULL
    product.runs, product.ahead_step = runs, runs.count * runs.run_bytes * (CACHE_LINE // GROUP_BYTES)


cdef inline void _tile(const sums_t* _kind, Product* product, const int pixels, const int width,
                       const bint is_in_pairs) noexcept nogil:
    cdef sums_t[v.TILE_SUMS] sums
    cdef const char** corners = product.corners + product.done
    cdef int vectors = (width + 1) // 2 if is_in_pairs else width
    if is_in_pairs:
        multiply_tile_in_pairs(&sums[0], corners, &product.runs, product.biases, product.panel, pixels, width)
    elif sums_t is v.f32 and product.nonzeros:
        multiply_sparse_tile(<v.f32*>&sums[0], corners, &product.runs, product.nonzeros + <size_t>product.done // 2,
                             product.biases, product.panel, pixels, width)
    else:
        multiply_tile(&sums[0], corners, &product.runs, product.biases, product.panel, product.ahead, pixels, width)
    product = <Product*>v.opaque(<Py_ssize_t>product)  # what follows must hold no register in the loop above
    finish_tile(&product.to, &sums[0], product.biases, product.done, pixels, vectors)
    product.done += pixels
    if product.done < v.TILE_VECTORS * pixels:
        product.ahead += product.ahead_step


cdef inline void _tiles(const sums_t* kind, Product* product, const int width, const bint is_in_pairs) noexcept nogil:
    cdef int tall = tile_pixels(width), medium = (2 * tall + 2) // 3, low = (tall + 2) // 3
    product.done, product.ahead = 0, product.following
    while product.to.pixels > product.done:  # GCC keeps an array in registers only if it is used inside a loop
        if product.to.pixels - product.done > medium:
            _tile(kind, product, tall, width, is_in_pairs)
        elif product.to.pixels - product.done > low:
            _tile(kind, product, medium, width, is_in_pairs)
        else:
            _tile(kind, product, low, width, is_in_pairs)


cdef void _multiply(const sums_t* kind, Product* product, int vectors) noexcept nogil:
    if vectors == v.TILE_VECTORS:
        _tiles(kind, product, v.TILE_VECTORS, False)
    elif vectors == 1 or v.TILE_VECTORS == 2:
        _tiles(kind, product, 1, False)
    elif vectors == 2:
        _tiles(kind, product, 2, False)
    else:
        _tiles(kind, product, v.TILE_VECTORS - 1, False)


cdef void _multiply_pairs(const sums_t* kind, Product* product) noexcept nogil:
    if CAN_PAIR and product.to.end_channel > v.LANES:
        _tiles(kind, product, 3, True)
    elif CAN_PAIR:
        _tiles(kind, product, 2, True)


cdef inline void _multiply_panels(const sums_t* kind, Product* product, const char* packed,
                                  Py_ssize_t layout) noexcept nogil:
    cdef Py_ssize_t groups = product.runs.count * (<size_t>product.runs.run_bytes // GROUP_BYTES)
    cdef int vectors
    product.following = packed + panel_offset(kind, product.to.channel, groups)
    while product.to.channel < product.to.end_channel:
        vectors = panel_vectors(product.to.end_channel - product.to.channel)
        product.biases, product.runs.weight_step = product.following, vectors * weight_bytes(kind)
        product.panel = product.biases + vectors * v.VECTOR_BYTES
        product.following = product.panel + groups * product.runs.weight_step
        if layout == PAIRS:
            _multiply_pairs(kind, product)
        else:
            _multiply(kind, product, vectors)
        product.to.channel += PANEL_CHANNELS


cdef inline bint _may_skip_zeros(const Arithmetic* p, const Runs* runs, const char* packed) noexcept nogil:
    """Only where a zero saves enough, and never if a weight would make NaN of it."""
    cdef Py_ssize_t depth_bytes = runs.count * runs.run_bytes
    return (p.layout == PANELS and p.out_channels >= 2 * v.LANES and runs.run_bytes >= WORD_BYTES // 2
            and runs.count * ceil_divide(runs.run_bytes, WORD_BYTES) <= MOST_WORDS
            and packed[ceil_divide(p.out_channels, v.LANES) * v.LANES * (sizeof(float) + depth_bytes)])


cdef inline void _float_block(const Arithmetic* p, char** operands, Product* product) noexcept nogil:
    cdef uint64_t[MOST_WORDS * MOST_PAIRS] nonzeros
    cdef Destination* to = &product.to
    if p.layout == LINES:
        multiply_lines(Lines(product.corners, to.pixels, product.runs, operands[PACKED], <float*>operands[BIAS],
                             to.end_channel, <float*>to.output, <const float*>to.residual, &to.floats, to.slopes))
    elif p.layout == COLUMNS:
        product.runs.weight_step = to.step
        while to.channel < to.end_channel:
            product.biases = operands[BIAS] + to.channel * sizeof(float)
            product.panel = product.following = operands[PACKED] + to.channel * sizeof(float)
            _multiply(<v.f32*>NULL, product, panel_vectors(to.end_channel - to.channel))
            to.channel += PANEL_CHANNELS
    else:
        product.nonzeros = NULL
        if (_may_skip_zeros(p, &product.runs, operands[PACKED])
                and find_nonzeros(nonzeros, product.corners, to.pixels, product.runs)):
            product.nonzeros = nonzeros
        _multiply_panels(<v.f32*>NULL, product, operands[PACKED], p.layout)


cdef void _find_offsets(int32_t* offsets, const Product* product, const char* line) noexcept nogil:
    cdef Runs runs = product.runs
    cdef int count = min(<int>v.LANES, <int>MAX_TILE_PIXELS), i
    cdef Py_ssize_t pixel = 0, run, at
    cdef v.f32[MAX_TILE_PIXELS] totals
    while pixel < product.to.pixels:
        clear(&totals[0], count)
        for run in range(runs.count):
            at = 0
            while at < runs.run_bytes:
                for i in range(count):
                    totals[i] = v.f32_from_bits(v.dot(
                        v.f32_bits(totals[i]), v.i32_load(product.corners[pixel + i] + runs.offsets[run] + at),
                        v.i32_load(line + at)))
                at += v.VECTOR_BYTES
        v.f32_store(offsets + pixel, sum_each(totals, count, True))
        pixel += count


cdef inline void _byte_block(const Arithmetic* p, char** operands, Product* product) noexcept nogil:
    cdef int32_t[BLOCK_PIXELS + MAX_TILE_PIXELS + v.LANES] offsets
    cdef const char* packed = operands[PACKED]
    product.to.offsets = NULL
    if p.has_weight_offset:
        _find_offsets(offsets, product, packed)
        product.to.offsets = offsets
        packed += line_bytes(product.runs.run_bytes)
    _multiply_panels(<v.i32*>NULL, product, packed, p.layout)


cdef inline void _stage_band(const sums_t* kind, const Convolution* g, char** operands, Py_ssize_t first_row,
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
    staged = stage_run(kind, staged, padding, real.first * staged_row + g.window.x.padding * g.window.channels,
                       False, flip)
    if row == staged_row:
        staged = stage_run(kind, staged, source, (real.last - real.first) * row, True, flip)
    else:
        for _ in range(real.last - real.first):
            staged = stage_run(kind, staged, source, row, True, flip)
            staged = stage_run(kind, staged, padding, staged_row - row, False, flip)
            source += row_bytes
    stage_run(kind, staged, padding, (height - real.last) * staged_row, False, flip)


cdef inline uint8_t _zero_byte(const Arithmetic* p, char** operands) noexcept nogil:
    return (<const RowScale*>operands[ROWS]).zero_point if p.is_scaled else p.input.zero_point


cdef inline void _convolve(const sums_t* kind, const Convolution* g, char** operands, Py_ssize_t first,
                           Py_ssize_t last) noexcept nogil:
    cdef const char* corners[BLOCK_PIXELS + 2 * MAX_TILE_PIXELS]
    cdef const Arithmetic* p = &g.arithmetic
    cdef Py_ssize_t pixel_bytes = g.window.channels * staged_size(kind), first_channel = 0, rows, pixel, end, count, i
    cdef Corners cursor = Corners(NULL, 0, g.window.x.outputs, g.window.x.stride * pixel_bytes,
                                  g.window.y.stride * g.staged_width * pixel_bytes)
    cdef Product product
    product.corners, product.to.end_channel = corners, p.out_channels
    _set_runs(&product, Runs(<const Py_ssize_t*>operands[RUN_OFFSETS], g.run_count, g.run_bytes, 0))
    if g.is_by_panels:
        first_channel, product.to.end_channel = first * PANEL_CHANNELS, min(last * PANEL_CHANNELS, p.out_channels)
        first, last = 0, g.window.y.outputs
    while first < last:
        rows = last - first
        if g.band_rows:
            rows = min(rows, g.band_rows)
            cursor.row = operands[SCRATCH]
            _stage_band(kind, g, operands, first, rows, _zero_byte(p, operands), input_flip(p.input))
        else:
            cursor.row = operands[INPUT] + first * cursor.row_step
        pixel, end = first * cursor.columns, (first + rows) * cursor.columns
        while pixel < end:
            # A short last block would fetch every panel for a few pixels.
            count = end - pixel if end - pixel < BLOCK_PIXELS + MAX_TILE_PIXELS // 2 else BLOCK_PIXELS
            list_corners(&cursor, corners, count)
            for i in range(MAX_TILE_PIXELS):
                corners[count + i] = corners[count - 1]
            set_destination(kind, &product.to, p, operands, pixel)
            product.to.pixels, product.to.channel = count, first_channel
            if sums_t is v.f32:
                _float_block(p, operands, &product)
            else:
                _byte_block(p, operands, &product)
            pixel += count
        first += rows


cdef Outcome _convolve_floats(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    _convolve(<v.f32*>NULL, <const Convolution*>params, operands, first, last)
    return DONE


cdef Outcome _convolve_bytes(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    _convolve(<v.i32*>NULL, <const Convolution*>params, operands, first, last)
    return DONE


def convolve(bint is_float, **fields):
    cdef Convolution params = fields
    if is_float:
        return bind(_convolve_floats, &params, sizeof(params))
    return bind(_convolve_bytes, &params, sizeof(params))


PIXELS_PER_BLOCK = BLOCK_PIXELS

include "winograd.pxi"
