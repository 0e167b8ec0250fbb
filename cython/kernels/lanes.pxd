# Stores that stop at the end of an array, and folds across a vector.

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


cdef inline v.f32 load_floats(const float* p, Py_ssize_t remaining, v.f32 filler) noexcept nogil:
    """A vector with `filler` in the lanes past the end."""
    cdef int[v.LANES] lane_numbers
    cdef int lane
    if remaining >= v.LANES:
        return v.f32_load(p)
    for lane in range(v.LANES):
        lane_numbers[lane] = lane
    return v.f32_select(v.i32_less(v.i32_load(lane_numbers), v.i32_splat(remaining)), v.f32_load(p), filler)


cdef inline float sum_of_lanes(v.f32 x) noexcept nogil:
    cdef float[v.LANES] lanes
    cdef int lane, width = v.LANES // 2
    v.f32_store(lanes, x)
    while width:
        for lane in range(width):
            lanes[lane] += lanes[lane + width]
        width //= 2
    return lanes[0]


cdef inline float largest_lane(v.f32 x) noexcept nogil:
    cdef float[v.LANES] lanes
    cdef int lane
    v.f32_store(lanes, x)
    for lane in range(1, v.LANES):
        lanes[0] = max(lanes[0], lanes[lane])
    return lanes[0]
