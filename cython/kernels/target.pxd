# Stores a tile, tile[pixel * vectors + vector], in an image.
# Wherever `pixels` and `vectors` are arguments they must be constants, so that the tile stays in registers.

from libc.string cimport memcpy

cimport simd.vector as v


cdef struct Target:
    char* output
    Py_ssize_t step           # in bytes, from pixel to pixel
    const Py_ssize_t* places  # null, or the offset of each pixel instead
    Py_ssize_t pixels         # how many are wanted; these two may exceed the tile's
    Py_ssize_t channels


cdef inline void _store_pixels(Target target, const v.u8* tile, Py_ssize_t count, const int vectors, Py_ssize_t size,
                               const bint is_constant) noexcept nogil:
    cdef Py_ssize_t pixel
    cdef char* output
    cdef v.u8 last
    cdef int vector
    for pixel in range(count):
        output = target.output + (target.places[pixel] if target.places else pixel * target.step)
        for vector in range(vectors - 1):
            v.u8_store(output + vector * v.VECTOR_BYTES, tile[pixel * vectors + vector])
        output, last = output + (vectors - 1) * v.VECTOR_BYTES, tile[(pixel + 1) * vectors - 1]
        if is_constant and size & (size - 1) == 0:
            memcpy(output, &last, size)
        else:
            v.store_part(output, last, size)


cdef inline void store_pixels(Target target, const v.u8* tile, const int pixels, const int vectors, const int most,
                              Py_ssize_t wanted) noexcept nogil:
    """A pixel's last vector holds `most` bytes, of which so many are wanted."""
    cdef v.u8[v.TILE_SUMS] spilled
    cdef int i
    if target.pixels < pixels:
        for i in range(pixels * vectors):
            spilled[i] = tile[i]
        _store_pixels(target, spilled, v.opaque(target.pixels), vectors, min(wanted, <Py_ssize_t>most), False)
    elif wanted >= most:
        _store_pixels(target, tile, pixels, vectors, most, True)
    else:
        _store_pixels(target, tile, pixels, vectors, wanted, False)


cdef inline void store_tile(Target target, const v.f32* tile, const int pixels, const int vectors) noexcept nogil:
    """Of 32-bit channels."""
    cdef v.u8[v.TILE_SUMS] as_bytes
    cdef int i
    for i in range(pixels * vectors):
        as_bytes[i] = v.f32_bytes(tile[i])
    store_pixels(target, as_bytes, pixels, vectors, v.VECTOR_BYTES, 4 * (target.channels - (vectors - 1) * v.LANES))
