"""Bilinear resizing, with the reference's arithmetic for each integer type. A unit is an output row."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t

from kernels.lanes cimport store_floats, store_narrow
from kernels.quantized cimport Bytes, load_centred
from kernels.requantize cimport shift_rounding_away
from runtime.kernel cimport DONE, Outcome, bind
cimport simd.vector as v


cdef enum:  # operands
    INPUT
    OUTPUT
    ROWS     # a Sample for each output row
    COLUMNS


cdef enum:
    WEIGHT_BITS = 10
    ONE = 1 << WEIGHT_BITS


cdef enum Kind:
    FLOAT32
    UINT8
    INT8
    INT16


cdef union Weight:
    float real       # FLOAT32 and UINT8
    int32_t integer  # of ONE


# Two neighbouring inputs, and the weight of the second.
cdef struct Sample:
    int32_t low
    int32_t high
    Weight weight


cdef struct Resizing:
    Kind kind
    Py_ssize_t in_width
    Py_ssize_t out_width
    Py_ssize_t channels


# Top left, bottom left, top right, bottom right: the order in which the reference adds them.
cdef struct Corners:
    const uint8_t* inputs[4]
    Weight down
    Weight across


cdef inline void _blend_floats(const Corners* c, uint8_t* output, Py_ssize_t channels, Py_ssize_t room,
                               const bint is_byte) noexcept nogil:
    cdef float down, across
    cdef v.f32 total
    cdef Py_ssize_t at = 0
    cdef int i
    while at < channels:
        total = v.f32_splat(0)
        for i in range(4):
            down, across = c.down.real if i & 1 else 1 - c.down.real, c.across.real if i & 2 else 1 - c.across.real
            if is_byte:
                total = v.f32_add(total, v.f32_mul(
                    v.f32_mul(v.f32_from_i32(v.i32_from_u8(c.inputs[i] + at)), v.f32_splat(down)), v.f32_splat(across)))
            else:
                total = v.f32_fma(v.f32_load(c.inputs[i] + 4 * at), v.f32_splat(down * across), total)
        if is_byte:
            store_narrow(output + at, v.f32_truncate(v.f32_add(total, v.f32_splat(0.5))), 1, room - at)
        else:
            store_floats(output + 4 * at, total, room - at)
        at += v.LANES


cdef inline int32_t _weight(const Corners* c, const int corner) noexcept nogil:
    return ((c.down.integer if corner & 1 else ONE - c.down.integer)
            * (c.across.integer if corner & 2 else ONE - c.across.integer))


cdef inline void _blend_int8(const Corners* c, uint8_t* output, Py_ssize_t channels, Py_ssize_t room) noexcept nogil:
    cdef v.i32 total
    cdef Py_ssize_t at = 0
    cdef int i
    while at < channels:
        total = v.i32_splat(0)
        for i in range(4):
            total = v.i32_add(total, v.i32_mul(load_centred(c.inputs[i] + at, Bytes(0, True)),
                                               v.i32_splat(_weight(c, i))))
        store_narrow(output + at, shift_rounding_away(total, v.i32_splat(2 * WEIGHT_BITS)), 1, room - at)
        at += v.LANES


cdef inline void _blend_int16(Corners c, int16_t* output, Py_ssize_t channels) noexcept nogil:
    cdef int64_t total
    cdef Py_ssize_t at
    cdef int i
    for at in range(channels):
        total = 0
        for i in range(4):
            total += <int64_t>(<const int16_t*>c.inputs[i])[at] * _weight(&c, i)
        output[at] = (total + ONE * ONE // 2 - (total < 0)) >> (2 * WEIGHT_BITS)


cdef inline void _resize_rows(Resizing p, char** operands, Py_ssize_t first, Py_ssize_t last,
                              const Kind kind) noexcept nogil:
    cdef Py_ssize_t pixel_bytes = p.channels * (4 if kind == FLOAT32 else 2 if kind == INT16 else 1), y, x, room
    cdef const uint8_t* input = <const uint8_t*>operands[INPUT]
    cdef const Sample* columns = <const Sample*>operands[COLUMNS]
    cdef uint8_t* output = <uint8_t*>operands[OUTPUT] + first * p.out_width * pixel_bytes
    cdef Sample row, column
    cdef Corners c
    cdef int i
    for y in range(first, last):
        row = (<const Sample*>operands[ROWS])[y]
        for x in range(p.out_width):
            column = columns[x]
            c.down, c.across = row.weight, column.weight
            for i in range(4):
                c.inputs[i] = input + pixel_bytes * (
                    (row.high if i & 1 else row.low) * p.in_width + (column.high if i & 2 else column.low))
            room = (p.out_width - x) * p.channels  # whole vectors spill into pixels that are written next
            if kind == INT8:
                _blend_int8(&c, output, p.channels, room)
            elif kind == INT16:
                _blend_int16(c, <int16_t*>output, p.channels)
            else:
                _blend_floats(&c, output, p.channels, room, kind == UINT8)
            output += pixel_bytes


cdef Outcome _resize(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef Resizing p = (<const Resizing*>params)[0]
    if p.kind == FLOAT32:
        _resize_rows(p, operands, first, last, FLOAT32)
    elif p.kind == UINT8:
        _resize_rows(p, operands, first, last, UINT8)
    elif p.kind == INT8:
        _resize_rows(p, operands, first, last, INT8)
    else:
        _resize_rows(p, operands, first, last, INT16)
    return DONE


def bilinear(**fields):
    cdef Resizing params = fields
    return bind(_resize, &params, sizeof(params))
