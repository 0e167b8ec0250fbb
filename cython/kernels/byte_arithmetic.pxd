# Instructions (see instruction.pxd) that do a whole 8-bit operator. A third stream is a table that holds a Recipe.

from libc.stdint cimport int32_t

from kernels.instruction cimport GROUP, Parameter, Stream
from kernels.lanes cimport store_bytes
from kernels.requantize cimport QUAD, ByteRange, Narrowing, Scale, narrowed, narrowing, rescale_all, rescale_right
from runtime.kernel cimport DONE, Outcome
cimport simd.vector as v


cdef struct Input:
    int32_t flip        # makes it unsigned
    int32_t zero_point  # once unsigned
    Scale scale         # of a sum's term, which is first shifted left by `headroom`
    int32_t weight      # the same, all the way to the output, as a number with `fraction_bits`


cdef struct Recipe:
    Input inputs[2]
    Scale scale
    ByteRange output
    int32_t headroom       # the rest is for sums
    int32_t fraction_bits
    int32_t margin         # a bound on how far the weighted sum is from the reference's, before the last rounding


cdef inline v.i32 _load(Stream stream, const Input* input, const int vector) noexcept nogil:
    cdef const char* at = stream.data + vector * v.LANES // GROUP * stream.step + vector * v.LANES % GROUP
    return v.i32_xor(v.i32_from_u8(at), v.i32_splat(input.flip))


cdef inline v.i32 _centred(Stream stream, const Input* input, const int vector) noexcept nogil:
    return v.i32_sub(_load(stream, input, vector), v.i32_splat(input.zero_point))


cdef inline v.i32 _exact_sum(const Recipe* p, Stream a, Stream b, const int vector) noexcept nogil:
    cdef v.i32 headroom = v.i32_splat(p.headroom)
    cdef v.i32 x = rescale_all(v.i32_shift_left(_centred(a, &p.inputs[0], vector), headroom), p.inputs[0].scale)
    cdef v.i32 y = rescale_all(v.i32_shift_left(_centred(b, &p.inputs[1], vector), headroom), p.inputs[1].scale)
    return rescale_all(v.i32_add(x, y) if p.inputs[1].weight > 0 else v.i32_sub(x, y), p.scale)


cdef inline Outcome add_bytes(char* output, Stream* a_stream, Stream* b_stream, Stream* table, Py_ssize_t count,
                              const Parameter* _parameters) noexcept nogil:
    """The reference rounds three times, but that matters only close to a tie. Elsewhere a weighted sum will do."""
    cdef Recipe p = (<const Recipe*>table.data)[0]
    cdef Narrowing to = narrowing(p.output)
    cdef Stream a = a_stream[0], b = b_stream[0]
    cdef v.i32 start = v.i32_splat((1 << p.fraction_bits >> 1) + p.margin - p.inputs[0].zero_point * p.inputs[0].weight
                                   - p.inputs[1].zero_point * p.inputs[1].weight)
    cdef v.i32 fraction = v.i32_splat((1 << p.fraction_bits) - 1), nearest, total
    cdef v.i32[4] quad
    cdef int i
    while count > 0:
        nearest = fraction
        for i in range(4):
            total = v.i32_add(v.i32_add(v.i32_mul(_load(a, &p.inputs[0], i), v.i32_splat(p.inputs[0].weight)), start),
                              v.i32_mul(_load(b, &p.inputs[1], i), v.i32_splat(p.inputs[1].weight)))
            nearest = v.i32_min(nearest, v.i32_and(total, fraction))
            quad[i] = v.i32_shift_right(total, v.i32_splat(p.fraction_bits))
        if v.i32_any(v.i32_less(nearest, v.i32_splat(2 * p.margin))):
            for i in range(4):
                quad[i] = _exact_sum(<const Recipe*>table.data, a, b, i)
        store_bytes(output, narrowed(quad, &to), count)
        a.data, b.data = a.data + QUAD // GROUP * a.step, b.data + QUAD // GROUP * b.step
        output, count = output + QUAD, count - QUAD
    return DONE


cdef inline Outcome multiply_bytes(char* output, Stream* a_stream, Stream* b_stream, Stream* table, Py_ssize_t count,
                                   const Parameter* _parameters) noexcept nogil:
    """The scale's exponent is negative."""
    cdef Recipe p = (<const Recipe*>table.data)[0]
    cdef Narrowing to = narrowing(p.output)
    cdef Stream a = a_stream[0], b = b_stream[0]
    cdef v.i32[4] quad
    cdef int i
    while count > 0:
        for i in range(4):
            quad[i] = rescale_right(v.i32_mul(_centred(a, &p.inputs[0], i), _centred(b, &p.inputs[1], i)),
                                    v.i32_splat(p.scale.multiplier), v.i32_splat(p.scale.exponent))
        store_bytes(output, narrowed(quad, &to), count)
        a.data, b.data = a.data + QUAD // GROUP * a.step, b.data + QUAD // GROUP * b.step
        output, count = output + QUAD, count - QUAD
    return DONE


cdef inline Outcome choose_bytes(char* output, Stream* a, Stream* b, Stream* _unused, Py_ssize_t count,
                                 const Parameter* parameters) noexcept nogil:
    """The greater once both are xor the parameter, which so decides their sign, and whether it is the lesser."""
    cdef v.u8 flip = v.u8_splat(parameters[0].integer), x = v.u8_splat(a.data[0]), y = v.u8_splat(b.data[0])
    cdef Stream first = a[0], second = b[0]
    cdef Py_ssize_t at = 0
    while at < count:
        x, y = v.u8_load(first.data + at) if first.step else x, v.u8_load(second.data + at) if second.step else y
        store_bytes(output + at, v.u8_xor(v.u8_max(v.u8_xor(x, flip), v.u8_xor(y, flip)), flip), count - at)
        at += v.VECTOR_BYTES
    return DONE
