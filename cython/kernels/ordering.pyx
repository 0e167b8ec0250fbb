"""Running sums, extremes and searches along the middle axis of [outer, count, inner]. A unit is an outer position."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t

from kernels.lanes cimport (
    MAXIMUM,
    MINIMUM,
    first_integer,
    first_lane,
    first_lanes,
    fold_lanes,
    load_floats,
    store_integers,
    sum_lanes,
)
from kernels.numbers cimport FLOAT32, FLOAT64, INT32, Number, number_t
from runtime.kernel cimport DONE, Outcome, bind, ceil_divide
cimport simd.vector as v


cdef enum:  # operands
    INPUT
    OUTPUT
    OTHER


cdef enum:
    MOST_CANDIDATES = 512
    MOST_GROUPS = MOST_CANDIDATES // v.LANES  # vectors of them
    MOST_BISECTIONS = 20


cdef enum Job:
    RUNNING_SUM
    ARG_MAX  # the first of equals, as an int32
    ARG_MIN
    TOP      # the positions of the `picks` greatest, in order, as int32s
    SEARCH   # for each of `picks` values in OTHER, how many of the sorted inputs do not exceed it, as an int32


cdef struct Ordering:
    Job job
    Number number
    Py_ssize_t count
    Py_ssize_t inner  # one, for TOP and SEARCH
    Py_ssize_t picks
    bint is_exclusive
    bint is_reversed


cdef inline void _running_sum(Ordering p, const number_t* input, number_t* output) noexcept nogil:
    cdef Py_ssize_t step = -p.inner if p.is_reversed else p.inner, at = (p.count - 1) * p.inner * p.is_reversed, i, _
    cdef Py_ssize_t lag = step * p.is_exclusive
    cdef number_t total = 0
    if p.inner == 1:
        output[at] = 0
        for _ in range(p.count - p.is_exclusive):
            total += input[at]
            output[at + lag] = total
            at += step
        return
    for i in range(at, at + p.inner):
        output[i] = 0 if p.is_exclusive else input[i]
    for _ in range(1, p.count):
        at += step
        for i in range(at, at + p.inner):
            output[i] = output[i - step] + input[i - lag]


cdef inline void _extreme_floats(Ordering p, const float* input, int32_t* output) noexcept nogil:
    """Lanes run along the inner axis."""
    cdef v.f32 sign = v.f32_splat(1 if p.job == ARG_MAX else -1), best, x
    cdef v.i32 found
    cdef Py_ssize_t at = 0, i
    while at < p.inner:
        best, found = v.f32_mul(v.f32_load(input + at), sign), v.i32_splat(0)
        for i in range(1, p.count):
            x = v.f32_mul(v.f32_load(input + i * p.inner + at), sign)
            found, best = v.i32_select(v.f32_less(best, x), v.i32_splat(i), found), v.f32_larger(x, best)
        store_integers(output + at, found, p.inner - at)
        at += v.LANES


cdef inline int32_t _extreme_float(Ordering p, const float* input) noexcept nogil:
    """Each lane follows its own best, starting from the first element. Positions are exact as floats."""
    cdef v.f32 sign = v.f32_splat(1 if p.job == ARG_MAX else -1), start = v.f32_splat(input[0]), x
    cdef v.f32 best = v.f32_mul(start, sign), found = v.f32_splat(0), position = v.f32_from_i32(v.i32_lane_numbers())
    cdef Py_ssize_t at = 0
    while at < p.count:
        x = v.f32_mul(load_floats(input + at, p.count - at, start), sign)
        found, best = v.f32_select(v.f32_less(best, x), position, found), v.f32_larger(x, best)
        position = v.f32_add(position, v.f32_splat(v.LANES))
        at += v.LANES
    found = v.f32_select(v.f32_less(best, fold_lanes(best, MAXIMUM)), position, found)
    return <int32_t>first_lane(fold_lanes(found, MINIMUM))


cdef inline void _extremes(Ordering p, const number_t* input, int32_t* output) noexcept nogil:
    cdef Py_ssize_t at, i, found
    cdef number_t best, x
    if number_t is float:
        if p.inner > 1:
            _extreme_floats(p, input, output)
            return
        if p.count < 1 << 23:
            output[0] = _extreme_float(p, input)
            return
    for at in range(p.inner):
        best, found = input[at], 0
        for i in range(1, p.count):
            x = input[i * p.inner + at]
            if x > best if p.job == ARG_MAX else x < best:
                best, found = x, i
        output[at] = found


cdef inline bint _is_worse(const number_t* input, int32_t a, int32_t b) noexcept nogil:
    return (input[a] < input[b]) | ((input[a] == input[b]) & (a > b))


cdef inline void _sift(const number_t* input, int32_t* heap, Py_ssize_t size, Py_ssize_t at,
                       int32_t entry) noexcept nogil:
    """The worst is at the root."""
    cdef Py_ssize_t child = 2 * at + 1
    while child < size:
        if child + 1 < size:
            child += _is_worse(input, heap[child + 1], heap[child])
        if not _is_worse(input, heap[child], entry):
            break
        heap[at], at, child = heap[child], child, 2 * child + 1
    heap[at] = entry


cdef inline void _top(Ordering p, const number_t* input, int32_t* heap) noexcept nogil:
    cdef Py_ssize_t i
    cdef int32_t entry
    for i in range(p.picks - 1, -1, -1):
        _sift(input, heap, p.picks, i, i)
    cdef number_t threshold = input[heap[0]]
    for i in range(p.picks, p.count):
        if input[i] > threshold:
            _sift(input, heap, p.picks, 0, i)
            threshold = input[heap[0]]
    for i in range(p.picks - 1, 0, -1):
        entry, heap[i] = heap[i], heap[0]
        _sift(input, heap, i, 0, entry)


cdef inline float _threshold(const v.f32* maxima, Py_ssize_t vectors, Py_ssize_t picks) noexcept nogil:
    """One that at least `picks` of the maxima reach, and not many more, found by bisection."""
    cdef v.f32 least = maxima[0], greatest = least
    cdef v.i32 below
    cdef Py_ssize_t left = vectors * v.LANES, count, i, _
    for i in range(vectors):
        least, greatest = v.f32_smaller(maxima[i], least), v.f32_larger(maxima[i], greatest)
    cdef float low = first_lane(fold_lanes(least, MINIMUM)), high = first_lane(fold_lanes(greatest, MAXIMUM)), middle
    for _ in range(MOST_BISECTIONS):
        if left <= picks + picks // 16 + 4:
            break
        middle, below = low / 2 + high / 2, v.i32_splat(0)
        for i in range(vectors):
            below = v.i32_add(below, v.f32_less_equal(v.f32_splat(middle), maxima[i]))
        count = -first_integer(sum_lanes(below))
        if count >= picks:
            low, left = middle, count
        else:
            high = middle
    return low


cdef inline Py_ssize_t _collect(const float* input, Py_ssize_t count, float threshold, int32_t* places) noexcept nogil:
    """The positions of those that are not below it. It gives up once it has more than MOST_CANDIDATES."""
    cdef Py_ssize_t found = 0, at = 0
    cdef uint64_t bits
    cdef int i
    while at < count and found <= MOST_CANDIDATES:
        bits = 0
        for i in range(64 // v.LANES):
            if at + i * v.LANES < count:
                bits |= <uint64_t>v.i32_bits(
                    v.f32_less(v.f32_load(input + at + i * v.LANES), v.f32_splat(threshold))) << i * v.LANES
        bits = ~bits if count - at >= 64 else ~bits & ((<uint64_t>1 << count - at) - 1)
        while bits:
            places[found] = at + v.lowest_bit(bits)
            found, bits = found + 1, bits & (bits - 1)
        at += 64
    return found


cdef inline v.i32 _ranks(const float* values, Py_ssize_t count, Py_ssize_t first) noexcept nogil:
    """How many are better than each of a vector of them."""
    cdef v.f32 x = v.f32_load(values + first), other
    cdef v.i32[2] minus_ranks
    cdef Py_ssize_t i
    minus_ranks[0] = minus_ranks[1] = v.i32_splat(0)
    for i in range(first):
        minus_ranks[0], minus_ranks[1] = minus_ranks[1], v.i32_add(
            minus_ranks[0], v.f32_less_equal(x, v.f32_splat(values[i])))
    for i in range(first, min(count, first + v.LANES)):
        other = v.f32_splat(values[i])
        minus_ranks[0] = v.i32_add(minus_ranks[0], v.i32_select(
            first_lanes(i + 1 - first), v.f32_less(x, other), v.f32_less_equal(x, other)))
    for i in range(first + v.LANES, count):
        minus_ranks[0], minus_ranks[1] = minus_ranks[1], v.i32_add(
            minus_ranks[0], v.f32_less(x, v.f32_splat(values[i])))
    return v.i32_sub(v.i32_splat(0), v.i32_add(minus_ranks[0], minus_ranks[1]))


cdef bint _top_by_threshold(Ordering p, const float* input, int32_t* output) noexcept nogil:
    """The maxima of some groups give a threshold that leaves few candidates, and those are ranked by counting.

    Many ties or a NaN defeat it.
    """
    cdef v.f32[MOST_GROUPS] maxima
    cdef float[MOST_CANDIDATES + v.LANES] values
    cdef int32_t[MOST_CANDIDATES + 64] places
    cdef int32_t[v.LANES] ranks
    cdef Py_ssize_t whole = p.count // v.LANES, i, at
    cdef Py_ssize_t groups = min(whole, 4 * p.picks // v.LANES + 1, <Py_ssize_t>MOST_GROUPS)
    cdef float threshold = -INFINITY
    if groups * v.LANES > p.picks and p.count > 2 * v.LANES:
        for i in range(groups):
            maxima[i] = v.f32_splat(-INFINITY)
        at = 0
        while at < whole:
            for i in range(min(groups, whole - at)):
                maxima[i] = v.f32_larger(v.f32_load(input + (at + i) * v.LANES), maxima[i])
            at += groups
        threshold = _threshold(maxima, groups, p.picks)
    cdef Py_ssize_t found = _collect(input, p.count, threshold, places)
    if not p.picks <= found <= MOST_CANDIDATES:
        return False
    for i in range(found):
        values[i] = input[places[i]]
        if values[i] != values[i]:
            return False
    for at in range(ceil_divide(found, v.LANES)):
        v.i32_store(ranks, _ranks(values, found, at * v.LANES))
        for i in range(min(<Py_ssize_t>v.LANES, found - at * v.LANES)):
            if ranks[i] < p.picks:
                output[ranks[i]] = places[at * v.LANES + i]
    return True


cdef inline void _search(Ordering p, const number_t* input, const number_t* values, int32_t* output) noexcept nogil:
    cdef Py_ssize_t i, low, size
    for i in range(p.picks):
        low, size = 0, p.count
        while size > 1:
            low += 0 if values[i] < input[low + size // 2] else size // 2
            size -= size // 2
        output[i] = low + 1 if size and not values[i] < input[low] else low


cdef inline void _run(Ordering p, const number_t* input, char** operands, Py_ssize_t first,
                      Py_ssize_t last) noexcept nogil:
    cdef Py_ssize_t size = p.count * p.inner, unit
    cdef int32_t* positions = <int32_t*>operands[OUTPUT]
    for unit in range(first, last):
        if p.job == RUNNING_SUM:
            _running_sum(p, input + unit * size, <number_t*>operands[OUTPUT] + unit * size)
        elif p.job == TOP:
            if number_t is float:
                if _top_by_threshold(p, input + unit * size, positions + unit * p.picks):
                    continue
            _top(p, input + unit * size, positions + unit * p.picks)
        elif p.job == SEARCH:
            _search(p, input + unit * size, <const number_t*>operands[OTHER] + unit * p.picks,
                    positions + unit * p.picks)
        else:
            _extremes(p, input + unit * size, positions + unit * p.inner)


cdef Outcome _order(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef Ordering p = (<const Ordering*>params)[0]
    if p.number == FLOAT32:
        _run(p, <float*>operands[INPUT], operands, first, last)
    elif p.number == FLOAT64:
        _run(p, <double*>operands[INPUT], operands, first, last)
    elif p.number == INT32:
        _run(p, <int32_t*>operands[INPUT], operands, first, last)
    else:
        _run(p, <int64_t*>operands[INPUT], operands, first, last)
    return DONE


def order(Job job, Number number, count, inner=1, picks=0, is_exclusive=False, is_reversed=False):
    cdef Ordering params = Ordering(job, number, count, inner, picks, is_exclusive, is_reversed)
    return bind(_order, &params, sizeof(params))
