"""A matrix product with 4-bit weights that have a scale for each block of a row. A unit is a panel of channels.

A byte holds two weights, each 8 too high: one from the first half of its block, and above it one from the second.
The bytes are packed as tile.pxd says, in whole panels.
"""

from libc.stdint cimport int32_t

from kernels.lanes cimport store_floats
from kernels.quantized cimport Bytes, RowScale, staged_zero_point
from kernels.tile cimport GROUP_BYTES, PANEL_CHANNELS
from runtime.kernel cimport DONE, Outcome, bind
cimport simd.vector as v


cdef enum:
    TILE_PIXELS = v.TILE_SUMS // (2 * v.TILE_VECTORS)
    WEIGHT_BYTES = v.LANES * v.DOT_GROUP


cdef enum:  # operands
    STAGED      # the inputs, as members for `dot`
    ROWS        # a RowScale for each pixel
    INPUT_SUMS  # of the int8 inputs, for each pixel and block
    OUTPUT
    PACKED
    FACTORS     # for each panel: every block's scales, and then the sums of the real weights
    BIAS


cdef struct Blockwise:
    Py_ssize_t pixels
    Py_ssize_t channels
    Py_ssize_t blocks
    Py_ssize_t length  # of a block; a multiple of two groups
    float low
    float high


cdef inline void _tile(Blockwise p, char** operands, Py_ssize_t panel, Py_ssize_t first,
                       const int pixels) noexcept nogil:
    cdef Py_ssize_t half = p.length // 2 * sizeof(v.dot_member), pixel_bytes = 2 * half * p.blocks, block, at, channel
    cdef const char* weights = operands[PACKED] + PANEL_CHANNELS * (4 + panel * (4 + p.blocks * p.length // 2))
    cdef const float* factors = <const float*>operands[FACTORS] + panel * (p.blocks + 1) * PANEL_CHANNELS
    cdef const char* inputs = operands[STAGED] + first * pixel_bytes
    cdef const RowScale* rows = <const RowScale*>operands[ROWS] + first
    cdef const int32_t* input_sums = <const int32_t*>operands[INPUT_SUMS] + first * p.blocks
    cdef int32_t shift = staged_zero_point(Bytes(0, True))
    cdef v.u8 fifteens = v.u8_splat(15)
    cdef v.i32 nibble = v.dot_weights(&fifteens), both, low, high
    cdef v.f32[TILE_PIXELS * v.TILE_VECTORS] totals
    cdef v.i32[TILE_PIXELS * v.TILE_VECTORS] sums
    cdef v.f32 x
    cdef int pixel, i, n
    for n in range(pixels * v.TILE_VECTORS):
        totals[n] = v.f32_splat(0)
    for block in range(p.blocks):
        for n in range(pixels * v.TILE_VECTORS):
            sums[n] = v.i32_splat(-8 * (input_sums[n // v.TILE_VECTORS * p.blocks + block] + shift * p.length))
        at = 0
        while at < half:
            for i in range(v.TILE_VECTORS):
                both = v.dot_weights(weights + i * WEIGHT_BYTES)
                low, high = v.i32_and(both, nibble), v.i32_and(v.i32_shift_right(both, v.i32_splat(4)), nibble)
                for pixel in range(pixels):
                    n = pixel * v.TILE_VECTORS + i
                    sums[n] = v.dot_group(v.dot_group(sums[n], inputs + pixel * pixel_bytes + at, low),
                                          inputs + pixel * pixel_bytes + half + at, high)
            weights, at = weights + v.TILE_VECTORS * WEIGHT_BYTES, at + GROUP_BYTES
        for n in range(pixels * v.TILE_VECTORS):
            x = v.f32_load(factors + n % v.TILE_VECTORS * v.LANES)
            totals[n] = v.f32_fma(v.f32_from_i32(sums[n]), x, totals[n])
        inputs, factors = inputs + 2 * half, factors + PANEL_CHANNELS
    for n in range(pixels * v.TILE_VECTORS):
        pixel, i = n // v.TILE_VECTORS, n % v.TILE_VECTORS
        channel = panel * PANEL_CHANNELS + i * v.LANES
        if channel < p.channels:
            x = v.f32_fma(v.f32_load(factors + i * v.LANES), v.f32_splat(-rows[pixel].zero_point - shift), totals[n])
            x = v.f32_fma(x, v.f32_splat(rows[pixel].scale), v.f32_load(<const float*>operands[BIAS] + channel))
            store_floats(<float*>operands[OUTPUT] + (first + pixel) * p.channels + channel,
                         v.f32_clamp(x, v.f32_splat(p.low), v.f32_splat(p.high)), p.channels - channel)


cdef Outcome _multiply(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef Blockwise p = (<const Blockwise*>params)[0]
    cdef Py_ssize_t panel, pixel
    for panel in range(first, last):
        for pixel in range(p.pixels // TILE_PIXELS):
            _tile(p, operands, panel, pixel * TILE_PIXELS, TILE_PIXELS)
        for pixel in range(p.pixels - p.pixels % TILE_PIXELS, p.pixels):
            _tile(p, operands, panel, pixel, 1)
    return DONE


def multiply(**fields):
    cdef Blockwise params = fields
    return bind(_multiply, &params, sizeof(params))
