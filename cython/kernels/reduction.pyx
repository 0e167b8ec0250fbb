"""Folds over the middle axis of [outer, count, inner]. A unit is one position of the outer axis."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t

from kernels.lanes cimport (
    MAXIMUM,
    MINIMUM,
    PRODUCT,
    SUM,
    Fold,
    combine,
    first_lane,
    fold_lanes,
    load_floats,
    store_floats,
)
from kernels.numbers cimport FLOAT32, FLOAT64, INT32, Number, combine_numbers, number_t
from kernels.quantized cimport Bytes, load_centred
from kernels.requantize cimport PAIR, ByteRange, Narrowing, Scale, narrowing, rescale_all, store_narrowed
from runtime.kernel cimport DONE, Outcome, bind
cimport simd.vector as v


cdef enum:  # operands
    INPUT
    OUTPUT


cdef enum:
    CHAINS = 4  # independent totals, to hide the latency of an addition


cdef struct Reduction:
    Py_ssize_t count  # at least one
    Py_ssize_t inner
    Fold fold
    Number number
    float divisor     # of a float32 result


cdef struct ByteSum:
    Py_ssize_t count
    Py_ssize_t inner
    Bytes input
    Scale scale
    ByteRange output


cdef inline v.f32 _neutral(const Fold fold) noexcept nogil:
    return v.f32_splat(0 if fold == SUM else 1 if fold == PRODUCT else -INFINITY if fold == MAXIMUM else INFINITY)


cdef inline v.f32 _fold_vectors(const float* input, Py_ssize_t count, Py_ssize_t step, const Fold fold) noexcept nogil:
    cdef v.f32[CHAINS] totals
    cdef Py_ssize_t i = 0
    cdef int chain
    for chain in range(CHAINS):
        totals[chain] = _neutral(fold)
    while i + CHAINS <= count:
        for chain in range(CHAINS):
            totals[chain] = combine(totals[chain], v.f32_load(input + (i + chain) * step), fold)
        i += CHAINS
    while i < count:
        totals[0] = combine(totals[0], v.f32_load(input + i * step), fold)
        i += 1
    return combine(combine(totals[0], totals[1], fold), combine(totals[2], totals[3], fold), fold)


cdef inline void _fold_floats(Reduction p, char** operands, Py_ssize_t first, Py_ssize_t last,
                              const Fold fold) noexcept nogil:
    cdef Py_ssize_t whole = p.count // v.LANES, unit, at
    cdef const float* input
    cdef float* output
    cdef v.f32 total
    for unit in range(first, last):
        input = <const float*>operands[INPUT] + unit * p.count * p.inner
        output = <float*>operands[OUTPUT] + unit * p.inner
        if p.inner == 1:
            total = load_floats(input + whole * v.LANES, p.count % v.LANES, _neutral(fold))
            if whole:
                total = combine(_fold_vectors(input, whole, v.LANES, fold), total, fold)
            output[0] = first_lane(fold_lanes(total, fold)) / p.divisor
            continue
        at = 0
        while at < p.inner:
            total = _fold_vectors(input + at, p.count, p.inner, fold)
            store_floats(output + at, v.f32_div(total, v.f32_splat(p.divisor)), p.inner - at)
            at += v.LANES


cdef inline void _fold_numbers(Reduction p, const number_t* input, number_t* output, Py_ssize_t first, Py_ssize_t last,
                               const Fold fold) noexcept nogil:
    cdef Py_ssize_t unit, i, at
    cdef number_t total
    for unit in range(first, last):
        if p.inner == 1:
            total = input[unit * p.count]
            for i in range(1, p.count):
                total = combine_numbers(total, input[unit * p.count + i], fold)
            output[unit] = total
            continue
        for at in range(p.inner):
            output[unit * p.inner + at] = input[unit * p.count * p.inner + at]
        for i in range(1, p.count):
            for at in range(p.inner):
                output[unit * p.inner + at] = combine_numbers(
                    output[unit * p.inner + at], input[(unit * p.count + i) * p.inner + at], fold)


cdef inline void _fold(Reduction p, char** operands, Py_ssize_t first, Py_ssize_t last, const Fold fold) noexcept nogil:
    if p.number == FLOAT32:
        _fold_floats(p, operands, first, last, fold)
    elif p.number == FLOAT64:
        _fold_numbers(p, <double*>operands[INPUT], <double*>operands[OUTPUT], first, last, fold)
    elif p.number == INT32:
        _fold_numbers(p, <int32_t*>operands[INPUT], <int32_t*>operands[OUTPUT], first, last, fold)
    else:
        _fold_numbers(p, <int64_t*>operands[INPUT], <int64_t*>operands[OUTPUT], first, last, fold)


cdef Outcome _reduce(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef Reduction p = (<const Reduction*>params)[0]
    if p.fold == SUM:
        _fold(p, operands, first, last, SUM)
    elif p.fold == PRODUCT:
        _fold(p, operands, first, last, PRODUCT)
    elif p.fold == MAXIMUM:
        _fold(p, operands, first, last, MAXIMUM)
    else:
        _fold(p, operands, first, last, MINIMUM)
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


def reduce(**fields):
    cdef Reduction params = fields
    return bind(_reduce, &params, sizeof(params))


def sum_quantized(**fields):
    cdef ByteSum params = fields
    return bind(_sum_bytes, &params, sizeof(params))


cdef Outcome _is_moderate(const void* _params, char** operands, Py_ssize_t _first, Py_ssize_t count) noexcept nogil:
    cdef const float* input = <const float*>operands[INPUT]
    cdef v.i32 magnitude = v.i32_splat(0x7FFFFFFF)
    cdef v.i32 tail = v.f32_bits(load_floats(input + count - count % v.LANES, count % v.LANES, v.f32_splat(0)))
    cdef v.i32[2] largest
    cdef Py_ssize_t i
    largest[0] = largest[1] = v.i32_and(tail, magnitude)
    for i in range(count // v.LANES):  # two chains, which take turns
        largest[0] = v.i32_max(largest[0], v.i32_and(v.i32_load(input + i * v.LANES), magnitude))
        largest[0], largest[1] = largest[1], largest[0]
    operands[OUTPUT][0] = not v.i32_any(v.i32_less(v.f32_bits(v.f32_splat(1e20)), v.i32_max(largest[0], largest[1])))
    return DONE


def is_moderate():
    """Writes one bool: whether the first `last` floats are all far from overflowing, and none is NaN."""
    return bind(_is_moderate, NULL, 0)
