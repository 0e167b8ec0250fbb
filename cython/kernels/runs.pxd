# Runs of bytes, however short.

from libc.stdint cimport uint32_t
from libc.string cimport memcpy

cimport simd.vector as v


cdef enum:
    LONG_RUN_BYTES = 512  # from here on, a call to memcpy pays for itself


cdef inline void copy_run(char* target, const char* source, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at = 0
    if size >= LONG_RUN_BYTES:
        memcpy(target, source, size)
    elif size >= v.VECTOR_BYTES:
        while at < size - v.VECTOR_BYTES:
            v.u8_store(target + at, v.u8_load(source + at))
            at += v.VECTOR_BYTES
        v.u8_store(target + size - v.VECTOR_BYTES, v.u8_load(source + size - v.VECTOR_BYTES))
    elif size == 1:
        target[0] = source[0]
    elif size == 4:
        memcpy(target, source, 4)
    else:
        v.store_part(target, v.u8_load(source), size)


cdef inline v.f32 every_other(const char* source) noexcept nogil:
    """Of 4-byte elements."""
    return v.f32_unzip(v.f32_load(source), v.f32_load(source + v.VECTOR_BYTES), 0)


cdef inline v.u8 repeated(const char* source, Py_ssize_t size) noexcept nogil:
    """A vector full of one element of 1, 2, 4 or 8 bytes."""
    cdef uint32_t low = 0, high = 0
    if size == 4:
        memcpy(&low, source, 4)
        return v.i32_bytes(v.i32_splat(low))
    if size == 1:
        return v.u8_splat(source[0])
    if size == 2:
        memcpy(&low, source, 2)
        return v.i32_bytes(v.i32_splat(low * 0x10001U))
    memcpy(&low, source, 4)
    memcpy(&high, source + 4, 4)
    return v.f32_bytes(v.f32_zip(v.f32_from_bits(v.i32_splat(low)), v.f32_from_bits(v.i32_splat(high)), 0))
