# Stores that stop at the end of an array, and folds across a vector.

from libc.stdint cimport int32_t

cimport simd.vector as v


cdef inline void store_bytes(void* p, v.u8 x, Py_ssize_t remaining) noexcept nogil:
    if remaining >= v.VECTOR_BYTES:
        v.u8_store(p, x)
    else:
        v.store_part(p, x, remaining)


cdef inline void store_floats(void* p, v.f32 x, Py_ssize_t remaining) noexcept nogil:
    if remaining >= v.LANES:
        v.f32_store(p, x)
    else:
        v.store_part(p, v.f32_bytes(x), remaining * sizeof(float))


cdef inline void store_integers(void* p, v.i32 x, Py_ssize_t remaining) noexcept nogil:
    store_floats(p, v.f32_from_bits(x), remaining)


cdef inline void store_narrow(void* p, v.i32 x, const int size, Py_ssize_t remaining) noexcept nogil:
    """Stores the low `size` bytes, one or two, of each lane."""
    cdef v.u8 narrow = v.u8_splat(0)
    if size == 1:
        v.i32_store_bytes(p if remaining >= v.LANES else <void*>&narrow, x)
    else:
        v.i32_store_words(p if remaining >= v.LANES else <void*>&narrow, x)
    if remaining < v.LANES:
        v.store_part(p, narrow, remaining * size)


cdef inline v.i32 first_lanes(Py_ssize_t count) noexcept nogil:
    return v.i32_less(v.i32_lane_numbers(), v.i32_splat(count))


cdef inline v.f32 load_floats(const float* p, Py_ssize_t remaining, v.f32 filler) noexcept nogil:
    """A vector with `filler` in the lanes past the end."""
    if remaining >= v.LANES:
        return v.f32_load(p)
    return v.f32_select(first_lanes(remaining), v.f32_load(p), filler)


cdef inline bint are_moderate(const float* input, Py_ssize_t count) noexcept nogil:
    """Whether they are all far from overflowing, and none is NaN."""
    cdef v.i32 magnitude = v.i32_splat(0x7FFFFFFF)
    cdef v.i32 tail = v.f32_bits(load_floats(input + count - count % v.LANES, count % v.LANES, v.f32_splat(0)))
    cdef v.i32[2] largest
    cdef Py_ssize_t i
    largest[0] = largest[1] = v.i32_and(tail, magnitude)
    for i in range(count // v.LANES):  # two chains, which take turns
        largest[0] = v.i32_max(largest[0], v.i32_and(v.i32_load(input + i * v.LANES), magnitude))
        largest[0], largest[1] = largest[1], largest[0]
    return not v.i32_any(v.i32_less(v.f32_bits(v.f32_splat(1e20)), v.i32_max(largest[0], largest[1])))


cdef inline v.i32 load_words(const void* p) noexcept nogil:
    """LANES signed 16-bit values."""
    return v.i32_shift_right(v.i32_shift_left(v.i32_from_u16(p), v.i32_splat(16)), v.i32_splat(16))


cdef inline float first_lane(v.f32 x) noexcept nogil:
    cdef float[v.LANES] lanes
    v.f32_store(lanes, x)
    return lanes[0]


cdef enum Fold:
    SUM
    PRODUCT
    MAXIMUM
    MINIMUM


cdef inline v.f32 combine(v.f32 total, v.f32 x, const Fold fold) noexcept nogil:
    """The maximum and the minimum pass over a NaN in x."""
    if fold == SUM:
        return v.f32_add(total, x)
    if fold == PRODUCT:
        return v.f32_mul(total, x)
    return v.f32_larger(x, total) if fold == MAXIMUM else v.f32_smaller(x, total)


cdef inline v.f32 fold_lanes(v.f32 x, const Fold fold) noexcept nogil:
    """The result is in every lane."""
    if v.LANES > 8:
        x = combine(x, v.f32_swap(x, 8), fold)
    if v.LANES > 4:
        x = combine(x, v.f32_swap(x, 4), fold)
    x = combine(x, v.f32_swap(x, 2), fold)
    return combine(x, v.f32_swap(x, 1), fold)


cdef inline v.i32 _add_swapped(v.i32 x, const int distance) noexcept nogil:
    return v.i32_add(x, v.f32_bits(v.f32_swap(v.f32_from_bits(x), distance))) if distance < v.LANES else x


cdef inline v.i32 sum_lanes(v.i32 x) noexcept nogil:
    """The result is in every lane."""
    return _add_swapped(_add_swapped(_add_swapped(_add_swapped(x, 8), 4), 2), 1)


cdef inline void _sum_neighbours(v.f32* rows, const int count, const bint are_integers) noexcept nogil:
    cdef v.f32 even, odd
    cdef int i
    for i in range((count + 1) // 2):
        even = v.f32_unzip(rows[2 * i], rows[min(2 * i + 1, count - 1)], 0)
        odd = v.f32_unzip(rows[2 * i], rows[min(2 * i + 1, count - 1)], 1)
        if are_integers:
            rows[i] = v.f32_from_bits(v.i32_add(v.f32_bits(even), v.f32_bits(odd)))
        else:
            rows[i] = v.f32_add(even, odd)


cdef inline v.f32 sum_each(v.f32* rows, const int count, const bint are_integers) noexcept nogil:
    """Lane i is the sum of row i, for at most LANES rows. It is cheaper than a fold of each, and destroys them."""
    _sum_neighbours(rows, count, are_integers)
    _sum_neighbours(rows, (count + 1) // 2, are_integers)
    if v.LANES > 4:
        _sum_neighbours(rows, (count + 3) // 4, are_integers)
    if v.LANES > 8:
        _sum_neighbours(rows, (count + 7) // 8, are_integers)
    return rows[0]


cdef inline int32_t first_integer(v.i32 x) noexcept nogil:
    cdef int32_t[v.LANES] lanes
    v.i32_store(lanes, x)
    return lanes[0]


cdef inline void _zip_all(v.f32* rows) noexcept nogil:
    cdef v.f32[v.LANES] zipped
    cdef int row
    for row in range(v.LANES // 2):
        zipped[2 * row] = v.f32_zip(rows[row], rows[row + v.LANES // 2], 0)
        zipped[2 * row + 1] = v.f32_zip(rows[row], rows[row + v.LANES // 2], 1)
    for row in range(v.LANES):
        rows[row] = zipped[row]


cdef inline void transpose(v.f32* rows) noexcept nogil:
    """Of LANES vectors. Each round of zips moves one bit of the lane's number into the row's."""
    _zip_all(rows)
    _zip_all(rows)
    if v.LANES > 4:
        _zip_all(rows)
    if v.LANES > 8:
        _zip_all(rows)
