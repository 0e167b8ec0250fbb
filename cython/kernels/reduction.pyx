"""Folds over the middle axis of [outer, count, inner]. A unit is one position of the outer axis."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t

from kernels.lanes cimport (
    MAXIMUM,
    MINIMUM,
    PRODUCT,
    SUM,
    Fold,
    are_moderate,
    combine,
    first_integer,
    first_lane,
    first_lanes,
    fold_lanes,
    load_floats,
    store_bytes,
    store_floats,
    store_integers,
    sum_lanes,
)
from kernels.numbers cimport FLOAT32, FLOAT64, INT32, Number, combine_numbers, number_t
from kernels.quantized cimport Bytes, input_flip
from kernels.requantize cimport PAIR, ByteRange, Narrowing, Scale, narrowing, rescale_all, store_narrowed
from runtime.kernel cimport DONE, Outcome, bind
cimport simd.vector as v


cdef enum:  # operands
    INPUT
    OUTPUT


cdef enum:
    CHAINS = 4  # independent totals, to hide the latency of an addition
    POSITION_BITS = 21


cdef struct Reduction:
    Py_ssize_t count  # at least one
    Py_ssize_t inner
    Fold fold
    Number number
    double divisor    # of a float32 result


cdef struct ByteSum:
    Py_ssize_t count
    Py_ssize_t inner
    Bytes input
    Scale scale
    ByteRange output


cdef struct ByteExtreme:
    Py_ssize_t count
    Py_ssize_t inner
    uint8_t flip  # makes the byte that is wanted the largest unsigned one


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
            output[0] = first_lane(fold_lanes(total, fold)) / <float>p.divisor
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


cdef inline int32_t _sum_run(const uint8_t* input, Py_ssize_t count, v.i32 flip) noexcept nogil:
    cdef Py_ssize_t whole = count - count % v.LANES, at = 0
    cdef v.i32 total = v.i32_and(v.i32_xor(v.i32_from_u8(input + whole), flip), first_lanes(count - whole))
    while at < whole:
        total = v.i32_add(total, v.i32_xor(v.i32_from_u8(input + at), flip))
        at += v.LANES
    return first_integer(sum_lanes(total))


cdef inline void _store_sums(const ByteSum* p, char* output, v.i32 a, v.i32 b, Py_ssize_t count) noexcept nogil:
    """From sums of unsigned bytes."""
    cdef v.i32 zeros = v.i32_splat(<int32_t>(p.count * (p.input.zero_point + 128 * p.input.is_signed)))
    cdef Narrowing to = narrowing(p.output)
    store_narrowed(output, rescale_all(v.i32_sub(a, zeros), p.scale), rescale_all(v.i32_sub(b, zeros), p.scale), &to,
                   count)


cdef Outcome _sum_byte_runs(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef ByteSum p = (<const ByteSum*>params)[0]
    cdef v.i32 flip = v.i32_splat(128 * p.input.is_signed)
    cdef v.i32[2] sums
    cdef Py_ssize_t i
    sums[0] = sums[1] = flip
    while first < last:
        for i in range(min(last - first, <Py_ssize_t>PAIR)):
            (<int32_t*>sums)[i] = _sum_run(<const uint8_t*>operands[INPUT] + (first + i) * p.count, p.count, flip)
        _store_sums(&p, operands[OUTPUT] + first, sums[0], sums[1], last - first)
        first += PAIR
    return DONE


cdef Outcome _sum_bytes(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    """A dot product with ones adds several rows at once."""
    cdef ByteSum p = (<const ByteSum*>params)[0]
    cdef v.u8 unit_bytes = v.u8_splat(1), dot_flip = v.u8_splat(input_flip(p.input))
    cdef v.i32 flip = v.i32_splat(128 * p.input.is_signed), ones = v.dot_weights(&unit_bytes), a, b
    cdef Py_ssize_t groups = p.count // v.DOT_GROUP, unit, at, i, _
    cdef const uint8_t* rows[v.DOT_GROUP]
    cdef const uint8_t* input
    cdef v.i32[2] pair
    cdef int member
    for unit in range(first, last):
        at = 0
        while at < p.inner:
            input = <const uint8_t*>operands[INPUT] + unit * p.count * p.inner + at
            a = b = v.i32_splat(0 if v.DOT_UNSIGNED else <int32_t>(128 * v.DOT_GROUP * groups))
            for _ in range(groups):
                for member in range(v.DOT_GROUP):
                    rows[member], input = input, input + p.inner
                v.dot_interleave(pair, rows, dot_flip)
                a, b = v.dot(a, pair[0], ones), v.dot(b, pair[1], ones)
            for i in range(p.count % v.DOT_GROUP):
                a = v.i32_add(a, v.i32_xor(v.i32_from_u8(input + i * p.inner), flip))
                b = v.i32_add(b, v.i32_xor(v.i32_from_u8(input + i * p.inner + v.LANES), flip))
            _store_sums(&p, operands[OUTPUT] + unit * p.inner + at, a, b, p.inner - at)
            at += PAIR
    return DONE


cdef inline v.u8 _largest_of(const uint8_t* input, Py_ssize_t count, Py_ssize_t step, v.u8 flip) noexcept nogil:
    cdef v.u8 largest = v.u8_splat(0)
    cdef Py_ssize_t i
    for i in range(count):
        largest = v.u8_max(largest, v.u8_xor(v.u8_load(input + i * step), flip))
    return largest


cdef inline uint8_t _largest_in_run(const uint8_t* input, Py_ssize_t count, uint8_t flip) noexcept nogil:
    """The compiler vectorises the loops over single bytes."""
    cdef uint8_t[v.VECTOR_BYTES] lanes
    cdef uint8_t largest = 0
    cdef Py_ssize_t i
    if count < v.VECTOR_BYTES:
        for i in range(count):
            largest = max(largest, <uint8_t>(input[i] ^ flip))
        return largest
    v.u8_store(lanes, v.u8_max(_largest_of(input, count // v.VECTOR_BYTES, v.VECTOR_BYTES, v.u8_splat(flip)),
                               _largest_of(input + count - v.VECTOR_BYTES, 1, 0, v.u8_splat(flip))))
    for i in range(v.VECTOR_BYTES):
        largest = max(largest, lanes[i])
    return largest


cdef Outcome _largest_bytes(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef ByteExtreme p = (<const ByteExtreme*>params)[0]
    cdef v.u8 flip = v.u8_splat(p.flip)
    cdef const uint8_t* input
    cdef Py_ssize_t unit, at
    for unit in range(first, last):
        input, at = <const uint8_t*>operands[INPUT] + unit * p.count * p.inner, 0
        if p.inner == 1:
            operands[OUTPUT][unit] = _largest_in_run(input, p.count, p.flip) ^ p.flip
            continue
        while at < p.inner:
            store_bytes(operands[OUTPUT] + unit * p.inner + at,
                        v.u8_xor(_largest_of(input + at, p.count, p.inner, flip), flip), p.inner - at)
            at += v.VECTOR_BYTES
    return DONE


cdef inline v.i32 _keys(const uint8_t* input, v.i32 positions, uint8_t flip) noexcept nogil:
    """They order by value, and then the earlier first. Bit 29 makes them normal floats, in the same order."""
    cdef v.i32 keys = v.i32_or(v.i32_shift_left(v.i32_from_u8(input), v.i32_splat(POSITION_BITS)), positions)
    return v.i32_xor(keys, v.i32_splat(((257 + flip) << POSITION_BITS) - 1))


cdef inline v.i32 _positions(v.i32 keys) noexcept nogil:
    cdef v.i32 mask = v.i32_splat((1 << POSITION_BITS) - 1)
    return v.i32_xor(v.i32_and(keys, mask), mask)


cdef inline int32_t _position_in_run(const uint8_t* input, Py_ssize_t count, uint8_t flip) noexcept nogil:
    cdef Py_ssize_t at = (count - 1) // v.LANES * v.LANES
    cdef v.i32 positions = v.i32_add(v.i32_lane_numbers(), v.i32_splat(at))
    cdef v.i32 best = v.i32_and(_keys(input + at, positions, flip), first_lanes(count - at))
    while at:
        at, positions = at - v.LANES, v.i32_sub(positions, v.i32_splat(v.LANES))
        best = v.i32_max(best, _keys(input + at, positions, flip))
    return first_integer(_positions(v.f32_bits(fold_lanes(v.f32_from_bits(best), MAXIMUM))))


cdef Outcome _find_largest(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef ByteExtreme p = (<const ByteExtreme*>params)[0]
    cdef const uint8_t* input = <const uint8_t*>operands[INPUT]
    cdef int32_t* output = <int32_t*>operands[OUTPUT]
    cdef Py_ssize_t unit, at, i
    cdef v.i32 best
    if p.inner == 1:
        for unit in range(first, last):
            output[unit] = _position_in_run(input + unit * p.count, p.count, p.flip)
        return DONE
    for unit in range(first, last):
        at = 0
        while at < p.inner:
            best = v.i32_splat(0)
            for i in range(p.count):
                best = v.i32_max(best, _keys(input + (unit * p.count + i) * p.inner + at, v.i32_splat(i), p.flip))
            store_integers(output + unit * p.inner + at, _positions(best), p.inner - at)
            at += v.LANES
    return DONE


def reduce(**fields):
    cdef Reduction params = fields
    return bind(_reduce, &params, sizeof(params))


def sum_quantized(**fields):
    cdef ByteSum params = fields
    if params.inner == 1:
        return bind(_sum_byte_runs, &params, sizeof(params))
    return bind(_sum_bytes, &params, sizeof(params))


def extreme_bytes(**fields):
    cdef ByteExtreme params = fields
    return bind(_largest_bytes, &params, sizeof(params))


def position_of_extreme_byte(**fields):
    """The first of equals, as an int32. There are at most 2^POSITION_BITS."""
    cdef ByteExtreme params = fields
    return bind(_find_largest, &params, sizeof(params))


cdef Outcome _is_moderate(const void* _params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    if not are_moderate(<const float*>operands[INPUT] + first, last - first):
        operands[OUTPUT][0] = False
    return DONE


def is_moderate():
    """Clears one bool unless the floats are moderate. A unit is a float."""
    return bind(_is_moderate, NULL, 0)
