"""A product with just one pixel: the step of a streaming model. A unit is a panel of output channels.

The weights are packed as for convolution.pyx, but there is no window to walk, and a call costs little.
"""

from libc.stdint cimport int32_t

from kernels.lanes cimport first_integer, sum_lanes
from kernels.product cimport (
    BIAS,
    COLUMNS,
    INPUT,
    LINES,
    PACKED,
    SCRATCH,
    Arithmetic,
    Destination,
    finish_tile,
    line_bytes,
    set_destination,
    stage_run,
)
from kernels.quantized cimport input_flip
from kernels.tile cimport (
    GROUP_BYTES,
    PANEL_CHANNELS,
    add,
    clear,
    load_biases,
    load_weights,
    multiply_add,
    panel_offset,
    panel_vectors,
    prefetch_weights,
    sums_t,
    weight_bytes,
)
from runtime.kernel cimport DONE, Outcome, bind
cimport simd.vector as v


cdef struct MatrixVector:
    Arithmetic arithmetic
    Py_ssize_t run_bytes  # of the inputs, once staged, in whole groups


cdef inline void _panel(const sums_t* kind, const Destination* to, const char* group, Py_ssize_t run_bytes,
                        const char* biases, const char* panel, Py_ssize_t step, const int vectors) noexcept nogil:
    cdef int chains = 2 if vectors > 2 else 4, i  # partial sums, to hide the latency of a multiply-add
    cdef sums_t[8] sums
    cdef sums_t[v.TILE_VECTORS] weights
    cdef const char* end = group + run_bytes
    load_biases(&sums[0], biases, vectors)
    clear(&sums[vectors], (chains - 1) * vectors)
    while end - group >= chains * GROUP_BYTES:
        prefetch_weights(panel, chains * vectors * weight_bytes(kind))
        for i in range(chains):
            load_weights(&weights[0], panel, vectors)
            multiply_add(&sums[i * vectors], group, &weights[0], vectors)
            group, panel = group + GROUP_BYTES, panel + step
    for i in range(chains - 1):
        if group < end:
            load_weights(&weights[0], panel, vectors)
            multiply_add(&sums[i * vectors], group, &weights[0], vectors)
            group, panel = group + GROUP_BYTES, panel + step
    for i in range((chains - 1) * vectors - 1, -1, -1):  # as a tree
        add(&sums[i // vectors // 2 * vectors + i % vectors], &sums[i + vectors])
    finish_tile(to, &sums[0], biases, 0, 1, vectors)


cdef inline void _panels(const sums_t* kind, const MatrixVector* p, char** operands, Destination* to,
                         const char* inputs, const char* packed) noexcept nogil:
    cdef Py_ssize_t run_bytes = p.run_bytes, step
    cdef const char* biases
    cdef const char* panel
    cdef int vectors
    while to.channel < to.end_channel:
        vectors = panel_vectors(to.end_channel - to.channel)
        if sums_t is v.f32 and p.arithmetic.layout == COLUMNS:
            biases, panel, step = operands[BIAS] + 4 * to.channel, packed + 4 * to.channel, to.step
        else:
            biases = packed + panel_offset(kind, to.channel, <size_t>run_bytes // GROUP_BYTES)
            panel, step = biases + vectors * v.VECTOR_BYTES, vectors * weight_bytes(kind)
        if vectors == v.TILE_VECTORS:
            _panel(kind, to, inputs, run_bytes, biases, panel, step, v.TILE_VECTORS)
        elif vectors == 1 or v.TILE_VECTORS == 2:
            _panel(kind, to, inputs, run_bytes, biases, panel, step, 1)
        elif vectors == 2:
            _panel(kind, to, inputs, run_bytes, biases, panel, step, 2)
        else:
            _panel(kind, to, inputs, run_bytes, biases, panel, step, v.TILE_VECTORS - 1)
        to.channel += PANEL_CHANNELS


cdef inline v.i32 _multiply_line(const char* staged, const char* line, Py_ssize_t run_bytes) noexcept nogil:
    """The result is in every lane."""
    cdef v.i32 total = v.i32_splat(0), other = total  # two chains, which take turns
    cdef Py_ssize_t at = 0
    while at < run_bytes:
        total, other = other, v.dot(total, v.i32_load(staged + at), v.i32_load(line + at))
        at += v.VECTOR_BYTES
    return sum_lanes(v.i32_add(total, other))


cdef inline void _lines(const Destination* to, const char* staged, Py_ssize_t run_bytes,
                        const char* biases) noexcept nogil:
    """At most a vector of channels."""
    cdef v.i32 sums = v.i32_load(biases), total
    cdef const char* line = biases + v.VECTOR_BYTES
    cdef Py_ssize_t channel
    for channel in range(to.end_channel):
        total = _multiply_line(staged, line, run_bytes)
        sums = v.i32_add(sums, v.i32_and(total, v.i32_equal(v.i32_lane_numbers(), v.i32_splat(channel))))
        line += line_bytes(run_bytes)
    finish_tile(to, &sums, biases, 0, 1, 1)


cdef inline void _start(const sums_t* kind, Destination* to, const MatrixVector* p, char** operands, Py_ssize_t first,
                        Py_ssize_t last) noexcept nogil:
    set_destination(kind, to, &p.arithmetic, operands, 0)
    to.channel, to.end_channel = first * PANEL_CHANNELS, min(last * PANEL_CHANNELS, p.arithmetic.out_channels)
    to.pixels, to.offsets = 1, NULL


cdef Outcome _multiply_floats(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const MatrixVector* p = <const MatrixVector*>params
    cdef Destination to
    _start(<v.f32*>NULL, &to, p, operands, first, last)
    _panels(<v.f32*>NULL, p, operands, &to, operands[INPUT], operands[PACKED])
    return DONE


cdef Outcome _multiply_bytes(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const MatrixVector* p = <const MatrixVector*>params
    cdef const char* packed = operands[PACKED]
    cdef char* staged = operands[SCRATCH]
    cdef Destination to
    cdef int32_t offset
    stage_run(<v.i32*>NULL, staged, operands[INPUT], <size_t>p.run_bytes // sizeof(v.dot_member), True,
              v.u8_splat(input_flip(p.arithmetic.input)))
    _start(<v.i32*>NULL, &to, p, operands, first, last)
    if p.arithmetic.has_weight_offset:
        offset = first_integer(_multiply_line(staged, packed, p.run_bytes))
        to.offsets, packed = &offset, packed + line_bytes(p.run_bytes)
    if p.arithmetic.layout == LINES:
        _lines(&to, staged, p.run_bytes, packed)
    else:
        _panels(<v.i32*>NULL, p, operands, &to, staged, packed)
    return DONE


def multiply(bint is_float, **fields):
    cdef MatrixVector params = fields
    if is_float:
        return bind(_multiply_floats, &params, sizeof(params))
    return bind(_multiply_bytes, &params, sizeof(params))
