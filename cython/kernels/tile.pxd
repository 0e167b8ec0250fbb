# The inner loops of a matrix product, for floats and for bytes alike.
#
# A pixel's inputs are a few runs of 4-byte groups (a float, or the members of one lane of `dot`).
# A panel holds the weights of up to TILE_VECTORS vectors of output channels: first their biases,
# then their weights for each group in turn. Some columns of a plain matrix serve as a panel too.
# A tile is a few pixels times one panel, held in registers.
#
# Few channels would leave a tile with empty lanes, and with a load for every multiply-add. They may be
# packed in pairs: a vector then holds half as many channels, each with two neighbouring groups. In an odd
# run of floats the last two pairs overlap, and share the weight of the float that both have.

from runtime.platform cimport prefetch, prefetch_closely
cimport simd.vector as v


cdef enum:
    GROUP_BYTES = 4
    CACHE_LINE = 64
    AHEAD_BYTES = 2048
    MAX_TILE_PIXELS = 8  # each takes an address register
    PANEL_CHANNELS = v.TILE_VECTORS * v.LANES
    CAN_PAIR = v.LANES // 16  # narrower vectors are filled well enough


ctypedef fused sums_t:
    v.f32
    v.i32


cdef struct Runs:
    const Py_ssize_t* offsets  # in bytes, from a pixel's corner
    Py_ssize_t count
    Py_ssize_t run_bytes
    Py_ssize_t weight_step     # in bytes, from one group's weights to the next's


