# A float matrix product whose lanes run along the sum. It suits few output channels, which would
# leave a tile's lanes empty, and weights that change on every call, for it needs no packing.

from kernels.activation cimport FloatOutput, activate
from kernels.lanes cimport first_lanes, store_floats, sum_each
from kernels.tile cimport Runs
cimport simd.vector as v


cdef enum:
    LINE_SUMS = 8 + v.TILE_SUMS // 16 * 8  # 16 where the registers hold them, or else 8


cdef struct Lines:
    const char** corners
    Py_ssize_t pixels
    Runs runs
    const char* weights  # [channel, run, element]
    const float* biases
    Py_ssize_t channels
    float* output
    const float* residual
    const FloatOutput* floats
    const float* slopes


cdef inline void _add_vector(v.f32* sums, const char** inputs, Py_ssize_t input_offset, const char** weights,
                             Py_ssize_t weight_offset, v.i32 mask, const bint is_masked, const int pixels,
                             const int channels) noexcept nogil:
    cdef v.f32[LINE_SUMS] loaded
    cdef v.f32 x
    cdef int pixel, channel
    for channel in range(channels):
        x = v.f32_load(weights[channel] + weight_offset)
        loaded[channel] = v.f32_select(mask, x, v.f32_splat(0)) if is_masked else x
    for pixel in range(pixels):
        x = v.f32_held(v.f32_load(inputs[pixel] + input_offset))
        x = v.f32_select(mask, x, v.f32_splat(0)) if is_masked else x
        for channel in range(channels):
            sums[pixel * channels + channel] = v.f32_fma(x, loaded[channel], sums[pixel * channels + channel])


cdef inline void _lines_tile(const Lines* p, Py_ssize_t first_pixel, Py_ssize_t first_channel, const int pixels,
                             const int channels) noexcept nogil:
    cdef v.f32[LINE_SUMS] sums
    cdef float[LINE_SUMS + 2 * v.LANES] totals
    cdef const char* inputs[LINE_SUMS]
    cdef const char* weights[LINE_SUMS]
    cdef Py_ssize_t run_bytes = p.runs.run_bytes, whole = run_bytes & -v.VECTOR_BYTES, run, at, offset
    cdef v.i32 mask = first_lanes((run_bytes - whole) >> 2)
    cdef v.f32 result
    cdef int i, pixel
    for i in range(pixels):
        inputs[i] = p.corners[min(first_pixel + i, p.pixels - 1)]
    for i in range(channels):
        weights[i] = p.weights + min(first_channel + i, p.channels - 1) * p.runs.count * run_bytes
    for i in range(pixels * channels):
        sums[i] = v.f32_splat(0)
    for run in range(p.runs.count):
        at, offset = 0, p.runs.offsets[run]
        while at < whole:
            _add_vector(sums, inputs, offset + at, weights, run * run_bytes + at, mask, False, pixels, channels)
            at += v.VECTOR_BYTES
        if whole < run_bytes:
            _add_vector(sums, inputs, offset + at, weights, run * run_bytes + at, mask, True, pixels, channels)
    for i in range((pixels * channels + v.LANES - 1) // v.LANES):
        v.f32_store(&totals[i * v.LANES], sum_each(&sums[i * v.LANES], min(pixels * channels, <int>v.LANES), False))
    for pixel in range(min(<Py_ssize_t>pixels, p.pixels - first_pixel)):
        at = (first_pixel + pixel) * p.channels + first_channel
        result = v.f32_add(v.f32_load(&totals[pixel * channels]) if channels > 1 else v.f32_splat(totals[pixel]),
                           v.f32_load(p.biases + first_channel))
        if p.residual:
            result = v.f32_add(result, v.f32_load(p.residual + at))
        activate(&result, p.floats, p.slopes + first_channel, 1, 1)
        store_floats(p.output + at, result, min(<Py_ssize_t>channels, p.channels - first_channel))


cdef inline void _lines_tiles(const Lines* p, const int pixels, const int channels) noexcept nogil:
    cdef Py_ssize_t pixel, channel = 0
    while channel < p.channels:
        pixel = 0
        while pixel < p.pixels:
            _lines_tile(p, pixel, channel, pixels, channels)
            pixel += pixels
        channel += channels


cdef inline void multiply_lines(Lines p) noexcept nogil:
    """Every output is summed in the same order, whatever tile it falls in."""
    if p.pixels == 1:
        _lines_tiles(&p, 1, min(8, <int>v.LANES))
    elif p.channels == 1:
        _lines_tiles(&p, 8, 1)
    elif p.channels == 2:
        _lines_tiles(&p, 4, 2)
    else:
        _lines_tiles(&p, LINE_SUMS // 4, 4)
