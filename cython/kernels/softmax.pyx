"""Softmax over the last axis. A unit is a row."""

from libc.float cimport FLT_MAX
from libc.stdint cimport int32_t, int64_t, uint8_t

cimport kernels.maths as maths
from kernels.lanes cimport MAXIMUM, SUM, first_lanes, fold_lanes, load_floats, store_floats
from kernels.requantize cimport PAIR, ByteRange, Narrowing, narrowing, store_narrowed
from runtime.kernel cimport DONE, Outcome, bind
cimport simd.vector as v


cdef enum:  # operands
    INPUT
    OUTPUT
    EXPONENTIALS  # int32[256]: exp of each distance below the row's maximum, with 31 fraction bits
    SCRATCH       # int32[depth]


cdef enum:
    SUM_INTEGER_BITS = 12
    ROWS_AT_ONCE = 8
    CACHED_FLOATS = 2048


cdef struct FloatSoftmax:
    Py_ssize_t depth
    float beta


cdef struct ByteSoftmax:
    Py_ssize_t depth
    bint is_signed
    ByteRange output


cdef inline void _float_rows(FloatSoftmax p, const float* input, float* output, Py_ssize_t count) noexcept nogil:
    """Each pass goes over all the rows, so that one row's folds overlap with another's work."""
    cdef Py_ssize_t whole = (p.depth - 1) // v.LANES, rest = p.depth - whole * v.LANES, row, at, i
    cdef v.f32 beta = v.f32_splat(p.beta), lowest = v.f32_splat(-FLT_MAX), x, total
    cdef v.f32[ROWS_AT_ONCE] folded, tails
    for row in range(count):
        at = row * p.depth
        x = v.f32_larger(load_floats(input + at + whole * v.LANES, rest, lowest), lowest)
        for i in range(whole):
            x = v.f32_larger(v.f32_load(input + at + i * v.LANES), x)
        folded[row] = fold_lanes(x, MAXIMUM)
    for row in range(count):
        at = row * p.depth
        tails[row] = v.f32_sub(v.f32_load(input + at + whole * v.LANES), folded[row])
        tails[row] = maths.bounded_exp(v.f32_mul(tails[row], beta))
        total = v.f32_select(first_lanes(rest), tails[row], v.f32_splat(0))
        for i in range(whole):
            x = maths.bounded_exp(v.f32_mul(v.f32_sub(v.f32_load(input + at + i * v.LANES), folded[row]), beta))
            v.f32_store(output + at + i * v.LANES, x)
            total = v.f32_add(total, x)
        folded[row] = total
    for row in range(count):
        folded[row] = v.f32_div(v.f32_splat(1), fold_lanes(folded[row], SUM))
    for row in range(count):
        at, x = row * p.depth, folded[row]
        for i in range(whole):
            v.f32_store(output + at + i * v.LANES, v.f32_mul(v.f32_load(output + at + i * v.LANES), x))
        store_floats(output + at + whole * v.LANES, v.f32_mul(tails[row], x), rest)


cdef Outcome _softmax_floats(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef FloatSoftmax p = (<const FloatSoftmax*>params)[0]
    cdef Py_ssize_t most = max(1, min(<Py_ssize_t>ROWS_AT_ONCE, CACHED_FLOATS // p.depth))
    while first < last:
        _float_rows(p, <const float*>operands[INPUT] + first * p.depth, <float*>operands[OUTPUT] + first * p.depth,
                    min(most, last - first))
        first += most
    return DONE


cdef inline int64_t _high_multiply(int64_t a, int64_t b) noexcept nogil:
    return (a * b + (1 << 30)) >> 31


cdef inline int32_t _reciprocal(int64_t normalised) noexcept nogil:
    """1 / x for x in [1, 2), both with 31 fraction bits: gemmlowp's three Newton steps from 48/17 - 32/17 * x/2."""
    cdef int64_t half = normalised >> 1
    cdef int64_t estimate = 1515870810 + _high_multiply(half, -1010580540)  # with 29 fraction bits
    cdef int _
    for _ in range(3):
        estimate += 4 * _high_multiply(estimate, (1 << 29) - _high_multiply(half, estimate))
    return min(2 * estimate, <int64_t>0x7FFFFFFF)


cdef inline void _byte_row(const ByteSoftmax* p, const uint8_t* input, char* output, const int32_t* exponentials,
                           int32_t* scratch) noexcept nogil:
    cdef uint8_t flip = 0x80 if p.is_signed else 0, largest = 0
    cdef Narrowing to = narrowing(p.output)
    cdef Py_ssize_t depth = p.depth, at
    cdef int64_t total = 0
    cdef int whole_bits = 0
    for at in range(depth):
        largest = max(largest, <uint8_t>(input[at] ^ flip))
    for at in range(depth):
        scratch[at] = exponentials[largest - (input[at] ^ flip)]
        total += (<int64_t>scratch[at] + (1 << (SUM_INTEGER_BITS - 1))) >> SUM_INTEGER_BITS
    while total >> (32 - SUM_INTEGER_BITS + whole_bits):
        whole_bits += 1
    # From a sum of 512 on, every share is below half a step. The reference aborts there.
    cdef v.i32 multiplier = v.i32_splat(_reciprocal(total << (SUM_INTEGER_BITS - whole_bits)) if whole_bits <= 8 else 0)
    cdef v.i32 shift = v.i32_splat(min(whole_bits, 8) + 23)
    at = 0
    while at < depth:
        store_narrowed(output + at, v.i32_rescale_half_up(v.i32_load(scratch + at), multiplier, shift),
                       v.i32_rescale_half_up(v.i32_load(scratch + at + v.LANES), multiplier, shift), &to, depth - at)
        at += PAIR


cdef Outcome _softmax_bytes(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const ByteSoftmax* p = <const ByteSoftmax*>params
    cdef Py_ssize_t row
    for row in range(first, last):
        _byte_row(p, <const uint8_t*>operands[INPUT] + row * p.depth, operands[OUTPUT] + row * p.depth,
                  <const int32_t*>operands[EXPONENTIALS], <int32_t*>operands[SCRATCH])
    return DONE


def floats(**fields):
    cdef FloatSoftmax params = fields
    return bind(_softmax_floats, &params, sizeof(params))


def quantized(**fields):
    cdef ByteSoftmax params = fields
    return bind(_softmax_bytes, &params, sizeof(params))
