"""Weights, rearranged for the convolution and depthwise kernels. Each kernel here has one unit."""

from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from kernels.lanes cimport transpose
from kernels.quantized cimport Bytes, byte_value, staged_zero_point
from kernels.requantize cimport QUAD
from kernels.tile cimport PANEL_CHANNELS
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


cdef struct ByteWeights:
    Weights shape
    Bytes input
    Bytes weights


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


cdef Outcome _float_panels(const void* params, char** operands, Py_ssize_t _first, Py_ssize_t _last) noexcept nogil:
    cdef const Weights* p = <const Weights*>params
    cdef Py_ssize_t row_bytes = p.run_count * p.run_length * sizeof(float), channel = 0, count, width
    cdef char* panel = operands[PACKED]
    while channel < p.channels:
        count = min(<Py_ssize_t>PANEL_CHANNELS, p.channels - channel)
        width = _padded(count)
        if count < width:
            memset(panel, 0, width * (sizeof(float) + row_bytes))
        memcpy(panel, operands[BIAS] + channel * sizeof(float), count * sizeof(float))
        panel += width * sizeof(float)
        _interleave(panel, width, operands[WEIGHTS] + channel * row_bytes, row_bytes, count, row_bytes, 0,
                    sizeof(float))
        panel += width * row_bytes
        channel += count
    return DONE


cdef inline Py_ssize_t _run_groups(const Weights* shape) noexcept nogil:
    return ceil_divide(shape.run_length, v.DOT_GROUP)


cdef inline Py_ssize_t _byte_channel_size(const Weights* shape) noexcept nogil:
    return sizeof(int32_t) + shape.run_count * _run_groups(shape) * v.DOT_GROUP


cdef char* _offset_panel(const ByteWeights* p, char* panel) noexcept nogil:
    """One vector of channels whose every weight is the zero point."""
    cdef Py_ssize_t _, member, lane
    panel += v.VECTOR_BYTES
    for _ in range(p.shape.run_count):
        for member in range(p.shape.run_length):
            for lane in range(v.LANES):
                panel[(member // v.DOT_GROUP * v.LANES + lane) * v.DOT_GROUP + member % v.DOT_GROUP] = (
                    _signed_zero_point(p.weights))
        panel += _run_groups(&p.shape) * v.LANES * v.DOT_GROUP
    return panel


cdef Py_ssize_t _byte_panels_size(const ByteWeights* p) noexcept nogil:
    cdef Py_ssize_t channels = _padded(p.shape.channels) + (v.LANES if _signed_zero_point(p.weights) else 0)
    return channels * _byte_channel_size(&p.shape)


cdef Outcome _byte_panels(const void* params, char** operands, Py_ssize_t _first, Py_ssize_t _last) noexcept nogil:
    cdef const ByteWeights* p = <const ByteWeights*>params
    cdef Py_ssize_t row = p.shape.run_count * p.shape.run_length, channel = 0, count, width, lane, i, run
    cdef uint32_t flip = 0 if p.weights.is_signed else 0x80808080U, total
    cdef const char* source
    cdef char* panel = operands[PACKED]
    memset(panel, 0, _byte_panels_size(p))
    if _signed_zero_point(p.weights):
        panel = _offset_panel(p, panel)
    while channel < p.shape.channels:
        count = min(<Py_ssize_t>PANEL_CHANNELS, p.shape.channels - channel)
        width, source = _padded(count), operands[WEIGHTS] + channel * row
        for lane in range(count):
            total = 0
            for i in range(row):
                total += <int8_t>(source[lane * row + i] ^ <char>flip)
            (<int32_t*>panel)[lane] = _folded_bias((<int32_t*>operands[BIAS])[channel + lane],
                                                   total - row * _signed_zero_point(p.weights), p.input)
        panel += width * sizeof(int32_t)
        for run in range(p.shape.run_count):
            _interleave(panel, width, source + run * p.shape.run_length, row, count, p.shape.run_length, flip,
                        v.DOT_GROUP)
            panel += width * _run_groups(&p.shape) * v.DOT_GROUP
        channel += count
    return DONE


cdef Py_ssize_t _passes(Bytes weights) noexcept nogil:
    """A weight less its zero point has 9 bits. Where `dot` takes 8, it is split, and the window walked again."""
    if sizeof(v.dot_member) > 1 or _signed_zero_point(weights) == 0:
        return 1
    return 3 if _signed_zero_point(weights) == -128 else 2


cdef Py_ssize_t _window_vectors(const ByteWeights* p) noexcept nogil:
    return 4 * (1 + _passes(p.weights) * ceil_divide(p.shape.run_count, v.DOT_GROUP) * p.shape.run_length)


cdef void _pack_window(const ByteWeights* p, const uint8_t* weights, int32_t bias, v.i32* packed,
                       int lane) noexcept nogil:
    cdef Py_ssize_t rows = p.shape.run_count, groups = ceil_divide(rows, v.DOT_GROUP), passes = _passes(p.weights)
    cdef Py_ssize_t columns = p.shape.run_length, total = 0, row, column, turn
    cdef int32_t weight, piece
    cdef v.dot_member* members
    for row in range(rows):
        for column in range(columns):
            weight = byte_value(weights[0], p.weights) - p.weights.zero_point
            weights += p.shape.channels
            total += weight
            for turn in range(passes):
                piece = weight if passes == 1 else max(-128, min(weight, 127))
                weight -= piece
                members = <v.dot_member*>&packed[4 + 4 * ((turn * groups + row // v.DOT_GROUP) * columns + column)]
                members[v.dot_position(lane, row % v.DOT_GROUP)] = piece
    (<int32_t*>packed)[lane] = _folded_bias(bias, total, p.input)


cdef Outcome _byte_windows(const void* params, char** operands, Py_ssize_t _first, Py_ssize_t _last) noexcept nogil:
    """For each four vectors of channels: their biases, then their weights as [pass, group of rows, column]."""
    cdef const ByteWeights* p = <const ByteWeights*>params
    cdef v.i32* packed = <v.i32*>operands[PACKED]
    cdef Py_ssize_t vectors = _window_vectors(p), channel
    memset(packed, 0, ceil_divide(p.shape.channels, QUAD) * vectors * v.VECTOR_BYTES)
    for channel in range(p.shape.channels):
        _pack_window(p, <const uint8_t*>operands[WEIGHTS] + channel, (<const int32_t*>operands[BIAS])[channel],
                     packed + channel // QUAD * vectors + channel % QUAD // v.LANES, channel % v.LANES)
    return DONE


def float_panels(**fields):
    """The kernel, and the size of what it writes."""
    cdef Weights params = fields
    size = _padded(params.channels) * (1 + params.run_count * params.run_length) * sizeof(float)
    return bind(_float_panels, &params, sizeof(params)), size


def byte_panels(**fields):
    """The kernel, the size of what it writes, and whether that starts with a panel for the zero point."""
    cdef ByteWeights params = fields
    has_offset = _signed_zero_point(params.weights) != 0
    return bind(_byte_panels, &params, sizeof(params)), _byte_panels_size(&params), has_offset


def byte_windows(**fields):
    """The kernel, the size of what it writes, and how many times the window is to be walked."""
    cdef ByteWeights params = fields
    size = ceil_divide(params.shape.channels, QUAD) * _window_vectors(&params) * v.VECTOR_BYTES
    return bind(_byte_windows, &params, sizeof(params)), size, _passes(params.weights)


LANES = v.LANES
DOT_GROUP = v.DOT_GROUP
STAGED_SHIFT = staged_zero_point(Bytes(0, True))  # what staging adds to an int8
