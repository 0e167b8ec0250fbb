"""Weights, rearranged for the convolution and depthwise kernels. Each kernel here has one unit."""

from cpython.bytes cimport PyBytes_AS_STRING
from libc.math cimport frexp, ldexp, rint
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from kernels.byte_tile cimport (
    IN_FLOATS,
    IN_FLOATS_RECTIFIED,
    ONCE,
    SCALE_BYTES,
    TWICE,
    TWICE_RECTIFIED,
    TWICE_RIGHT,
    UNROUNDED,
    Rounding,
)
from kernels.lanes cimport are_moderate, transpose
from kernels.product cimport LINES, PAIRS, line_bytes
from kernels.quantized cimport Bytes, byte_value, staged_zero_point
from kernels.requantize cimport QUAD, Scale
from kernels.tile cimport CAN_PAIR, GROUP_BYTES, PANEL_CHANNELS
from runtime.kernel cimport DONE, Outcome, bind, ceil_divide
cimport simd.vector as v


cdef enum:  # operands
    WEIGHTS
    BIAS
    PACKED


cdef enum:
    TRANSPOSED_GROUPS = 16  # of one channel at a time, so that the rows being written stay in the cache


# The weights are [channels, run_count, run_length] for a product, and the reverse for a depthwise window.
cdef struct Weights:
    Py_ssize_t channels
    Py_ssize_t run_count
    Py_ssize_t run_length
    Py_ssize_t layout  # a Layout, for a product


cdef struct ByteWeights:
    Weights shape
    Bytes input
    Bytes weights


cdef struct Windows:
    ByteWeights each
    Py_ssize_t joined      # see depthwise_bytes.pyx
    Py_ssize_t phases
    Py_ssize_t phase_rows  # how far down the second phase's window lies


cdef inline Py_ssize_t _padded(Py_ssize_t channels) noexcept nogil:
    return ceil_divide(channels, v.LANES) * v.LANES


cdef inline int32_t _signed_zero_point(Bytes weights) noexcept nogil:
    return weights.zero_point - (0 if weights.is_signed else 128)


cdef inline int32_t _folded_bias(int32_t bias, Py_ssize_t weight_sum, Bytes input) noexcept nogil:
    """The inputs keep their zero point, and the bias takes it away again. It wraps, as the sums do."""
    return <int32_t>(<uint32_t>bias - <uint32_t>weight_sum * <uint32_t>staged_zero_point(input))