cdef inline int tile_pixels(const int vectors) noexcept nogil:
    return min(<int>MAX_TILE_PIXELS, <int>v.TILE_SUMS // vectors)


cdef inline int panel_vectors(Py_ssize_t channels) noexcept nogil:
    return min(<size_t>v.TILE_VECTORS, <size_t>(channels + v.LANES - 1) // v.LANES)


cdef inline Py_ssize_t weight_bytes(const sums_t* _kind) noexcept nogil:
    """The size of one group's weights for one vector of channels."""
    if sums_t is v.f32:
        return v.VECTOR_BYTES
    else:
        return v.LANES * v.DOT_GROUP


cdef inline Py_ssize_t panel_offset(const sums_t* kind, Py_ssize_t channel, Py_ssize_t groups) noexcept nogil:
    """In the packed weights, of the panel that starts at this channel."""
    return <size_t>channel // v.LANES * (v.VECTOR_BYTES + groups * weight_bytes(kind))


cdef inline void prefetch_weights(const char* panel, const int size) noexcept nogil:
    """For few pixels, which use up so many bytes sooner than the hardware would fetch them."""
    cdef int line
    for line in range((size + CACHE_LINE - 1) // CACHE_LINE):
        prefetch_closely(panel + AHEAD_BYTES + line * CACHE_LINE)


cdef inline void load_weights(sums_t* weights, const char* panel, const int vectors) noexcept nogil:
    cdef int vector
    for vector in range(vectors):
        if sums_t is v.f32:
            weights[vector] = v.f32_load(panel + vector * weight_bytes(weights))
        else:
            weights[vector] = v.dot_weights(panel + vector * weight_bytes(weights))


cdef inline void multiply_add(sums_t* sums, const char* group, const sums_t* weights,
                              const int vectors) noexcept nogil:
    cdef int vector
    for vector in range(vectors):
        if sums_t is v.f32:
            sums[vector] = v.f32_fma(v.f32_splat((<const float*>group)[0]), weights[vector], sums[vector])
        else:
            sums[vector] = v.dot_group(sums[vector], group, weights[vector])


cdef inline void load_biases(sums_t* sums, const char* biases, const int vectors) noexcept nogil:
    cdef int vector
    for vector in range(vectors):
        if sums_t is v.f32:
            sums[vector] = v.f32_load(biases + vector * v.VECTOR_BYTES)
        else:
            sums[vector] = v.i32_load(biases + vector * v.VECTOR_BYTES)


cdef inline void add(sums_t* total, const sums_t* x) noexcept nogil:
    if sums_t is v.f32:
        total[0] = v.f32_add(total[0], x[0])
    else:
        total[0] = v.i32_add(total[0], x[0])


cdef inline void clear(sums_t* sums, const int count) noexcept nogil:
    cdef int i
    for i in range(count):
        if sums_t is v.f32:
            sums[i] = v.f32_splat(0)
        else:
            sums[i] = v.i32_splat(0)


cdef inline void _multiply_add_pairs(sums_t* sums, const char* groups, const sums_t* weights,
                                     const int vectors) noexcept nogil:
    cdef int vector
    for vector in range(vectors):
        if sums_t is v.f32:
            sums[vector] = v.f32_fma(v.f32_from_bits(v.i32_splat_pair(groups)), weights[vector], sums[vector])
        else:
            sums[vector] = v.dot(sums[vector], v.i32_splat_pair(groups), weights[vector])


cdef inline void _accumulate(sums_t* sums, const char** corners, const Runs* runs, const char* panel,
                             const char* ahead, const int pixels, const int vectors,
                             const bint is_in_pairs) noexcept nogil:
    cdef sums_t[v.TILE_VECTORS] weights
    cdef Py_ssize_t run = 0, offset, end
    cdef int pixel
    # A constant step leaves a register free.
    cdef Py_ssize_t step = runs.weight_step if sums_t is v.f32 and not is_in_pairs else vectors * weight_bytes(sums)
    while True:  # there is always a run, and a group in it
        offset = runs.offsets[run]
        end = offset + runs.run_bytes
        while True:
            load_weights(&weights[0], panel, vectors)
            panel += step
            if pixels < tile_pixels(vectors) and vectors == v.TILE_VECTORS:
                prefetch_weights(panel, vectors * weight_bytes(sums))
            elif vectors >= min(3, <int>v.TILE_VECTORS) and not is_in_pairs:
                prefetch(ahead)
                ahead += CACHE_LINE
            for pixel in range(pixels):
                if is_in_pairs:
                    _multiply_add_pairs(&sums[pixel * vectors], corners[pixel] + offset, &weights[0], vectors)
                else:
                    multiply_add(&sums[pixel * vectors], corners[pixel] + offset, &weights[0], vectors)
            offset += 2 * GROUP_BYTES if is_in_pairs else GROUP_BYTES
            if offset == end:
                break
            if sums_t is v.f32 and is_in_pairs:
                offset = min(offset, end - 2 * GROUP_BYTES)
        run += 1
        if run == runs.count:
            break


cdef inline void multiply_tile(sums_t* sums, const char** corners, const Runs* runs, const char* biases,
                               const char* panel, const char* ahead, const int pixels,
                               const int vectors) noexcept nogil:
    """Sets sums[pixel * vectors + vector], bias included. The last two arguments must be constants.

    A wide tile also prefetches a line for each group, from `ahead` on.
    """
    cdef int pixel
    for pixel in range(pixels):
        load_biases(&sums[pixel * vectors], biases, vectors)
    _accumulate(sums, corners, runs, panel, ahead, pixels, vectors, False)


cdef inline void _add_halves(sums_t* total, const sums_t* a, const sums_t* b) noexcept nogil:
    cdef int parity
    for parity in range(2):
        if sums_t is v.f32:
            total[0] = v.f32_add(total[0], v.f32_unzip(a[0], b[0], parity))
        else:
            total[0] = v.i32_add(total[0], v.f32_bits(
                v.f32_unzip(v.f32_from_bits(a[0]), v.f32_from_bits(b[0]), parity)))


cdef inline void multiply_tile_in_pairs(sums_t* sums, const char** corners, const Runs* runs, const char* biases,
                                        const char* panel, const int pixels, const int halves) noexcept nogil:
    """The same, for so many half vectors of channels."""
    cdef sums_t[v.TILE_SUMS] paired
    cdef int vectors = (halves + 1) // 2, pixel, i
    clear(&paired[0], pixels * halves)
    _accumulate(&paired[0], corners, runs, panel, NULL, pixels, halves, True)
    for pixel in range(pixels):
        load_biases(&sums[pixel * vectors], biases, vectors)
        for i in range(vectors):
            _add_halves(&sums[pixel * vectors + i], &paired[pixel * halves + 2 * i],
                        &paired[pixel * halves + min(2 * i + 1, halves - 1)])
