# After a ReLU, neighbouring pixels often have zeros in the same channels, and a tile can pass over those.
#
# Every two pixels get a bit for each of their floats, which is set unless both have zero there.
# The bits are kept as [word][pair of pixels], and each run starts a word.

from libc.stdint cimport uint64_t

from kernels.tile cimport GROUP_BYTES, Runs, load_biases, load_weights, multiply_add
cimport simd.vector as v


cdef enum:
    WORD_BYTES = 64 * GROUP_BYTES  # of the inputs that one word describes
    MOST_WORDS = 32
    MOST_PAIRS = 28
    PROBED_PIXELS = 6
    WORTHWHILE_EIGHTHS = 7  # at most so many may be left


cdef inline uint64_t _nonzeros(const char** corners, const int pixels, Py_ssize_t offset,
                               Py_ssize_t size) noexcept nogil:
    cdef uint64_t zeros = 0
    cdef v.i32 either
    cdef int i, pixel
    for i in range(64 // v.LANES):
        if i * v.VECTOR_BYTES < size:
            either = v.i32_splat(0)
            for pixel in range(pixels):
                either = v.i32_or(either, v.i32_load(corners[pixel] + offset + i * v.VECTOR_BYTES))
            zeros |= <uint64_t>v.i32_bits(v.i32_equal(either, v.i32_splat(0))) << i * v.LANES
    return ~zeros if size >= WORD_BYTES else ~zeros & ((<uint64_t>1 << <size_t>size // GROUP_BYTES) - 1)


cdef inline bint find_nonzeros(uint64_t* words, const char** corners, Py_ssize_t count, Runs runs) noexcept nogil:
    """Unless a sample shows too few zeros. The corners must go on past `count`, as far as any tile does."""
    cdef Py_ssize_t run, at, pair, sampled = min(runs.run_bytes, <Py_ssize_t>WORD_BYTES)
    if count < PROBED_PIXELS or 8 * GROUP_BYTES * v.count_bits(_nonzeros(
            corners + (count - PROBED_PIXELS) // 2, PROBED_PIXELS, runs.offsets[runs.count // 2],
            sampled)) > WORTHWHILE_EIGHTHS * sampled:
        return False
    for run in range(runs.count):
        at = 0
        while at < runs.run_bytes:
            for pair in range(count // 2 + 2):
                words[pair] = _nonzeros(corners + 2 * pair, 2, runs.offsets[run] + at, runs.run_bytes - at)
            words, at = words + MOST_PAIRS, at + WORD_BYTES
    return True


cdef inline void multiply_sparse_tile(v.f32* sums, const char** corners, const Runs* runs, const uint64_t* words,
                                      const char* biases, const char* panel, const int pixels,
                                      const int vectors) noexcept nogil:
    """As `multiply_tile`, with the same results if the weights are finite. `words` starts at the tile's first pair."""
    cdef v.f32[v.TILE_VECTORS] weights
    cdef Py_ssize_t step = vectors * v.VECTOR_BYTES // GROUP_BYTES, run, at, offset
    cdef const char* origin
    cdef uint64_t bits
    cdef int pixel
    for pixel in range(pixels):
        load_biases(&sums[pixel * vectors], biases, vectors)
    for run in range(runs.count):
        at = runs.offsets[run]
        origin = panel + (run * runs.run_bytes - at) * step
        while at < runs.offsets[run] + runs.run_bytes:
            bits = 0
            for pixel in range((pixels + 1 + v.TILE_SUMS // v.TILE_VECTORS % 2) // 2):  # odd tiles may start mid-pair
                bits |= words[pixel]
            while bits:
                offset, bits = at + GROUP_BYTES * <Py_ssize_t>v.lowest_bit(bits), bits & (bits - 1)
                load_weights(&weights[0], origin + offset * step, vectors)
                for pixel in range(pixels):
                    multiply_add(&sums[pixel * vectors], corners[pixel] + offset, &weights[0], vectors)
            words, at = words + MOST_PAIRS, at + WORD_BYTES