cdef void _transpose_groups(char* panel, Py_ssize_t width, const char* source, Py_ssize_t source_step,
                            Py_ssize_t channels, Py_ssize_t groups, uint32_t flip) noexcept nogil:
    """`_interleave` for whole vectors of 4-byte groups. The channels that pad the panel get zeros."""
    cdef v.f32[v.LANES] tile
    cdef Py_ssize_t down, across, channel
    cdef int i
    for down in range(width // v.LANES):
        for across in range(groups // v.LANES):
            for i in range(v.LANES):
                channel, tile[i] = down * v.LANES + i, v.f32_splat(0)
                if channel < channels:
                    tile[i] = v.f32_from_bits(v.i32_xor(
                        v.i32_load(source + channel * source_step + across * v.VECTOR_BYTES), v.i32_splat(flip)))
            transpose(tile)
            for i in range(v.LANES):
                v.f32_store(panel + (across * v.LANES + i) * width * 4 + down * v.VECTOR_BYTES, tile[i])


cdef inline void _interleave(char* panel, Py_ssize_t width, const char* source, Py_ssize_t source_step,
                             Py_ssize_t channels, Py_ssize_t run_bytes, uint32_t flip,
                             const int group_bytes) noexcept nogil:
    """Copies one run of each channel to panel[group][channel]."""
    cdef Py_ssize_t whole = run_bytes // group_bytes, start = 0, channel, group, byte
    cdef uint32_t members = 0
    if group_bytes == 4:
        start = whole - whole % v.LANES
        _transpose_groups(panel, width, source, source_step, channels, start, flip)
    while start < whole:
        for channel in range(channels):
            for group in range(start, min(whole, start + TRANSPOSED_GROUPS)):
                memcpy(&members, source + channel * source_step + group * group_bytes, group_bytes)
                members ^= flip
                memcpy(panel + (group * width + channel) * group_bytes, &members, group_bytes)
        start += TRANSPOSED_GROUPS
    for byte in range(whole * group_bytes, run_bytes):
        for channel in range(channels):
            panel[(whole * width + channel) * group_bytes + byte % group_bytes] = (
                source[channel * source_step + byte] ^ <char>flip)


cdef void _pair_up(char* panel, const Weights* shape, Py_ssize_t groups) noexcept nogil:
    """From one panel's [group][channel] to its [pair of groups][channel][group], in place."""
    cdef Py_ssize_t vectors = ceil_divide(shape.channels, v.LANES), halves = ceil_divide(2 * shape.channels, v.LANES)
    cdef v.f32* rows = <v.f32*>panel
    cdef v.f32[4] pair
    cdef Py_ssize_t first, i
    for first in range(groups // 2 if shape.layout == PAIRS else 0):
        for i in range(2 * vectors):
            pair[i] = rows[2 * first * vectors + i]
        for i in range(vectors):
            rows[first * halves + 2 * i] = v.f32_zip(pair[i], pair[vectors + i], 0)
            rows[first * halves + 2 * i + 1] = v.f32_zip(pair[i], pair[vectors + i], 1)


cdef inline Py_ssize_t _packed_floats(const Weights* p) noexcept nogil:
    """In each run."""
    return p.run_length + p.run_length % 2 * (p.layout == PAIRS)


cdef void _even_out(v.f32* rows, Py_ssize_t count, Py_ssize_t vectors) noexcept nogil:
    """The last row but one becomes two, each half as large."""
    cdef Py_ssize_t i
    for i in range((count - 2) * vectors, (count - 1) * vectors):
        rows[i + 2 * vectors] = rows[i + vectors]
        rows[i] = rows[i + vectors] = v.f32_mul(rows[i], v.f32_splat(0.5))


cdef Outcome _float_panels(const void* params, char** operands, Py_ssize_t _first, Py_ssize_t _last) noexcept nogil:
    """A last byte says whether they are all moderate."""
    cdef const Weights* p = <const Weights*>params
    cdef Py_ssize_t run_bytes = p.run_length * sizeof(float), row_bytes = p.run_count * run_bytes, channel = 0
    cdef Py_ssize_t count, width, step, run
    cdef char* panel = operands[PACKED]
    while channel < p.channels:
        count = min(<Py_ssize_t>PANEL_CHANNELS, p.channels - channel)
        width = _padded(count)
        step = width * _packed_floats(p) * sizeof(float)
        if count < width:
            memset(panel, 0, width * sizeof(float) + p.run_count * step)
        memcpy(panel, operands[BIAS] + channel * sizeof(float), count * sizeof(float))
        panel += width * sizeof(float)
        for run in range(p.run_count):
            _interleave(panel + run * step, width, operands[WEIGHTS] + channel * row_bytes + run * run_bytes, row_bytes,
                        count, run_bytes, 0, sizeof(float))
            if _packed_floats(p) > p.run_length:
                _even_out(<v.f32*>(panel + run * step), p.run_length, width // v.LANES)
        _pair_up(panel, p, p.run_count * _packed_floats(p))
        panel += p.run_count * step
        channel += count
    panel[0] = are_moderate(<const float*>operands[WEIGHTS], p.channels * p.run_count * p.run_length)
    return DONE


cdef inline Py_ssize_t _run_groups(const Weights* shape) noexcept nogil:
    return ceil_divide(shape.run_length, v.DOT_GROUP)


cdef inline Py_ssize_t _byte_channel_size(const Weights* shape) noexcept nogil:
    return sizeof(int32_t) + shape.run_count * _run_groups(shape) * v.DOT_GROUP


cdef inline Py_ssize_t _line_size(const Weights* shape) noexcept nogil:
    return line_bytes(_run_groups(shape) * GROUP_BYTES)


cdef inline Py_ssize_t _offset_size(const ByteWeights* p) noexcept nogil:
    return _line_size(&p.shape) if _signed_zero_point(p.weights) else 0


cdef char* _pack_offset(const ByteWeights* p, char* packed) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(p.shape.run_length if _offset_size(p) else 0):
        (<v.dot_member*>packed)[i] = _signed_zero_point(p.weights)
    return packed + _offset_size(p)


cdef inline char _weight_flip(const ByteWeights* p) noexcept nogil:
    return 0 if p.weights.is_signed else -128


cdef int32_t _channel_bias(const ByteWeights* p, char** operands, Py_ssize_t channel) noexcept nogil:
    cdef Py_ssize_t row = p.shape.run_count * p.shape.run_length, i
    cdef const char* source = operands[WEIGHTS] + channel * row
    cdef char flip = _weight_flip(p)
    cdef uint32_t total = 0
    for i in range(row):
        total += <int8_t>(source[i] ^ flip)
    return _folded_bias((<int32_t*>operands[BIAS])[channel], total - row * _signed_zero_point(p.weights), p.input)


cdef Py_ssize_t _byte_lines_size(const ByteWeights* p) noexcept nogil:
    return _offset_size(p) + v.VECTOR_BYTES + p.shape.channels * _line_size(&p.shape)


cdef Outcome _byte_lines(const void* params, char** operands, Py_ssize_t _first, Py_ssize_t _last) noexcept nogil:
    """Of one run, and at most a vector of channels: their biases, then a line for each."""
    cdef const ByteWeights* p = <const ByteWeights*>params
    cdef Py_ssize_t length = p.shape.run_length, channel, i
    cdef const char* source = operands[WEIGHTS]
    cdef char flip = _weight_flip(p)
    cdef v.dot_member* line
    memset(operands[PACKED], 0, _byte_lines_size(p))
    cdef char* biases = _pack_offset(p, operands[PACKED])
    for channel in range(p.shape.channels):
        (<int32_t*>biases)[channel] = _channel_bias(p, operands, channel)
        line = <v.dot_member*>(biases + v.VECTOR_BYTES + channel * _line_size(&p.shape))
        for i in range(length):
            line[i] = <int8_t>(source[channel * length + i] ^ flip)
    return DONE


cdef Py_ssize_t _byte_panels_size(const ByteWeights* p) noexcept nogil:
    return _offset_size(p) + _padded(p.shape.channels) * _byte_channel_size(&p.shape)


cdef Outcome _byte_panels(const void* params, char** operands, Py_ssize_t _first, Py_ssize_t _last) noexcept nogil:
    cdef const ByteWeights* p = <const ByteWeights*>params
    cdef Py_ssize_t row = p.shape.run_count * p.shape.run_length, channel = 0, count, width, lane, run, run_bytes
    cdef uint32_t flip = 0 if p.weights.is_signed else 0x80808080U
    cdef const char* source
    memset(operands[PACKED], 0, _byte_panels_size(p))
    cdef char* panel = _pack_offset(p, operands[PACKED])
    while channel < p.shape.channels:
        count = min(<Py_ssize_t>PANEL_CHANNELS, p.shape.channels - channel)
        width, source = _padded(count), operands[WEIGHTS] + channel * row
        for lane in range(count):
            (<int32_t*>panel)[lane] = _channel_bias(p, operands, channel + lane)
        panel += width * sizeof(int32_t)
        run_bytes = width * _run_groups(&p.shape) * v.DOT_GROUP
        for run in range(p.shape.run_count):
            _interleave(panel + run * run_bytes, width, source + run * p.shape.run_length, row, count,
                        p.shape.run_length, flip, v.DOT_GROUP)
        _pair_up(panel, &p.shape, p.shape.run_count * _run_groups(&p.shape))
        panel += p.shape.run_count * run_bytes
        channel += count
    return DONE


cdef Py_ssize_t _passes(Bytes weights) noexcept nogil:
    """A weight less its zero point has 9 bits. Where `dot` takes 8, it is split, and the window walked again."""
    if sizeof(v.dot_member) > 1 or _signed_zero_point(weights) == 0:
        return 1
    return 3 if _signed_zero_point(weights) == -128 else 2


cdef Py_ssize_t _pass_vectors(const Weights* shape) noexcept nogil:
    return 4 * ceil_divide(shape.run_count, v.DOT_GROUP) * shape.run_length


cdef Py_ssize_t _quad_vectors(const Windows* p) noexcept nogil:
    return 5 + p.phases * _passes(p.each.weights) * _pass_vectors(&p.each.shape)


cdef Py_ssize_t _windows_size(const Windows* p) noexcept nogil:
    return ceil_divide(p.joined * p.each.shape.channels, QUAD) * _quad_vectors(p) * v.VECTOR_BYTES


cdef int32_t _pack_window(const Windows* p, const uint8_t* weights, int32_t bias, v.i32* packed,
                          int lane) noexcept nogil:
    """Returns how many passes it needs."""
    cdef Py_ssize_t columns = p.each.shape.run_length, most_passes = _passes(p.each.weights), total = 0
    cdef Py_ssize_t pass_vectors = _pass_vectors(&p.each.shape), row, column, phase, shifted
    cdef int32_t weight, piece, turn, passes = 1
    cdef v.i32* vector
    for row in range(p.each.shape.run_count):
        for column in range(columns):
            weight, turn = byte_value(weights[0], p.each.weights) - p.each.weights.zero_point, 0
            weights += p.each.shape.channels
            total += weight
            while weight:
                piece = weight if most_passes == 1 else max(-128, min(weight, 127))
                for phase in range(p.phases):
                    shifted = row + phase * p.phase_rows
                    vector = packed + 4 + (phase * most_passes + turn) * pass_vectors
                    vector += 4 * (shifted // v.DOT_GROUP * columns + column)
                    (<v.dot_member*>vector)[v.dot_position(lane, shifted % v.DOT_GROUP)] = piece
                weight, turn = weight - piece, turn + 1
            passes = max(passes, turn)
    (<int32_t*>packed)[lane] = _folded_bias(bias, total, p.each.input)
    return passes


cdef Outcome _byte_windows(const void* params, char** operands, Py_ssize_t _first, Py_ssize_t _last) noexcept nogil:
    """For each four vectors of channels: a vector that starts with the number of passes that they need, their
    biases, and their weights as [phase, pass, group of rows, column]."""
    cdef const Windows* p = <const Windows*>params
    cdef Py_ssize_t channel, own
    cdef v.i32* quad
    memset(operands[PACKED], 0, _windows_size(p))
    for channel in range(p.joined * p.each.shape.channels):
        quad, own = <v.i32*>operands[PACKED] + channel // QUAD * _quad_vectors(p), channel % p.each.shape.channels
        (<int32_t*>quad)[0] = max((<int32_t*>quad)[0], _pack_window(
            p, <const uint8_t*>operands[WEIGHTS] + own, (<const int32_t*>operands[BIAS])[own],
            quad + 1 + channel % QUAD // v.LANES, channel % v.LANES))
    return DONE


def float_panels(**fields):
    """The kernel, and the size of what it writes."""
    cdef Weights params = fields
    size = _padded(params.channels) * (1 + params.run_count * _packed_floats(&params)) * sizeof(float) + 1
    return bind(_float_panels, &params, sizeof(params)), size


def byte_matrix(**fields):
    """The kernel, the size of what it writes, and whether that starts with a line of the zero point."""
    cdef ByteWeights params = fields
    if params.shape.layout == LINES:
        return bind(_byte_lines, &params, sizeof(params)), _byte_lines_size(&params), _offset_size(&params) > 0
    return bind(_byte_panels, &params, sizeof(params)), _byte_panels_size(&params), _offset_size(&params) > 0


def byte_windows(**fields):
    """The kernel, the size of what it writes, and the most times that the window may have to be walked."""
    cdef Windows params = fields
    return bind(_byte_windows, &params, sizeof(params)), _windows_size(&params), _passes(params.each.weights)


LANES = v.LANES
CHANNELS_PER_PANEL = PANEL_CHANNELS
PACKS_PAIRS = CAN_PAIR
NO_ROUNDING = UNROUNDED
DOT_GROUP = v.DOT_GROUP
STAGED_SHIFT = staged_zero_point(Bytes(0, True))  # what staging adds to an int8

include "scale_table.pxi"
