"""Sums over the middle axis of [outer, count, inner]. A unit is one position of the outer axis."""

from libc.stdint cimport int32_t, uint8_t

from kernels.lanes cimport load_floats, store_floats, sum_of_lanes
from kernels.quantized cimport Bytes, load_centred
from kernels.requantize cimport PAIR, ByteRange, Narrowing, Scale, narrowing, rescale_all, store_narrowed
from runtime.kernel cimport DONE, Outcome, bind
cimport simd.vector as v


cdef enum:  # operands
    INPUT
    OUTPUT


cdef enum:
    CHAINS = 4  # independent sums, to hide the latency of an addition


cdef struct FloatSum:
    Py_ssize_t count
    Py_ssize_t inner
    float divisor


cdef struct ByteSum:
    Py_ssize_t count
    Py_ssize_t inner
    Bytes input
    Scale scale
    ByteRange output


cdef inline v.f32 _sum_vectors(const float* input, Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    cdef v.f32[CHAINS] sums
    cdef Py_ssize_t i = 0
    cdef int chain
    for chain in range(CHAINS):
        sums[chain] = v.f32_splat(0)
    while i + CHAINS <= count:
        for chain in range(CHAINS):
            sums[chain] = v.f32_add(sums[chain], v.f32_load(input + (i + chain) * step))
        i += CHAINS
    while i < count:
        sums[0] = v.f32_add(sums[0], v.f32_load(input + i * step))
        i += 1
    return v.f32_add(v.f32_add(sums[0], sums[1]), v.f32_add(sums[2], sums[3]))


cdef Outcome _sum_floats(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef FloatSum p = (<const FloatSum*>params)[0]
    cdef Py_ssize_t whole = p.count // v.LANES, unit, at
    cdef const float* input
    cdef float* output
    cdef v.f32 tail
    for unit in range(first, last):
        input = <const float*>operands[INPUT] + unit * p.count * p.inner
        output = <float*>operands[OUTPUT] + unit * p.inner
        if p.inner == 1:
            tail = load_floats(input + whole * v.LANES, p.count % v.LANES, v.f32_splat(0))
            output[0] = sum_of_lanes(v.f32_add(_sum_vectors(input, whole, v.LANES), tail)) / p.divisor
            continue
        at = 0
        while at < p.inner:
            store_floats(output + at, v.f32_div(_sum_vectors(input + at, p.count, p.inner), v.f32_splat(p.divisor)),
                         p.inner - at)
            at += v.LANES
    return DONE


cdef inline v.i32 _sum_run(const uint8_t* input, Py_ssize_t count, Bytes kind) noexcept nogil:
    """In every lane. The compiler vectorises this loop."""
    cdef uint8_t flip = 0x80 if kind.is_signed else 0
    cdef unsigned int total = 0
    cdef Py_ssize_t i
    for i in range(count):
        total += <uint8_t>(input[i] ^ flip)
    return v.i32_splat(<int32_t>(total - count * (kind.zero_point + flip)))


cdef Outcome _sum_bytes(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef ByteSum p = (<const ByteSum*>params)[0]
    cdef Narrowing to = narrowing(p.output)
    cdef const uint8_t* input
    cdef Py_ssize_t unit, at, i
    cdef v.i32 a, b
    for unit in range(first, last):
        input, at = <const uint8_t*>operands[INPUT] + unit * p.count * p.inner, 0
        while at < p.inner:
            a = b = v.i32_splat(0)
            if p.inner == 1:
                a = _sum_run(input, p.count, p.input)
            else:
                for i in range(p.count):
                    a = v.i32_add(a, load_centred(input + i * p.inner + at, p.input))
                    b = v.i32_add(b, load_centred(input + i * p.inner + at + v.LANES, p.input))
            store_narrowed(operands[OUTPUT] + unit * p.inner + at, rescale_all(a, p.scale),
                           rescale_all(b, p.scale), &to, p.inner - at)
            at += PAIR
    return DONE


def sum_floats(**fields):
    cdef FloatSum params = fields
    return bind(_sum_floats, &params, sizeof(params))


def sum_quantized(**fields):
    cdef ByteSum params = fields
    return bind(_sum_bytes, &params, sizeof(params))
