# What the matrix products share: their operands, their staging, and what becomes of a tile's sums.

from libc.stdint cimport int32_t

from kernels.activation cimport FloatOutput, activate
from kernels.byte_tile cimport SCALE_BYTES, UNROUNDED, ByteOutput, Requantizer, set_requantizer, store_byte_tile
from kernels.quantized cimport Bytes, RowScale, staged_zero_point
from kernels.target cimport Target, store_tile
from kernels.tile cimport sums_t, weight_bytes
cimport simd.vector as v


cdef enum:  # operands
    INPUT
    PACKED
    RUN_OFFSETS
    OUTPUT
    SCRATCH
    SCALES    # bytes: see `Rounding`. Scaled bytes: a float for each channel.
    BIAS      # unless it is in the panels
    RESIDUAL  # added before the clamp; may be OUTPUT
    SLOPES
    ROWS      # scaled bytes: a RowScale for each pixel, or one for all


cdef enum Layout:  # of the weights
    PANELS
    PAIRS    # one panel of two or three half vectors: see tile.pxd
    COLUMNS  # floats: a plain matrix, with a column for each output channel
    LINES    # a row for each output channel: every output is a dot product of its own


cdef struct Arithmetic:
    Py_ssize_t out_channels
    Py_ssize_t layout  # a Layout
    FloatOutput floats
    # The rest is for bytes.
    Bytes input
    ByteOutput bytes
    # With a weight zero point, the packed weights start with a line of it, to be multiplied by each pixel's inputs.
    bint has_weight_offset
    # Scaled bytes are floats that were quantized at run time, and give floats.
    bint is_scaled
    bint has_scale_per_pixel
    bint is_symmetric


# Where the products of some pixels go. Pointers are to the first of those pixels, and to channel 0.
cdef struct Destination:
    Requantizer requantizer
    char* output
    const char* residual  # or null
    Py_ssize_t step       # in bytes, from pixel to pixel in both
    Py_ssize_t pixels
    Py_ssize_t channel    # the first of the panel at hand
    Py_ssize_t end_channel
    FloatOutput floats
    const float* slopes
    const char* scales
    const int32_t* offsets  # null, or what to take from each pixel's sums
    const RowScale* rows    # null unless the bytes are scaled
    Py_ssize_t row_step
    const float* biases
    bint is_symmetric


cdef inline void set_destination(const sums_t* _kind, Destination* to, const Arithmetic* p, char** operands,
                                 Py_ssize_t first_pixel) noexcept nogil:
    """All but the pixels, the channels and the offsets."""
    to.step = p.out_channels * (4 if sums_t is v.f32 or p.bytes.rounding == UNROUNDED else 1)
    to.output, to.floats, to.slopes = operands[OUTPUT] + first_pixel * to.step, p.floats, <const float*>operands[SLOPES]
    to.residual = operands[RESIDUAL] + first_pixel * to.step if p.floats.has_residual else NULL
    if sums_t is v.i32:
        set_requantizer(&to.requantizer, p.bytes)
        to.scales, to.biases, to.is_symmetric = operands[SCALES], <const float*>operands[BIAS], p.is_symmetric
        to.row_step = p.has_scale_per_pixel
        to.rows = <const RowScale*>operands[ROWS] + first_pixel * to.row_step if p.is_scaled else NULL


cdef inline void _store_float_tile(const Destination* to, v.f32* sums, Py_ssize_t first, const int pixels,
                                   const int vectors) noexcept nogil:
    cdef Py_ssize_t step = to.step, count = to.pixels - first, at = first * step + to.channel * sizeof(float)
    cdef const char* residual = to.residual
    cdef int pixel, vector
    if residual:
        residual += at
        for pixel in range(pixels):
            for vector in range(vectors):
                sums[pixel * vectors + vector] = v.f32_add(sums[pixel * vectors + vector],
                                                           v.f32_load(residual + vector * v.VECTOR_BYTES))
            residual += step if pixel + 1 < count else 0
    activate(sums, &to.floats, to.slopes + to.channel, pixels, vectors)
    store_tile(Target(to.output + at, step, NULL, count, to.end_channel - to.channel), sums, pixels, vectors)


cdef inline void _scale(const Destination* to, v.f32* reals, v.i32* sums, const char* minus_weight_sums,
                        Py_ssize_t first, const int pixels, const int vectors) noexcept nogil:
    """Unless the zero points are all zero, the panel's biases were packed for a staged zero point of one."""
    cdef const float* scales = <const float*>to.scales + to.channel
    cdef const RowScale* rows = to.rows + first * to.row_step
    cdef Py_ssize_t last = (to.pixels - first - 1) * to.row_step, step = to.row_step
    cdef int shift = staged_zero_point(Bytes(0, True)), pixel, vector, i
    if not to.is_symmetric:
        for pixel in range(pixels):
            for vector in range(vectors):
                i = pixel * vectors + vector
                sums[i] = v.i32_add(sums[i], v.i32_mul(
                    v.i32_load(minus_weight_sums + vector * v.VECTOR_BYTES),
                    v.i32_splat(rows[min(pixel * step, last)].zero_point + shift - 1)))
    for pixel in range(pixels):
        for vector in range(vectors):
            i = pixel * vectors + vector
            reals[i] = v.f32_fma(
                v.f32_from_i32(sums[i]),
                v.f32_mul(v.f32_load(scales + vector * v.LANES), v.f32_splat(rows[min(pixel * step, last)].scale)),
                v.f32_load(to.biases + to.channel + vector * v.LANES))


cdef inline void finish_tile(const Destination* to, sums_t* sums, const char* biases, Py_ssize_t first,
                             const int pixels, const int vectors) noexcept nogil:
    """`first` is the tile's first pixel among the destination's, and `biases` are its panel's."""
    cdef v.f32[v.TILE_SUMS] reals
    cdef Py_ssize_t at
    cdef int i
    if sums_t is v.f32:
        _store_float_tile(to, sums, first, pixels, vectors)
    else:
        if to.rows:
            _scale(to, reals, sums, biases, first, pixels, vectors)
            _store_float_tile(to, reals, first, pixels, vectors)
            return
        if to.offsets:
            for i in range(pixels * vectors):
                sums[i] = v.i32_sub(sums[i], v.i32_splat(to.offsets[first + i // vectors]))
        at = first * to.step + to.channel * (4 if to.requantizer.rounding == UNROUNDED else 1)
        store_byte_tile(sums, to.scales + to.channel * SCALE_BYTES, &to.requantizer,
                        Target(to.output + at, to.step, NULL, to.pixels - first, to.end_channel - to.channel),
                        pixels, vectors)


cdef inline Py_ssize_t staged_size(const sums_t* _kind) noexcept nogil:
    if sums_t is v.f32:
        return sizeof(float)
    else:
        return sizeof(v.dot_member)


cdef inline char* stage_run(const sums_t* kind, char* staged, const char* source, Py_ssize_t count,
                            const bint advances, v.u8 flip) noexcept nogil:
    """Converts `count` elements, and may write up to a vector more."""
    cdef char* end = staged + count * staged_size(kind)
    while staged < end:
        if sums_t is v.f32:
            v.f32_store(staged, v.f32_load(source))
        else:
            v.i32_store(staged, v.dot_inputs(source, flip))
        staged += v.VECTOR_BYTES
        if advances:
            source += weight_bytes(kind)
    return end


cdef inline Py_ssize_t line_bytes(Py_ssize_t run_bytes) noexcept nogil:
    """A line of byte weights lies as staged inputs do, and zeros fill its last vector."""
    return (run_bytes + v.VECTOR_BYTES - 1) & -v.VECTOR_BYTES
